import { clsx } from "clsx";
import type { ReactNode } from "react";
import { words } from "@/lib/format";

export const TONES = {
  neutral: "bg-hover text-muted",
  accent: "bg-accent-soft text-accent",
  good: "bg-good-soft text-good",
  warn: "bg-warn-soft text-warn",
  bad: "bg-bad-soft text-bad",
};
export type Tone = keyof typeof TONES;

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }) {
  const shape = "inline-flex h-5 shrink-0 items-center gap-1.5 whitespace-nowrap rounded px-1.5 font-medium text-xs";
  return <span className={clsx(shape, TONES[tone])}>{children}</span>;
}

const STATUSES: Record<string, [Tone, string?]> = {
  connected: ["good"],
  completed: ["good"],
  succeeded: ["good"],
  delivered: ["good"],
  sent: ["good"],
  approved: ["good"],
  active: ["good"],
  allow: ["good"],
  running: ["accent"],
  queued: ["accent"],
  awaiting_children: ["accent", "Waiting for sub-agents"],
  ask: ["warn"],
  pending: ["warn"],
  suspended: ["warn"],
  needs_authorization: ["warn", "Needs reconnecting"],
  awaiting_approval: ["warn", "Needs approval"],
  awaiting_authorization: ["warn", "Needs a connection"],
  awaiting_input: ["warn", "Needs an answer"],
  budget_exceeded: ["bad", "Over budget"],
  unknown: ["bad", "Outcome unknown"],
  blocked: ["bad"],
  failed: ["bad"],
  failing: ["bad"],
  retrying: ["bad"],
  denied: ["bad"],
  deny: ["bad"],
};

/** The status of a run, call, approval, connection or delivery, or the effect of a rule. */
export function Status({ status, label: given }: { status: string; label?: string }) {
  const [tone, label] = STATUSES[status] ?? ["neutral"];
  return (
    <Badge tone={tone}>
      <span className={clsx("size-1.5 rounded-full bg-current", tone === "accent" && "animate-pulse")} />
      {given ?? label ?? words(status)}
    </Badge>
  );
}
