import { Link } from "@tanstack/react-router";
import { clsx } from "clsx";
import { Bot, Hourglass, ListOrdered, type LucideIcon, Sparkles, UserCheck, Wrench } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { api, refresh } from "@/api/client";
import { type Paged, usePaged, useUpTo, whole } from "@/api/paged";
import { sentenceFor } from "@/lib/errors";
import { count, duration } from "@/lib/format";
import { useQueryString } from "@/lib/location";
import { Badge, Status } from "@/ui/badge";
import { List } from "@/ui/list";
import { Notice, Prose } from "@/ui/notice";
import { Facts, Page } from "@/ui/page";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { ToolName } from "@/work/arguments";
import { Person } from "@/work/person";
import type { Run } from "./conversation";
import { costOf } from "./cost";
import { RequestDialog, tokensOf } from "./request";
import { type ModelRequest, type Span, type Step, spanOf, stepsOf } from "./steps";

const POLL_MS = 2000;

export function TimelinePage({ id }: { id: string }) {
  const query = api.useQuery("get", "/v1/runs/{id}", { params: { path: { id } } });
  const run = query.data;
  const isActive = Boolean(run && !run.finished_at);
  useEffect(() => {
    if (!isActive) return;
    // No event tells of a request's start, or of another user's run.
    const update = () => void refresh("/v1/runs", "/v1/calls", "/v1/approvals");
    const timer = setInterval(() => !document.hidden && update(), POLL_MS);
    return () => {
      clearInterval(timer);
      update();
    };
  }, [isActive]);
  return (
    <Page
      title="Timeline"
      description="What the run did, and when. Open a request to see what the model was sent."
      badge={run && <Status status={run.status} />}
      back={run ? { to: `/sessions/${run.session_id}`, label: "Its session" } : { to: "/runs", label: "Runs" }}
    >
      <Loaded query={query}>{(found) => <Timeline run={found} />}</Loaded>
    </Page>
  );
}

/** A missing page would look like a wait, so every one is fetched. */
const useEveryPage = <Row,>(list: Paged<Row>) => useUpTo(Infinity, list);

function Timeline({ run }: { run: Run }) {
  const { id } = run;
  const requests = useEveryPage(usePaged("/v1/runs/{id}/requests", { path: { id }, query: { content: false } }));
  const calls = useEveryPage(usePaged("/v1/calls", { query: { run_id: id } }));
  const approvals = useEveryPage(usePaged("/v1/approvals", { query: { run_id: id } }));
  const children = useEveryPage(usePaged("/v1/runs", { query: { parent_run_id: id } }));
  const lists = [requests, calls, approvals, children];
  const [search, change] = useQueryString();

  const span = spanOf(run.created_at, run.finished_at, Date.now());
  const error = lists.find((each) => each.error)?.error;
  const isPending = !error && lists.some((each) => each.isPending || each.hasMore);
  const records = { requests: requests.rows, calls: calls.rows, approvals: approvals.rows, children: children.rows };
  const refetch = () => lists.map((each) => each.retry());
  const steps = whole(isPending || error ? [] : stepsOf(span, records), { isPending, error, refetch });
  const opened = Number(search.request);
  const open = (number?: number) => change({ request: number?.toString() });
  return (
    <>
      <Facts
        facts={{
          Agent: run.agent && `${run.agent}${run.agent_version ? `, version ${run.agent_version}` : ""}`,
          For: <Person user={run.user} />,
          Started: <Time at={run.created_at} />,
          Time: duration(span.end - span.start),
          Cost: `${costOf([run.usage])}${children.rows.length ? ", with its sub-agents" : ""}`,
          "Delegated by": run.parent_run_id && (
            <Link to={`/runs/${run.parent_run_id}/timeline`} className="link">
              The run above it
            </Link>
          ),
        }}
      />
      {run.error && run.status !== "cancelled" && <Notice tone="bad">{sentenceFor(run.error)}</Notice>}
      <List
        list={steps}
        label="Steps"
        rowHeight={57}
        empty={
          <Empty icon={ListOrdered} title="No steps">
            {run.finished_at ? "The run ended before it asked the model." : "The run has not asked the model yet."}
          </Empty>
        }
      >
        {(step) => <StepRow step={step} within={span} {...describe(step, run, open)} />}
      </List>
      {Number.isInteger(opened) && opened > 0 && (
        <RequestDialog runId={id} number={opened} total={requests.rows.length} onOpen={open} />
      )}
    </>
  );
}

type Look = { icon: LucideIcon; title: ReactNode; detail?: ReactNode; status?: string; cost?: string };

function tagOf({ model, purpose }: ModelRequest, before?: ModelRequest): string | undefined {
  if (before?.error && before.purpose === purpose) return before.model === model ? "Retry" : "Fallback";
  return purpose === "summary" ? "Summary" : undefined;
}

function describe(step: Step, run: Run, open: (number: number) => void): Look {
  const link = (to: string, label: ReactNode) => (
    <Link to={to} className="row-link min-w-0">
      {label}
    </Link>
  );
  switch (step.kind) {
    case "request": {
      const { number, model, usage, status, error } = step.request;
      const tag = tagOf(step.request, step.before);
      const title = (
        <>
          <button type="button" className="row-link" onClick={() => open(number)}>
            Request {count(number)}
          </button>
          {tag && <Badge>{tag}</Badge>}
        </>
      );
      const detail = `${model} · ${sentenceFor(error) || tokensOf(usage)}`;
      return { icon: Sparkles, title, detail, status, cost: costOf([usage]) };
    }
    case "call": {
      const { id, tool, status, error, duration_ms, attempts, parent_call_id } = step.call;
      const facts = [
        parent_call_id && "From a program",
        duration_ms !== null && `Ran for ${duration(duration_ms)}`,
        attempts > 1 && `${attempts} attempts`,
        sentenceFor(error),
      ];
      const detail = facts.filter(Boolean).join(" · ");
      return { icon: Wrench, title: link(`/calls/${id}`, <ToolName tool={tool} />), detail, status };
    }
    case "approval": {
      const { id, reason, status } = step.approval;
      return {
        icon: UserCheck,
        title: link(`/approvals/details/${id}`, "Wait for approval"),
        detail: <Prose text={reason} />,
        status,
      };
    }
    case "child": {
      const { id, agent, model, status, usage } = step.child;
      const title = link(`/runs/${id}/timeline`, agent ? `Sub-agent ${agent}` : "Sub-agent");
      return { icon: Bot, title, detail: model, status, cost: costOf([usage]) };
    }
    case "wait": {
      if (step.cause) return { icon: Hourglass, title: "Pause", detail: `After request ${step.cause.number} failed` };
      const isNow = !run.finished_at && step.end >= Date.now() - POLL_MS;
      const detail = (isNow && sentenceFor(run.delay)) || "For a worker, a connection or a quota";
      return { icon: Hourglass, title: "Wait", detail };
    }
  }
}

const BARS = { request: "bg-accent", call: "bg-good", child: "bg-accent/50", approval: "bg-warn", wait: "bg-warn/50" };

function StepRow({ step, within, icon: Icon, title, detail, status, cost }: Look & { step: Step; within: Span }) {
  const share = (ms: number) => Math.max((100 * ms) / Math.max(within.end - within.start, 1), 0);
  const width = Math.min(Math.max(share(step.end - step.start), 1), 100);
  const left = Math.min(share(step.start - within.start), 100 - width);
  const hasFailed = status === "failed" || status === "unknown";
  return (
    <div
      className={clsx(
        "grid grid-cols-[minmax(0,1fr)_auto] items-center gap-x-5 gap-y-2 px-4 py-2.5 text-[13px] lg:grid-cols-[minmax(0,1fr)_minmax(0,1fr)_7rem]",
        step.kind !== "wait" && "hover:bg-canvas",
      )}
    >
      <div className="flex min-w-0 gap-2.5">
        <Icon aria-hidden className="mt-0.5 size-4 shrink-0 text-muted" />
        <div className="min-w-0">
          <div className="flex flex-wrap items-center gap-x-2 gap-y-1 font-medium">
            {title}
            {status && status !== "completed" && status !== "succeeded" && <Status status={status} />}
          </div>
          <p className="wrap-anywhere line-clamp-2 text-muted text-xs">{detail}</p>
        </div>
      </div>
      <div aria-hidden className="h-1.5 rounded-full bg-subtle max-lg:order-last max-lg:col-span-2">
        <div
          className={clsx("h-full rounded-full", hasFailed ? "bg-bad" : BARS[step.kind])}
          style={{ width: `${width}%`, marginLeft: `${left}%` }}
        />
      </div>
      <div className="text-right tabular-nums">
        <p>{duration(step.end - step.start)}</p>
        <p className="text-muted text-xs">{cost}</p>
      </div>
    </div>
  );
}
