import { useState } from "react";
import { ApiError, client, refresh, type Schemas } from "@/api/client";
import { edited } from "@/lib/edits";
import { dateTime } from "@/lib/format";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input, Select, Textarea } from "@/ui/field";
import { ErrorNotice } from "@/ui/notice";
import { TimeZoneSelect } from "@/ui/time-zone";
import { toast } from "@/ui/toast";
import type { Closable } from "../settings/dialogs";
import { orNull, useForm } from "../settings/form";
import { TIME_ZONE } from "../usage/period";
import { useAgent, useRunnableAgents } from "./access";
import { AgentOptions, VersionOptions } from "./agent-options";

export type Schedule = Schemas["SchedulePublic"];

export const USUAL_TIMES: Record<string, string> = {
  "0 * * * *": "Every hour",
  "0 9 * * *": "Every day at 09:00",
  "0 9 * * 1-5": "Weekdays at 09:00",
  "0 9 * * 1": "Mondays at 09:00",
  "0 9 1 * *": "The 1st of each month at 09:00",
};

export function ScheduleDialog({ schedule, agent, onClose }: { schedule?: Schedule; agent?: string } & Closable) {
  const { agents, isPending, error } = useRunnableAgents(schedule?.user);
  const { values, set, text, tick } = useForm({
    name: schedule?.name ?? "",
    agent: schedule?.agent_id ?? agent ?? "",
    version: `${schedule?.agent_version ?? ""}`,
    input: schedule?.input ?? "",
    variables: schedule?.variables ?? {},
    cron: schedule?.cron ?? "0 9 * * 1-5",
    tz: schedule?.tz ?? TIME_ZONE,
    isUnattended: schedule?.on_wait === "deny",
  });
  const { variables, cron } = values;
  const saved = schedule?.variables ?? {};
  const live = agents.find(({ id }) => id === values.agent);
  const isUsable = live !== undefined;
  const version = values.version ? Number(values.version) : null;
  // A draft's placeholders are offered too, since it cannot be published until its schedules give them.
  const other = version ?? live?.draft_version;
  const ofOther = useAgent(isUsable && other ? values.agent : "", other).data?.placeholders ?? [];
  // Only the service knows those of its sub-agents.
  const [asked, setAsked] = useState<string[]>([]);
  const needed = [...(version ? ofOther : (live?.placeholders ?? [])), ...asked];
  const placeholders = [...new Set([...needed, ...ofOther, ...Object.keys(saved)])];

  function choose(id: string) {
    set("agent", id);
    set("version", "");
    setAsked([]);
  }
  function askForMissing(error: unknown): never {
    if (error instanceof ApiError && error.code === "missing_variable")
      setAsked([...asked, ...(error.problem.names as string[])]);
    throw error;
  }
  async function save() {
    const { agent, input, tz } = values;
    const on_wait = values.isUnattended ? ("deny" as const) : ("wait" as const);
    const body = { agent, agent_version: version, name: orNull(values.name), input, variables, cron, tz, on_wait };
    // A schedule shows its agent's name, and we send the id, so the two cannot be compared.
    const isSameAgent = agent === schedule?.agent_id;
    const { data } = await (schedule
      ? client.PATCH("/v1/schedules/{id}", {
          params: { path: { id: schedule.id } },
          body: {
            ...edited(schedule, { ...body, agent: undefined }),
            ...(!isSameAgent && { agent, agent_version: version }),
          },
        })
      : client.POST("/v1/schedules", { body })
    ).catch(askForMissing);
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
          <Select required value={values.agent} onChange={({ target }) => choose(target.value)}>
            <option value="">Choose one</option>
            <AgentOptions agents={agents} chosen={values.agent} isPending={isPending} />
          </Select>
        </Field>
        <Field label="Version">
          <Select {...text("version")}>
            <VersionOptions agent={isUsable ? values.agent : ""} chosen={values.version} />
          </Select>
        </Field>
      </div>
      <Field label="Name">
        <Input placeholder="Optional" {...text("name")} />
      </Field>
      <Field label="What to ask">
        <Textarea required {...text("input")} />
      </Field>
      {placeholders.map((name) => (
        <Field
          key={name}
          label={`{${name}}`}
          hint={
            needed.includes(name)
              ? "A placeholder in the instructions."
              : !Object.hasOwn(saved, name) && "The agent's draft needs it."
          }
        >
          <Input
            required={needed.includes(name)}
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
          <TimeZoneSelect {...text("tz")} />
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
