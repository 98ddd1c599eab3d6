import { Link, useNavigate } from "@tanstack/react-router";
import { Plus, UsersRound } from "lucide-react";
import type { Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { count } from "@/lib/format";
import { useQueryString } from "@/lib/location";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { NameFilter } from "@/work/pickers";
import { menuColumn } from "./columns";
import { useDialogs } from "./dialogs";
import { NewTeamDialog, statusOf } from "./team-dialogs";

export function Teams() {
  const navigate = useNavigate();
  const [{ team }] = useQueryString();
  const list = usePaged("/v1/teams", { query: { team } });
  const dialogs = useDialogs();
  const add = (
    <Button
      variant="primary"
      icon={Plus}
      onClick={() => dialogs.open((onClose) => <NewTeamDialog onClose={onClose} />)}
    >
      New team
    </Button>
  );
  return (
    <Section
      title="Teams"
      description="Your customers or departments. Rules, quotas and webhooks can name one."
      actions={
        <>
          {(team || list.rows.length > 0) && <NameFilter kind="team" />}
          {add}
        </>
      }
    >
      <Table
        list={list}
        label="Teams"
        empty={
          team ? (
            <Empty icon={UsersRound} title="No team matches">
              Give a team's whole name, or clear the filter.
            </Empty>
          ) : (
            <Empty icon={UsersRound} title="No teams yet" action={add}>
              Make one for each customer. A team also appears when your application first names it.
            </Empty>
          )
        }
        columns={[
          {
            header: "Team",
            cell: ({ id, team }) => (
              <Link to={`/settings/teams/${id}`} className="row-link text-sm">
                {team}
              </Link>
            ),
          },
          { header: "Status", width: "w-32", cell: (row) => <Status status={statusOf(row)} /> },
          { header: "Members", width: "w-24 lg:w-40", optional: true, cell: ({ members }) => count(members) },
          { header: "Added", width: "w-28", optional: true, cell: (row) => <Time at={row.created_at} /> },
          menuColumn<Schemas["TeamPublic"]>(
            ({ team }) => team,
            ({ team }) => [
              { label: "Model keys", onSelect: () => navigate({ to: "/settings/models", search: { team } }) },
              { label: "See usage", onSelect: () => navigate({ to: "/usage", search: { team } }) },
              { label: "See runs", onSelect: () => navigate({ to: "/runs", search: { team } }) },
              { label: "See audit trail", onSelect: () => navigate({ to: "/audit", search: { team } }) },
            ],
          ),
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}
