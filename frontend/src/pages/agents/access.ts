import { useEffect } from "react";
import type { Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { useSharing } from "./sharing";

export type Agent = Schemas["AgentPublic"];

/** All of them, for a list to choose from. */
export function useRunnableAgents() {
  const { rows, hasMore, isFetching, isPending, error, more } = usePaged("/v1/agents");
  useEffect(() => {
    if (hasMore && !isFetching && !error) more();
  });
  return { agents: rows.filter(useAgentAccess().canRun), isPending, error };
}

/** An admin sees other people's and teams' agents, but runs only their own and those that are shared with them. */
export function useAgentAccess() {
  const { me } = useViewer();
  const sharing = useSharing();
  return {
    ...sharing,
    canRun: ({ shared, user, team }: Agent) => (shared ? team === null || team === me.team : user === me.user),
    canChange: (agent: Agent) =>
      agent.shared ? sharing.canShare(agent) : sharing.isOperator || agent.user === me.user,
  };
}
