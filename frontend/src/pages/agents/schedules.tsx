import { Link, useNavigate } from "@tanstack/react-router";
import { CalendarClock, Plus } from "lucide-react";
import { api, client, refresh } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { sentenceFor } from "@/lib/errors";
import { Badge } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { useWhose } from "@/work/whose";
import { menuColumn, NONE, Titled } from "../settings/columns";
import { useDialogs } from "../settings/dialogs";
import { type Schedule, ScheduleDialog, USUAL_TIMES } from "./schedule-dialog";

const titleOf = ({ name, agent }: Schedule) => name ?? agent;

export function Schedules() {
  const whose = useWhose();
  const { mayActFor } = useViewer();
  const navigate = useNavigate();
  const list = usePaged("/v1/schedules", { query: { user: whose.user } }, { refetchInterval: 30_000 });
  const dialogs = useDialogs("/v1/schedules");
  const change = api.useMutation("patch", "/v1/schedules/{id}", { onSuccess: () => refresh("/v1/schedules") });
  const run = api.useMutation("post", "/v1/schedules/{id}/run", {
    onSuccess: ({ id }) => navigate({ to: `/runs/${id}` }),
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
          {list.rows.length > 0 && add}
        </>
      }
    >
      <Table
        list={list}
        label="Schedules"
        empty={
          <Empty icon={CalendarClock} title="No schedules yet" action={add}>
            Have a saved agent write a summary each morning, or check something every hour.
          </Empty>
        }
        columns={[
          { header: "Name", cell: (row) => <Name schedule={row} /> },
          whose.isEveryone && { header: "User", width: "w-32", optional: true, cell: ({ user }) => user },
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
            cell: ({ paused, next_run_at: at }) => (paused ? <Badge>Paused</Badge> : at ? <Time at={at} /> : NONE),
          },
          {
            header: "Last",
            width: "w-28",
            optional: true,
            cell: ({ last_run_id: id }) =>
              id ? (
                <Link to={`/runs/${id}`} className="link">
                  Open run
                </Link>
              ) : (
                NONE
              ),
          },
          menuColumn(titleOf, actions),
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

function Name({ schedule }: { schedule: Schedule }) {
  const { name, agent, input, last_tick: tick } = schedule;
  return (
    <>
      <Titled title={titleOf(schedule)}>{name ? `${agent}: ${input}` : input}</Titled>
      {tick?.outcome === "skipped" && (
        <p className="whitespace-normal text-warn text-xs">Skipped last time, since the run before was unfinished.</p>
      )}
      {tick?.outcome === "failed" && (
        <p className="whitespace-normal text-bad text-xs">It failed to start. {sentenceFor(tick.error)}</p>
      )}
    </>
  );
}
