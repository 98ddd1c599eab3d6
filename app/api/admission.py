"""The route class of the whole API. It authenticates and counts a request, and only then reads its body, once.

FastAPI by itself reads and parses a body before it solves any dependency.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from functools import cached_property
from typing import Any

from fastapi import Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.types import Receive, Scope, Send

from app.api import body_fields
from app.api.deps import Services, admitted_caller, authenticate
from app.auth.open_requests import OPENED, OpenRequest
from app.core.db import scans
from app.core.requests import parse_json, read_body
from app.core.settings import Settings

MAX_ANONYMOUS_BODY_BYTES = 16 * 1024

# A run may carry images. Its text is held to the usual limit once it is parsed.
_WITH_IMAGES = ("POST /v1/runs", "POST /v1/runs/{id}/steer", "POST /v1/agui")
_UPLOADS = ("PUT /v1/sessions/{id}/files/{path:path}", "POST /v1/skills/upload")
_WITH_OPENAPI = ("POST /v1/servers", "POST /v1/servers/preview", "PATCH /v1/servers/{name}")
_READS = ("GET", "HEAD")
_SLICE_BYTES = 16 * 1024


class AdmittedRoute(APIRoute):
    @cached_property
    def needs_caller(self) -> bool:
        return _depends_on_caller(self.dependant)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self.needs_caller or scope["method"] not in (self.methods or ()):
            await super().handle(scope, receive, send)
            return
        request = Request(scope, receive)
        services: Services = request.app.state.services
        request.state.caller = caller = await authenticate(services, request)
        scans.requester.set(scans.Requester(caller.actor.id, request.is_disconnected, request.method in _READS))
        with services.open_requests.open(caller, scope):
            await super().handle(scope, receive, send)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def read_and_handle(request: Request) -> Response:
            opened: OpenRequest | None = request.scope.get("state", {}).get(OPENED)
            is_read = request.method in _READS
            response = await handler(_ReadRequest(request.scope) if is_read else await self._read(request, opened))
            if opened and response.media_type == "text/event-stream":
                opened.mark_as_stream()
            return response

        return read_and_handle

    async def _read(self, request: Request, opened: OpenRequest | None) -> Request:
        settings: Settings = request.app.state.services.settings
        route = f"{request.method} {self.path}"
        if opened is None:
            limit, setting = MAX_ANONYMOUS_BODY_BYTES, "the limit without a credential"
        elif (
            route in _WITH_IMAGES or route in _UPLOADS or (route in _WITH_OPENAPI and request.state.caller.is_any_admin)
        ):
            limit, setting = settings.max_run_body_bytes, "DEPUTIZE_MAX_RUN_BODY_BYTES"
        else:
            limit, setting = settings.max_body_bytes, "DEPUTIZE_MAX_BODY_BYTES"
        body = await read_body(request.headers, request.receive, limit=limit, setting=setting, share=opened)
        if not body or route in _UPLOADS:
            return _ReadRequest(request.scope, body)
        value = await parse_json(settings, body, opened)
        if self.body_field and len(body) > MAX_ANONYMOUS_BODY_BYTES:
            body_fields.check_count(settings, self.body_field.field_info.annotation, value)
            await asyncio.sleep(0)
        # The body is JSON whatever its label, so `curl -d` works as people type it.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        return _ReadRequest(request.scope, body, value)


class _ReadRequest(Request):
    """A request whose body has been read and parsed. It cannot receive anything more."""

    def __init__(self, scope: Scope, content: bytes = b"", value: Any = None) -> None:
        super().__init__(scope)
        self._content, self._value = content, value

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._value

    async def stream(self) -> AsyncGenerator[bytes, None]:
        """In slices, since the parser of forms may look at each byte in Python."""
        for start in range(0, len(self._content), _SLICE_BYTES):
            yield self._content[start : start + _SLICE_BYTES]
            await asyncio.sleep(0)


def _depends_on_caller(dependant: Dependant) -> bool:
    return dependant.call is admitted_caller or any(map(_depends_on_caller, dependant.dependencies))
