import { Link } from "@tanstack/react-router";
import { ChartColumn } from "lucide-react";
import { useMemo } from "react";
import { whole } from "@/api/paged";
import { compact, count, duration, words } from "@/lib/format";
import { type Column, Table } from "@/ui/list";
import { Empty } from "@/ui/states";
import { Person } from "@/work/person";
import { longDay } from "./period";
import {
  cacheHitRate,
  cost,
  type Dimension,
  type Group,
  percent,
  type Selection,
  tokens,
  useReport,
  useRunsLink,
} from "./report";

const UNNAMED: Partial<Record<Dimension, string>> = {
  user: "Erased users",
  team: "No team",
  agent: "No saved agent",
  tool: "Erased tools",
};

const figure = (header: string, cell: Column<Group>["cell"], optional = false): Column<Group> => ({
  header,
  cell,
  optional,
  right: true,
  width: "w-24 lg:w-28",
});
const MODEL_COLUMNS = [
  figure("Requests", (row) => count(row.model_requests ?? 0), true),
  figure("Tokens", (row) => <span title={count(tokens(row))}>{compact(tokens(row))}</span>, true),
  figure("Cache hits", cacheHitRate, true),
];
const TOOL_COLUMNS = [
  figure("Calls", (row) => count(row.tool_calls ?? 0), true),
  figure("Errors", ({ tool_errors, tool_calls }) => (
    <span title={count(tool_errors ?? 0)} className={tool_errors ? "text-bad" : "text-muted"}>
      {percent(tool_errors, tool_calls)}
    </span>
  )),
  figure("Mean time", ({ tool_mean_ms }) => (tool_mean_ms == null ? "–" : duration(tool_mean_ms))),
];

export function Breakdown({ selection, by }: { selection: Selection; by: Dimension }) {
  const report = useReport(selection, by);
  const runsOf = useRunsLink();
  const { rows, weigh, most } = useMemo(() => rank(report.data?.data ?? [], by), [report.data, by]);

  const name = (row: Group) => {
    const value = row[by];
    return (
      <div className="flex items-center gap-4">
        <div className="min-w-0 flex-1 truncate">
          {!value && <span className="text-muted">{UNNAMED[by]}</span>}
          {value && (
            <Link
              to="."
              search={(old: object) => ({ ...old, ...(by === "day" ? { from: value, to: value } : { [by]: value }) })}
              title={`Show only ${value}`}
              className="font-medium -outline-offset-2 hover:underline"
            >
              {by === "day" ? (
                longDay(value)
              ) : by === "billed_to" ? (
                words(value)
              ) : by === "user" ? (
                <Person user={value} />
              ) : (
                value
              )}
            </Link>
          )}
        </div>
        <div className="h-1.5 w-24 shrink-0 max-sm:hidden">
          <div className="h-full rounded-full bg-chart-1" style={{ width: `${(100 * weigh(row)) / most}%` }} />
        </div>
      </div>
    );
  };
  const runs = (row: Group) => {
    const value = row[by];
    if (!value) return null;
    const part =
      by === "day" ? { days: { first: value, last: value } } : { filters: { ...selection.filters, [by]: value } };
    return (
      <Link
        to="/runs"
        search={runsOf({ ...selection, ...part })?.search ?? {}}
        aria-label={`Runs of ${value}`}
        className="link"
      >
        Runs
      </Link>
    );
  };

  return (
    <Table
      list={whole(rows, report)}
      label={`Usage by ${by}`}
      rowKey={(row) => row[by] ?? ""}
      empty={
        <Empty icon={ChartColumn} title={by === "tool" ? "No tool was called" : "No model was used"}>
          Choose a longer period, or another breakdown.
        </Empty>
      }
      columns={[
        { header: words(by), cell: name },
        ...(by === "tool" ? TOOL_COLUMNS : MODEL_COLUMNS),
        by !== "tool" && by !== "model" && figure("Tool calls", (row) => count(row.tool_calls ?? 0), true),
        by !== "tool" && figure("Cost", cost),
        by !== "tool" &&
          by !== "billed_to" &&
          Boolean(runsOf(selection)) && { header: "Runs", unlabelled: true, right: true, width: "w-16", cell: runs },
      ]}
    />
  );
}

/** Largest first: by cost, or by tokens where no cost is known. Days come newest first. */
function rank(groups: Group[], by: Dimension) {
  const rows = groups.filter((row) => (by === "tool" ? row.tool_calls : by !== "model" || row.model_requests));
  const isPriced = rows.some((row) => Number(row.cost_usd) > 0);
  const weigh = (row: Group) =>
    by === "tool" ? (row.tool_calls ?? 0) : isPriced ? Number(row.cost_usd ?? 0) : tokens(row);
  if (by === "day") rows.reverse();
  else rows.sort((one, other) => weigh(other) - weigh(one) || tokens(other) - tokens(one));
  return { rows, weigh, most: rows.reduce((most, row) => Math.max(most, weigh(row)), 0) || 1 };
}
