import { Plus, Server as ServerIcon } from "lucide-react";
import { useState } from "react";
import { ApiError, client, refresh } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { count } from "@/lib/format";
import { useQueryString } from "@/lib/location";
import { Badge } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Dialog, FormDialog } from "@/ui/dialog";
import { Checkbox } from "@/ui/field";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { NameFilter } from "@/work/pickers";
import { Diagnosis } from "../connections/diagnosis";
import { menuColumn, Titled } from "./columns";
import { type Closable, useDialogs } from "./dialogs";
import { paramsOf, type Server, ServerDialog } from "./server-dialog";

export function Servers() {
  const { isAdmin } = useViewer();
  const [{ team }] = useQueryString();
  const list = usePaged("/v1/servers", { query: { team } });
  const dialogs = useDialogs();
  const edit = (server?: Server) => dialogs.open((onClose) => <ServerDialog server={server} onClose={onClose} />);
  const check = (server: Server) =>
    dialogs.open((onClose) => (
      <Dialog title={`Check ${server.name}`} onClose={onClose}>
        <Diagnosis target={{ server: server.name }} team={server.team ?? undefined} />
      </Dialog>
    ));
  const add = (
    <Button variant="primary" icon={Plus} onClick={() => edit()}>
      New server
    </Button>
  );
  return (
    <Section
      title="Servers"
      description={`What ${isAdmin ? "users" : "your team"} can pick to connect, with the keys and OAuth clients that go with it.`}
      actions={
        (team || list.rows.length > 0) && (
          <>
            {isAdmin && <NameFilter kind="team" />}
            {add}
          </>
        )
      }
    >
      <Table
        list={list}
        label="Servers"
        rowKey={({ id, name }) => id ?? name}
        empty={
          <Empty icon={ServerIcon} title="No listed servers" action={!team && add}>
            List one, and users connect it by name, with no URL or key to paste.
          </Empty>
        }
        columns={[
          {
            header: "Server",
            cell: ({ name, title, url, shadowed }) => (
              <Titled
                title={
                  <>
                    {name} {title && <span className="font-normal text-muted">{title}</span>}{" "}
                    {shadowed && <Badge tone="warn">Name taken by the operator</Badge>}
                  </>
                }
              >
                {url ?? "Runs on the service's machine."}
              </Titled>
            ),
          },
          isAdmin && {
            header: "For",
            width: "w-28 lg:w-56",
            cell: ({ team, teams }) => team ?? (teams ? teams.join(", ") || "Nobody" : "Everyone"),
          },
          {
            header: "Managed by",
            width: "w-40",
            optional: true,
            cell: ({ team, source }) =>
              team ? "The team" : source === "file" && isAdmin ? "The config file" : "The operator",
          },
          menuColumn<Server>(
            ({ name, team }) => (team && isAdmin ? `${name} of ${team}` : name),
            (server) => [
              server.editable && { label: "Edit", onSelect: () => edit(server) },
              Boolean(server.url) && !server.shadowed && { label: "Check", onSelect: () => check(server) },
              server.editable && {
                label: "Delete",
                danger: true,
                onSelect: () => dialogs.open((onClose) => <DeleteDialog server={server} onClose={onClose} />),
              },
            ],
          ),
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

function DeleteDialog({ server, onClose }: { server: Server } & Closable) {
  const [connections, setConnections] = useState(0);
  const [force, setForce] = useState(false);
  async function remove() {
    const { path, query } = paramsOf(server);
    try {
      await client.DELETE("/v1/servers/{name}", { params: { path, query: { ...query, force } } });
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "server_in_use")) throw error;
      setConnections(Number(error.problem.connections));
      throw new Error("This server is in use, so it was not deleted.");
    }
    await refresh("/v1/servers");
  }
  return (
    <FormDialog
      danger
      title={`Delete ${server.name}?`}
      description="Its secrets are deleted with it, and rules that allow its tools lapse."
      action="Delete"
      onSubmit={remove}
      onClose={onClose}
    >
      {connections > 0 && (
        <Checkbox
          label={`Stop its ${connections === 1 ? "connection" : `${count(connections)} connections`} too`}
          checked={force}
          onChange={(event) => setForce(event.target.checked)}
        />
      )}
    </FormDialog>
  );
}
