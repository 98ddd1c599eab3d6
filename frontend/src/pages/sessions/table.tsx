import { Link } from "@tanstack/react-router";
import { MessagesSquare, SearchX } from "lucide-react";
import type { ReactNode } from "react";
import type { Schemas } from "@/api/client";
import type { Paged } from "@/api/paged";
import { Status } from "@/ui/badge";
import { Table } from "@/ui/list";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import { titleOf, useSessionActions } from "./actions";

type Props = { list: Paged<Schemas["SessionPublic"]>; showsUser?: boolean; action?: ReactNode; query?: string };

export function SessionTable({ list, showsUser = false, action, query }: Props) {
  const actions = useSessionActions();
  return (
    <>
      <Table
        list={list}
        label="Sessions"
        empty={
          query ? (
            <Empty icon={SearchX} title="No session has all of those words">
              Try fewer words. Titles and messages are searched, and tools' results are not.
            </Empty>
          ) : (
            <Empty icon={MessagesSquare} title="No sessions yet" action={action}>
              Ask an agent for something. It uses your connections, and stops to ask before it changes anything.
            </Empty>
          )
        }
        columns={[
          {
            header: "Session",
            cell: (session) => (
              <>
                <Link to={`/sessions/${session.id}`} className="row-link">
                  {titleOf(session)}
                </Link>
                {session.snippet && <Snippet {...session.snippet} />}
              </>
            ),
          },
          showsUser && { header: "User", width: "w-48", optional: true, cell: ({ user }) => <Person user={user} /> },
          {
            header: "Status",
            width: "w-48",
            optional: true,
            cell: ({ status }) => status && <Status status={status} />,
          },
          {
            header: "Updated",
            width: "w-32",
            optional: true,
            right: true,
            cell: (row) => <Time at={row.updated_at} />,
          },
          {
            header: "Actions",
            unlabelled: true,
            width: "w-16 max-sm:w-18",
            right: true,
            cell: (row) => <span className="relative">{actions.menu(row)}</span>,
          },
        ]}
      />
      {actions.dialog}
    </>
  );
}

function Snippet({ role, parts }: Schemas["Snippet"]) {
  return (
    <p className="wrap-anywhere mt-0.5 whitespace-normal text-muted text-xs">
      <span className="font-medium">{role === "user" ? "User" : "Agent"}: </span>
      {parts.map(({ text, is_match }, at) =>
        is_match ? (
          <mark key={at} className="rounded-sm bg-warn-soft font-medium text-ink">
            {text}
          </mark>
        ) : (
          text
        ),
      )}
    </p>
  );
}
