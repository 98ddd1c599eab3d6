import { useEffect } from "react";
import type { Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";

export type Agent = Schemas["AgentPublic"];

/** All of them, for a list to choose from. */
export function useRunnableAgents() {
  const { rows, hasMore, isFetching, isPending, error, more } = usePaged("/v1/agents");
  useEffect(() => {
    if (hasMore && !isFetching && !error) more();
  });
  return { agents: rows.filter(useAgentAccess().canRun), isPending, error };
}

/** An admin can change anyone's agent, but runs only their own and the shared ones. */
export function useAgentAccess() {
  const { me, isAdmin } = useViewer();
  return {
    canRun: ({ shared, user }: Agent) => shared || user === me.user,
    canChange: ({ shared }: Agent) => isAdmin || !shared,
    ownerOf: ({ shared, user }: Agent) => (shared ? "Shared" : user === me.user ? "You" : user),
  };
}
