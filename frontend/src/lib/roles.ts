import type { Schemas } from "@/api/client";
import { words } from "./format";

type Invitation = Pick<Schemas["InvitationPublic"], "current_role" | "resulting_role" | "resets">;

/** What accepting an invitation does, as in "Admin, in place of member · Resets their sign-in". */
export function outcomeOf({ current_role, resulting_role, resets }: Invitation): string {
  const former = current_role && current_role !== resulting_role ? `, in place of ${roleName(current_role)}` : "";
  return `${words(resulting_role)}${former}${resets ? " · Resets their sign-in" : ""}`;
}

export const roleName = (role: string) => words(role).toLowerCase();
