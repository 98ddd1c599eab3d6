"""Reads replies, and decides what is retried. Nothing here does I/O, so the sync and async clients share it."""

import random
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import monotonic
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from deputize_client import errors
from deputize_client._model import UnknownEvent
from deputize_client._request import Request
from deputize_client.types import EVENT_TYPES, Event

M = TypeVar("M", bound=BaseModel)

MAX_RETRY_AFTER_SECONDS = 60
_BY_STATUS: dict[int, type[errors.ApiError]] = {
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
}
_TEMPORARY_STATUSES = (408, 429, 502, 503, 504)
_NO_SUCH_ROUTE = "See /docs for the routes."


def parse(shape: type[M], data: bytes | str) -> M:
    try:
        return shape.model_validate_json(data)
    except ValidationError as error:
        fault = error.errors()[0]  # Its values are left out, since they may be secrets.
        where = ".".join(map(str, fault["loc"])) or "the body"
        detail = (
            f"The reply is not a {shape.__name__} ({where}: {fault['msg']}). "
            "Check the URL, and that the service is at least as new as this client."
        )
        raise errors.UnexpectedResponse("invalid_response", detail) from None


def parse_event(data: bytes | str) -> Event:
    event = parse(UnknownEvent, data)
    return parse(EVENT_TYPES[event.type], data) if event.type in EVENT_TYPES else event


def is_expected(request: Request, response: httpx2.Response) -> bool:
    return response.is_success and (_media_type(response) == request.accept or _is_empty(request, response))


def _is_empty(request: Request, response: httpx2.Response) -> bool:
    return request.accept is None and response.status_code in (202, 204)


def _media_type(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def from_response(url: str, response: httpx2.Response) -> errors.DeputizeError:
    status = response.status_code
    problem: Any = None
    if _media_type(response) == "application/problem+json":
        with suppress(ValueError):
            problem = response.json()
    match problem:
        case {"code": str(), "detail": str(detail)} if detail.endswith(_NO_SUCH_ROUTE):
            # A NotFound would say that the object is gone.
            code = "no_such_route"
            detail = (
                f"The service has no route {response.request.method} {response.request.url.path}. Check that the URL "
                f"{url} has no path such as /v1 or /mcp, and that the service is at least as new as this client."
            )
        case {"code": str(code), "detail": str(detail)}:
            kind = errors.OutcomeNotStored if code == "outcome_not_stored" else _BY_STATUS.get(status, errors.ApiError)
            error = kind(code, detail)
            error.status, error.problem, error.retry_after = status, problem, _retry_after(response)
            error.may_have_run = status >= 500
            return error
        case _ if response.is_redirect:
            location = str(response.headers.get("location", "")).partition("?")[0]
            code = "redirected"
            detail = f"{url} redirects to {location}. Give the service's own URL, with no sign-in page in front of it."
        case _:
            what = "an HTML page" if _media_type(response) == "text/html" else _media_type(response) or "no body"
            is_proxys = status >= 500 or status in _TEMPORARY_STATUSES
            cause = "A proxy answered in its place, so it may be down" if is_proxys else "Check the URL, and any proxy"
            code = "proxy_error" if is_proxys else "not_deputize"
            detail = f"{url} answered {status} with {what}, which is not a reply of Deputize's API. {cause}."
    unexpected = errors.UnexpectedResponse(code, detail)
    unexpected.status, unexpected.may_have_run = status, status >= 500
    return unexpected


def from_exception(url: str, cause: httpx2.RequestError) -> errors.ConnectionFailed:
    reason = str(cause).rstrip(".") or type(cause).__name__
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout | httpx2.ProxyError):
        detail = f"Could not connect to {url}: {reason}. Check the URL, and that the service is running."
        error = errors.ConnectionFailed("unreachable", detail)
    elif isinstance(cause, httpx2.TimeoutException):
        error = errors.ConnectionFailed("timeout", f"{url} did not answer within the client's `timeout`.")
    else:
        error = errors.ConnectionFailed("disconnected", f"The connection to {url} was lost: {reason}.")
    error.may_have_run, error.__cause__ = error.code != "unreachable", cause
    return error


def _retry_after(response: httpx2.Response) -> float | None:
    value = response.headers.get("retry-after", "")
    if value.isdecimal():
        return float(value)
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
    return None


def _is_temporary(error: errors.DeputizeError) -> bool:
    if isinstance(error, errors.ApiError | errors.UnexpectedResponse):
        return error.status in _TEMPORARY_STATUSES and not isinstance(error, errors.OutcomeNotStored)
    return isinstance(error, errors.ConnectionFailed)


def backoff(failures: int) -> float:
    return min(5.0, 0.25 * 2.0 ** min(failures, 10)) * random.uniform(0.5, 1)


class Retries:
    """The attempts at one request: `max_retries` more than the first, and any number within `seconds` of a failure."""

    def __init__(self, request: Request, max_retries: int, seconds: float = 0) -> None:
        self._request, self._max_retries, self._seconds = request, max_retries, seconds
        self._failures, self._failing_since, self._may_have_run = 0, 0.0, False

    def delay_after(self, error: errors.DeputizeError, response: httpx2.Response | None) -> float:
        """Raises the error if there is to be no other attempt."""
        request, retry_after = self._request, (response is not None and _retry_after(response)) or 0
        is_safe = request.is_repeatable or not error.may_have_run
        self._failing_since = self._failing_since or monotonic()
        self._may_have_run |= error.may_have_run and request.method != "GET"
        has_room = self._failures < self._max_retries or monotonic() - self._failing_since < self._seconds
        if not (_is_temporary(error) and is_safe and has_room and retry_after <= MAX_RETRY_AFTER_SECONDS):
            error.may_have_run, error.idempotency_key = self._may_have_run, request.idempotency_key
            raise error
        self._failures += 1
        return retry_after + backoff(self._failures - 1)
