// Makes an agent's calls, and collects them after a pause. Nothing here decides an approval.
import type { Deputize } from "./client.js";
import { ApiError, DeputizeError } from "./errors.js";
import { isObject } from "./json.js";
import * as outcomes from "./outcomes.js";
import { type Abortable, type Schemas, toHex } from "./request.js";

type Call = Schemas["CallPublic"];

const REFERENCE = "deputize/reference";
const MAX_RESULT_CHARS = 100_000;
const STATUSES_FOR_THE_MODEL = [404, 409, 413, 422, 424];

export type ToolOptions = Abortable & {
  /** Your own id for the conversation, by which a resumed agent finds its calls. */
  conversationId: string;
  /** Only the tools of the connections with these names. */
  connections?: string[];
  /** Goes on each call, and from there on its approval, events and usage. */
  metadata?: Record<string, string>;
  /** The waits that pause the agent. Default: all. The model is told of any other. */
  pauseFor?: Schemas["Wait"]["type"][];
  /** How many seconds a wait for a person may last. */
  expiresIn?: number;
  /** A longer result is cut, and the model is told so. Default: 100,000. */
  maxResultChars?: number;
  /** Default: `console.warn`. */
  onWarning?: (message: string) => void;
};

/** One tool call of a model. */
export type ToolCall = { toolCallId: string; toolName: string; input: unknown };

export class ToolCaller {
  private userName?: string | null;

  constructor(
    private readonly user: Deputize,
    private readonly options: ToolOptions,
  ) {
    if (typeof options?.conversationId !== "string" || !options.conversationId) {
      throw new TypeError("`conversationId` must be text that is not empty.");
    }
  }

  async tools(): Promise<Schemas["UserTool"][]> {
    const { connections, signal } = this.options;
    if (connections?.length === 0) return [];
    const tools = [];
    for await (const page of this.user.tools.list({ connection: connections, signal }).pages()) {
      tools.push(...page.data);
      for (const { tool, connection, detail } of page.skipped) {
        this.warn(`The agent does not get ${tool ?? "the tools"} of ${connection}: ${detail}`);
      }
    }
    return tools;
  }

  /** Names a tool call. Its own id is not enough, since some models always send the same one. */
  async reference({ toolCallId, toolName, input }: ToolCall): Promise<string> {
    const parts = outcomes.sortedJson([this.options.conversationId, toolCallId, toolName, input]);
    return toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(parts))));
  }

  async start(toolCall: ToolCall, canPause: boolean): Promise<outcomes.Outcome> {
    const { toolName: tool, input } = toolCall;
    const { expiresIn: expires_in, signal } = this.options;
    if (!isObject(input)) return outcomes.refused("Its arguments are not a JSON object.");
    const metadata = { ...this.options.metadata, [REFERENCE]: await this.reference(toolCall) };
    let call: Call;
    try {
      call = await this.user.calls.create({ tool, arguments: input, metadata, expires_in, signal });
    } catch (error) {
      if (error instanceof DeputizeError && error.mayHaveRun) {
        this.warn(`The outcome of a call to ${tool} is unknown: ${error.message}`);
        return outcomes.unknown("The service that makes the calls did not confirm it.");
      }
      if (error instanceof ApiError && isForTheModel(error)) return outcomes.refused(error.message);
      throw error;
    }
    return this.collect(call, input, canPause);
  }

  /** The newest call that was made for this tool call. */
  async find(toolCall: ToolCall): Promise<Call | undefined> {
    const metadata = { [REFERENCE]: await this.reference(toolCall) };
    const { signal } = this.options;
    // An admin's list would span other users, whose conversations may have the same ids.
    this.userName ??= (await this.user.me({ signal })).user;
    return (await this.user.calls.list({ metadata, user: this.userName, pageSize: 1, signal }).page()).data[0];
  }

  async collect(found: Call, input: unknown, canPause: boolean): Promise<outcomes.Outcome> {
    const { pauseFor, maxResultChars = MAX_RESULT_CHARS, signal } = this.options;
    const isUnderWay = found.finished_at === null && !found.waiting_on.length;
    const call = isUnderWay ? await this.user.calls.wait(found.id, { until: "stopped", signal }) : found;
    if (call.finished_at !== null) return outcomes.ended(call, input, maxResultChars);
    const shouldPause = canPause && call.waiting_on.some(({ type }) => pauseFor?.includes(type) ?? true);
    // Reconnecting would send it, and the model would then make it a second time.
    if (!shouldPause && call.status === "awaiting_authorization") return this.withdraw(call, input);
    return outcomes.waiting(call, shouldPause);
  }

  /** Cancels a call that still waits. One that has gone ahead gives its true outcome. */
  async withdraw(found: Call, input: unknown): Promise<outcomes.Outcome> {
    if (!found.waiting_on.length) return this.collect(found, input, false);
    const call = await this.user.calls.cancel(found.id, { signal: this.options.signal });
    return call.status === "cancelled" ? outcomes.withdrawn(found, call) : this.collect(call, input, false);
  }

  private warn(message: string): void {
    (this.options.onWarning ?? console.warn)(message);
  }
}

/** Not if a field that the host set was refused, such as `metadata`. No model could put that right. */
function isForTheModel({ status, code, problem }: ApiError): boolean {
  const faults = code === "invalid_request" ? ((problem.errors ?? []) as { field: string }[]) : [];
  const isHostsFault = code.startsWith("team_") || faults.some(({ field }) => !field.startsWith("arguments"));
  return STATUSES_FOR_THE_MODEL.includes(status) && !isHostsFault;
}
