"""HTTP responses, written straight to ASGI."""

import asyncio
from collections.abc import Callable, Mapping

from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_REQUEST
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from app.core import jsontext
from app.core.errors import DeputizeError
from app.core.settings import Settings
from app.core.streams import KEEP_ALIVE, OpenStream, ReaderTooSlow
from app.gateway import rpc
from app.gateway.request import RESOURCE_METADATA, Endpoint, addressed_url

_COMMON_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_STREAM_HEADERS = {"content-type": "text/event-stream", "x-accel-buffering": "no"}


class Responder:
    """Writes one HTTP response, whole or as an event stream."""

    def __init__(self, receive: Receive, send: Send, kind: str = "http.response") -> None:
        """`kind` is `websocket.http.response` for refusing a socket."""
        self._receive, self._send, self._kind = receive, send, kind
        self.headers: dict[str, str] = {}
        self.has_begun = False
        self.is_disconnected = False
        self.stream: OpenStream | None = None
        """Set it before `begin_stream`. A reader that it drops counts as disconnected."""
        self._on_disconnect: Callable[[], object] = lambda: None

    async def send_whole(self, status: int, body: bytes = b"") -> None:
        content_type = {"content-type": "application/json"} if body else {}
        await self._begin(status, content_type if status == 204 else content_type | {"content-length": str(len(body))})
        await self._write(body, more=False)

    async def begin_stream(self) -> None:
        await self._begin(200, _STREAM_HEADERS)

    async def event(self, data: bytes, id: str | None = None) -> None:
        await self._write((f"id: {id}\n".encode() if id else b"") + (b"data: %b\n\n" % data))

    async def keep_alive(self) -> None:
        await self._write(KEEP_ALIVE)

    async def end_stream(self) -> None:
        """Also for a reader that was dropped, who must find out if it reads again."""
        await self._send({"type": f"{self._kind}.body"})

    def watch_for_disconnect(self, on_disconnect: Callable[[], object]) -> asyncio.Task[None]:
        """Starts a task, which the caller must cancel."""
        self._on_disconnect = on_disconnect

        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            self._disconnect()

        return asyncio.create_task(watch())

    async def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.has_begun = True
        lines = [
            (name.encode(), value.encode()) for name, value in {**_COMMON_HEADERS, **headers, **self.headers}.items()
        ]
        await self._send({"type": f"{self._kind}.start", "status": status, "headers": lines})

    async def _write(self, body: bytes, *, more: bool = True) -> None:
        if self.is_disconnected:
            return
        if self.stream is None or not more:
            await self._send({"type": f"{self._kind}.body", "body": body, "more_body": more})
            return
        try:
            await self.stream.write_body(self._send, body)
        except ReaderTooSlow:
            self._disconnect()

    def _disconnect(self) -> None:
        if not self.is_disconnected:
            self.is_disconnected = True
            self._on_disconnect()


async def send_refusal(
    settings: Settings, scope: Scope, out: Responder, error: DeputizeError, id: object = None
) -> None:
    """Answers with the error's HTTP status. A 401 or a missing scope also tells the client where to sign in."""
    if error.status == 401 or error.code == "missing_scope":
        metadata = addressed_url(settings, Headers(scope=scope)) + RESOURCE_METADATA + Endpoint.at(scope["path"]).path
        fault = {"unauthenticated": "", "missing_scope": 'error="insufficient_scope", '}.get(
            error.code, 'error="invalid_token", '
        )
        out.headers["www-authenticate"] = f'Bearer {fault}resource_metadata="{metadata}", scope="tools"'
    if error.extra.get("retry_after") is not None:
        out.headers["retry-after"] = str(round(error.extra["retry_after"]))
    code = INVALID_REQUEST if error.status < 500 else INTERNAL_ERROR
    await out.send_whole(
        error.status, jsontext.encode(rpc.RpcError(code, error.detail, {"code": error.code}).reply(id))
    )
