import { Link } from "@tanstack/react-router";
import { CircleCheck, History as HistoryIcon } from "lucide-react";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { sentenceFor } from "@/lib/errors";
import { unmask } from "@/lib/json";
import { Badge, Status } from "@/ui/badge";
import { List, Table } from "@/ui/list";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Arguments, ToolName } from "@/work/arguments";
import type { Approval } from "@/work/decision";
import { Decider, Person } from "@/work/person";

const WEEK_MS = 7 * 86_400_000;

/** An unknown outcome stays unknown, so only the last week's count as needing a look. */
export const isRecent = (call: { created_at: string }) => Date.now() - Date.parse(call.created_at) < WEEK_MS;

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
          cell: (approval) => <Request approval={approval} />,
        },
        { header: "For", width: "w-32", optional: true, cell: ({ user }) => <Person user={user} /> },
        {
          header: "Decided by",
          width: "w-32",
          optional: true,
          cell: ({ decided_by }) => <Decider user={decided_by} />,
        },
        { header: "Decision", width: "w-30", cell: ({ status }) => <Status status={status} /> },
        {
          header: "Outcome",
          width: "w-40",
          optional: true,
          cell: ({ status, outcome }) =>
            status === "approved" && (
              <Status status={outcome ?? "running"} label={outcome ? undefined : "Not finished"} />
            ),
        },
        { header: "Asked", width: "w-28", optional: true, right: true, cell: (row) => <Time at={row.created_at} /> },
      ]}
    />
  );
}

function Request({ approval }: { approval: Approval }) {
  const { id, tool, origins, user, session_id, requested_arguments } = approval;
  const { me, isAnyAdmin } = useViewer();
  const summary = Object.entries(approval.arguments).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  return (
    <>
      <div className="flex flex-wrap items-center gap-x-2">
        <Link to={`/approvals/details/${id}`} className="row-link">
          <ToolName tool={tool} />
        </Link>
        {requested_arguments && <Badge tone="warn">Edited</Badge>}
        {origins.some(({ origin }) => origin === "new") && <Badge tone="bad">Made-up address</Badge>}
        {session_id && (isAnyAdmin || user === me.user) && (
          <Link to={`/sessions/${session_id}`} className="link relative z-10 text-xs">
            Session
          </Link>
        )}
      </div>
      <p className="truncate text-muted text-xs">{unmask(summary.join(", ").slice(0, 200))}</p>
    </>
  );
}

export function UnknownOutcomes() {
  const list = usePaged("/v1/calls", { query: { status: "unknown" } });
  const { isAnyAdmin } = useViewer();
  return (
    <>
      {list.rows.length > 0 && (
        <p className="text-muted">
          These were sent, and no result came back. None is sent again, so check on its server before you repeat one.
          They stay listed here, and those of the last week are counted on the tab and on Home.
        </p>
      )}
      <List
        list={list}
        label="Calls with an unknown outcome"
        rowHeight={130}
        empty={
          <Empty icon={CircleCheck} title="Every outcome is known">
            If a call {!isAnyAdmin && "of yours "}is sent and no result comes back, it is listed here for you to check.
          </Empty>
        }
      >
        {(call) => (
          <div className="grid grid-cols-1 gap-3 p-4">
            <div>
              <div className="flex flex-wrap items-center justify-between gap-2">
                <Link to={`/calls/${call.id}`} className="hover:underline">
                  <ToolName tool={call.tool} />
                </Link>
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
