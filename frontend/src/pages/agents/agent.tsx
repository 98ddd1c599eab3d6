import { keepPreviousData } from "@tanstack/react-query";
import { Link, useNavigate } from "@tanstack/react-router";
import { useState } from "react";
import { useChange } from "@/api/change";
import { api, body, client, refresh, type Schemas } from "@/api/client";
import { edited, isSame } from "@/lib/edits";
import { useQueryString } from "@/lib/location";
import { Badge } from "@/ui/badge";
import { Button, buttonClass } from "@/ui/button";
import { Menu } from "@/ui/menu";
import { Notice } from "@/ui/notice";
import { Page } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { toast } from "@/ui/toast";
import { Person } from "@/work/person";
import { useDialogs } from "../settings/dialogs";
import { type Agent, useAgentAccess } from "./access";
import { AgentForm } from "./agent-form";
import { changes, type Values, valuesOf } from "./definition";
import { ForceDialog } from "./force-dialog";
import { PublishDialog, TryLink, Warnings } from "./release";
import { ScheduleDialog } from "./schedule-dialog";
import { SharingDialog, sharingOf } from "./sharing";
import { download } from "./transfer";
import { VersionsDialog } from "./versions";

const BACK = { to: "/agents", label: "Agents" };

const whose = ({ shared, team, user }: Agent) =>
  shared ? (
    `Shared with ${team ? `the team ${team}` : "everyone"}.`
  ) : (
    <>
      It belongs to <Person user={user} />.
    </>
  );

export function NewAgentPage() {
  const navigate = useNavigate();
  const [{ copy = "" }] = useQueryString();
  const original = api.useQuery("get", "/v1/agents/{id}", { params: { path: { id: copy } } }, { enabled: !!copy });
  async function create(values: Values) {
    const fields = { ...changes(valuesOf(), values), name: values.name, ...sharingOf(values.audience) };
    const { id, warnings } = await body(client.POST("/v1/agents", { body: fields }));
    await refresh("/v1/agents");
    await navigate({ to: warnings.length ? `/agents/${id}` : "/agents" });
  }
  return (
    <Page narrow title="New agent" back={BACK}>
      {copy ? (
        <Loaded query={original}>
          {(agent) => (
            <AgentForm
              isNew
              initial={valuesOf({ ...agent, name: `${agent.name.slice(0, 59)}-copy` })}
              onSave={create}
            />
          )}
        </Loaded>
      ) : (
        <AgentForm isNew initial={valuesOf()} onSave={create} />
      )}
    </Page>
  );
}

export function AgentPage({ id }: { id: string }) {
  const path = { id };
  const navigate = useNavigate();
  const { canRun, canChange, canShare, canDelete } = useAgentAccess();
  const query = api.useQuery("get", "/v1/agents/{id}", { params: { path } }, { gcTime: 0 });
  const live = query.data;
  const newest = api.useQuery(
    "get",
    "/v1/agents/{id}",
    { params: { path, query: { version: live?.draft_version ?? live?.version } } },
    { gcTime: 0, enabled: !!live, placeholderData: keepPreviousData },
  );
  const draft = live?.draft_version && newest.data?.draft ? newest.data : undefined;
  const dialogs = useDialogs("/v1/agents");
  // It is not one of `dialogs`, since it has to follow the live version while it is open.
  const [publishing, setPublishing] = useState<number>();
  const save = useChange({ mutationFn: download });

  async function share(sharing: Schemas["SharingUpdate"]) {
    const agent = await body(client.PATCH("/v1/agents/{id}", { params: { path }, body: sharing }));
    toast.done(agent.shared ? `${agent.name} is shared.` : `${agent.name} is not shared.`);
    await refresh("/v1/agents");
  }
  async function remove(force: boolean) {
    await client.DELETE("/v1/agents/{id}", { params: { path, query: { force } } });
    await navigate({ to: "/agents" });
    await refresh("/v1/agents", "/v1/schedules");
  }
  const discard = () =>
    dialogs.confirm({
      title: "Discard the draft?",
      description: "Editing starts again from the live version. The draft stays under Versions.",
      action: "Discard draft",
      run: () => client.DELETE("/v1/agents/{id}/draft", { params: { path } }),
    });
  const showVersions = (agent: Agent) =>
    dialogs.open((onClose) => (
      <VersionsDialog
        live={agent}
        onPublish={(version) => {
          onClose();
          setPublishing(version);
        }}
        onClose={onClose}
      />
    ));
  const confirmDeletion = (agent: Agent) =>
    dialogs.open((onClose) => (
      <ForceDialog
        danger
        title={`Delete ${agent.name}?`}
        description="Its versions and rules go with it, and its schedules can no longer start. Past runs and its memory stay, but no later agent gets them."
        action="Delete"
        run={remove}
        onClose={onClose}
      />
    ));

  const actions = live && (
    <>
      {canRun(live) && (
        <Link to="/sessions/new" search={{ agent: live.id }} className={buttonClass()}>
          Start a session
        </Link>
      )}
      <Menu
        label="More"
        items={[
          { label: "Versions", onSelect: () => showVersions(live) },
          canRun(live) && {
            label: "Schedule",
            onSelect: () => dialogs.open((onClose) => <ScheduleDialog agent={live.id} onClose={onClose} />),
          },
          { label: "See usage", onSelect: () => navigate({ to: "/usage", search: { agent: live.name } }) },
          { label: "Make a copy", onSelect: () => navigate({ to: "/agents/new", search: { copy: live.id } }) },
          { label: "Download as Markdown", onSelect: () => save.mutate(live) },
          canShare(live) && {
            label: live.shared ? "Share or unshare" : "Share",
            onSelect: () => dialogs.open((onClose) => <SharingDialog row={live} onSave={share} onClose={onClose} />),
          },
          canDelete(live) && { label: "Delete", danger: true, onSelect: () => confirmDeletion(live) },
        ]}
      />
    </>
  );
  return (
    <Page
      narrow
      title={live?.name ?? "Agent"}
      back={BACK}
      badge={live && <Badge tone="good">Version {live.version} is live</Badge>}
      description={live && (live.shared || !canRun(live)) && whose(live)}
      actions={actions}
    >
      {live && !canChange(live) && (
        <Notice>
          {live.shared
            ? `You can run this agent. Only ${live.team ? "an admin of the team" : "the service's admin"} can change it.`
            : "Only its user can change it, unless you share it with the team."}
        </Notice>
      )}
      {draft && (
        <Notice tone="accent" title={`You are editing the draft, version ${draft.version}`}>
          Nobody else gets it until it is published.
          <div className="mt-2 flex flex-wrap gap-2">
            <Button variant="primary" onClick={() => setPublishing(draft.version)}>
              Review and publish
            </Button>
            <TryLink agent={draft} />
            <Button onClick={discard}>Discard</Button>
          </div>
        </Notice>
      )}
      {live && <Warnings agent={draft ?? live} />}
      <Loaded query={live ? newest : query}>
        {(latest) => <Editor latest={latest} isLocked={!canChange(latest)} onPublish={setPublishing} />}
      </Loaded>
      {dialogs.shown}
      {live && publishing && (
        <PublishDialog live={live} version={publishing} onClose={() => setPublishing(undefined)} />
      )}
    </Page>
  );
}

type EditorProps = { latest: Agent; isLocked: boolean; onPublish: (version: number) => void };

/** The form follows the newest version, but never loses typing to a change made elsewhere. */
function Editor({ latest, isLocked, onPublish }: EditorProps) {
  const [form, setForm] = useState({ key: 0, agent: latest, seen: latest });
  const [isEdited, setEdited] = useState(false);
  const { key, agent, seen } = form;
  // After a save, the version that it replaced is fetched once more, before the new one.
  const isNewest = latest.version === (latest.draft_version ?? latest.live_version);
  if (latest !== seen && isNewest && !isEdited) {
    const isAsShown = isSame(valuesOf(latest), valuesOf(agent));
    setForm({ key: isAsShown ? key : key + 1, agent: latest, seen: latest });
  }
  const initial = valuesOf(agent);
  async function save(values: Values, wantsReview: boolean) {
    const changed = changes(initial, values);
    // Saving with no edit sends these lists again, so that the name of a deleted one means its replacement.
    const lists = { servers: agent.servers, skills: agent.skills, sub_agents: agent.sub_agents };
    const fields = { ...(Object.keys(changed).length ? edited(agent, changed) : lists), draft: true };
    const saved = await body(client.PATCH("/v1/agents/{id}", { params: { path: { id: agent.id } }, body: fields }));
    setForm({ key: key + 1, agent: saved, seen: latest });
    await refresh("/v1/agents");
    if (!saved.draft) toast.done("Nothing has changed.");
    else if (wantsReview) onPublish(saved.version);
    else {
      toast.done(`Saved as a draft, version ${saved.version}.`);
      window.scrollTo(0, 0); // Its warnings, and the buttons to try and publish it, are at the top.
    }
  }
  return <AgentForm key={key} initial={initial} isLocked={isLocked} onEdited={setEdited} onSave={save} />;
}
