import { usePaged } from "@/api/paged";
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

/** The options of a select whose value is a version's number, or empty for the live one. */
export function VersionOptions({ agent, chosen }: { agent: string; chosen: string }) {
  const { rows } = usePaged("/v1/agents/{id}/versions", { path: { id: agent } }, { enabled: agent !== "" });
  const offered = rows.filter(
    ({ usable, draft, version, draft_version }) => usable && (!draft || version === draft_version),
  );
  return (
    <>
      <option value="">The live one</option>
      {chosen && !offered.some(({ version }) => `${version}` === chosen) && (
        <option value={chosen}>Version {chosen}</option>
      )}
      {offered.map(({ version, draft, live_version }) => (
        <option key={version} value={version}>
          Version {version}
          {draft ? " (draft)" : version === live_version && " (live now)"}
        </option>
      ))}
    </>
  );
}

/** A link may give an agent's name in place of its id. */
export const missingName = (nameOrId: string) => (/^agent_[0-9a-f]{30}$/.test(nameOrId) ? "A deleted agent" : nameOrId);
