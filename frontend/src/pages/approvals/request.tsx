import { clsx } from "clsx";
import { unmask } from "@/lib/json";
import type { Approval } from "@/work/decision";

/** What was asked of the run that makes the call, so that the call can be judged against it. It stays plain text. */
export function RunRequest({ request, brief }: { request: Approval["request"]; brief?: boolean }) {
  if (!request) return null;
  const { text, follow_ups, agent, schedule, sub_agent, task } = request;
  const from = schedule ? `The schedule ${schedule.name ? `“${unmask(schedule.name)}” ` : ""}asked` : "The user asked";
  const quotes = [
    [agent ? `${from} the agent ${agent}` : from, text],
    ...follow_ups.map((message) => ["Then added", message]),
    ...(task === null ? [] : [[`The agent told ${sub_agent ?? "a copy of itself"}`, task]]),
  ];
  return (
    <div className="wrap-anywhere grid grid-cols-1 gap-1.5 text-[13px]">
      {quotes.map(([label, said = ""], at) => (
        <p key={at} className={clsx(brief ? "line-clamp-3" : "whitespace-pre-wrap")}>
          <span className="text-muted">{label}:</span> {unmask(said)}
        </p>
      ))}
    </div>
  );
}
