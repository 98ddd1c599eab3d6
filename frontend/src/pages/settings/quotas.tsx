import { Gauge, Lock, Plus } from "lucide-react";
import { client, refresh } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { edited } from "@/lib/edits";
import { Button } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Field, Input, Select } from "@/ui/field";
import { List } from "@/ui/list";
import { Menu } from "@/ui/menu";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { TimeZoneSelect } from "@/ui/time-zone";
import { PersonPicker, TeamPicker } from "@/work/pickers";
import { TIME_ZONE } from "../usage/period";
import { LEVELS, METRICS, type Quota, QuotaName, QuotaRow, quotaName } from "../usage/quota";
import { ReachedQuotas } from "../usage/reached";
import { type Closable, useDialogs } from "./dialogs";
import { useForm } from "./form";

const options = (labels: Record<string, string>) =>
  Object.entries(labels).map(([value, label]) => (
    <option key={value} value={value}>
      {label}
    </option>
  ));

const TEAM_LEVELS = { user: LEVELS.user, each_user: LEVELS.each_user, team: "The whole team" };

export function Quotas() {
  const { isAdmin } = useViewer();
  const list = usePaged("/v1/quotas");
  const dialogs = useDialogs("/v1/quotas");
  const edit = (quota?: Quota) => dialogs.open((onClose) => <QuotaDialog quota={quota} onClose={onClose} />);
  const remove = (quota: Quota) =>
    dialogs.confirm({
      title: "Delete this quota?",
      description: (
        <>
          <QuotaName quota={quota} /> will no longer apply.
        </>
      ),
      action: "Delete",
      run: () => client.DELETE("/v1/quotas/{id}", { params: { path: { id: quota.id } } }),
    });
  const add = (
    <Button variant="primary" icon={Plus} onClick={() => edit()}>
      New quota
    </Button>
  );
  return (
    <>
      <ReachedQuotas />
      <Section
        title="Quotas"
        description="Once one is reached, the requests that it counts are refused until it resets."
        actions={list.rows.length > 0 && add}
      >
        <List
          list={list}
          label="Quotas"
          empty={
            <Empty icon={Gauge} title="No quotas yet" action={add}>
              Cap the cost, tokens or tool calls of a user, {isAdmin ? "a team or everyone" : "or of your team"}, by the
              day or the month.
            </Empty>
          }
        >
          {(quota) => (
            <QuotaRow quota={quota}>
              {isAdmin || quota.set_by === "team" ? (
                <Menu
                  label={`Actions for ${quotaName(quota)}`}
                  items={[
                    { label: "Edit", onSelect: () => edit(quota) },
                    { label: "Delete", danger: true, onSelect: () => remove(quota) },
                  ]}
                />
              ) : (
                <span className="grid w-8 shrink-0 place-items-center">
                  <Lock aria-hidden className="size-3.5 text-muted" />
                </span>
              )}
            </QuotaRow>
          )}
        </List>
        {dialogs.shown}
      </Section>
    </>
  );
}

function QuotaDialog({ quota, onClose }: { quota?: Quota } & Closable) {
  const { values, set, text, pick } = useForm({
    level: quota?.level ?? "each_user",
    name: "",
    metric: quota?.metric ?? "cost_usd",
    period: quota?.period ?? "month",
    limit: quota?.limit ?? "",
    warning: `${Number(((quota?.warn_at ?? 0.8) * 100).toFixed(6))}`,
    tz: quota?.tz ?? TIME_ZONE,
  });
  const { level, name, metric, period, limit, warning, tz } = values;
  const { isAdmin } = useViewer();
  const isNamed = level === "user" || (level === "team" && isAdmin);
  async function save() {
    const terms = { limit, tz, warn_at: Number(warning) / 100 };
    if (quota)
      await client.PATCH("/v1/quotas/{id}", { params: { path: { id: quota.id } }, body: edited(quota, terms) });
    else {
      const fields = { ...terms, level, metric, period, ...(isNamed && { [level]: name.trim() }) };
      await client.POST("/v1/quotas", { body: fields });
    }
    await refresh("/v1/quotas");
  }
  return (
    <FormDialog
      title={quota ? <QuotaName quota={quota} /> : "New quota"}
      description="What the period has already used counts against it."
      action="Save quota"
      onSubmit={save}
      onClose={onClose}
    >
      <div className="grid grid-cols-2 gap-4">
        {!quota && (
          <>
            <Field label="Applies to" className={isNamed ? undefined : "col-span-2"}>
              <Select {...text("level")} onInput={() => set("name", "")}>
                {options(isAdmin ? LEVELS : TEAM_LEVELS)}
              </Select>
            </Field>
            {isNamed && (
              <Field label={level === "user" ? "User" : "Team"}>
                {level === "user" ? (
                  <PersonPicker required mayCreate {...pick("name")} />
                ) : (
                  <TeamPicker required {...pick("name")} />
                )}
              </Field>
            )}
            <Field label="Counts">
              <Select {...text("metric")}>{options(METRICS)}</Select>
            </Field>
            <Field label="Resets">
              <Select {...text("period")}>{options({ day: "Every day", month: "Every month" })}</Select>
            </Field>
          </>
        )}
        <Field label={metric === "cost_usd" ? "Limit, in US dollars" : "Limit"} hint="0 allows nothing.">
          <Input type="number" required min={0} step={metric === "cost_usd" ? "any" : 1} {...text("limit")} />
        </Field>
        <Field label="Warn at, in percent" hint="Sends quota.warning.">
          <Input type="number" required min={1} max={100} step="any" {...text("warning")} />
        </Field>
        <Field label="Time zone" hint={`The ${period} starts at midnight there.`} className="col-span-2">
          <TimeZoneSelect {...text("tz")} />
        </Field>
      </div>
    </FormDialog>
  );
}
