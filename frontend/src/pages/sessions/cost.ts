import { money } from "@/lib/format";
import type { Run } from "./conversation";

/** Says so when part of the cost is unknown or estimated. */
export function costOf(usages: Run["usage"][]): string {
  const known = usages.flatMap(({ cost_usd }) =>
    cost_usd === null || cost_usd === undefined ? [] : [Number(cost_usd)],
  );
  const isPartial = usages.some(({ unpriced_requests }) => unpriced_requests);
  if (isPartial && known.length === 0) return "Unknown cost";
  const about = usages.some(({ estimated }) => estimated) ? "About " : "";
  return `${isPartial ? "At least " : about}${money(known.reduce((sum, each) => sum + each, 0))}`;
}
