import { Square } from "lucide-react";
import { useRef } from "react";
import { ApiError, api, client, refresh } from "@/api/client";
import { isSame } from "@/lib/edits";
import { useStored } from "@/lib/stored";
import { Button } from "@/ui/button";
import { useAgent } from "../agents/access";
import { Composer, type Input } from "./composer";
import { type Conversation, textOf } from "./conversation";
import { fieldsOf, type Options, OptionsButton, USUAL, Variables } from "./options";
import { Bubble } from "./transcript";

type Steer = { runId: string; after: number; text: string };

const refreshWork = () => refresh("/v1/runs", "/v1/sessions", "/v1/calls", "/v1/approvals");

/** Starts the session's next run, or steers the one that is going. */
export function Reply({ sessionId, conversation }: { sessionId: string; conversation: Conversation }) {
  const { active, latest, messages } = conversation;
  const [chosen, setOptions] = useStored<Options | null>(`options.${sessionId}`, null);
  const lastAgent = useAgent(latest?.agent_id ?? "", latest?.agent_version);
  const version = lastAgent.data?.draft ? lastAgent.data.version : undefined;
  const options = chosen ?? {
    ...USUAL,
    version,
    agent: latest?.agent_id ?? latest?.agent ?? "",
    model: latest?.model ?? "",
  };
  const isSameAgent = [latest?.agent_id, latest?.agent].includes(options.agent);
  const [steers, setSteers] = useStored<Steer[]>(`steers.${sessionId}`, []);
  const unread = steers.filter(
    ({ runId, after, text }) =>
      runId === active?.id && !messages.some((each) => each.position > after && each.origin && textOf(each) === text),
  );

  // A message whose reply was lost may have started or ended the run. Its retry must still go where it first went.
  const failed = useRef<{ input: Input; send: () => Promise<void> }>(null);
  async function send(input: Input, text: string) {
    if (!failed.current || !isSame(failed.current.input, input))
      failed.current = { input, send: () => deliver(input, text) };
    try {
      await failed.current.send();
      failed.current = null;
    } catch (error) {
      if (error instanceof ApiError && error.status < 500) failed.current = null;
      throw error;
    }
  }

  async function deliver(input: Input, text: string) {
    try {
      if (active) {
        await client.POST("/v1/runs/{id}/steer", { params: { path: { id: active.id } }, body: { input } });
        return setSteers([...unread, { runId: active.id, after: messages[0]?.position ?? -1, text }]);
      }
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "run_finished")) throw error;
    }
    await client
      .POST("/v1/runs", { body: { input, session_id: sessionId, ...fieldsOf(options) } })
      .finally(refreshWork);
  }

  return (
    <>
      {unread.map(({ text }, at) => (
        <Bubble key={at} note="It reads this before its next turn">
          <p className="line-clamp-2">{text || "An image"}</p>
        </Bubble>
      ))}
      <Composer
        id={sessionId}
        placeholder={active ? "Steer it while it works" : "Reply"}
        onSend={send}
        fields={
          !active &&
          !lastAgent.isLoading && (
            <Variables
              options={options}
              onChange={setOptions}
              filled={isSameAgent ? lastAgent.data?.placeholders : []}
            />
          )
        }
        options={!active && <OptionsButton options={options} onChange={setOptions} />}
        actions={active && <StopButton id={active.id} />}
      />
    </>
  );
}

export function StopButton({ id }: { id: string }) {
  const cancel = api.useMutation("post", "/v1/runs/{id}/cancel", { onSuccess: refreshWork });
  return (
    <Button icon={Square} busy={cancel.isPending} onClick={() => cancel.mutate({ params: { path: { id } } })}>
      Stop
    </Button>
  );
}
