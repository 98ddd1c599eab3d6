import { Link } from "@tanstack/react-router";
import { MessagesSquare } from "lucide-react";
import type { ReactNode } from "react";
import type { Schemas } from "@/api/client";
import type { Paged } from "@/api/paged";
import { Status } from "@/ui/badge";
import { Table } from "@/ui/list";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";

type Props = { list: Paged<Schemas["SessionPublic"]>; showsUser?: boolean; action?: ReactNode };

export function SessionTable({ list, showsUser = false, action }: Props) {
  return (
    <Table
      list={list}
      label="Sessions"
      empty={
        <Empty icon={MessagesSquare} title="No sessions yet" action={action}>
          Ask an agent for something. It uses your connections, and stops to ask before it changes anything.
        </Empty>
      }
      columns={[
        {
          header: "Session",
          cell: ({ id, title }) => (
            <Link to={`/sessions/${id}`} className="row-link">
              {title ?? "Untitled session"}
            </Link>
          ),
        },
        showsUser && { header: "User", width: "w-48", optional: true, cell: ({ user }) => user },
        { header: "Status", width: "w-40 lg:w-48", cell: ({ status }) => status && <Status status={status} /> },
        { header: "Updated", width: "w-32", optional: true, right: true, cell: (row) => <Time at={row.updated_at} /> },
      ]}
    />
  );
}
