import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { body, client, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { money } from "@/lib/format";
import { type Days, instants, TIME_ZONE } from "./period";

export const FILTERS = ["user", "team", "model", "agent", "tool", "billed_to"] as const;

export type Dimension = "day" | (typeof FILTERS)[number];
export type Filters = Partial<Record<(typeof FILTERS)[number], string>>;
export type Selection = { days: Days; filters: Filters };
export type Group = Schemas["UsageGroup"];

const queryOf = ({ days, filters }: Selection) => ({
  ...instants(days),
  ...filters,
  billed_to: filters.billed_to as NonNullable<Group["billed_to"]> | undefined,
  tz: TIME_ZONE,
});

export function useReport(selection: Selection, ...by: Dimension[]) {
  const params = { query: { ...queryOf(selection), group_by: by } };
  return useQuery({
    queryKey: ["get", "/v1/usage", params],
    queryFn: ({ signal }) => body(client.GET("/v1/usage", { params, signal })) as Promise<Schemas["UsageReport"]>,
    placeholderData: keepPreviousData,
    refetchInterval: 30_000,
  });
}

/** The path of a download, without the values that are missing. */
export function downloadPath(path: string, query: Record<string, string | undefined>): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `${path}?${new URLSearchParams(given)}`;
}

/** Model requests have no tool and tool calls no model, so together they would add a row with no name. */
export function csvFile(selection: Selection, by: Dimension) {
  const part = by === "tool" ? "tools" : by === "model" ? "models" : undefined;
  const path = downloadPath("/v1/usage", { ...queryOf(selection), group_by: by, part, format: "csv" });
  return { path, name: `usage-by-${by}.csv` };
}

/** Where the runs behind some usage are listed. Auditors cannot read runs, and runs are not listed by tool or payer. */
export function useRunsLink() {
  const { isAuditor } = useViewer();
  return ({ days, filters }: Selection) => {
    if (isAuditor || filters.tool || filters.billed_to) return undefined;
    return { to: "/runs", search: { ...instants(days), ...filters } };
  };
}

const promptTokens = (usage: Group) =>
  (usage.input_tokens ?? 0) + (usage.cache_read_tokens ?? 0) + (usage.cache_write_tokens ?? 0);

export const tokens = (usage: Group) => promptTokens(usage) + (usage.output_tokens ?? 0);

export function percent(part = 0, whole = 0): string {
  if (!whole) return "–";
  const share = (100 * part) / whole;
  return share > 0 && share < 0.1 ? "<0.1%" : `${Number(share.toFixed(1))}%`;
}

export const cacheHitRate = (usage: Group) => percent(usage.cache_read_tokens, promptTokens(usage));

/** With no request there is no cost. With only some of them priced, the known cost is a floor. */
export function cost({ cost_usd, model_requests, unpriced_requests }: Group): string {
  if (!model_requests) return money(0);
  return cost_usd != null && unpriced_requests ? `${money(cost_usd)}+` : money(cost_usd);
}
