import type { Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";

export type Agent = Schemas["AgentPublic"];

/** An admin can change anyone's agent, but runs only their own and the shared ones. */
export function useAgentAccess() {
  const { me, isAdmin } = useViewer();
  return {
    canRun: ({ shared, user }: Agent) => shared || user === me.user,
    canChange: ({ shared }: Agent) => isAdmin || !shared,
    ownerOf: ({ shared, user }: Agent) => (shared ? "Shared" : user === me.user ? "You" : user),
  };
}
