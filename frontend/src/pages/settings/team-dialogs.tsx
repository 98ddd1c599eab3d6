import { useNavigate } from "@tanstack/react-router";
import { body, client, refresh, type Schemas } from "@/api/client";
import { plural } from "@/lib/format";
import { FormDialog } from "@/ui/dialog";
import { Field, Input } from "@/ui/field";
import { toast } from "@/ui/toast";
import type { Closable } from "./dialogs";
import { useForm } from "./form";

export type Team = Schemas["TeamPublic"];

export const statusOf = ({ erasing, disabled }: Team) => (erasing ? "erasing" : disabled ? "suspended" : "active");

export function NewTeamDialog({ onClose }: Closable) {
  const navigate = useNavigate();
  const { values, text } = useForm({ team: "" });
  async function make() {
    const { id } = await body(client.POST("/v1/teams", { body: values }));
    await refresh("/v1/teams");
    await navigate({ to: `/settings/teams/${id}` });
  }
  return (
    <FormDialog title="New team" action="Make team" onSubmit={make} onClose={onClose}>
      <Field
        label="Name"
        hint="Your application's id for the customer, spelt exactly as it is there. It cannot be changed."
      >
        <Input required {...text("team")} />
      </Field>
    </FormDialog>
  );
}

export function SuspendDialog({ team, onClose }: { team: Team } & Closable) {
  async function suspend() {
    await client.PATCH("/v1/teams/{team}", { params: { path: { team: team.id } }, body: { disabled: true } });
    await refresh("/v1/teams", "/v1/users");
  }
  return (
    <FormDialog
      danger
      title={`Suspend ${team.team}?`}
      description="Its users, keys and clients are refused at once, and its runs and schedules stop. Nothing is deleted, and you can undo this."
      action="Suspend"
      onSubmit={suspend}
      onClose={onClose}
    />
  );
}

export function EraseTeamDialog({ team, onClose }: { team: Team } & Closable) {
  const navigate = useNavigate();
  const { values, text } = useForm({ typed: "" });
  async function erase() {
    if (values.typed !== team.team) throw new Error("That is not this team's name. Type it exactly.");
    const { response } = await client.DELETE("/v1/teams/{team}", { params: { path: { team: team.id } } });
    toast.done(response.status === 202 ? "The erasure goes on in the background." : "The team is erased.");
    await navigate({ to: "/settings/teams" });
    await refresh("/v1/teams", "/v1/users", "/v1/invitations");
  }
  return (
    <FormDialog
      danger
      title={`Erase ${team.team}?`}
      description={`This deletes its ${plural(team.members, "user")}, and its connections, keys, rules, quotas and webhooks, for good. Usage amounts and ledger entries stay, under the id ${team.id}.`}
      action="Erase for good"
      onSubmit={erase}
      onClose={onClose}
    >
      <Field label="Type the team's name to confirm">
        <Input required {...text("typed")} />
      </Field>
    </FormDialog>
  );
}
