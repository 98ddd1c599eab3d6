import { clsx } from "clsx";
import { Bot, ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";
import { api } from "@/api/client";
import { type Draft, useKeptDraft } from "@/api/drafts";
import { duration } from "@/lib/format";
import { isObject, type JsonObject, unmask } from "@/lib/json";
import { Status } from "@/ui/badge";
import { Code } from "@/ui/code";
import { Arguments, ToolName } from "@/work/arguments";
import { Content, Outcome } from "@/work/outcome";
import { type Call, type Conversation, type Message, type Run, useConversation } from "./conversation";
import { costOf } from "./cost";
import { Transcript } from "./transcript";

type Props = { part: JsonObject; message: Message; conversation: Conversation };

export function ToolCall({ part, message, conversation }: Props) {
  const isIt = (row: Call | Message) => row.run_id === message.run_id && row.tool_call_id === part.id;
  const call = conversation.calls.find(isIt);
  if (call) return <CallCard call={call} conversation={conversation} />;
  // It has not begun, or never became a call: the model may have named no real tool.
  const answer = conversation.messages.find(isIt);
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
        note={call.duration_ms === null || !call.finished_at ? undefined : duration(call.duration_ms)}
        startsOpen={call.status === "unknown"}
      >
        {program ? <Code text={unmask(program)} /> : <Arguments values={call.arguments} />}
        <Outcome call={call} />
      </Card>
      <div className="-mt-1 ml-3 grid grid-cols-1 gap-2 border-l-2 pl-3 empty:hidden">
        {inner.map((each) => (
          <CallCard key={each.id} call={each} conversation={conversation} />
        ))}
        {call.tool.startsWith("deputize.") && <SubAgents call={call} />}
      </div>
    </>
  );
}

function SubAgents({ call }: { call: Call }) {
  const params = { query: { parent_run_id: call.run_id, limit: 1000 } };
  const children = api.useQuery("get", "/v1/runs", { params }).data?.data ?? [];
  return children
    .filter(({ parent_call_id }) => parent_call_id === call.id)
    .toReversed()
    .map((child) => <SubAgent key={child.id} run={child} />);
}

function SubAgent({ run }: { run: Run }) {
  const draft = useKeptDraft(run.id);
  const said = typeof run.output === "string" ? run.output : draft?.text.trimEnd().split("\n").at(-1);
  const title = (
    <span className="flex items-center gap-1.5 font-medium text-[13px]">
      <Bot aria-hidden className="size-4 shrink-0 text-muted" />
      {run.agent ?? "Sub-agent"}
    </span>
  );
  return (
    <Card title={title} hint={said} status={run.status} note={costOf([run.usage])}>
      <Work run={run} draft={draft} />
    </Card>
  );
}

function Work({ run, draft }: { run: Run; draft?: Draft }) {
  return <Transcript conversation={useConversation(run.session_id)} draft={draft} />;
}

type CardProps = {
  title: ReactNode;
  /** Tells it from its neighbours while it is shut. */
  hint?: string;
  status: string;
  note?: string;
  startsOpen?: boolean;
  children: ReactNode;
};

function Card({ title, hint, status, note, startsOpen = false, children }: CardProps) {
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
        <span className="whitespace-nowrap text-muted text-xs tabular-nums">{note}</span>
        <Status status={status} />
      </button>
      {isOpen && <div className="grid grid-cols-1 gap-3 border-t p-3">{children}</div>}
    </div>
  );
}
