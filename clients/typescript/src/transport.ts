import { ConnectionFailed, DeputizeError } from "./errors.js";
import { type Page, Pager } from "./paging.js";
import { buildRequest, type Fields, type HttpRequest, headerValue, type Operation } from "./request.js";
import { fromException, fromResponse, isExpected, parseObject, Retries } from "./response.js";

/** `setTimeout` fires at once for any longer delay. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export type TransportSettings = {
  url: string;
  /** A function, so that logging a client shows no key. */
  key: (() => string | Promise<string>) | null;
  headers: Record<string, string>;
  timeoutSeconds: number;
  maxRetries: number;
  reconnectSeconds: number;
  fetch?: typeof fetch;
};

export function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", stop);
      resolve();
    }, seconds * 1000);
    const stop = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    signal?.addEventListener("abort", stop, { once: true });
  });
}

/** One attempt at a request. The timeout is for each step of it, so a long download does not run out. */
export class Attempt {
  private readonly timeout = new AbortController();
  private readonly signal: AbortSignal;
  private hasReplied = false;

  constructor(
    private readonly settings: TransportSettings,
    private readonly request: HttpRequest,
    private readonly seconds: number,
  ) {
    this.signal = request.signal ? AbortSignal.any([request.signal, this.timeout.signal]) : this.timeout.signal;
  }

  async send(): Promise<Response> {
    const { key, headers: identity, fetch: send = fetch } = this.settings;
    const { url, method } = this.request;
    const headers = { ...this.request.headers, ...identity };
    if (key) headers.authorization = `Bearer ${headerValue("apiKey", (await key())?.trim())}`;
    const body = this.request.body as BodyInit | undefined;
    const response = await this.step(() =>
      send(url, { method, headers, body, redirect: "manual", signal: this.signal }),
    );
    this.hasReplied = true;
    return response;
  }

  async step<T>(work: () => Promise<T>): Promise<T> {
    const { url } = this.settings;
    const timer = setTimeout(() => this.timeout.abort(), Math.min(this.seconds * 1000, LONGEST_TIMER_MS));
    try {
      return await work();
    } catch (thrown) {
      this.request.signal?.throwIfAborted();
      if (!this.timeout.signal.aborted) throw fromException(url, thrown, this.hasReplied);
      const error = new ConnectionFailed("timeout", `${url} did not answer within ${this.seconds} s.`);
      throw Object.assign(error, { mayHaveRun: true });
    } finally {
      clearTimeout(timer);
    }
  }

  async *read(response: Response): AsyncGenerator<Uint8Array> {
    const reader = response.body?.getReader();
    try {
      while (reader) {
        const { done, value } = await this.step(() => reader.read());
        if (done) return;
        yield value;
      }
    } finally {
      reader?.cancel().catch(() => {}); // A body that has failed cannot be cancelled, and need not be.
    }
  }
}

/** Sends requests as one caller. */
export class Transport {
  constructor(readonly settings: TransportSettings) {}

  build(operation: Operation, fields?: Fields): HttpRequest {
    return buildRequest(this.settings.url, operation, fields);
  }

  /** Gives a successful reply to `read`, whose failure is retried like the request's own. */
  async send<T>(
    request: HttpRequest,
    read: (response: Response, attempt: Attempt) => T | Promise<T>,
    { retrySeconds = 0, timeoutSeconds = this.settings.timeoutSeconds } = {},
  ): Promise<T> {
    const retries = new Retries(request, this.settings.maxRetries, retrySeconds);
    for (;;) {
      const attempt = new Attempt(this.settings, request, timeoutSeconds + request.waitSeconds);
      try {
        const response = await attempt.send();
        if (isExpected(request, response)) return await read(response, attempt);
        throw fromResponse(this.settings.url, request, response, await attempt.step(() => response.text()));
      } catch (error) {
        if (!(error instanceof DeputizeError)) throw error;
        await sleep(retries.secondsAfter(error), request.signal);
      }
    }
  }

  async json<T>(operation: Operation, fields?: Fields, retrySeconds = 0): Promise<T> {
    async function read(response: Response, attempt: Attempt) {
      const text = await attempt.step(() => response.text());
      try {
        return parseObject<T>(text);
      } catch (error) {
        throw Object.assign(error as DeputizeError, { status: response.status, mayHaveRun: true });
      }
    }
    return this.send(this.build(operation, fields), read, { retrySeconds });
  }

  list<P extends Page>(operation: Operation, fields?: Fields): Pager<P> {
    return new Pager((cursor) => this.json<P>(operation, cursor ? { ...fields, cursor } : fields));
  }

  async bytes(operation: Operation, fields?: Fields): Promise<Uint8Array> {
    const request = this.build(operation, fields);
    return new Uint8Array(await this.send(request, (response, attempt) => attempt.step(() => response.arrayBuffer())));
  }

  async *download(operation: Operation, fields?: Fields): AsyncGenerator<Uint8Array> {
    yield* await this.send(this.build(operation, fields), (response, attempt) => attempt.read(response));
  }

  async isDone(operation: Operation, fields?: Fields): Promise<boolean> {
    return this.send(this.build({ ...operation, accept: null }, fields), async (response, attempt) => {
      await attempt.step(() => response.text()); // Frees the connection.
      return response.status === 204;
    });
  }

  async nothing(operation: Operation, fields?: Fields): Promise<void> {
    await this.isDone(operation, fields);
  }
}

export class Resource {
  constructor(protected readonly transport: Transport) {}
}
