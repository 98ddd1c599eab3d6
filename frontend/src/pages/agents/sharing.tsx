/** Who can use an agent or a skill: one user, a team, or everyone. */

import type { Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { FormDialog } from "@/ui/dialog";
import { Field, Select } from "@/ui/field";
import { Person, usePersonLabel } from "@/work/person";
import { PersonPicker, TeamPicker } from "@/work/pickers";
import type { Closable } from "../settings/dialogs";
import { orNull, useForm } from "../settings/form";

type Sharable = { name: string; shared: boolean; user: string | null; team: string | null };
export type Audience = { kind: "user" | "team" | "everyone"; team: string };

export const ONLY_ME: Audience = { kind: "user", team: "" };

/** A team's admin leaves `team` empty, and the service takes their own. */
export const sharingOf = ({ kind, team }: Audience) => ({
  shared: kind !== "user",
  team: kind === "team" ? orNull(team) : null,
});

export function useSharing() {
  const { me } = useViewer();
  const isOperator = me.role === "admin";
  const isTeamAdmin = me.role === "team_admin";
  const canShare = ({ shared, team }: Sharable) => isOperator || (isTeamAdmin && !(shared && team === null));
  return {
    isOperator,
    isAnyAdmin: isOperator || isTeamAdmin,
    canShare,
    canDelete: (row: Sharable) => !row.shared || canShare(row),
    ownerOf: ({ shared, user, team }: Sharable) =>
      shared ? team ? `Team ${team}` : "Shared" : user === me.user ? "You" : <Person user={user} />,
  };
}

type FieldsProps = { value: Audience; onChange: (value: Audience) => void; oneUser?: string };

/** Renders nothing for someone who cannot share. */
export function AudienceFields({ value, onChange, oneUser = "Only you" }: FieldsProps) {
  const { me } = useViewer();
  const { isOperator, isAnyAdmin } = useSharing();
  if (!isAnyAdmin) return null;
  return (
    <>
      <Field label="Who can use it" hint={value.kind !== "user" && "Each user uses it on their own connections."}>
        <Select
          value={value.kind}
          onChange={(event) => onChange({ ...value, kind: event.target.value as Audience["kind"] })}
        >
          <option value="user">{oneUser}</option>
          <option value="team">{isOperator ? "One team" : `Everyone in ${me.team}`}</option>
          {isOperator && <option value="everyone">Everyone</option>}
        </Select>
      </Field>
      {isOperator && value.kind === "team" && (
        <Field label="Team">
          <TeamPicker required value={value.team} onChange={(team) => onChange({ ...value, team })} />
        </Field>
      )}
    </>
  );
}

type DialogProps = Closable & { row: Sharable; onSave: (body: Schemas["SharingUpdate"]) => Promise<unknown> };

export function SharingDialog({ row, onSave, onClose }: DialogProps) {
  const { me } = useViewer();
  const audience: Audience = { kind: row.shared ? (row.team ? "team" : "everyone") : "user", team: row.team ?? "" };
  const { values, set, pick } = useForm({ audience, user: "" });
  const owner = usePersonLabel(row.user);
  const isUnsharing = row.shared && values.audience.kind === "user";
  return (
    <FormDialog
      title={`Share ${row.name}`}
      description="Those who lose it can start no more runs with it, by hand or on a schedule."
      action="Save"
      onSubmit={() => onSave({ ...sharingOf(values.audience), user: isUnsharing ? orNull(values.user) : null })}
      onClose={onClose}
    >
      <AudienceFields
        value={values.audience}
        onChange={(chosen) => set("audience", chosen)}
        oneUser={row.shared ? "One user" : row.user === me.user ? "Only you" : `Only ${owner}`}
      />
      {isUnsharing && (
        <Field label="User" hint="Leave it empty for its author, or for you if they have left.">
          <PersonPicker {...pick("user")} />
        </Field>
      )}
    </FormDialog>
  );
}
