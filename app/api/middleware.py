"""Middleware that checks the URL, adds security headers, and catches unhandled errors."""

import structlog
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import from_error
from app.core.errors import BadRequest, DeputizeError, Unavailable

log = structlog.get_logger()

_INTERNAL_ERROR = DeputizeError("internal_error", "This is our fault. The log has more, under this X-Request-Id.")
_SECURITY_HEADERS = ((b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer"))


class ResponseMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        status = 0

        async def respond(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
                MutableHeaders(scope=message).setdefault("cache-control", "no-store")
            await send(message)

        try:
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise BadRequest("invalid_url", "The URL holds a NUL character. Remove it.")
            await self._app(scope, receive, respond)
        except Exception as error:
            if status and isinstance(error.__cause__ or error, Unavailable):
                # An outage ends a stream as a restart would, and its client resumes.
                await send({"type": "http.response.body"})
                return
            if not isinstance(error, DeputizeError):
                log.exception("request failed")
            if not status:
                await from_error(error if isinstance(error, DeputizeError) else _INTERNAL_ERROR)(
                    scope, receive, respond
                )
