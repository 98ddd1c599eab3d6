import { WaitTimeout } from "./errors.js";
import { type ConnectOptions, type ConnectResult, connectInPopup } from "./popup.js";
import { type Abortable, baseUrl, headerValue, type Schemas } from "./request.js";
import * as resources from "./resources.js";
import { EventStream, type StreamOptions } from "./streams.js";
import { Resource, sleep, Transport } from "./transport.js";

const LONGEST_POLL_SECONDS = 60;

export type ClientOptions = {
  /** How long a reply may take, besides any `wait`. The default, 150, outlasts the service's own for a call. */
  timeoutSeconds?: number;
  /** Further attempts at one request. Default: 3. */
  maxRetries?: number;
  /** How long a stream or a wait goes on trying while the service is away. Default: 300. */
  reconnectSeconds?: number;
  /** Your own, as for a proxy or a private certificate authority. */
  fetch?: typeof fetch;
};

export type WaitOptions = Abortable & {
  /** With `stopped`, it also returns when the work waits for a person. */
  until?: "finished" | "stopped";
  /** Then it throws `WaitTimeout`. Default: no limit. */
  timeoutSeconds?: number;
};

async function wait<Work extends Schemas["CallPublic"] | Schemas["RunPublic"]>(
  transport: Transport,
  path: string,
  id: string,
  { until = "finished", timeoutSeconds = Number.POSITIVE_INFINITY, signal }: WaitOptions = {},
): Promise<Work> {
  const now = () => performance.now() / 1000;
  const deadline = now() + timeoutSeconds;
  for (;;) {
    const began = now();
    const left = Math.max(0, deadline - began);
    const fields = { wait: Math.min(left, LONGEST_POLL_SECONDS).toFixed(3), until, signal };
    const retrySeconds = Math.min(left, transport.settings.reconnectSeconds);
    const work = await transport.json<Work>({ method: "GET", path, ids: [id] }, fields, retrySeconds);
    if (work.finished_at !== null || (until === "stopped" && work.waiting_on.length)) return work;
    if (now() >= deadline) {
      throw new WaitTimeout("wait_timeout", `${id} is still ${work.status} after ${timeoutSeconds} s. It goes on.`);
    }
    // A service that is stopping answers long polls at once.
    await sleep(Math.max(0, Math.min(began + 0.5, deadline) - now()), signal);
  }
}

class Calls extends resources.Calls {
  /** Returns the call when it has ended, in any way. */
  wait(id: string, options?: WaitOptions): Promise<Schemas["CallPublic"]> {
    return wait(this.transport, "/v1/calls/{id}", id, options);
  }
}

class Runs extends resources.Runs {
  /** Returns the run when it has ended, in any way. */
  wait(id: string, options?: WaitOptions): Promise<Schemas["RunPublic"]> {
    return wait(this.transport, "/v1/runs/{id}", id, options);
  }

  /** The run's events, from its start to its end. */
  stream(id: string, options: StreamOptions = {}): EventStream {
    return new EventStream(this.transport, options, { id });
  }
}

class Events extends Resource {
  /** All of the user's events, from when it connects. It has no end. */
  stream(options: StreamOptions = {}): EventStream {
    return new EventStream(this.transport, options);
  }
}

/** A client of one service. Make one for your application, and call `user` for each request that it serves. */
export class Deputize extends resources.Api {
  /**
   * `apiKey` is a key or a token, or a function that gives the current one before each request.
   * It is null only on the service's own pages, where a cookie names the user.
   */
  constructor(url: string, apiKey: string | (() => string | Promise<string>) | null, options: ClientOptions = {}) {
    if (apiKey !== null && typeof apiKey !== "function") headerValue("apiKey", apiKey?.trim());
    const { timeoutSeconds = 150, maxRetries = 3, reconnectSeconds = 300, fetch } = options;
    const key = typeof apiKey === "string" ? () => apiKey : apiKey;
    super(new Transport({ url: baseUrl(url), key, headers: {}, timeoutSeconds, maxRetries, reconnectSeconds, fetch }));
  }

  /** A client that acts for this user, by your own id for them. */
  user(user: string, options: { team?: string | null } = {}): Deputize {
    if (typeof options !== "object") throw new TypeError('Name the team like this: `user("ada", { team: "acme" })`.');
    const headers: Record<string, string> = { "deputize-user": headerValue("user", user) };
    if (options.team != null) headers["deputize-team"] = headerValue("team", options.team);
    const transport = new Transport({ ...this.transport.settings, headers });
    return Object.assign(Object.create(Deputize.prototype), { transport });
  }

  override get calls(): Calls {
    return new Calls(this.transport);
  }

  override get runs(): Runs {
    return new Runs(this.transport);
  }

  get events(): Events {
    return new Events(this.transport);
  }

  /** Opens `/connect` in a popup, and resolves when the person is done. Call it within a click, before any `await`. */
  connect(options: ConnectOptions = {}): Promise<ConnectResult> {
    return connectInPopup(this.transport.settings.url, this.connections, options);
  }

  /** Like `fetch`, for any route of the service, with this client's key, user, retries and errors. */
  async fetch(request: Request): Promise<Response> {
    const { method, url, signal } = request;
    const base = this.transport.settings.url;
    if (!url.startsWith(`${base}/`)) throw new TypeError(`This client sends its key only to ${base}.`);
    const body = await request.arrayBuffer();
    const idempotencyKey = request.headers.get("idempotency-key") ?? undefined;
    return this.transport.send(
      {
        method,
        url,
        headers: Object.fromEntries(request.headers),
        body: body.byteLength ? body : undefined,
        accept: "*",
        isRepeatable: method === "GET",
        idempotencyKey,
        waitSeconds: Number(new URL(url).searchParams.get("wait")) || 0,
        signal,
      },
      (response) => response,
    );
  }
}
