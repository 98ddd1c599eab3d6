import { Link } from "@tanstack/react-router";
import { useState } from "react";
import { useChange } from "@/api/change";
import { client, inline, refresh, type Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { count, plural } from "@/lib/format";
import { Badge } from "@/ui/badge";
import { Button, buttonClass } from "@/ui/button";
import { Dialog } from "@/ui/dialog";
import { ErrorNotice } from "@/ui/notice";
import { Failed, Loading } from "@/ui/states";
import { Time } from "@/ui/time";
import { costOf } from "../sessions/cost";
import type { Closable } from "../settings/dialogs";
import { type Agent, useAgentAccess } from "./access";
import { Changes } from "./changes";
import { definitionOf } from "./definition";
import { TryLink } from "./release";
import { download } from "./transfer";

type Version = Schemas["AgentVersionPublic"];
type Props = { live: Agent; onPublish: (version: number) => void } & Closable;

export function VersionsDialog(props: Props) {
  const { live, onClose } = props;
  const list = usePaged("/v1/agents/{id}/versions", { path: { id: live.id } });
  return (
    <Dialog
      wide
      title={`Versions of ${live.name}`}
      description="Open one to see what would change if it went live. The figures count the runs that you can see."
      onClose={onClose}
    >
      {list.isPending && <Loading />}
      <ul aria-label="Versions" className="divide-y rounded-lg border text-[13px] empty:hidden">
        {list.rows.map((version) => (
          <Row key={version.version} version={version} {...props} />
        ))}
      </ul>
      {list.error ? (
        <Failed error={list.error} retry={list.retry} />
      ) : (
        list.hasMore && <Button onClick={list.more}>Show older</Button>
      )}
    </Dialog>
  );
}

function Row({ version, live, onPublish, onClose }: Props & { version: Version }) {
  const [isOpen, setOpen] = useState(false);
  const { version: number, runs, failures, usable, draft } = version;
  const isLive = number === live.version;
  const mayPublish = useAgentAccess().canChange(live) && !isLive;
  const copy = useChange({
    async mutationFn() {
      const body = { ...definitionOf(version), draft: true };
      await client.PATCH("/v1/agents/{id}", { params: { path: { id: live.id } }, body });
      await refresh("/v1/agents");
    },
    onSuccess: onClose,
    ...inline,
  });
  const save = useChange({ mutationFn: () => download(version), ...inline });
  return (
    <li>
      <details className="px-3 py-2.5" onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary>
          <span className="inline-flex w-[calc(100%-1.25rem)] flex-wrap items-center gap-x-2 gap-y-1 align-top">
            <span className="font-medium">Version {number}</span>
            {isLive && <Badge tone="good">Live</Badge>}
            {draft && (number === live.draft_version ? <Badge tone="accent">Draft</Badge> : <Badge>Never live</Badge>)}
            <span className="text-muted">
              <Time at={version.updated_at} />
            </span>
            <span className="text-muted tabular-nums max-sm:w-full sm:ml-auto">
              {runs ? plural(runs, "run") : "No runs"}
              {runs > 0 && (
                <>
                  {" · "}
                  <span className={failures ? "text-bad" : ""}>{count(failures)} failed</span>
                  {` · ${costOf([version.usage])}`}
                </>
              )}
            </span>
          </span>
        </summary>
        {isOpen && (
          <div className="mt-3 grid grid-cols-1 gap-3">
            {!isLive && <Changes from={live} to={version} />}
            {!usable && (
              <p className="text-muted">
                It is from before the agent was shared or unshared, so it cannot run as it is.
              </p>
            )}
            <ErrorNotice error={copy.error ?? save.error} />
            <div className="flex flex-wrap gap-2">
              {mayPublish && usable && (
                <Button variant="primary" onClick={() => onPublish(number)}>
                  {draft || number > live.version ? "Publish" : "Roll back to"} version {number}
                </Button>
              )}
              {mayPublish && !usable && (
                <Button busy={copy.isPending} onClick={() => copy.mutate()}>
                  Copy into a draft
                </Button>
              )}
              {usable && <TryLink agent={version} />}
              {runs > 0 && (
                <Link to="/runs" search={{ agent: live.name, agent_version: `${number}` }} className={buttonClass()}>
                  See its runs
                </Link>
              )}
              <Button busy={save.isPending} onClick={() => save.mutate()}>
                Download
              </Button>
            </div>
          </div>
        )}
      </details>
    </li>
  );
}
