import { Link, useNavigate } from "@tanstack/react-router";
import { useState } from "react";
import { api, body, client, refresh, type Schemas } from "@/api/client";
import { edited } from "@/lib/edits";
import { Badge } from "@/ui/badge";
import { buttonClass } from "@/ui/button";
import { Menu } from "@/ui/menu";
import { Notice } from "@/ui/notice";
import { Page } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { toast } from "@/ui/toast";
import { useDialogs } from "../settings/dialogs";
import { type Agent, useAgentAccess } from "./access";
import { AgentForm } from "./agent-form";
import { changes, type Values, valuesOf } from "./definition";
import { ScheduleDialog } from "./schedule-dialog";
import { SharingDialog, sharingOf } from "./sharing";
import { VersionsDialog } from "./versions";

const BACK = { to: "/agents", label: "Agents" };

const whose = ({ shared, team, user }: Agent) =>
  shared ? `Shared with ${team ? `the team ${team}` : "everyone"}.` : `It belongs to ${user}.`;

export function NewAgentPage() {
  const navigate = useNavigate();
  async function create(values: Values) {
    await client.POST("/v1/agents", {
      body: { ...changes(valuesOf(), values), name: values.name, ...sharingOf(values.audience) },
    });
    await refresh("/v1/agents");
    await navigate({ to: "/agents" });
  }
  return (
    <Page narrow title="New agent" back={BACK}>
      <AgentForm isNew initial={valuesOf()} onSave={create} />
    </Page>
  );
}

export function AgentPage({ id }: { id: string }) {
  const params = { path: { id } };
  const navigate = useNavigate();
  const { canRun, canChange, canShare, canDelete } = useAgentAccess();
  const query = api.useQuery("get", "/v1/agents/{id}", { params }, { gcTime: 0 });
  const dialogs = useDialogs("/v1/agents");
  // The form starts afresh after a save here, but never loses typing to a change made elsewhere.
  const [saved, setSaved] = useState<Agent>();
  const agent = query.data;

  async function adopt(latest: Agent) {
    setSaved(latest);
    toast.done(`Saved as version ${latest.version}.`);
    await refresh("/v1/agents");
  }
  async function share(sharing: Schemas["SharingUpdate"]) {
    const latest = await body(client.PATCH("/v1/agents/{id}", { params, body: sharing }));
    toast.done(whose(latest));
    await refresh("/v1/agents");
  }
  const remove = () =>
    dialogs.confirm({
      title: `Delete ${agent?.name}?`,
      description:
        "Its versions and rules go with it, and its schedules can no longer start. Past runs and its memory stay, but no later agent gets them.",
      action: "Delete",
      run: () => client.DELETE("/v1/agents/{id}", { params }).then(() => navigate({ to: "/agents" })),
    });

  const actions = agent && (
    <>
      {canRun(agent) && (
        <Link to="/sessions/new" search={{ agent: agent.id }} className={buttonClass()}>
          Start a session
        </Link>
      )}
      <Menu
        label="More"
        items={[
          canRun(agent) && {
            label: "Schedule",
            onSelect: () => dialogs.open((onClose) => <ScheduleDialog agent={agent.id} onClose={onClose} />),
          },
          {
            label: "Versions",
            onSelect: () =>
              dialogs.open((onClose) => <VersionsDialog agent={agent} onRestored={adopt} onClose={onClose} />),
          },
          { label: "See usage", onSelect: () => navigate({ to: "/usage", search: { agent: agent.name } }) },
          canShare(agent) && {
            label: "Share",
            onSelect: () => dialogs.open((onClose) => <SharingDialog row={agent} onSave={share} onClose={onClose} />),
          },
          canDelete(agent) && { label: "Delete", danger: true, onSelect: remove },
        ]}
      />
    </>
  );
  return (
    <Page
      narrow
      title={agent?.name ?? "Agent"}
      back={BACK}
      badge={agent && <Badge>Version {agent.version}</Badge>}
      description={agent && (agent.shared || !canRun(agent)) && whose(agent)}
      actions={actions}
    >
      {agent && !canChange(agent) && (
        <Notice>
          {agent.shared
            ? `You can run this agent. Only ${agent.team ? "an admin of the team" : "the service's admin"} can change it.`
            : "Only its user can change it, unless you share it with the team."}
        </Notice>
      )}
      <Loaded query={query}>
        {(agent) => <Editor key={saved?.version} agent={saved ?? agent} isLocked={!canChange(agent)} onSaved={adopt} />}
      </Loaded>
      {dialogs.shown}
    </Page>
  );
}

function Editor({ agent, isLocked, onSaved }: { agent: Agent; isLocked: boolean; onSaved: (agent: Agent) => unknown }) {
  const [opened] = useState(agent);
  const initial = valuesOf(opened);
  async function save(values: Values) {
    const changed = changes(initial, values);
    // Saving with no edit sends these lists again, so that the name of a deleted one means its replacement.
    const lists = { servers: agent.servers, skills: agent.skills, sub_agents: agent.sub_agents };
    const request = {
      params: { path: { id: agent.id } },
      body: Object.keys(changed).length ? edited(opened, changed) : lists,
    };
    await onSaved(await body(client.PATCH("/v1/agents/{id}", request)));
  }
  return <AgentForm initial={initial} isLocked={isLocked} onSave={save} />;
}
