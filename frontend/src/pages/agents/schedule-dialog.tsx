import { client, refresh, type Schemas } from "@/api/client";
import { edited } from "@/lib/edits";
import { dateTime } from "@/lib/format";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input, Select, Textarea } from "@/ui/field";
import { ErrorNotice } from "@/ui/notice";
import { toast } from "@/ui/toast";
import type { Closable } from "../settings/dialogs";
import { orNull, useForm } from "../settings/form";
import { TIME_ZONE } from "../usage/period";
import { useRunnableAgents } from "./access";
import { AgentOptions } from "./agent-options";

export type Schedule = Schemas["SchedulePublic"];

export const USUAL_TIMES: Record<string, string> = {
  "0 * * * *": "Every hour",
  "0 9 * * *": "Every day at 09:00",
  "0 9 * * 1-5": "Weekdays at 09:00",
  "0 9 * * 1": "Mondays at 09:00",
  "0 9 1 * *": "The 1st of each month at 09:00",
};

export function ScheduleDialog({ schedule, agent, onClose }: { schedule?: Schedule; agent?: string } & Closable) {
  const { agents, isPending, error } = useRunnableAgents();
  const { values, set, text, tick } = useForm({
    name: schedule?.name ?? "",
    agent: schedule?.agent_id ?? agent ?? "",
    input: schedule?.input ?? "",
    variables: schedule?.variables ?? {},
    cron: schedule?.cron ?? "0 9 * * 1-5",
    tz: schedule?.tz ?? TIME_ZONE,
    isUnattended: schedule?.on_wait === "deny",
  });
  const { variables, cron } = values;
  const placeholders = agents.find(({ id }) => id === values.agent)?.placeholders ?? [];

  async function save() {
    const { isUnattended, ...rest } = values;
    const body = { ...rest, name: orNull(values.name), on_wait: isUnattended ? ("deny" as const) : ("wait" as const) };
    const { data } = await (schedule
      ? client.PATCH("/v1/schedules/{id}", { params: { path: { id: schedule.id } }, body: edited(schedule, body) })
      : client.POST("/v1/schedules", { body }));
    if (data?.next_run_at) toast.done(`Saved. The next run is on ${dateTime(data.next_run_at)}.`);
    await refresh("/v1/schedules");
  }

  return (
    <FormDialog
      title={schedule ? "Edit schedule" : "New schedule"}
      action="Save schedule"
      onSubmit={save}
      onClose={onClose}
    >
      <ErrorNotice error={error} />
      <div className="grid grid-cols-2 gap-4">
        <Field label="Agent" hint={!isPending && agents.length === 0 && "Save an agent first."}>
          <Select required {...text("agent")}>
            <option value="">Choose one</option>
            <AgentOptions agents={agents} chosen={values.agent} isPending={isPending} />
          </Select>
        </Field>
        <Field label="Name">
          <Input placeholder="Optional" {...text("name")} />
        </Field>
      </div>
      <Field label="What to ask">
        <Textarea required {...text("input")} />
      </Field>
      {placeholders.map((name) => (
        <Field key={name} label={`{${name}}`} hint="A placeholder in the agent's instructions.">
          <Input
            required
            value={`${variables[name] ?? ""}`}
            onChange={({ target }) => set("variables", { ...variables, [name]: target.value })}
          />
        </Field>
      ))}
      <Field label="Repeats">
        <Select
          value={Object.hasOwn(USUAL_TIMES, cron) ? cron : ""}
          onChange={({ target }) => set("cron", target.value)}
        >
          {Object.entries({ ...USUAL_TIMES, "": "At other times" }).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </Select>
      </Field>
      <div className="grid grid-cols-2 gap-4">
        <Field label="Cron" hint="Minute, hour, day, month, weekday.">
          <Input required className="font-mono" {...text("cron")} />
        </Field>
        <Field label="Time zone">
          <Input required {...text("tz")} />
        </Field>
      </div>
      <Checkbox
        label="Never wait for a person"
        hint="A call that needs approval is denied, and the run goes on."
        {...tick("isUnattended")}
      />
    </FormDialog>
  );
}
