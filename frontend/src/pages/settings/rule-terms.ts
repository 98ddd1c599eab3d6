import type { Schemas } from "@/api/client";
import { unmask } from "@/lib/json";

export type Rule = Schemas["RulePublic"];

export const onServer = (server: string | null) => server && `on ${server === "*" ? "any server" : server}`;

export function afterReading(after: Rule["after"]): string | null {
  if (!after) return null;
  const source = [after.tool, after.server && (after.tool ? onServer(after.server) : after.server)].filter(Boolean);
  return source.length ? `after reading from ${source.join(" ")}` : "after reading anything";
}

export const namedByPerson = (keys?: string[] | null) => (keys?.length ? `if a person wrote ${keys.join(", ")}` : null);

/** A remembered host allows no tool, so it must not look like a rule for all of its connection's. */
export const titleOf = ({ host, tool }: Rule) => (host ? `Addresses on ${unmask(host)}` : tool);

export function qualifiers(rule: Rule): string {
  if (rule.host) return `do not make ${rule.tool.split(".")[0]}'s read-only tools ask · remembered from an approval`;
  const { trusted_keys, ...limits } = rule.arguments ?? {};
  return [
    rule.lapsed && "lapsed: its connection was deleted or did not exist",
    onServer(rule.server),
    rule.when && "with a condition",
    afterReading(rule.after),
    namedByPerson(trusted_keys),
    Object.values(limits).some(Boolean) && "with limits on arguments",
    rule.approver === "team" && "asks a team approver",
    rule.remember && (rule.remember === "session" ? "remembered for one session" : "remembered from an approval"),
  ]
    .filter(Boolean)
    .join(" · ");
}
