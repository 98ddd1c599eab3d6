import type { Schemas } from "@/api/client";

export type Rule = Schemas["RulePublic"];
type Bound = Pick<Rule, "level" | "agent"> & Partial<Pick<Rule, "user" | "team">>;

export function bindsWhom({ level, user, team, agent }: Bound, me: string | null): string {
  const who = user ? (user === me ? "You" : user) : team ? `Team ${team}` : "Everyone";
  return level === "agent" ? `${who}, in ${agent}` : who;
}

export const onServer = (server: string | null) => server && `on ${server === "*" ? "any server" : server}`;

export function qualifiers(rule: Rule): string {
  return [
    rule.lapsed && "lapsed: its connection was deleted or did not exist",
    onServer(rule.server),
    rule.when && "with a condition",
    rule.arguments && "with limits on arguments",
    rule.approver === "team" && "asks a team approver",
    rule.remember && (rule.remember === "session" ? "remembered for one session" : "remembered from an approval"),
  ]
    .filter(Boolean)
    .join(" · ");
}
