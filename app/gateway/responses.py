"""Answers over HTTP, written straight to ASGI."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic

from starlette.types import Receive, Send

KEEP_ALIVE_SECONDS = 15.0

_ALWAYS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_STREAM = {"content-type": "text/event-stream", "x-accel-buffering": "no"}


class Responder:
    def __init__(self, receive: Receive, send: Send, kind: str = "http.response") -> None:
        """`kind` is `websocket.http.response` for refusing a socket."""
        self.receive, self._send, self._kind = receive, send, kind
        self.headers: dict[str, str] = {}
        self.has_begun = False
        self.has_hung_up = False
        self._written_at = monotonic()

    async def whole(self, status: int, body: bytes = b"") -> None:
        described = {"content-type": "application/json"} if body else {}
        await self._begin(status, described if status == 204 else described | {"content-length": str(len(body))})
        await self._write(body, more=False)

    async def begin_stream(self) -> None:
        await self._begin(200, _STREAM)

    async def event(self, data: bytes, id: str | None = None) -> None:
        await self._write((f"id: {id}\n".encode() if id else b"") + (b"data: %b\n\n" % data))

    async def keep_alive(self, *, now: bool = False) -> None:
        if now or monotonic() - self._written_at >= KEEP_ALIVE_SECONDS:
            await self._write(b": keep-alive\n\n")

    async def end_stream(self) -> None:
        await self._write(b"", more=False)

    @contextmanager
    def noticing_hang_up(self, tell: Callable[[], object]) -> Iterator[None]:
        async def notice() -> None:
            while (await self.receive())["type"] != "http.disconnect":
                pass
            self.has_hung_up = True
            tell()

        noticing = asyncio.create_task(notice())
        try:
            yield
        finally:
            noticing.cancel()

    async def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.has_begun = True
        lines = [(name.encode(), value.encode()) for name, value in {**_ALWAYS, **headers, **self.headers}.items()]
        await self._send({"type": f"{self._kind}.start", "status": status, "headers": lines})

    async def _write(self, body: bytes, *, more: bool = True) -> None:
        self._written_at = monotonic()
        if not self.has_hung_up:
            await self._send({"type": f"{self._kind}.body", "body": body, "more_body": more})
