import { Link } from "@tanstack/react-router";
import type { ReactNode } from "react";
import type { Schemas } from "@/api/client";
import { dateTime, duration, words } from "@/lib/format";
import { unmask } from "@/lib/json";
import { Badge, Status } from "@/ui/badge";
import { Actor } from "./actor";
import { type Entry, factsOf } from "./describe";

type Trail = Schemas["CallTrail"];

const TITLES: Record<string, string> = {
  "approval.requested": "Asked for approval",
  "approval.decided": "Decision",
  "call.intent": "Sent",
  "call.task_started": "The server began a task",
  "call.attempt_ended": "The attempt gave no outcome",
  "call.denied": "Not sent",
  "call.outcome": "Outcome",
};
const OWNERS: Record<string, string> = {
  deployment: "the operator's rule",
  team: "the team's rule",
  user: "the user's own rule",
  agent: "an agent's rule",
};
const REMEMBERED: Record<string, string> = { session: "for the session", always: "for good", host: "for its hosts" };

export const isEnding = ({ kind }: Entry) => kind === "call.outcome" || kind === "call.denied";

/** The status of the call, as the ledger has it. */
export function statusIn({ entries }: Trail): string | undefined {
  const ending = entries.findLast(isEnding);
  if (ending) return String(factsOf(ending).status);
  return entries.at(-1)?.kind === "approval.requested" ? "awaiting_approval" : undefined;
}

/** A call's ledger entries, from its request to its outcome. */
export function Steps({ trail }: { trail: Trail }) {
  return (
    <ol className="card divide-y text-[13px]">
      {trail.entries.map((entry) => {
        const { status, edited } = factsOf(entry);
        return (
          <li key={entry.id} className="grid grid-cols-1 gap-1 px-4 py-3">
            <div className="flex flex-wrap items-center gap-x-2 gap-y-1">
              <Link to="/audit" search={{ entry: entry.id }} className="font-medium hover:underline">
                {TITLES[entry.kind] ?? entry.kind}
              </Link>
              {typeof status === "string" && <Status status={status} />}
              {edited === true && <Badge tone="warn">Edited</Badge>}
              <time dateTime={entry.time} className="ml-auto text-muted text-xs">
                {dateTime(entry.time)}
              </time>
            </div>
            <p className="wrap-anywhere text-muted">
              <Summary entry={entry} trail={trail} />
            </p>
          </li>
        );
      })}
    </ol>
  );
}

function Summary({ entry, trail }: { entry: Entry; trail: Trail }): ReactNode {
  const { rule_id, approval_id, approver, remember, code, why, duration_ms } = factsOf(entry);
  const rule = trail.rules.find(({ id }) => id === rule_id);
  // An approval is cancelled if a new rule allows the call meanwhile.
  const isApproved = trail.entries
    .map(factsOf)
    .some((facts) => facts.approval_id === approval_id && facts.status === "approved");
  const by = (
    <>
      By{" "}
      <span className="text-ink">
        <Actor inSentence entry={entry} />
      </span>
    </>
  );
  const under = rule_id ? <Rule rule={rule} /> : "the default policy";
  switch (entry.kind) {
    case "approval.requested":
      return (
        <>
          {by}, under {under}. {approver === "team" ? "A second person decides." : "The user may decide."}
        </>
      );
    case "approval.decided":
      return (
        <>
          {by}.{typeof remember === "string" && ` Remembered ${REMEMBERED[remember]}.`}
        </>
      );
    case "call.intent":
      return (
        <>
          {by}, {isApproved ? "as approved" : <>allowed by {under}</>}.
        </>
      );
    case "call.denied":
      return (
        <>
          {words(String(code ?? "denied"))}
          {Boolean(rule_id) && <>, under {under}</>}.
        </>
      );
  }
  const cause = code ?? why;
  return [
    typeof cause === "string" && `${words(cause)}.`,
    typeof duration_ms === "number" && `It took ${duration(duration_ms)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function Rule({ rule }: { rule?: Schemas["RuleInTrail"] }) {
  if (!rule) return "a rule";
  const { remembered, level, effect, created } = rule;
  const name = remembered ? "a remembered approval" : `${OWNERS[level]} “${effect}”`;
  if (!created) return name;
  return (
    <>
      <Link to="/audit" search={{ entry: created.id }} className="link">
        {name}
        {created.tool && ` for ${unmask(created.tool)}`}
      </Link>{" "}
      (set by <Actor inSentence entry={created} />)
    </>
  );
}
