import { api, type Schemas } from "@/api/client";
import { usePaged, useUpTo } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { useSharing } from "./sharing";

export type Agent = Schemas["AgentPublic"];

/** All that the viewer can run, or that this user can, for a list to choose from. */
export function useRunnableAgents(user?: string | null) {
  const { me } = useViewer();
  const query = { usable_by: user ?? me.user };
  const { rows, isPending, error } = useUpTo(Infinity, usePaged("/v1/agents", { query }));
  return { agents: rows, isPending, error };
}

/** The live version, unless `version` is given. An empty id fetches nothing. */
export const useAgent = (id: string, version?: number | null) =>
  api.useQuery("get", "/v1/agents/{id}", { params: { path: { id }, query: { version } } }, { enabled: id !== "" });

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
