import { Link } from "@tanstack/react-router";
import { Bot, FileUp, Plus } from "lucide-react";
import { usePaged } from "@/api/paged";
import { Badge } from "@/ui/badge";
import { Button, buttonClass } from "@/ui/button";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Titled } from "../settings/columns";
import { useDialogs } from "../settings/dialogs";
import { useAgentAccess } from "./access";
import { ImportDialog } from "./transfer";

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
            cell: ({ id, name, description, draft_version }) => (
              <Titled
                title={
                  <>
                    <Link to={`/agents/${id}`} className="row-link">
                      {name}
                    </Link>{" "}
                    {draft_version && <Badge tone="accent">Has a draft</Badge>}
                  </>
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
