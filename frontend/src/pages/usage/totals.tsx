import { compact, count, duration, plural } from "@/lib/format";
import { cacheHitRate, cost, type Group, percent, tokens } from "./report";

const sum = (rows: Group[], of: (row: Group) => number | undefined) =>
  rows.reduce((all, row) => all + (of(row) ?? 0), 0);

export function Totals({ total, tools = [] }: { total: Group; tools?: Group[] }) {
  const timed = tools.filter((tool) => tool.tool_mean_ms != null);
  const meanMs =
    sum(timed, (tool) => (tool.tool_mean_ms ?? 0) * (tool.tool_calls ?? 0)) / sum(timed, (tool) => tool.tool_calls);
  const failures = percent(
    sum(tools, (tool) => tool.tool_errors),
    total.tool_calls,
  );
  const figures = [
    [
      "Cost",
      cost(total),
      total.unpriced_requests ? `${plural(total.unpriced_requests, "request")} of unknown cost` : "US dollars",
    ],
    [
      "Tokens",
      count(tokens(total)),
      `${compact(total.output_tokens ?? 0)} output${total.estimated ? ", partly estimated" : ""}`,
    ],
    ["Cache hit rate", cacheHitRate(total), `${compact(total.cache_read_tokens ?? 0)} tokens read`],
    ["Model requests", count(total.model_requests ?? 0), "Retries included"],
    ["Tool calls", count(total.tool_calls ?? 0), timed.length ? `${failures} errors, ${duration(meanMs)} mean` : ""],
  ];
  return (
    <dl
      aria-label="Totals"
      className="grid grid-cols-2 gap-px overflow-clip rounded-lg border bg-line shadow-card lg:grid-cols-5"
    >
      {figures.map(([name, value, note]) => (
        <div key={name} className="min-w-0 bg-surface p-4 max-lg:first:col-span-2">
          <dt className="text-[13px] text-muted">{name}</dt>
          <dd className="mt-1 font-semibold text-xl tabular-nums tracking-tight">{value}</dd>
          <dd className="mt-0.5 min-h-4 text-muted text-xs">{note}</dd>
        </div>
      ))}
    </dl>
  );
}
