import { body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { edited } from "@/lib/edits";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input, Select } from "@/ui/field";
import { TeamPicker } from "@/work/pickers";
import type { Closable } from "./dialogs";
import { orNull, toggled, useForm } from "./form";

export type Webhook = Schemas["WebhookPublic"];
type EventType = NonNullable<Webhook["types"]>[number];

const EVENTS: Record<EventType, string> = {
  "approval.requested": "A call waits for approval.",
  "approval.decided": "Someone has decided one.",
  "call.finished": "A call outside a run has ended.",
  "run.waiting": "A run waits for a person.",
  "run.finished": "A run has ended.",
  "session.erased": "A session was deleted, or has expired.",
  "connection.needs_authorization": "A user must reconnect.",
  "tool.changed": "A server has changed a tool.",
  "quota.warning": "A quota is nearly used.",
  "quota.reached": "A quota is used up.",
};

export const eventsOf = ({ types, format }: Pick<Webhook, "types" | "format">) =>
  types?.join(", ") ?? (format === "slack" ? "What needs a person" : "All");

export const statusOf = ({ disabled, failing }: Schemas["WebhookPublic"]) =>
  disabled ? "disabled" : failing ? "failing" : "active";

export const SECRET_ADVICE = "It is shown only now. Your endpoint checks each request's signature with it.";

type Props = { webhook?: Webhook; onMade?: (secret: string) => void } & Closable;

export function WebhookDialog({ webhook, onMade, onClose }: Props) {
  const { values, set, text, tick, pick } = useForm({
    url: webhook?.url ?? "",
    format: webhook?.format ?? "json",
    description: webhook?.description ?? "",
    team: webhook?.team ?? "",
    isEvery: !webhook?.types,
    types: webhook?.types ?? [],
  });
  const choosesTeam = useViewer().isAdmin && webhook?.set_by !== "team";
  const isSlack = values.format === "slack";
  async function save() {
    const { url, format, description, isEvery, types } = values;
    if (!isEvery && types.length === 0) throw new Error("Choose at least one event.");
    const fields = { url: url.trim(), format, description, team: orNull(values.team), types: isEvery ? null : types };
    if (webhook) {
      const params = { path: { id: webhook.id } };
      await client.PATCH("/v1/webhooks/{id}", { params, body: edited(webhook, fields) });
    } else {
      const made = await body(client.POST("/v1/webhooks", { body: fields }));
      if (!isSlack) onMade?.(made.secret);
    }
    await refresh("/v1/webhooks");
  }
  return (
    <FormDialog
      title={webhook ? "Edit webhook" : "New webhook"}
      action="Save webhook"
      onSubmit={save}
      onClose={onClose}
    >
      <Field label="Format">
        <Select {...text("format")}>
          <option value="json">Signed JSON, for your application</option>
          <option value="slack">Messages, for a Slack incoming webhook</option>
        </Select>
      </Field>
      <Field label="URL">
        <Input
          type="url"
          required
          placeholder={isSlack ? "https://hooks.slack.com/services/…" : "https://app.example.com/hooks"}
          {...text("url")}
        />
      </Field>
      <Field label="Description" hint="Optional.">
        <Input {...text("description")} />
      </Field>
      {choosesTeam && (
        <Field label="Team" hint="Optional. Only that team's events are sent.">
          <TeamPicker {...pick("team")} />
        </Field>
      )}
      <Checkbox
        label={isSlack ? "Send what needs a person" : "Send every event"}
        hint={
          isSlack
            ? "Approvals, questions, dead connections, changed tools and quotas."
            : "Also the kinds that later releases add."
        }
        {...tick("isEvery")}
      />
      {!values.isEvery && (
        <fieldset aria-label="Events" className="grid gap-2 rounded-lg border p-3">
          {(Object.keys(EVENTS) as EventType[]).map((type) => (
            <Checkbox
              key={type}
              label={type}
              hint={EVENTS[type]}
              checked={values.types.includes(type)}
              onChange={() => set("types", toggled(values.types, type))}
            />
          ))}
        </fieldset>
      )}
    </FormDialog>
  );
}
