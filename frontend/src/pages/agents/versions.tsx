import { api, inline } from "@/api/client";
import { usePaged } from "@/api/paged";
import { Button } from "@/ui/button";
import { Json } from "@/ui/code";
import { Dialog } from "@/ui/dialog";
import { ErrorNotice } from "@/ui/notice";
import { Failed, Loading } from "@/ui/states";
import { Time } from "@/ui/time";
import type { Closable } from "../settings/dialogs";
import { type Agent, useAgentAccess } from "./access";
import { definitionOf } from "./definition";

type Props = { agent: Agent; onRestored: (agent: Agent) => unknown } & Closable;

export function VersionsDialog({ agent, onRestored, onClose }: Props) {
  const params = { path: { id: agent.id } };
  const list = usePaged("/v1/agents/{id}/versions", params);
  const canRestore = useAgentAccess().canChange(agent);
  const restore = api.useMutation("patch", "/v1/agents/{id}", {
    ...inline,
    onSuccess(latest) {
      onRestored(latest);
      onClose();
    },
  });
  return (
    <Dialog
      wide
      title={`Versions of ${agent.name}`}
      description="A run keeps the version that it started with."
      onClose={onClose}
    >
      {list.isPending && <Loading />}
      <ErrorNotice error={restore.error} />
      <div className="divide-y rounded-lg border text-[13px] empty:hidden">
        {list.rows.map((old, at) => (
          <details key={old.version} className="px-3 py-2">
            <summary>
              <span className="font-medium">Version {old.version}</span>{" "}
              <span className="text-muted">
                · <Time at={old.updated_at} /> {changed(old, list.rows[at + 1])}
              </span>
            </summary>
            <Json
              value={{ instructions: old.instructions, description: old.description, ...definitionOf(old) }}
              className="mt-2"
            />
            {canRestore && at > 0 && (
              <Button
                className="mt-2"
                busy={restore.isPending}
                onClick={() => restore.mutate({ params, body: definitionOf(old) })}
              >
                Restore version {old.version}
              </Button>
            )}
          </details>
        ))}
      </div>
      {list.error ? (
        <Failed error={list.error} retry={list.retry} />
      ) : (
        list.hasMore && <Button onClick={list.more}>Show older</Button>
      )}
    </Dialog>
  );
}

function changed(version: Agent, earlier?: Agent): string {
  if (!earlier) return "";
  const before = definitionOf(earlier);
  const fields = Object.entries(definitionOf(version)).filter(
    ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]),
  );
  return `· changed ${fields.map(([name]) => name).join(", ")}`;
}
