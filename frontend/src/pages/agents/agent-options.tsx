import type { Agent } from "./access";

/** The options of a select whose value is an agent's id. A user's own agent and a shared one may have one name. */
export function AgentOptions({ agents, chosen, isPending }: { agents: Agent[]; chosen: string; isPending: boolean }) {
  const isMissing = chosen !== "" && !agents.some(({ id }) => id === chosen);
  return (
    <>
      {isMissing && <option value={chosen}>{isPending ? "Loading…" : missingName(chosen)}</option>}
      {[...agents]
        .sort((one, other) => one.name.localeCompare(other.name))
        .map(({ id, name, shared, team }) => (
          <option key={id} value={id}>
            {shared ? `${name} (${team ? "team" : "shared"})` : name}
          </option>
        ))}
    </>
  );
}

/** A link may give an agent's name in place of its id. */
export const missingName = (nameOrId: string) => (/^agent_[0-9a-f]{30}$/.test(nameOrId) ? "A deleted agent" : nameOrId);
