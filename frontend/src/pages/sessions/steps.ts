import type { Schemas } from "@/api/client";

export type ModelRequest = Schemas["ModelRequestPublic"];
type Run = Schemas["RunPublic"];
type Call = Schemas["CallPublic"];
type Approval = Schemas["ApprovalPublic"];

/** In milliseconds since the epoch. */
export type Span = { start: number; end: number };
export type Step = Span & { id: string } & (
    | { kind: "request"; request: ModelRequest; before?: ModelRequest }
    | { kind: "call"; call: Call }
    | { kind: "approval"; approval: Approval }
    | { kind: "child"; child: Run }
    | { kind: "wait"; cause?: ModelRequest }
  );
export type Records = { requests: ModelRequest[]; calls: Call[]; approvals: Approval[]; children: Run[] };

/** A shorter gap is the service's own work, unless it is the pause before a retry. */
const SHORTEST_WAIT_MS = 1000;

export function spanOf(start: string, end: string | null | undefined, now: number): Span {
  const began = Date.parse(start);
  return { start: began, end: Math.max(end ? Date.parse(end) : now, began) };
}

/** What a run did, in order, with a wait wherever it did nothing. `whole` is the run's own span. */
export function stepsOf(whole: Span, { requests, calls, approvals, children }: Records): Step[] {
  const until = (start: string, end?: string | null) => spanOf(start, end, whole.end);
  const callEnds = new Map(calls.map(({ id, finished_at }) => [id, finished_at]));
  const work: Step[] = [
    ...requests.map((request, at): Step => {
      const start = Date.parse(request.created_at);
      // An interrupted request may have no duration. It lasted at most until the next one.
      const span = until(request.created_at, requests[at + 1]?.created_at);
      const end = request.duration_ms === null ? span.end : start + request.duration_ms;
      return { kind: "request", id: request.id, request, before: requests[at - 1], start, end };
    }),
    ...calls.map((call): Step => ({ kind: "call", id: call.id, call, ...until(call.created_at, call.finished_at) })),
    ...approvals.map((approval): Step => {
      const span = until(approval.created_at, approval.decided_at ?? callEnds.get(approval.call_id));
      return { kind: "approval", id: approval.id, approval, ...span };
    }),
    ...children.map((child): Step => {
      return { kind: "child", id: child.id, child, ...until(child.created_at, child.finished_at) };
    }),
  ].sort((one, other) => one.start - other.start);

  const steps: Step[] = [];
  let busyUntil = whole.start;
  const waitUntil = (end: number, next?: Step) => {
    const last = steps.at(-1);
    const cause = last?.kind === "request" && last.request.error ? last.request : undefined;
    const isRetry = cause && next?.kind === "request" && next.request.model === cause.model;
    if (end - busyUntil >= (isRetry ? 1 : SHORTEST_WAIT_MS)) {
      steps.push({ kind: "wait", id: `after ${last?.id}`, cause, start: busyUntil, end });
    }
  };
  for (const step of work) {
    waitUntil(step.start, step);
    steps.push(step);
    busyUntil = Math.max(busyUntil, step.end);
  }
  waitUntil(whole.end);
  return steps;
}
