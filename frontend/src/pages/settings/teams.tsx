import { Link, useNavigate } from "@tanstack/react-router";
import { UsersRound } from "lucide-react";
import type { Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { count } from "@/lib/format";
import { useQueryString } from "@/lib/location";
import { buttonClass } from "@/ui/button";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Filter } from "../audit/filter";
import { menuColumn } from "./columns";

export function Teams() {
  const navigate = useNavigate();
  const [{ team }] = useQueryString();
  const list = usePaged("/v1/teams", { query: { team } });
  const toUsers = (
    <Link to="/settings/users" className={buttonClass()}>
      Go to users
    </Link>
  );
  return (
    <Section
      title="Teams"
      description="Your customers or departments. Rules, quotas and webhooks can name one."
      actions={(team || list.rows.length > 0) && <Filter name="team" label="Team" />}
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
            <Empty icon={UsersRound} title="No teams yet" action={toUsers}>
              Name one when you invite or edit a user, or send <code>Deputize-Team</code> with a user's first request.
            </Empty>
          )
        }
        columns={[
          {
            header: "Team",
            cell: ({ team }) => (
              <Link to="/settings/users" search={{ team }} className="row-link text-sm">
                {team}
              </Link>
            ),
          },
          { header: "Members", width: "w-24 lg:w-40", cell: ({ members }) => count(members) },
          { header: "Added", width: "w-28", optional: true, cell: (row) => <Time at={row.created_at} /> },
          menuColumn<Schemas["TeamPublic"]>(
            ({ team }) => team,
            ({ team }) => [
              { label: "See usage", onSelect: () => navigate({ to: "/usage", search: { team } }) },
              { label: "See runs", onSelect: () => navigate({ to: "/runs", search: { team } }) },
              { label: "See audit trail", onSelect: () => navigate({ to: "/audit", search: { team } }) },
            ],
          ),
        ]}
      />
    </Section>
  );
}
