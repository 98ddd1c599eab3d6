import { Link } from "@tanstack/react-router";
import { Waypoints } from "lucide-react";
import { api, client, type Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { plural } from "@/lib/format";
import { Button, buttonClass } from "@/ui/button";
import { Table } from "@/ui/list";
import { Notice } from "@/ui/notice";
import { Page, Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import { useWhose } from "@/work/whose";
import { useDialogs } from "../settings/dialogs";
import { Setup } from "./setup";

type Connection = Schemas["ConnectionPublic"];
type Grant = Schemas["GatewayClient"];

export default function Gateway() {
  const { me, isAnyAdmin } = useViewer();
  const params = { query: { limit: 200, user: isAnyAdmin ? me.user : undefined } };
  const connections = api.useQuery("get", "/v1/connections", { params }).data?.data;
  const connect = (
    <Link to="/connections" className={buttonClass({ size: "sm" })}>
      Connect a server
    </Link>
  );
  return (
    <Page
      title="Gateway"
      description="Use your connected tools from any MCP client, under the same rules and approvals."
    >
      {connections?.length === 0 && (
        <Notice action={connect}>A client will find no tools until you connect a server.</Notice>
      )}
      <Section title="Set up a client" description="It never sees the tokens of your connections.">
        <Setup connections={connections ?? []} />
      </Section>
      <Authorized connections={connections ?? []} />
    </Page>
  );
}

function Authorized({ connections }: { connections: Connection[] }) {
  const { me } = useViewer();
  const whose = useWhose();
  const list = usePaged("/v1/gateway/clients", { query: { user: whose.user } });
  const dialogs = useDialogs("/v1/gateway/clients");

  function reach({ user, connection_ids: ids, later_connections }: Grant): string {
    const names = connections.filter(({ id }) => ids.includes(id)).map(({ name }) => name);
    const chosen = user === me.user ? names.join(", ") || "None" : plural(ids.length, "connection");
    return later_connections ? `${chosen}, and any made later` : chosen;
  }
  const revoke = ({ id, client_name }: Grant) =>
    dialogs.confirm({
      title: `Revoke ${client_name}?`,
      description:
        "Its tokens stop working now, and its waiting calls are withdrawn. To come back, it must sign in again.",
      action: "Revoke",
      run: () => client.DELETE("/v1/gateway/clients/{id}", { params: { path: { id } } }),
    });

  return (
    <Section
      title="Authorized clients"
      description="A client names itself, so check the address under each name."
      actions={whose.control}
    >
      <Table
        list={list}
        label="Authorized clients"
        empty={
          <Empty icon={Waypoints} title="No client has signed in">
            Paste the settings above into a client, and sign in. Clients that use a key are under Settings.
          </Empty>
        }
        columns={[
          {
            header: "Client",
            cell: ({ client_name, redirect_uri }) => (
              <>
                <span className="font-medium text-sm">{client_name}</span>
                <p title={redirect_uri} className="truncate text-muted text-xs">
                  {redirect_uri}
                </p>
              </>
            ),
          },
          whose.isEveryone && { header: "User", optional: true, cell: ({ user }) => <Person user={user} /> },
          { header: "Connections", optional: true, cell: (grant) => <span title={reach(grant)}>{reach(grant)}</span> },
          { header: "Last token", width: "w-32", optional: true, cell: (grant) => <Time at={grant.refreshed_at} /> },
          {
            header: "Actions",
            unlabelled: true,
            width: "w-24",
            right: true,
            cell: (grant) => (
              <Button size="sm" aria-label={`Revoke ${grant.client_name}`} onClick={() => revoke(grant)}>
                Revoke
              </Button>
            ),
          },
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}
