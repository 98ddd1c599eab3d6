"""Large replies: encodes stored JSON without parsing it, and sends a body no faster than its client reads it."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import from_error
from app.core.reply_memory import SMALL_REPLY_BYTES, ReplyMemory, Reservation, no_memory_for_reply
from app.core.schemas import Page
from app.core.settings import Settings

_PIECE_BYTES = SMALL_REPLY_BYTES


def json_reply(shown: BaseModel) -> Response:
    """For an object, or a page of objects, with fields that may hold `Raw` JSON. pydantic cannot encode those."""
    parts = _page_parts(shown) if isinstance(shown, Page) else _object_parts(shown)
    return Response(b"".join(parts), media_type="application/json")


def _page_parts(page: Page[Any]) -> Iterator[Any]:
    yield b'{"data":['
    for number, item in enumerate(page.data):
        yield b"," if number else b""
        yield from _object_parts(item)
    yield b"]," + to_json(page, exclude={"data"}).removeprefix(b"{")


def _object_parts(shown: BaseModel) -> Iterator[Any]:
    raw = {name: value for name, value in vars(shown).items() if isinstance(value, Raw)}
    yield memoryview(to_json(shown, exclude=set(raw)))[:-1]
    for name, value in raw.items():
        yield from (f',"{name}":'.encode(), value)
    yield b"}"


class Download(StreamingResponse):
    """A streamed reply that holds a reservation, and so is cut off if its client stops reading."""

    def __init__(self, body: AsyncIterator[bytes], reservation: Reservation, **options: Any) -> None:
        super().__init__(body, **options)
        self._timeout = reservation.memory.timeout

    async def stream_response(self, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(self._timeout):
                await send(message)

        with suppress(TimeoutError):  # The server closes the connection of an unfinished reply.
            await super().stream_response(send_in_time)


class LargeRepliesMiddleware:
    """Gives each request a `Reservation`, and holds it until the client has read the reply. Streams pass through."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._memory = ReplyMemory(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reservation = scope["reservation"] = Reservation(self._memory)
        if scope["type"] != "http" or not scope["path"].startswith("/v1/"):
            await self._app(scope, receive, send)
            return
        is_refused = False

        async def respond(message: Message) -> None:
            nonlocal is_refused
            if message["type"] == "http.response.start" and not _may_send(scope, message, reservation):
                is_refused = True
                await from_error(no_memory_for_reply())(scope, receive, send)
            elif is_refused:
                return
            elif len(message.get("body", b"")) > _PIECE_BYTES and not message.get("more_body"):
                await self._send_in_pieces(message["body"], send)
            else:
                await send(message)

        try:
            await self._app(scope, receive, respond)
        finally:
            reservation.release()

    async def _send_in_pieces(self, body: bytes, send: Send) -> None:
        """The server would buffer a whole body. It waits for the client only between two pieces."""
        for start in range(0, len(body), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            try:
                async with asyncio.timeout(self._memory.timeout):
                    await send({"type": "http.response.body", "body": body[start:end], "more_body": end < len(body)})
            except TimeoutError:
                return  # The server closes the connection of an unfinished reply.
            await asyncio.sleep(0)


def _may_send(scope: Scope, start: Message, reservation: Reservation) -> bool:
    """Counts a large reply whose route reserved nothing. It is already in memory, so it cannot wait for room."""
    size = int(Headers(raw=start["headers"]).get("content-length", 0))
    # The margin is for a page that was measured as small, and came out a little larger.
    if reservation.size or size <= 2 * SMALL_REPLY_BYTES:
        return True
    # Any other method has had its effect by now, and its client must learn of it.
    return reservation.try_reserve(size) or scope["method"] != "GET"
