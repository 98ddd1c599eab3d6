import { Link, useNavigate } from "@tanstack/react-router";
import { Bot, FileUp, Plus } from "lucide-react";
import { body, client, refresh } from "@/api/client";
import { usePaged } from "@/api/paged";
import { Button, buttonClass } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Field, Textarea } from "@/ui/field";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Titled } from "../settings/columns";
import { type Closable, useDialogs } from "../settings/dialogs";
import { useForm } from "../settings/form";
import { useAgentAccess } from "./access";
import { AudienceFields, ONLY_ME, sharingOf } from "./sharing";

const EXAMPLE = "---\nname: triage\ndescription: Sorts new issues.\n---\nRead each new issue, and label it.";

export function SavedAgents() {
  const list = usePaged("/v1/agents");
  const { canRun, ownerOf } = useAgentAccess();
  const dialogs = useDialogs();
  const add = (
    <Link to="/agents/new" className={buttonClass({ variant: "primary" })}>
      <Plus aria-hidden className="size-3.5" />
      New agent
    </Link>
  );
  return (
    <Section
      title="Saved agents"
      description="Instructions, tools and a budget, kept under one name."
      actions={
        <>
          <Button icon={FileUp} onClick={() => dialogs.open((onClose) => <ImportDialog onClose={onClose} />)}>
            Import
          </Button>
          {list.rows.length > 0 && add}
        </>
      }
    >
      <Table
        list={list}
        label="Agents"
        empty={
          <Empty icon={Bot} title="No saved agents yet" action={add}>
            Save one to start it by name: here, from code, or on a schedule.
          </Empty>
        }
        columns={[
          {
            header: "Name",
            cell: ({ id, name, description }) => (
              <Titled
                title={
                  <Link to={`/agents/${id}`} className="row-link">
                    {name}
                  </Link>
                }
              >
                {description}
              </Titled>
            ),
          },
          {
            header: "Model",
            width: "w-56",
            optional: true,
            cell: ({ model }) => model ?? <span className="text-muted">Default</span>,
          },
          { header: "Owner", width: "w-32", optional: true, cell: ownerOf },
          { header: "Changed", width: "w-28", optional: true, cell: (agent) => <Time at={agent.updated_at} /> },
          {
            header: "Actions",
            unlabelled: true,
            right: true,
            width: "w-20",
            cell: (agent) =>
              canRun(agent) && (
                <Link
                  to="/sessions/new"
                  search={{ agent: agent.id }}
                  aria-label={`Start ${agent.name}`}
                  className={buttonClass({ size: "sm" })}
                >
                  Start
                </Link>
              ),
          },
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

function ImportDialog({ onClose }: Closable) {
  const navigate = useNavigate();
  const { values, set, text } = useForm({ markdown: "", audience: ONLY_ME });
  async function save() {
    const { id } = await body(
      client.POST("/v1/agents/import", { body: { markdown: values.markdown, ...sharingOf(values.audience) } }),
    );
    await refresh("/v1/agents");
    await navigate({ to: `/agents/${id}` });
  }
  return (
    <FormDialog title="Import an agent" action="Import" onSubmit={save} onClose={onClose}>
      <Field label="Markdown" hint="Its fields as front matter, and its instructions below.">
        <Textarea required className="min-h-40 font-mono text-xs" placeholder={EXAMPLE} {...text("markdown")} />
      </Field>
      <AudienceFields value={values.audience} onChange={(chosen) => set("audience", chosen)} />
    </FormDialog>
  );
}
