import { ConnectionFailed } from "./errors.js";
import { type Abortable, headerValue, type Schemas } from "./request.js";
import { backoffSeconds, parseObject } from "./response.js";
import { sleep, type Transport } from "./transport.js";

/** The service sends a comment every 15 seconds, so a stream that is silent for this long is dead. */
const SILENCE_SECONDS = 45;

export type StreamOptions = Abortable & {
  /** A `lastEventId` to go on from. */
  after?: string;
  /** Called at each connection, the first too. */
  onConnect?: () => void;
};

type Frame = { id?: string; data: string[] };

/** A user's stream begins with an id that has no data, which the eventsource-parser for Node 20 would drop. */
async function* parseFrames(body: AsyncIterable<Uint8Array>): AsyncGenerator<Frame> {
  const decoder = new TextDecoder();
  let frame: Frame = { data: [] };
  let unfinished = "";
  for await (const piece of body) {
    const lines = decoder.decode(piece, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines.map((each) => each.trimEnd())) {
      if (line.startsWith("id:")) frame.id = line.slice(3).trimStart();
      else if (line.startsWith("data:")) frame.data.push(line.slice(5));
      else if (!line) {
        yield frame;
        frame = { data: [] };
      }
    }
  }
}

/** Events, in order. After a disconnect it resumes from the last stored event, so none is lost or repeated. */
export class EventStream implements AsyncIterable<Schemas["Event"]> {
  /** Opaque text. Pass it as `after` to go on from here, in any process. */
  lastEventId?: string;
  private readonly closing = new AbortController();
  private readonly signal: AbortSignal;
  private body?: AsyncGenerator<Uint8Array>;

  /** With no `run`, it has all of the user's events. */
  constructor(
    private readonly transport: Transport,
    private readonly options: StreamOptions,
    private readonly run?: { id: string },
  ) {
    this.lastEventId = options.after;
    this.signal = options.signal ? AbortSignal.any([options.signal, this.closing.signal]) : this.closing.signal;
  }

  /** Connects now, and not when it is first read. Then read it or close it. */
  async connect(): Promise<this> {
    this.body ??= await this.open(0);
    return this;
  }

  /** Disconnects, and ends the loop that reads it. Leaving that loop disconnects too. */
  close(): void {
    this.closing.abort();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Schemas["Event"]> {
    try {
      yield* this.follow();
    } catch (error) {
      if (!this.closing.signal.aborted) throw error;
    }
  }

  private async *follow(): AsyncGenerator<Schemas["Event"]> {
    let [retrySeconds, emptyStreams, hasRunEnded] = [0, 0, false];
    for (;;) {
      const body = this.body ?? (await this.open(retrySeconds));
      this.body = undefined;
      retrySeconds = this.transport.settings.reconnectSeconds;
      emptyStreams++;
      try {
        for await (const { id, data } of parseFrames(body)) {
          this.signal.throwIfAborted();
          const event = data.length ? parseObject<Schemas["Event"]>(data.join("\n")) : undefined;
          this.lastEventId = id || this.lastEventId;
          if (!event) continue;
          emptyStreams = 0;
          yield event;
          if (this.run && event.type === "run.finished" && event.run_id === this.run.id) return;
        }
        // A service that is stopping also ends its streams in good order.
        if (hasRunEnded && emptyStreams) return;
        hasRunEnded = await this.hasRunEnded();
      } catch (error) {
        if (!(error instanceof ConnectionFailed)) throw error;
      }
      if (emptyStreams) await sleep(backoffSeconds(emptyStreams - 1), this.signal);
    }
  }

  private async open(retrySeconds: number): Promise<AsyncGenerator<Uint8Array>> {
    const route = this.run ? { path: "/v1/runs/{id}/events", ids: [this.run.id] } : { path: "/v1/events" };
    const { signal, transport } = this;
    const request = transport.build({ method: "GET", ...route, accept: "text/event-stream" }, { signal });
    if (this.lastEventId) request.headers["last-event-id"] = headerValue("after", this.lastEventId);
    const limits = { retrySeconds, timeoutSeconds: SILENCE_SECONDS };
    const body = await transport.send(request, (response, attempt) => attempt.read(response), limits);
    this.options.onConnect?.();
    return body;
  }

  private async hasRunEnded(): Promise<boolean> {
    if (!this.run) return false;
    const { signal, transport } = this;
    const operation = { method: "GET", path: "/v1/runs/{id}", ids: [this.run.id] };
    const run = await transport.json<Schemas["RunPublic"]>(operation, { signal }, transport.settings.reconnectSeconds);
    return run.finished_at !== null;
  }
}
