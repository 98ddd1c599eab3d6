import type { Schemas } from "@/api/client";

export type Connection = Schemas["ConnectionPublic"];
export type Tool = Schemas["ToolPublic"];

export function isUsableBy(me: Schemas["Me"], { shared, team, user }: Connection): boolean {
  return shared ? team === me.team : user === me.user;
}
