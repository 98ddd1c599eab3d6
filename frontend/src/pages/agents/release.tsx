/** Trying a version of an agent, and making it the live one. */

import { Link } from "@tanstack/react-router";
import { api, client, refresh, type Schemas } from "@/api/client";
import { isSame } from "@/lib/edits";
import { plain, sentenceFor } from "@/lib/errors";
import { buttonClass } from "@/ui/button";
import { Notice } from "@/ui/notice";
import { Loaded } from "@/ui/states";
import { toast } from "@/ui/toast";
import type { Closable } from "../settings/dialogs";
import { type Agent, useAgentAccess } from "./access";
import { Changes } from "./changes";
import { ForceDialog } from "./force-dialog";

const CANNOT_RUN = ["unknown_skill", "unknown_agent"];

export function Warnings({ agent }: { agent: Schemas["AgentDetail"] }) {
  return agent.warnings.map((warning) => {
    const cannotRun = CANNOT_RUN.includes(warning.code);
    return (
      <Notice key={warning.detail} tone={cannotRun ? "bad" : "warn"} title={cannotRun && "It cannot run"}>
        {cannotRun ? plain(warning.detail) : sentenceFor(warning)}
      </Notice>
    );
  });
}

export function TryLink({ agent }: { agent: Agent }) {
  if (!useAgentAccess().canRun(agent)) return null;
  return (
    <Link to="/sessions/new" search={{ agent: agent.id, version: `${agent.version}` }} className={buttonClass()}>
      Try it
    </Link>
  );
}

const whoGets = ({ shared, team }: Agent) =>
  shared ? `New runs ${team ? `in the team ${team}` : "for everyone"}` : "New runs";

/** `live` is the version that the person compares with. If another goes live meanwhile, nothing is published. */
export function PublishDialog({ live, version, onClose }: { live: Agent; version: number } & Closable) {
  const path = { id: live.id };
  const query = api.useQuery("get", "/v1/agents/{id}", { params: { path, query: { version } } });
  const isRollback = query.data?.draft === false && version < live.version;
  async function publish(force: boolean) {
    const body = { version, expected: { live_version: live.version } };
    await client.POST("/v1/agents/{id}/publish", { params: { path, query: { force } }, body }).finally(() => {
      void refresh("/v1/agents", "/v1/schedules", "/v1/policies");
    });
    toast.done(`${isRollback ? "Rolled back to" : "Published"} version ${version}.`);
  }
  return (
    <ForceDialog
      wide
      title={isRollback ? `Roll back to version ${version}?` : `Publish version ${version}?`}
      description={`${whoGets(live)} get it in place of version ${live.version}, unless they are pinned to one.`}
      action={isRollback ? "Roll back" : "Publish"}
      run={publish}
      onClose={onClose}
    >
      <Loaded query={query}>
        {(wanted) => (
          <>
            <Warnings agent={wanted} />
            {!isSame(wanted.rules, live.rules) && (
              <Notice tone="warn">Its rules take effect at once, for runs that are under way too.</Notice>
            )}
            <Changes from={live} to={wanted} />
          </>
        )}
      </Loaded>
    </ForceDialog>
  );
}
