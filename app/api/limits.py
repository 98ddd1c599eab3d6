"""Middleware that limits the size and depth of a request, adds security headers, and catches unhandled errors."""

import re

import structlog
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import from_error
from app.core import jsontext
from app.core.errors import BadRequest, DeputizeError, Invalid, Unavailable
from app.core.requests import read_body
from app.core.settings import Settings

log = structlog.get_logger()

_INTERNAL_ERROR = DeputizeError("internal_error", "This is our fault. The log has more, under this X-Request-Id.")
_SECURITY_HEADERS = ((b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer"))
_PATHS_WITH_IMAGES = re.compile(r"/v1/(runs(/[^/]+/steer)?|ag-?ui)")
_UPLOADS = re.compile(r"PUT /v1/sessions/[^/]+/files/.*|POST /v1/skills/upload", re.DOTALL)


class LimitsMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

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
            await self._app(scope, await self._check_request(scope, receive), respond)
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

    async def _check_request(self, scope: Scope, receive: Receive) -> Receive:
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            raise BadRequest("invalid_url", "The URL holds a NUL character. Remove it.")
        if scope["method"] in ("GET", "HEAD") or not scope["path"].startswith("/v1/"):
            return receive
        body = await self._read(scope, receive)
        if body and not _is_upload(scope):
            _check_json(body, self._settings.max_json_depth)
            # The body is JSON whatever its label, so `curl -d` works as people type it.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return replay

    async def _read(self, scope: Scope, receive: Receive) -> bytes:
        limit, name = self._settings.max_body_bytes, "DEPUTIZE_MAX_BODY_BYTES"
        # A run may carry images. Its text is held to the usual limit once it is parsed.
        if _PATHS_WITH_IMAGES.fullmatch(scope["path"]) or _is_upload(scope):
            limit, name = self._settings.max_run_body_bytes, "DEPUTIZE_MAX_RUN_BODY_BYTES"
        return await read_body(Headers(scope=scope), receive, limit=limit, setting=name)


def _is_upload(scope: Scope) -> bool:
    return _UPLOADS.fullmatch(f"{scope['method']} {scope['path']}") is not None


def _check_json(body: bytes, max_depth: int) -> None:
    try:
        jsontext.loads_strict(body, max_depth)
    except jsontext.TooDeep:
        detail = f"The JSON nests over {max_depth} deep (DEPUTIZE_MAX_JSON_DEPTH). Flatten it."
        raise Invalid("json_too_deep", detail) from None
    except ValueError as error:
        raise Invalid("invalid_json", f"The body is not valid JSON: {error}.") from None
