// Reads replies, and decides what is retried. Nothing here does I/O.
import * as errors from "./errors.js";
import { isObject, parseJson } from "./json.js";
import type { HttpRequest } from "./request.js";

const MAX_RETRY_AFTER_SECONDS = 60;
const TEMPORARY_STATUSES = [408, 429, 502, 503, 504];
const NO_SUCH_ROUTE = "See /docs for the routes.";
const BY_STATUS: Record<number, typeof errors.ApiError> = {
  400: errors.BadRequest,
  401: errors.Unauthenticated,
  403: errors.Forbidden,
  404: errors.NotFound,
  409: errors.Conflict,
  410: errors.Gone,
  413: errors.TooLarge,
  422: errors.Invalid,
  424: errors.UpstreamFailed,
  429: errors.RateLimited,
  503: errors.Unavailable,
};
/** Node's codes for a failure that comes before any of the request is sent. */
const NOT_SENT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_WRONG_VERSION_NUMBER)$|CERT/;

export function parseObject<T>(text: string): T {
  const value = parseOrUndefined(text);
  if (isObject(value)) return value as T;
  // The text is left out, since it may hold secrets.
  throw new errors.UnexpectedResponse("invalid_response", "The reply is not a JSON object. Check the URL.");
}

function parseOrUndefined(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

function mediaType(response: Response): string {
  return (response.headers.get("content-type") ?? "").replace(/;.*/, "").trim().toLowerCase();
}

export function isExpected({ accept }: HttpRequest, response: Response): boolean {
  if (accept === null) return response.status === 202 || response.status === 204;
  return response.ok && (accept === "*" || mediaType(response) === accept);
}

export function fromResponse(
  url: string,
  request: HttpRequest,
  response: Response,
  body: string,
): errors.DeputizeError {
  const error = classify(url, request, response, body);
  const retryAfter = response.headers.get("retry-after") ?? "";
  const seconds = /^\d+$/.test(retryAfter) ? Number(retryAfter) : (Date.parse(retryAfter) - Date.now()) / 1000;
  error.status = response.status;
  error.mayHaveRun = response.status >= 500;
  error.retryAfterSeconds = Number.isNaN(seconds) ? undefined : Math.max(0, seconds);
  return error;
}

function classify(url: string, request: HttpRequest, response: Response, body: string): errors.DeputizeError {
  const { status } = response;
  const type = mediaType(response);
  const problem = type === "application/problem+json" && parseOrUndefined(body);
  if (isObject(problem) && typeof problem.code === "string" && typeof problem.detail === "string") {
    const { code, detail } = problem;
    if (detail.endsWith(NO_SUCH_ROUTE)) {
      // A NotFound would say that the object is gone.
      return new errors.UnexpectedResponse(
        "no_such_route",
        `The service has no route ${request.method} ${new URL(request.url).pathname}. Check that the URL ${url} ` +
          "has no path such as /v1 or /mcp, and that the service is at least as new as this client.",
      );
    }
    const Kind = code === "outcome_not_stored" ? errors.OutcomeNotStored : (BY_STATUS[status] ?? errors.ApiError);
    return new Kind(status, { ...problem, code, detail });
  }
  if (response.type === "opaqueredirect" || (status >= 300 && status < 400)) {
    const location = response.headers.get("location")?.replace(/\?.*/, "") ?? "another address";
    const fix = "Give the service's own URL, with no sign-in page in front of it";
    return new errors.UnexpectedResponse("redirected", `${url} redirects to ${location}. ${fix}.`);
  }
  const what = type === "text/html" ? "an HTML page" : type || "no body";
  const said = `${url} answered ${status} with ${what}, which is not a reply of Deputize's API.`;
  return status >= 500 || TEMPORARY_STATUSES.includes(status)
    ? new errors.UnexpectedResponse("proxy_error", `${said} A proxy answered in its place, so it may be down.`)
    : new errors.UnexpectedResponse("not_deputize", `${said} Check the URL, and any proxy.`);
}

/** For what `fetch` throws. Node gives the reason as its `cause`. A browser gives none, so the request may have run. */
export function fromException(url: string, thrown: unknown, hasReplied: boolean): errors.ConnectionFailed {
  const cause = (thrown as { cause?: { code?: string; syscall?: string; message?: string } } | undefined)?.cause;
  const reason = (cause?.message || cause?.code || String(thrown)).trim().replace(/\.$/, "");
  const isUnsent = !hasReplied && (cause?.syscall === "connect" || NOT_SENT.test(cause?.code ?? ""));
  let [code, message] = ["disconnected", `The connection to ${url} was lost: ${reason}.`];
  if (isUnsent || !(cause || hasReplied)) {
    code = "unreachable";
    message = `Could not connect to ${url}: ${reason}. Check the URL, and that the service is running.`;
    if (!cause) message += " A page's origin must be in DEPUTIZE_CORS_ORIGINS.";
  }
  return Object.assign(new errors.ConnectionFailed(code, message, { cause: thrown }), { mayHaveRun: !isUnsent });
}

function isTemporary(error: errors.DeputizeError): boolean {
  if (error instanceof errors.ConnectionFailed) return true;
  return TEMPORARY_STATUSES.includes(error.status ?? 0) && !(error instanceof errors.OutcomeNotStored);
}

export function backoffSeconds(failures: number): number {
  return Math.min(5, 0.25 * 2 ** failures) * (0.5 + Math.random() / 2);
}

/** The attempts at one request: `maxRetries` more than the first, and any number within `seconds` of a failure. */
export class Retries {
  private failures = 0;
  private failingSince?: number;
  private mayHaveRun = false;

  constructor(
    private readonly request: HttpRequest,
    private readonly maxRetries: number,
    private readonly seconds: number,
  ) {}

  /** Throws the error if there is to be no other attempt. */
  secondsAfter(error: errors.DeputizeError): number {
    const { method, isRepeatable, idempotencyKey } = this.request;
    const retryAfter = error.retryAfterSeconds ?? 0;
    this.failingSince ??= performance.now();
    this.mayHaveRun ||= error.mayHaveRun && method !== "GET";
    const isSafe = isRepeatable || !error.mayHaveRun;
    const hasRoom = this.failures < this.maxRetries || performance.now() - this.failingSince < this.seconds * 1000;
    if (!(isTemporary(error) && isSafe && hasRoom && retryAfter <= MAX_RETRY_AFTER_SECONDS)) {
      throw Object.assign(error, { mayHaveRun: this.mayHaveRun, idempotencyKey });
    }
    return retryAfter + backoffSeconds(this.failures++);
  }
}
