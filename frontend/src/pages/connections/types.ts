import type { Schemas } from "@/api/client";

export type Connection = Schemas["ConnectionPublic"];
export type Tool = Schemas["ToolPublic"];

export function isUsableBy(me: Schemas["Me"], { shared, team, user }: Connection): boolean {
  return shared ? team === me.team : user === me.user;
}

/** Whether it is reconnected at the provider's consent page. */
export function usesConsent({ auth_type, status }: Connection): boolean {
  return auth_type === "oauth" || (auth_type === "none" && status === "needs_authorization");
}
