import { useState } from "react";
import { body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { edited } from "@/lib/edits";
import { words } from "@/lib/format";
import { personLabel } from "@/lib/names";
import { FormDialog } from "@/ui/dialog";
import { Field, Input, Select } from "@/ui/field";
import { toast } from "@/ui/toast";
import { PersonPicker, TeamPicker } from "@/work/pickers";
import type { Closable } from "./dialogs";
import { orNull, useForm } from "./form";

export type User = Schemas["UserPublic"];
type Role = User["role"];

const ROLES: Record<Role, string> = {
  member: "Sees and manages their own things.",
  approver: "A member who also decides the calls that need an approver of their team.",
  auditor: "Reads the ledger and usage of their team, or everyone's if in no team.",
  team_admin: "Manages their team's users, keys, rules, quotas and webhooks, and reads its work.",
  admin: "Sees and manages everything, once signed in with their own account.",
};

const roleOptions = (isAdmin: boolean) =>
  Object.keys(ROLES)
    .filter((role) => isAdmin || role !== "admin")
    .map((role) => (
      <option key={role} value={role}>
        {words(role)}
      </option>
    ));

type InviteProps = { team?: string; onMade: (made: Schemas["InvitationCreated"]) => void } & Closable;

export function InviteDialog({ team = "", onMade, onClose }: InviteProps) {
  const { isAdmin } = useViewer();
  const { values, text, pick } = useForm({ email: "", role: "" as Role | "", team, user: "" });
  async function invite() {
    const fields = {
      email: values.email,
      role: values.role || null,
      team: orNull(values.team),
      user: orNull(values.user),
    };
    const made = await body(client.POST("/v1/invitations", { body: fields }));
    await refresh("/v1/invitations");
    onMade(made);
  }
  return (
    <FormDialog
      title="Invite someone"
      description="You get a link, which is also mailed if mail is set up. For an email that has an account, it resets how they sign in."
      action="Make link"
      onSubmit={invite}
      onClose={onClose}
    >
      <Field label="Email">
        <Input type="email" required {...text("email")} />
      </Field>
      <Field
        label="Role"
        hint={
          values.role ? ROLES[values.role] : "Someone new is a member. An existing user keeps their role, even admin."
        }
      >
        <Select {...text("role")}>
          <option value="">Member, or the role that they have</option>
          {roleOptions(isAdmin)}
        </Select>
      </Field>
      {isAdmin && (
        <Field label="Team" hint="A team admin needs one.">
          <TeamPicker mayCreate {...pick("team")} />
        </Field>
      )}
      <Field label="Signs in as" hint="Optional. Your application's id for them, so that they see that user's things.">
        <PersonPicker mayCreate {...pick("user")} />
      </Field>
    </FormDialog>
  );
}

export function UserDialog({ user, onClose }: { user: User } & Closable) {
  const { isAdmin } = useViewer();
  const { values, text, pick } = useForm({
    name: user.display_name ?? "",
    role: user.role,
    team: user.team ?? "",
    email: user.email ?? "",
  });
  async function save() {
    const { name, role, team, email } = values;
    const fields = edited(user, { display_name: orNull(name), role, team: orNull(team), email: orNull(email) });
    // A move takes a team admin's role away, unless it is given again.
    if ("team" in fields) fields.role = role;
    await client.PATCH("/v1/users/{id}", { params: { path: { id: user.id } }, body: fields });
    await refresh("/v1/users", "/v1/teams", "/v1/me", "/v1/names");
  }
  return (
    <FormDialog
      title={`Edit ${personLabel(user.user, user.display_name)}`}
      action="Save"
      onSubmit={save}
      onClose={onClose}
    >
      <Field label="Name" hint="Optional. The console shows it in place of their id.">
        <Input maxLength={256} {...text("name")} />
      </Field>
      <Field label="Email" hint="Optional. They are told there when something waits for them.">
        <Input type="email" {...text("email")} />
      </Field>
      <Field label="Role" hint={ROLES[values.role]}>
        <Select {...text("role")}>{roleOptions(isAdmin)}</Select>
      </Field>
      {isAdmin && (
        <Field label="Team" hint="Past runs and usage stay with the old one.">
          <TeamPicker mayCreate {...pick("team")} />
        </Field>
      )}
    </FormDialog>
  );
}

export function EraseDialog({ user, onClose }: { user: User } & Closable) {
  const [typed, setTyped] = useState("");
  async function erase() {
    if (typed !== user.user) throw new Error("That is not this user's name. Type it exactly.");
    const { response } = await client.DELETE("/v1/users/{id}", { params: { path: { id: user.id } } });
    toast.done(response.status === 202 ? "The erasure goes on in the background." : "The user is erased.");
    await refresh("/v1/users", "/v1/invitations", "/v1/teams");
  }
  return (
    <FormDialog
      danger
      title={`Erase ${user.user}?`}
      description="Their runs end, their grants are revoked, and their content is deleted for good. Usage amounts and ledger entries stay, without their name."
      action="Erase for good"
      onSubmit={erase}
      onClose={onClose}
    >
      <Field label="Type the user's name to confirm">
        <Input required value={typed} onChange={(event) => setTyped(event.target.value)} />
      </Field>
    </FormDialog>
  );
}
