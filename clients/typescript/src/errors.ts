/** Every error that the client throws, but for the `TypeError` of a bad argument and an aborted signal's reason. */
export class DeputizeError extends Error {
  override name = "DeputizeError";
  /** Whether the request may have changed something. If so, repeat it only with the same `idempotencyKey`. */
  mayHaveRun = false;
  idempotencyKey?: string;
  /** The HTTP status, if there was a reply. */
  status?: number;
  retryAfterSeconds?: number;

  /** `code` is stable, and `message` names the cause and the fix. */
  constructor(
    readonly code: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** No whole reply came. `code` is `unreachable`, `timeout` or `disconnected`. */
export class ConnectionFailed extends DeputizeError {
  override name = "ConnectionFailed";
}

/** The reply is not the API's, as from a wrong URL or a proxy. */
export class UnexpectedResponse extends DeputizeError {
  override name = "UnexpectedResponse";
}

/** The run or call has not ended in the time given. It goes on. */
export class WaitTimeout extends DeputizeError {
  override name = "WaitTimeout";
}

/** A quota allows your own agent no further model request. */
export class QuotaExceeded extends DeputizeError {
  override name = "QuotaExceeded";
}

/** Your own agent's messages do not match its calls. `code` is `call_not_found` or `already_went_ahead`. */
export class CannotResume extends DeputizeError {
  override name = "CannotResume";
}

/** The request was not signed with this secret in the last five minutes. */
export class InvalidWebhook extends DeputizeError {
  override name = "InvalidWebhook";
}

/** The browser did not open the popup. */
export class PopupBlocked extends DeputizeError {
  override name = "PopupBlocked";
}

/** The service refused the request, or failed. */
export class ApiError extends DeputizeError {
  override name = "ApiError";
  override status: number;

  /** `problem` is the whole problem document, with any further fields, such as `errors`. */
  constructor(
    status: number,
    readonly problem: { code: string; detail: string; [field: string]: unknown },
  ) {
    super(problem.code, problem.detail);
    this.status = status;
  }
}

/** 400. */
export class BadRequest extends ApiError {
  override name = "BadRequest";
}

/** 401. */
export class Unauthenticated extends ApiError {
  override name = "Unauthenticated";
}

/** 403. */
export class Forbidden extends ApiError {
  override name = "Forbidden";
}

/** 404: it does not exist, or is someone else's. */
export class NotFound extends ApiError {
  override name = "NotFound";
}

/** 409. */
export class Conflict extends ApiError {
  override name = "Conflict";
}

/** 410. */
export class Gone extends ApiError {
  override name = "Gone";
}

/** 413. */
export class TooLarge extends ApiError {
  override name = "TooLarge";
}

/** 422. */
export class Invalid extends ApiError {
  override name = "Invalid";
}

/** 424: a server behind the service failed. */
export class UpstreamFailed extends ApiError {
  override name = "UpstreamFailed";
}

/** 429. */
export class RateLimited extends ApiError {
  override name = "RateLimited";
}

/** 503. */
export class Unavailable extends ApiError {
  override name = "Unavailable";
}

/**
 * A write was sent, and then the service lost its database. Do not repeat it: read `callId` later.
 * It is not an `Unavailable`, so that code which retries those does not retry this.
 */
export class OutcomeNotStored extends ApiError {
  override name = "OutcomeNotStored";
  readonly callId = String(this.problem.call_id);
}
