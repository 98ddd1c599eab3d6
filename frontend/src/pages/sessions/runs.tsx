import { Link, Navigate } from "@tanstack/react-router";
import { ListFilter, X } from "lucide-react";
import { api } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { sentenceFor } from "@/lib/errors";
import { dateTime, words } from "@/lib/format";
import { useQueryString, useSubpath } from "@/lib/location";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Select } from "@/ui/field";
import { Table } from "@/ui/list";
import { Page } from "@/ui/page";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import type { Run } from "./conversation";
import { costOf } from "./cost";
import { TimelinePage } from "./timeline";

const BACK = { to: "/sessions", label: "Sessions" };
const FILTERS = ["user", "team", "agent", "agent_version", "model", "from", "to"] as const;
const STATUSES = [
  "running",
  "awaiting_approval",
  "awaiting_input",
  "completed",
  "failed",
  "cancelled",
  "budget_exceeded",
];

export default function Runs() {
  const [id, part] = useSubpath();
  if (id && part === "timeline") return <TimelinePage key={id} id={id} />;
  return id ? <ToItsSession id={id} /> : <AllRuns />;
}

function ToItsSession({ id }: { id: string }) {
  return (
    <Page narrow title="Run" back={BACK}>
      <Loaded query={api.useQuery("get", "/v1/runs/{id}", { params: { path: { id } } })}>
        {(run) => <Navigate to={`/sessions/${run.session_id}`} replace />}
      </Loaded>
    </Page>
  );
}

/** How the run ended, in a line. */
function gist({ output, error, finished_at }: Run): string {
  const text =
    sentenceFor(error) || (typeof output === "string" ? output : output === null ? "" : JSON.stringify(output));
  const [line] = text
    .slice(0, 200)
    .replace(/^[#\s]+|\*\*|`/g, "")
    .split("\n");
  return line || (finished_at ? "No reply" : "No reply yet");
}

function AllRuns() {
  const [search, change] = useQueryString();
  const filters = FILTERS.flatMap((name) => (search[name] ? [[name, search[name]] as const] : []));
  const list = usePaged("/v1/runs", {
    query: { ...Object.fromEntries(filters), status: search.status as Run["status"] },
  });
  const { isAnyAdmin } = useViewer();
  return (
    <Page title="Runs" description="Each time that an agent was set to work." back={BACK}>
      <div className="flex flex-wrap gap-2">
        <Select
          aria-label="Status"
          value={search.status ?? ""}
          onChange={({ target }) => change({ status: target.value || undefined })}
        >
          <option value="">Any status</option>
          {STATUSES.map((status) => (
            <option key={status} value={status}>
              {words(status)}
            </option>
          ))}
        </Select>
        {filters.map(([name, value]) => (
          <Button
            key={name}
            icon={X}
            title="Remove this filter"
            className="max-w-full"
            onClick={() => change({ [name]: undefined })}
          >
            <span className="text-muted">{words(name)}</span>
            <span className="truncate">
              {["from", "to"].includes(name) && Date.parse(value) ? dateTime(value) : value}
            </span>
          </Button>
        ))}
      </div>
      <Table
        list={list}
        label="Runs"
        empty={
          <Empty icon={ListFilter} title="No runs here">
            {filters.length || search.status ? "Remove a filter to see more." : "Start a session to make one."}
          </Empty>
        }
        columns={[
          {
            header: "Run",
            cell: (run) => (
              <>
                <Link to={`/sessions/${run.session_id}`} className="row-link">
                  {gist(run)}
                </Link>
                <p className="truncate text-muted text-xs">
                  {[run.parent_run_id && "Sub-agent", run.agent, run.model].filter(Boolean).join(" · ")}
                </p>
              </>
            ),
          },
          isAnyAdmin && { header: "User", width: "w-36", optional: true, cell: ({ user }) => <Person user={user} /> },
          { header: "Status", width: "w-40", optional: true, cell: ({ status }) => <Status status={status} /> },
          { header: "Cost", width: "w-32", optional: true, right: true, cell: ({ usage }) => costOf([usage]) },
          {
            header: "Started",
            width: "w-28",
            optional: true,
            right: true,
            cell: (run) => <Time at={run.created_at} />,
          },
        ]}
      />
    </Page>
  );
}
