import { Link, useNavigate } from "@tanstack/react-router";
import { CalendarClock, Plus } from "lucide-react";
import { api, client, refresh } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { type Problem, plain, sentenceFor } from "@/lib/errors";
import { useQueryString } from "@/lib/location";
import { Badge, Status, type Tone } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Select } from "@/ui/field";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import { useWhose } from "@/work/whose";
import { menuColumn, NONE, Titled } from "../settings/columns";
import { useDialogs } from "../settings/dialogs";
import { type Schedule, ScheduleDialog, USUAL_TIMES } from "./schedule-dialog";

const HEALTH: Record<Schedule["health"], [Tone, string]> = {
  ok: ["good", "Healthy"],
  waiting: ["warn", "Waiting"],
  failing: ["bad", "Failing"],
  paused: ["neutral", "Paused"],
};

const titleOf = ({ name, agent }: Schedule) => name ?? agent;

export function Schedules() {
  const whose = useWhose();
  const { mayActFor } = useViewer();
  const navigate = useNavigate();
  const [search, filter] = useQueryString();
  const health = search.health as Schedule["health"] | undefined;
  const list = usePaged("/v1/schedules", { query: { user: whose.user, health } }, { refetchInterval: 30_000 });
  const dialogs = useDialogs("/v1/schedules");
  const change = api.useMutation("patch", "/v1/schedules/{id}", { onSuccess: () => refresh("/v1/schedules") });
  const run = api.useMutation("post", "/v1/schedules/{id}/run", {
    onSuccess: ({ id }) => navigate({ to: `/runs/${id}` }),
    onSettled: () => void refresh("/v1/schedules"),
  });
  const edit = (schedule?: Schedule) =>
    dialogs.open((onClose) => <ScheduleDialog schedule={schedule} onClose={onClose} />);

  function actions(schedule: Schedule) {
    const params = { path: { id: schedule.id } };
    const remove = () =>
      dialogs.confirm({
        title: `Delete ${titleOf(schedule)}?`,
        description: "Its runs stay, and one that is under way goes on.",
        action: "Delete",
        run: () => client.DELETE("/v1/schedules/{id}", { params }),
      });
    const mayAct = mayActFor(schedule.user);
    return [
      mayAct && { label: "Run now", onSelect: () => run.mutate({ params }) },
      (mayAct || !schedule.paused) && {
        label: schedule.paused ? "Resume" : "Pause",
        onSelect: () => change.mutate({ params, body: { paused: !schedule.paused } }),
      },
      mayAct && { label: "Edit", onSelect: () => edit(schedule) },
      { label: "Delete", danger: true, onSelect: remove },
    ];
  }
  const add = (
    <Button variant="primary" icon={Plus} onClick={() => edit()}>
      New schedule
    </Button>
  );

  return (
    <Section
      title="Schedules"
      description="A saved agent, started at set times."
      actions={
        <>
          {whose.control}
          {(health || list.rows.length > 0) && (
            <>
              <Select
                aria-label="Health"
                value={health ?? ""}
                onChange={({ target }) => filter({ health: target.value || undefined })}
              >
                <option value="">Any health</option>
                {Object.entries(HEALTH).map(([value, [, label]]) => (
                  <option key={value} value={value}>
                    {label}
                  </option>
                ))}
              </Select>
              {add}
            </>
          )}
        </>
      }
    >
      <Table
        list={list}
        label="Schedules"
        empty={
          health ? (
            <Empty icon={CalendarClock} title="No schedules match">
              Choose another health to see more.
            </Empty>
          ) : (
            <Empty icon={CalendarClock} title="No schedules yet" action={add}>
              Have a saved agent write a summary each morning, or check something every hour.
            </Empty>
          )
        }
        columns={[
          { header: "Name", cell: (row) => <Name schedule={row} /> },
          whose.isEveryone && {
            header: "User",
            width: "w-32",
            optional: true,
            cell: ({ user }) => <Person user={user} />,
          },
          {
            header: "Repeats",
            width: "w-48",
            optional: true,
            cell: ({ cron, tz }) => (
              <>
                {USUAL_TIMES[cron] ?? <code>{cron}</code>}
                <p className="truncate text-muted text-xs">{tz}</p>
              </>
            ),
          },
          {
            header: "Next",
            width: "w-28",
            optional: true,
            cell: ({ next_run_at: at }) => (at ? <Time at={at} /> : NONE),
          },
          {
            header: "Last run",
            width: "w-40",
            optional: true,
            cell: ({ last_run_id: id, last_run_status: status }) =>
              id && status ? (
                <Link to={`/runs/${id}`} title="Open the run">
                  <Status status={status} />
                </Link>
              ) : (
                NONE
              ),
          },
          {
            header: "Health",
            width: "w-24",
            cell: ({ health }) => <Badge tone={HEALTH[health][0]}>{HEALTH[health][1]}</Badge>,
          },
          menuColumn(titleOf, actions),
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

/** The usual advice, to save the missing agent, would not mend a schedule. */
const describe = (problem: Problem) =>
  problem.code === "unknown_agent" ? plain(problem.detail) : sentenceFor(problem);

function Name({ schedule }: { schedule: Schedule }) {
  const { name, agent, agent_version: version, input, health, problem } = schedule;
  const pinned = version ? `version ${version}` : "";
  const what = [name && agent, pinned].filter(Boolean).join(", ");
  return (
    <>
      <Titled title={titleOf(schedule)}>{what ? `${what}: ${input}` : input}</Titled>
      {health === "waiting" && (
        <p className="whitespace-normal text-warn text-xs">
          Its last run waits for a person. No other starts until it ends.
        </p>
      )}
      {problem && <p className="whitespace-normal text-bad text-xs">{describe(problem)}</p>}
    </>
  );
}
