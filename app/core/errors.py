"""The errors that callers see. The HTTP API and the gateway each turn them into their own replies."""

from typing import Any, ClassVar


class DeputizeError(Exception):
    """A failure that a caller may be shown: a stable `code`, and a `detail` that names the cause and the fix."""

    status: ClassVar[int] = 500

    def __init__(self, code: str, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.extra = extra

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a child process raise it."""
        return type(self), (self.code, self.detail), vars(self)


class BadRequest(DeputizeError):
    status = 400


class Unauthenticated(DeputizeError):
    status = 401


class Forbidden(DeputizeError):
    status = 403


class NotFound(DeputizeError):
    status = 404

    @classmethod
    def of(cls, noun: str) -> "NotFound":
        """The same answer for a missing id and for someone else's."""
        return cls("not_found", f"No such {noun}. Check the id, and that you are acting as its owner.")


class RequestTimeout(DeputizeError):
    status = 408


class Conflict(DeputizeError):
    status = 409


class Gone(DeputizeError):
    status = 410


class TooLarge(DeputizeError):
    status = 413


class Invalid(DeputizeError):
    status = 422


class RateLimited(DeputizeError):
    """Pass `retry_after` in seconds to set the header."""

    status = 429


class HeadersTooLarge(DeputizeError):
    status = 431


class UpstreamFailed(DeputizeError):
    """A server that we depend on for this request failed. The fault is neither ours nor the caller's."""

    status = 424


class Unavailable(DeputizeError):
    status = 503


class SetupError(Exception):
    """The service cannot start as configured. The message names the setting and the fix."""
