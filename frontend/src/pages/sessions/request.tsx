import { ChevronLeft, ChevronRight } from "lucide-react";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { sentenceFor } from "@/lib/errors";
import { count, dateTime, duration, plural, words } from "@/lib/format";
import { unmask } from "@/lib/json";
import { Badge, Status } from "@/ui/badge";
import { Button, IconButton } from "@/ui/button";
import { Code, Json } from "@/ui/code";
import { Dialog } from "@/ui/dialog";
import { Notice } from "@/ui/notice";
import { Facts, Section } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Arguments } from "@/work/arguments";
import { pictureUrl } from "@/work/outcome";
import { costOf } from "./cost";
import { Fold } from "./fold";
import type { ModelRequest } from "./steps";

type Message = Schemas["SentMessage"];

const MESSAGES_AT_ONCE = 20;
const ORIGINS: Record<string, string> = { steer: "Sent while it worked", child: "A sub-agent's report" };

export function tokensOf(usage: ModelRequest["usage"]): string {
  const input = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens;
  const cached = usage.cache_read_tokens ? ` (${count(usage.cache_read_tokens)} cached)` : "";
  return `${usage.estimated ? "About " : ""}${plural(input, "token")} in${cached}, ${count(usage.output_tokens)} out`;
}

type Props = { runId: string; number: number; total: number; onOpen: (number?: number) => void };

export function RequestDialog({ runId, number, total, onOpen }: Props) {
  const query = api.useQuery("get", "/v1/runs/{id}/requests/{n}", { params: { path: { id: runId, n: number } } });
  return (
    <Dialog wide title={`Request ${count(number)}`} onClose={() => onOpen()}>
      <Loaded query={query}>{(request) => <Details key={request.id} request={request} />}</Loaded>
      <div className="absolute top-3 right-12 flex">
        <IconButton
          label="Previous request"
          icon={ChevronLeft}
          disabled={number <= 1}
          onClick={() => onOpen(number - 1)}
        />
        <IconButton
          label="Next request"
          icon={ChevronRight}
          disabled={number >= total}
          onClick={() => onOpen(number + 1)}
        />
      </div>
    </Dialog>
  );
}

function Details({ request }: { request: ModelRequest }) {
  const { error, usage, instructions, variables, tools, messages, output_schema } = request;
  const settings = Object.entries(request.settings ?? {}).map(([name, value]) => [words(name), value]);
  return (
    <>
      <Facts
        facts={{
          Status: <Status status={request.status} />,
          Purpose: request.purpose === "summary" && "To summarize earlier messages",
          Model: request.model,
          Sent: dateTime(request.created_at),
          Time: request.duration_ms !== null && duration(request.duration_ms),
          Usage: tokensOf(usage),
          Cost: costOf([usage]),
          ...Object.fromEntries(settings),
        }}
      />
      {error && <Notice tone="bad">{sentenceFor(error)}</Notice>}
      {request.recorded ? (
        <Section title="Instructions">
          {request.instructions_hidden ? (
            <Notice>These are hidden, since you cannot read the version of the agent that this run used.</Notice>
          ) : instructions ? (
            <Code text={unmask(instructions)} />
          ) : (
            <p className="text-[13px] text-muted">None.</p>
          )}
        </Section>
      ) : (
        <Notice>An earlier release made this request, and did not keep what the model was sent.</Notice>
      )}
      {variables && Object.keys(variables).length > 0 && (
        <Section title="Variables">
          <Arguments values={variables} />
        </Section>
      )}
      {tools && (
        <Section title="Tools">
          {tools.length > 0 ? <Tools tools={tools} /> : <p className="text-[13px] text-muted">None.</p>}
        </Section>
      )}
      {output_schema && (
        <Section title="Output schema">
          <Json value={output_schema} />
        </Section>
      )}
      {messages && <Messages messages={messages} />}
    </>
  );
}

function Tools({ tools }: { tools: Schemas["SentTool"][] }) {
  return (
    <Fold label={plural(tools.length, "tool")}>
      {tools.map(({ name, description, input_schema }) => (
        <Fold key={name} label={name}>
          <p className="wrap-anywhere mb-2">{unmask(description)}</p>
          <Json value={input_schema} />
        </Fold>
      ))}
    </Fold>
  );
}

function Messages({ messages }: { messages: Message[] }) {
  const [first, setFirst] = useState(Math.max(messages.length - MESSAGES_AT_ONCE, 0));
  return (
    <Section title="Messages">
      {first > 0 && (
        <Button className="justify-self-start" onClick={() => setFirst(Math.max(first - 5 * MESSAGES_AT_ONCE, 0))}>
          Show earlier messages ({count(first)})
        </Button>
      )}
      <ol className="grid grid-cols-1 gap-3">
        {messages.slice(first).map((message, at) => (
          <SentMessage key={first + at} message={message} />
        ))}
      </ol>
    </Section>
  );
}

function SentMessage({ message: { role, name, origin, position, is_error, content } }: { message: Message }) {
  return (
    <li className="grid grid-cols-1 gap-1.5">
      <p className="wrap-anywhere flex flex-wrap items-center gap-2 font-medium text-xs">
        {role === "tool" ? `${is_error ? "Error from" : "Result of"} ${name}` : words(role)}
        {origin && <Badge>{ORIGINS[origin] ?? words(origin)}</Badge>}
        {position === null && <Badge tone="accent">Added or changed</Badge>}
      </p>
      {content === null && <p className="text-[13px] text-muted">Hidden with the instructions.</p>}
      {content?.map((part, at) => {
        if (part.type === "text") return <Code key={at} text={unmask(String(part.text))} />;
        const picture = pictureUrl(part);
        if (picture) return <img key={at} src={picture} alt="Sent to the model" className="max-h-56 rounded-md" />;
        return <Json key={at} value={part} />;
      })}
    </li>
  );
}
