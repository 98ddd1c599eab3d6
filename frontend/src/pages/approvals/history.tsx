import { Link } from "@tanstack/react-router";
import { CircleCheck, History as HistoryIcon } from "lucide-react";
import { usePaged } from "@/api/paged";
import { sentenceFor } from "@/lib/errors";
import { Badge, Status } from "@/ui/badge";
import { List, Table } from "@/ui/list";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Arguments, ToolName } from "@/work/arguments";
import { Person } from "@/work/person";

export function History() {
  return (
    <Table
      list={usePaged("/v1/approvals")}
      label="Every approval"
      empty={
        <Empty icon={HistoryIcon} title="No approvals yet">
          Ask an agent to change something. Each request and its decision is kept here.
        </Empty>
      }
      columns={[
        {
          header: "Tool",
          cell: ({ id, tool, origins }) => (
            <div className="flex flex-wrap items-center gap-x-2">
              <Link to={`/approvals/details/${id}`} className="row-link">
                <ToolName tool={tool} />
              </Link>
              {origins.some(({ origin }) => origin === "new") && <Badge tone="bad">Made-up address</Badge>}
            </div>
          ),
        },
        { header: "For", optional: true, cell: ({ user }) => <Person user={user} /> },
        { header: "Decided by", optional: true, cell: ({ decided_by }) => decided_by },
        { header: "Status", width: "w-30", cell: ({ status }) => <Status status={status} /> },
        { header: "Asked", width: "w-32", optional: true, right: true, cell: (row) => <Time at={row.created_at} /> },
      ]}
    />
  );
}

export function UnknownOutcomes() {
  const list = usePaged("/v1/calls", { query: { status: "unknown" } });
  return (
    <>
      {list.rows.length > 0 && (
        <p className="text-muted">
          These were sent, and no answer came. None is sent again, so check on its server before you repeat one.
        </p>
      )}
      <List
        list={list}
        label="Calls with an unknown outcome"
        rowHeight={130}
        empty={
          <Empty icon={CircleCheck} title="Every outcome is known">
            If a call is sent and no answer comes, it is listed here for you to check.
          </Empty>
        }
      >
        {(call) => (
          <div className="grid grid-cols-1 gap-3 p-4">
            <div>
              <div className="flex flex-wrap items-center justify-between gap-2">
                <ToolName tool={call.tool} />
                <Status status={call.status} />
              </div>
              <p className="mt-0.5 text-muted text-xs">
                For <Person user={call.user} /> · <Time at={call.created_at} />{" "}
                {call.session_id && (
                  <Link to={`/sessions/${call.session_id}`} className="link">
                    Open the session
                  </Link>
                )}
              </p>
            </div>
            <Arguments values={call.arguments} />
            <p className="text-[13px] text-muted">{sentenceFor(call.error)}</p>
          </div>
        )}
      </List>
    </>
  );
}
