import { Link } from "@tanstack/react-router";
import { clsx } from "clsx";
import { Bot, ChevronRight, LoaderCircle } from "lucide-react";
import { Fragment, type ReactNode, useState } from "react";
import type { Schemas } from "@/api/client";
import { type Draft, useKeptDraft } from "@/api/drafts";
import { useRows } from "@/api/paged";
import { sentenceFor } from "@/lib/errors";
import { compact, duration, plural } from "@/lib/format";
import { isObject, type JsonObject, unmask } from "@/lib/json";
import { Badge, Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Code, Json } from "@/ui/code";
import { Markdown } from "@/ui/markdown";
import { Notice } from "@/ui/notice";
import { Failed, Loading } from "@/ui/states";
import { ApprovalLink } from "@/work/approval-link";
import { Arguments, ToolName } from "@/work/arguments";
import { Content, Outcome, pictureUrl, TaskProgress } from "@/work/outcome";
import { type Call, type Conversation, type Message, type Run, textOf, useConversation } from "./conversation";
import { costOf } from "./cost";
import { Fold } from "./fold";

const ORIGINS: Record<string, string> = { child: "A sub-agent's report", repair: "Asked to repair its answer" };

/** Warnings about what the run did or said, which must not be folded away. The rest are about its setup. */
const ALERTS: Record<string, string> = {
  unknown_outcome: "A write may have run",
  output_cut_short: "The answer was cut short",
  output_incomplete: "The answer was cut short",
  model_refused: "The provider stopped the answer",
};

type Compacted = Schemas["CompactionPublic"];
type Props = { conversation: Conversation; draft?: Draft | null; compactions?: Compacted[] };

/** Puts each compaction where it happened, which may be in the middle of a run. */
function interleave(messages: Message[], compactions: Compacted[]): (Message | Compacted)[] {
  const all: (Message | Compacted)[] = [...messages];
  for (const compaction of compactions) {
    const next = all.findIndex(({ created_at }) => Date.parse(created_at) > Date.parse(compaction.created_at));
    all.splice(next < 0 ? all.length : next, 0, compaction);
  }
  return all;
}

export function Transcript({ conversation, draft, compactions = [] }: Props) {
  const { messages, runs, active, error, retry } = conversation;
  if (!conversation.isLoaded) return error ? <Failed error={error} retry={retry} /> : <Loading />;
  const oldestShown = conversation.hasEarlier ? runs.findIndex(({ id }) => id === messages.at(-1)?.run_id) : -1;
  const inOrder = interleave(messages.toReversed(), compactions);
  const lastSaid = messages.find(({ role }) => role === "assistant");
  const isStored = draft?.isComplete && lastSaid?.run_id === draft.runId && textOf(lastSaid) === draft.text;
  return (
    <>
      {conversation.hasEarlier && (
        <Button className="justify-self-center" onClick={conversation.earlier}>
          Show earlier messages
        </Button>
      )}
      {(oldestShown < 0 ? runs : runs.slice(0, oldestShown + 1)).toReversed().map((run) => (
        <Fragment key={run.id}>
          {inOrder
            .filter(({ run_id }) => run_id === run.id)
            .map((each) =>
              "summary" in each ? (
                <Compaction key={each.id} {...each} />
              ) : (
                <Entry key={each.id} message={each} conversation={conversation} />
              ),
            )}
          <Alerts run={run} />
          {run.finished_at && <Ending run={run} />}
        </Fragment>
      ))}
      {active && <Writing run={active} draft={isStored ? null : draft} />}
      <Failed error={error} retry={retry} />
    </>
  );
}

function Compaction({ tokens_before, tokens_after, summary }: Compacted) {
  return (
    <Fold label={`Context compacted from ${compact(tokens_before)} to ${compact(tokens_after)} tokens`}>{summary}</Fold>
  );
}

function Entry({ message, conversation }: { message: Message; conversation: Conversation }) {
  const { role, origin, content } = message;
  if (role === "tool") return null;
  if (role === "user" && origin && origin !== "steer") {
    return <Fold label={ORIGINS[origin] ?? "A note to the model"}>{textOf(message)}</Fold>;
  }
  if (role === "user") {
    return (
      <Bubble note={origin ? "Sent while it worked" : undefined}>
        {content.map((part, at) =>
          part.type === "text" ? (
            <p key={at}>{String(part.text)}</p>
          ) : (
            <img key={at} src={pictureUrl(part)} alt="Attached" className="my-1 max-h-56 rounded-md" />
          ),
        )}
      </Bubble>
    );
  }
  return content.map((part, at) => {
    if (part.type === "tool_call")
      return <ToolCall key={at} part={part} message={message} conversation={conversation} />;
    const text = String(part.text ?? "");
    if (!text.trim()) return null;
    return part.type === "thinking" ? (
      <Fold key={at} label="Thinking">
        {text}
      </Fold>
    ) : (
      <Markdown key={at} text={text} />
    );
  });
}

export function Bubble({ note, children }: { note?: string; children: ReactNode }) {
  return (
    <div className="mt-2 ml-auto grid max-w-[85%] grid-cols-1 justify-items-end gap-1 first:mt-0">
      <div className="max-w-full whitespace-pre-wrap rounded-xl bg-accent-soft px-3.5 py-2 leading-6">{children}</div>
      {note && <p className="text-muted text-xs">{note}</p>}
    </div>
  );
}

function Writing({ run, draft }: { run: Run; draft?: Draft | null }) {
  const isWorking = run.waiting_on.length === 0;
  const delay = draft?.text || draft?.thinking ? null : run.delay;
  const doing = draft?.retrying
    ? `Trying again. ${draft.retrying}`
    : draft?.tool
      ? `Preparing ${draft.tool.replace("__", ".")}`
      : (delay?.detail ?? { queued: "Queued", awaiting_children: "Waiting for sub-agents" }[run.status as string]);
  return (
    <>
      {draft?.thinking && <Fold label="Thinking">{draft.thinking}</Fold>}
      {draft?.text && <Markdown text={draft.text} />}
      <p role="status" className={clsx("flex items-center gap-2 text-[13px] text-muted", !isWorking && "sr-only")}>
        <LoaderCircle aria-hidden className="size-3.5 shrink-0 animate-spin" />
        {isWorking ? (doing ?? "Working") : "Waiting for an answer"}
      </p>
      <TimelineLink run={run} />
    </>
  );
}

function Alerts({ run }: { run: Run }) {
  return run.warnings
    .filter(({ code }) => code in ALERTS)
    .map(({ code, detail }) => (
      <Notice key={code} tone="warn" title={ALERTS[code]}>
        {sentenceFor({ code, detail })}
      </Notice>
    ));
}

function Ending({ run }: { run: Run }) {
  const { usage, status, error, output } = run;
  const warnings = run.warnings.filter(({ code }) => !(code in ALERTS));
  const tokens = [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens];
  const facts = [
    status === "cancelled" && "Stopped",
    run.agent,
    run.model,
    `${compact(tokens.reduce((sum: number, each) => sum + (each ?? 0), 0))} tokens`,
    costOf([usage]),
    duration(Date.parse(run.finished_at ?? "") - Date.parse(run.created_at)),
  ];
  return (
    <>
      {output !== null && typeof output !== "string" && <Json value={output} />}
      {error && status !== "cancelled" && (
        <Notice
          tone="bad"
          title={
            status === "failed"
              ? "The run failed"
              : error.code === "quota_exceeded"
                ? "A quota stopped the run"
                : "The run reached its budget"
          }
        >
          {sentenceFor(error)}
        </Notice>
      )}
      {warnings.length > 0 && (
        <Fold label={plural(warnings.length, "warning")}>{warnings.map(sentenceFor).join("\n")}</Fold>
      )}
      <p className="-mt-1 text-muted text-xs">
        {facts.filter(Boolean).join(" · ")} · <TimelineLink run={run} />
      </p>
    </>
  );
}

function TimelineLink({ run }: { run: Run }) {
  return (
    <Link to={`/runs/${run.id}/timeline`} className="w-fit text-muted text-xs underline hover:text-ink">
      Timeline
    </Link>
  );
}

type ToolCallProps = { part: JsonObject; message: Message; conversation: Conversation };

function ToolCall({ part, message, conversation }: ToolCallProps) {
  const matches = (row: Call | Message) => row.run_id === message.run_id && row.tool_call_id === part.id;
  const call = conversation.calls.find(matches);
  if (call) return <CallCard call={call} conversation={conversation} />;
  // It has not begun, or never became a call: the model may have named no real tool.
  const answer = conversation.messages.find(matches);
  const status = answer ? (answer.is_error ? "failed" : "succeeded") : "queued";
  return (
    <Card title={<ToolName tool={String(part.name).replace("__", ".")} />} status={status}>
      {isObject(part.arguments) ? <Arguments values={part.arguments} /> : <Code text={String(part.arguments)} />}
      <Content parts={answer?.content ?? []} />
    </Card>
  );
}

function CallCard({ call, conversation }: { call: Call; conversation: Conversation }) {
  const inner = conversation.calls.filter(({ parent_call_id }) => parent_call_id === call.id).toReversed();
  const { code } = call.arguments;
  const program = call.tool === "deputize.run_code" && typeof code === "string" && code;
  return (
    <>
      <Card
        title={<ToolName tool={call.tool} />}
        hint={Object.values(call.arguments).find((value) => typeof value === "string")}
        status={call.status}
        isEdited={call.edited}
        note={call.duration_ms === null || !call.finished_at ? undefined : duration(call.duration_ms)}
        startsOpen={call.status === "unknown"}
      >
        {call.edited && (
          <Notice tone="warn">
            A person changed these arguments before approving.{" "}
            <ApprovalLink id={call.approval_id}>See what the agent asked for</ApprovalLink>
          </Notice>
        )}
        {program ? <Code text={unmask(program)} /> : <Arguments values={call.arguments} />}
        <Outcome call={call} />
      </Card>
      <div className="-mt-1 ml-3 grid grid-cols-1 gap-2 border-l-2 pl-3 empty:hidden">
        <TaskProgress call={call} />
        {inner.map((each) => (
          <CallCard key={each.id} call={each} conversation={conversation} />
        ))}
        {call.tool.startsWith("deputize.") && <SubAgents call={call} />}
      </div>
    </>
  );
}

function SubAgents({ call }: { call: Call }) {
  const children = useRows("/v1/runs", { query: { parent_run_id: call.run_id } }, 1000) ?? [];
  return children
    .filter(({ parent_call_id }) => parent_call_id === call.id)
    .toReversed()
    .map((child) => <SubAgent key={child.id} run={child} />);
}

function SubAgent({ run }: { run: Run }) {
  const draft = useKeptDraft(run.id);
  const lastText = typeof run.output === "string" ? run.output : draft?.text.trimEnd().split("\n").at(-1);
  const title = (
    <span className="flex items-center gap-1.5 font-medium text-[13px]">
      <Bot aria-hidden className="size-4 shrink-0 text-muted" />
      {run.agent ?? "Sub-agent"}
    </span>
  );
  return (
    <Card title={title} hint={lastText} status={run.status} note={costOf([run.usage])}>
      <SubAgentTranscript run={run} draft={draft} />
    </Card>
  );
}

function SubAgentTranscript({ run, draft }: { run: Run; draft?: Draft }) {
  return <Transcript conversation={useConversation(run.session_id)} draft={draft} />;
}

type CardProps = {
  title: ReactNode;
  /** Shown while the card is collapsed, to distinguish it from similar cards. */
  hint?: string;
  status: string;
  isEdited?: boolean;
  note?: string;
  startsOpen?: boolean;
  children: ReactNode;
};

function Card({ title, hint, status, isEdited, note, startsOpen = false, children }: CardProps) {
  const [chosen, setOpen] = useState<boolean | null>(null);
  const isOpen = chosen ?? startsOpen;
  return (
    <div className={clsx("card", status === "unknown" && "border-bad/50")}>
      <button
        type="button"
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
        className="flex w-full items-center gap-2 rounded-lg px-2.5 py-2 text-left hover:bg-canvas"
      >
        <ChevronRight aria-hidden className={clsx("size-3.5 shrink-0 text-muted", isOpen && "rotate-90")} />
        <span className="min-w-0">{title}</span>
        <span aria-hidden className="flex-1 truncate text-muted text-xs">
          {!isOpen && <span className="max-sm:hidden">{unmask(hint?.slice(0, 200) ?? "")}</span>}
        </span>
        <span className={clsx("whitespace-nowrap text-muted text-xs tabular-nums", isEdited && "max-sm:hidden")}>
          {note}
        </span>
        {isEdited && <Badge tone="warn">Edited</Badge>}
        <Status status={status} />
      </button>
      {isOpen && <div className="grid grid-cols-1 gap-3 border-t p-3">{children}</div>}
    </div>
  );
}
