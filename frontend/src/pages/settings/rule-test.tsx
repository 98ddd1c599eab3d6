import { Link } from "@tanstack/react-router";
import { ArrowRight, History } from "lucide-react";
import { useState } from "react";
import { useChange } from "@/api/change";
import { body, client, inline, type Schemas } from "@/api/client";
import { count, plural } from "@/lib/format";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { ErrorNotice, Notice } from "@/ui/notice";
import { Time } from "@/ui/time";
import { ToolName } from "@/work/arguments";
import { Person } from "@/work/person";

type Result = Schemas["RuleTestResult"];
type Props = { read: () => Schemas["RuleCreate"]; replaces?: string; disabled: boolean };

const MOST_LISTED = 100;
const OUTCOMES = { deny: "would be denied", ask: "would ask", allow: "would run" } as const;

function joined(newer: Result, older: Result): Result {
  return {
    ...older,
    calls: newer.calls + older.calls,
    matched: newer.matched + older.matched,
    skipped: newer.skipped + older.skipped,
    changed: [...newer.changed, ...older.changed],
  };
}

function headline({ calls, matched, changed }: Result): string {
  if (calls === 0) return "There are no past calls to try it on";
  const tried = plural(calls, "past call");
  if (changed.length === 0) return matched ? `Of ${tried}, none would change` : `Of ${tried}, it names none`;
  const counts = Object.entries(OUTCOMES).flatMap(([effect, outcome]) => {
    const some = changed.filter(({ would_be }) => would_be === effect).length;
    return some ? `${count(some)} ${outcome}` : [];
  });
  return `Of ${tried}, ${counts.join(" and ")}`;
}

/** Shows what the rule in the form would have done to stored calls. */
export function RuleTest({ read, replaces, disabled }: Props) {
  const [result, setResult] = useState<Result>();
  const test = useChange({
    ...inline,
    async mutationFn(newer?: Result) {
      const question = { rule: read(), replaces, cursor: newer?.next_cursor };
      const found = await body(client.POST("/v1/policies/test", { body: question }));
      setResult(newer ? joined(newer, found) : found);
    },
  });
  const goOn = result?.stopped_early && (
    <Button size="sm" busy={test.isPending} onClick={() => test.mutate(result)}>
      Try older calls
    </Button>
  );
  return (
    <div aria-live="polite" className="grid grid-cols-1 gap-2">
      <Button
        icon={History}
        className="justify-self-start"
        disabled={disabled}
        busy={test.isPending}
        onClick={() => test.mutate(undefined)}
      >
        Try on past calls
      </Button>
      <ErrorNotice error={test.error} />
      {result && (
        <Notice tone={result.changed.length > 0 ? "accent" : "neutral"} title={headline(result)} action={goOn}>
          {result.stopped_early && "It stopped before the oldest call. "}
          {result.skipped > 0 &&
            `${plural(result.skipped, "call")} could not be tried, as after a deleted connection. `}
          {result.changed.length > MOST_LISTED && `The newest ${MOST_LISTED} are listed. `}
          Nothing was sent or saved.
        </Notice>
      )}
      {result && result.changed.length > 0 && (
        <ul aria-label="Calls that would change" className="max-h-64 divide-y overflow-y-auto rounded-lg border">
          {result.changed.slice(0, MOST_LISTED).map((call) => (
            <li
              key={call.call_id}
              title={call.reason.replaceAll("`", "")}
              className="flex items-center gap-1.5 px-3 py-2"
            >
              <p className="min-w-0 flex-1">
                {/* In another tab, so that the form is not lost. */}
                <Link to={`/calls/${call.call_id}`} target="_blank" className="hover:underline">
                  <ToolName tool={call.tool} />
                </Link>
                <span className="block truncate text-muted text-xs">
                  For <Person user={call.user} /> · <Time at={call.created_at} />
                </span>
              </p>
              <Status status={call.was} />
              <ArrowRight role="img" aria-label="becomes" className="size-3.5 shrink-0 text-muted" />
              <Status status={call.would_be} />
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
