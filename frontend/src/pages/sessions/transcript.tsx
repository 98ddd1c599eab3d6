import { clsx } from "clsx";
import { LoaderCircle } from "lucide-react";
import { Fragment, type ReactNode } from "react";
import type { Schemas } from "@/api/client";
import type { Draft } from "@/api/drafts";
import { compact, duration } from "@/lib/format";
import { Button } from "@/ui/button";
import { Json } from "@/ui/code";
import { Markdown } from "@/ui/markdown";
import { Notice, Prose } from "@/ui/notice";
import { Failed, Loading } from "@/ui/states";
import { pictureUrl } from "@/work/outcome";
import { type Conversation, type Message, type Run, textOf } from "./conversation";
import { costOf } from "./cost";
import { Fold } from "./fold";
import { ToolCall } from "./tool-call";

const ORIGINS: Record<string, string> = { child: "A sub-agent's report", repair: "Asked to repair its answer" };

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
  const doing = draft?.retrying
    ? `Trying again. ${draft.retrying}`
    : draft?.tool
      ? `Preparing ${draft.tool.replace("__", ".")}`
      : { queued: "Queued", awaiting_children: "Waiting for sub-agents" }[run.status as string];
  return (
    <>
      {draft?.thinking && <Fold label="Thinking">{draft.thinking}</Fold>}
      {draft?.text && <Markdown text={draft.text} />}
      <p role="status" className={clsx("flex items-center gap-2 text-[13px] text-muted", !isWorking && "sr-only")}>
        <LoaderCircle aria-hidden className="size-3.5 shrink-0 animate-spin" />
        {isWorking ? (doing ?? "Working") : "Waiting for an answer"}
      </p>
    </>
  );
}

function Ending({ run }: { run: Run }) {
  const { usage, status, error, output } = run;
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
        <Notice tone="bad" title={status === "failed" ? "The run failed" : "The run reached its budget"}>
          <Prose text={error.detail} />
        </Notice>
      )}
      {run.warnings.length > 0 && (
        <Fold label="Some tools were left out">
          <Prose text={run.warnings.map(({ detail }) => detail).join("\n")} />
        </Fold>
      )}
      <p className="-mt-1 text-muted text-xs">{facts.filter(Boolean).join(" · ")}</p>
    </>
  );
}
