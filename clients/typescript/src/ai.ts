// A user's tools for the Vercel AI SDK. It pauses only before a tool runs, so the call is made when it asks whether the
// tool needs approval, and the tool itself only hands over the outcome.
import {
  dynamicTool,
  jsonSchema,
  type LanguageModelMiddleware,
  type ModelMessage,
  type ToolApprovalResponse,
  type ToolSet,
} from "ai";
import type { Deputize } from "./client.js";
import { CannotResume, QuotaExceeded } from "./errors.js";
import type { Outcome } from "./outcomes.js";
import type { Schemas } from "./request.js";
import { type ToolCall, ToolCaller, type ToolOptions } from "./tool-caller.js";

export type Conversation = {
  conversationId: string;
  /** What you are about to give the SDK. */
  messages: ModelMessage[];
};

/** What a tool returns, and a chat's page gets. The model gets the text and the images. */
export type ToolOutput = Pick<Outcome, "text" | "isError" | "images"> & { callId?: string };

type PausedCall = ToolCall & { approvalId: string; approved?: boolean; hasResult: boolean };

/** The approval requests of the model's last turn, with their answers. Earlier turns may have used the same ids. */
function pausedCalls(messages: ModelMessage[]): PausedCall[] {
  const lastTurn = messages.findLastIndex(({ role }) => role === "assistant");
  const parts = messages
    .slice(Math.max(0, lastTurn))
    .flatMap((message) => (typeof message.content === "string" ? [] : [...message.content]));
  const calls = parts.filter((part) => part.type === "tool-call");
  const results = parts.filter((part) => part.type === "tool-result");
  const answers = parts.filter((part) => part.type === "tool-approval-response");
  return parts
    .filter((part) => part.type === "tool-approval-request")
    .flatMap(({ approvalId, toolCallId }) => {
      const call = calls.find((each) => each.toolCallId === toolCallId);
      const approved = answers.find((each) => each.approvalId === approvalId)?.approved;
      const hasResult = results.some((each) => each.toolCallId === toolCallId);
      return call ? [{ toolCallId, toolName: call.toolName, input: call.input, approvalId, approved, hasResult }] : [];
    });
}

function isResumed({ toolCallId }: ToolCall, messages: ModelMessage[]): boolean {
  return pausedCalls(messages).some((each) => each.toolCallId === toolCallId && each.approved && !each.hasResult);
}

/** A tool never hears of its rejection, so this is done before the SDK gets the messages. */
async function withdrawRejected(caller: ToolCaller, messages: ModelMessage[]): Promise<void> {
  const wentAhead = [];
  for (const paused of pausedCalls(messages).filter(({ approved }) => approved === false)) {
    const found = await caller.find(paused);
    const call = found && (await caller.withdraw(found, paused.input)).call;
    if (call && call.status !== "cancelled" && call.status !== "denied") wentAhead.push(call);
  }
  if (wentAhead[0]) {
    throw new CannotResume(
      "already_went_ahead",
      `The rejected call to ${wentAhead[0].tool} had already gone ahead, and is \`${wentAhead[0].status}\`. ` +
        "Resume with `approved: true`, so that the model is told.",
    );
  }
}

/** The user's tools, for one request. A call that waits for a person is a `tool-approval-request` in the result. */
export async function deputizeTools(user: Deputize, options: Conversation & ToolOptions): Promise<ToolSet> {
  const caller = new ToolCaller(user, options);
  if (!Array.isArray(options.messages)) throw new TypeError("`messages` must be the list that you give the SDK.");
  await withdrawRejected(caller, options.messages);
  /** By reference, from when a call is made or collected until its tool is executed. */
  const ready = new Map<string, Outcome>();

  // What `execute` throws only reaches the model, so all that can fail is done here.
  async function needsApproval(toolCall: ToolCall, messages: ModelMessage[]): Promise<boolean> {
    const reference = await caller.reference(toolCall);
    if (!isResumed(toolCall, messages)) {
      const outcome = ready.get(reference) ?? (await caller.start(toolCall, true));
      if (!outcome.shouldPause) ready.set(reference, outcome);
      return Boolean(outcome.shouldPause);
    }
    const call = await caller.find(toolCall);
    if (!call) {
      const fix = "Resume as the same user, with the same `conversationId` and arguments";
      throw new CannotResume("call_not_found", `Deputize has no call to ${toolCall.toolName} to resume. ${fix}.`);
    }
    ready.set(reference, await caller.collect(call, toolCall.input, false));
    return true; // The SDK asks again when it resumes, and would take false for a forged approval.
  }

  // A `toolApproval` option of the host's replaces `needsApproval`, and then nothing is ready.
  async function callWithoutPause(toolCall: ToolCall, messages: ModelMessage[]): Promise<Outcome> {
    const call = isResumed(toolCall, messages) && (await caller.find(toolCall));
    return call ? caller.collect(call, toolCall.input, false) : caller.start(toolCall, false);
  }

  async function execute(toolCall: ToolCall, messages: ModelMessage[]): Promise<ToolOutput> {
    const reference = await caller.reference(toolCall);
    const { text, isError, images, call } = ready.get(reference) ?? (await callWithoutPause(toolCall, messages));
    ready.delete(reference);
    return { text, isError, images, callId: call?.id };
  }

  const tools = (await caller.tools()).map(({ alias: toolName, description, input_schema }) => [
    toolName,
    dynamicTool({
      description,
      inputSchema: jsonSchema(input_schema),
      strict: false,
      needsApproval: (input, { toolCallId, messages }) => needsApproval({ toolCallId, toolName, input }, messages),
      execute: (input, { toolCallId, messages }) => execute({ toolCallId, toolName, input }, messages),
      toModelOutput({ output }) {
        const { text, isError, images } = output as ToolOutput;
        if (isError || !images?.length) return { type: isError ? "error-text" : "text", value: text };
        // Version 6 has only this form of an image.
        const parts = images.map(({ mediaType, base64 }) => ({ type: "image-data" as const, mediaType, data: base64 }));
        return { type: "content", value: [{ type: "text", text }, ...parts] };
      },
    }),
  ]);
  return Object.fromEntries(tools);
}

/**
 * Answers the SDK's approval request for each call that waits no longer, approved or denied, so that the agent collects
 * it. Resume with the returned `messages` once `waitingOn` is empty. Requests for your own tools are left to you.
 */
export async function approveDecided(
  user: Deputize,
  options: Conversation & Pick<ToolOptions, "signal">,
): Promise<{ messages: ModelMessage[]; waitingOn: Schemas["Wait"][] }> {
  const caller = new ToolCaller(user, options);
  const answers: ToolApprovalResponse[] = [];
  const waitingOn: Schemas["Wait"][] = [];
  for (const paused of pausedCalls(options.messages).filter(({ approved }) => approved === undefined)) {
    const found = await caller.find(paused);
    if (!found) continue;
    // An approved call may yet stop again, as to ask a question.
    const call = await user.calls.wait(found.id, { until: "stopped", signal: options.signal });
    waitingOn.push(...call.waiting_on.map((wait) => ({ ...wait, tool_call_id: paused.toolCallId })));
    if (call.finished_at)
      answers.push({ type: "tool-approval-response", approvalId: paused.approvalId, approved: true });
  }
  if (!answers.length) return { messages: options.messages, waitingOn };
  // The SDK reads answers only from the last message.
  const last = options.messages.at(-1);
  const messages: ModelMessage[] =
    last?.role === "tool"
      ? options.messages.with(-1, { ...last, content: [...last.content, ...answers] })
      : [...options.messages, { role: "tool", content: answers }];
  return { messages, waitingOn };
}

export type UsageOptions = Pick<ToolOptions, "onWarning"> & {
  /** Your name for the agent, for reports. */
  agent?: string;
  billedTo?: Schemas["UsageRecordCreate"]["billed_to"];
  metadata?: Record<string, string>;
};

type Usage = Awaited<ReturnType<NonNullable<LanguageModelMiddleware["wrapGenerate"]>>>["usage"];

/** Checks the user's quotas before each model request, and reports its tokens as those of `PROVIDER:MODEL`. */
export function usageReporter(user: Deputize, model: string, options: UsageOptions = {}): LanguageModelMiddleware {
  const { agent, billedTo: billed_to, metadata, onWarning = console.warn } = options;

  async function check(signal?: AbortSignal): Promise<void> {
    const { error } = await user.usage.check({ model, billed_to, signal });
    if (error) throw new QuotaExceeded(error.code, error.detail);
  }

  async function report({ inputTokens, outputTokens }: Usage): Promise<void> {
    const { total = 0, cacheRead = 0, cacheWrite = 0 } = inputTokens;
    const estimated = !total && !outputTokens.total;
    if (estimated) onWarning(`${model} reported no token counts, so this request is billed as none.`);
    const { warnings } = await user.usage.report({
      model,
      // The SDK's total includes the cached tokens. The service's count does not.
      input_tokens: Math.max(0, total - cacheRead - cacheWrite),
      output_tokens: outputTokens.total ?? 0,
      cache_read_tokens: cacheRead,
      cache_write_tokens: cacheWrite,
      estimated,
      agent,
      billed_to,
      metadata,
    });
    for (const { detail } of warnings) onWarning(detail);
  }

  return {
    specificationVersion: "v3",
    async wrapGenerate({ doGenerate, params }) {
      await check(params.abortSignal);
      const result = await doGenerate();
      await report(result.usage);
      return result;
    },
    async wrapStream({ doStream, params }) {
      await check(params.abortSignal);
      const result = await doStream();
      const stream: typeof result.stream = result.stream.pipeThrough(
        new TransformStream({
          async transform(part, controller) {
            if (part.type === "finish") await report(part.usage);
            controller.enqueue(part);
          },
        }),
      );
      return { ...result, stream };
    },
  };
}
