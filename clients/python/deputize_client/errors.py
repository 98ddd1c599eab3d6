"""Every error that the client raises, but for the `ValueError` of an argument that cannot be sent."""

from typing import Any


class DeputizeError(Exception):
    """`code` is stable, and `detail` names the cause and the fix."""

    may_have_run = False
    """Whether the request may have changed something. If so, repeat it only with the same `idempotency_key`."""
    idempotency_key: str | None = None

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code, self.detail = code, detail

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class ConnectionFailed(DeputizeError):
    """No whole reply came. `code` is `unreachable`, `timeout` or `disconnected`."""


class UnexpectedResponse(DeputizeError):
    """The reply is not the API's, as from a wrong URL or a proxy, or this version cannot read it."""

    status: int | None = None


class WaitTimeout(DeputizeError):
    """The run or call has not ended in the time given. It goes on."""


class QuotaExceeded(DeputizeError):
    """A quota allows your own agent no further model request."""


class InvalidWebhook(DeputizeError):
    """The request was not signed with this secret in the last five minutes."""


class ApiError(DeputizeError):
    """The service refused the request, or failed."""

    status: int
    problem: dict[str, Any]
    """The whole problem document, with any further fields, such as `errors`."""
    retry_after: float | None = None


class BadRequest(ApiError):
    """400."""


class Unauthenticated(ApiError):
    """401."""


class Forbidden(ApiError):
    """403."""


class NotFound(ApiError):
    """404: it does not exist, or is someone else's."""


class Conflict(ApiError):
    """409."""


class Gone(ApiError):
    """410."""


class TooLarge(ApiError):
    """413."""


class Invalid(ApiError):
    """422."""


class UpstreamFailed(ApiError):
    """424: a server behind the service failed."""


class RateLimited(ApiError):
    """429."""


class Unavailable(ApiError):
    """503."""


class OutcomeNotStored(ApiError):
    """A write was sent, and then the service lost its database. Do not repeat it: read `call_id` later.

    It is not an `Unavailable`, so that code which retries those does not retry this.
    """

    @property
    def call_id(self) -> str:
        return str(self.problem["call_id"])
