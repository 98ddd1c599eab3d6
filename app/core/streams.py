"""Limits on long-lived responses: how many a user has open in this process, and the bytes that they hold.

api/server.py closes the connection of any reader that stays stalled. Here one is dropped sooner if it costs memory.
"""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import Context
from time import monotonic
from typing import Any, Literal, Self

from starlette.types import Send

from app.core.errors import RateLimited
from app.core.queue.bus import Inbox
from app.core.settings import Settings

EndReason = Literal["done", "not_allowed", "unchecked", "stopping", "too_slow"]
"""`unchecked`: the database could not say whether the caller is still allowed."""

KEEP_ALIVE = b": keep-alive\n\n"

_SLICE_BYTES = 32 * 1024
_UNCOUNTED_BYTES = 16 * 1024
"""A page this small needs no room, so ordinary events flow while large ones wait."""
_CONCURRENT_READS = 4
_WRITERS_PER_TURN, _WRITES_PER_TURN = 64, 16
_SPREAD_SECONDS_PER_STREAM = 0.002
_KEEP_ALIVE_TIMERS = 30
_CROWDED_BYTES_PER_SECOND = 50_000_000


class ReaderTooSlow(Exception):
    """The stream is dropped. Let go of what it holds, and write nothing more but the end of the response."""


class _Share:
    """What one user's streams have in common."""

    def __init__(self) -> None:
        self.streams: set[OpenStream] = set()
        self.counted = 0
        self.held: dict[OpenStream, int] = {}
        self.backlog = 0
        self.waiting_for_room = asyncio.Lock()
        self.released = asyncio.Event()
        self.reads = asyncio.Semaphore(_CONCURRENT_READS)
        self.writers = asyncio.Semaphore(_WRITERS_PER_TURN)


class OpenStreams:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_stopping = False
        self.count = 0
        self._shares: dict[str, _Share] = {}
        self._keep_alives: dict[int, set[Callable[[], object]]] = {}

    def open(self, holder: str, *, counted: bool = True) -> "OpenStream":
        """`holder` is the id of a user, or of a key that acts for nobody. Close the result, or use it in a `with`."""
        share, limit = self._shares.get(holder) or self._shares.setdefault(holder, _Share()), self.settings.max_streams
        if counted and share.counted >= limit:
            detail = f"You have {limit:,} streams open, which is the limit (DEPUTIZE_MAX_STREAMS). Close one first."
            raise RateLimited("too_many_streams", detail, retry_after=5)

        def on_close(stream: OpenStream) -> None:
            share.streams.remove(stream)
            share.counted -= counted
            self.count -= 1
            if not share.streams:
                del self._shares[holder]

        share.streams.add(stream := OpenStream(self, share, on_close))
        share.counted += counted
        self.count += 1
        if self.is_stopping:
            stream.end("stopping")
        return stream

    def spread(self, callback: Callable[[], object]) -> None:
        """Calls it a little later. For work that every stream must do, and that must not all begin at once."""
        asyncio.get_running_loop().call_later(random.uniform(0, self.count * _SPREAD_SECONDS_PER_STREAM), callback)

    @contextmanager
    def keeping_alive(self, callback: Callable[[], object]) -> Iterator[None]:
        """Calls it whenever a keep-alive is due. Streams that open together share a timer."""
        seconds = self.settings.gateway_keep_alive_seconds
        number = int(monotonic() % seconds / seconds * _KEEP_ALIVE_TIMERS)
        if number not in self._keep_alives:
            self._keep_alives[number] = set()
            self._start_timer(number)
        (callbacks := self._keep_alives[number]).add(callback)
        try:
            yield
        finally:
            callbacks.remove(callback)

    def _start_timer(self, number: int) -> None:
        seconds = self.settings.gateway_keep_alive_seconds
        asyncio.get_running_loop().call_later(seconds, self._keep_alive, number, context=Context())

    def _keep_alive(self, number: int) -> None:
        if callbacks := self._keep_alives[number]:
            self._start_timer(number)
        else:
            del self._keep_alives[number]
        for callback in callbacks:
            callback()

    def stop(self) -> None:
        self.is_stopping = True
        for stream in [stream for share in self._shares.values() for stream in share.streams]:
            stream.end("stopping")


class OpenStream:
    def __init__(self, streams: OpenStreams, share: _Share, on_close: Callable[["OpenStream"], None]) -> None:
        self.inbox = Inbox()
        """What its task waits on. It gets an empty message when the stream must end."""
        self.end_reason: EndReason | None = None
        self.backlog = 0
        self._streams, self._share, self._on_close = streams, share, on_close
        self._deadline: asyncio.Timeout | None = None
        self._writes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.end_reason = self.end_reason or "done"
        self.add_backlog(-self.backlog)
        self._on_close(self)

    def end(self, reason: EndReason) -> None:
        if self.end_reason is None or reason == "too_slow":
            self.end_reason = reason
            self.inbox.put({})

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """Wraps a query, so that a user's streams take few connections and little of any one turn of the loop."""
        async with self._share.reads:
            await asyncio.sleep(0)
            yield

    async def rest_after(self, size: int) -> None:
        """Call it while `reading`. For a user with many streams, it leaves the loop idle between large reads."""
        if size > _UNCOUNTED_BYTES and len(self._share.streams) > _CONCURRENT_READS:
            await asyncio.sleep(size / _CROWDED_BYTES_PER_SECOND)

    async def take_turn(self) -> None:
        """Call it before each event. A write seldom yields, so a backlog or many readers would hold up the loop."""
        self._writes += 1
        if len(self._share.streams) > _WRITERS_PER_TURN or self._writes % _WRITES_PER_TURN == 0:
            async with self._share.writers:
                await asyncio.sleep(0)

    @asynccontextmanager
    async def holding(self, size: int) -> AsyncIterator[None]:
        """Waits until the user has room for `size` more bytes. Load, write and drop them inside this context."""
        share, limit = self._share, self._streams.settings.max_stream_bytes
        if size > _UNCOUNTED_BYTES:
            async with share.waiting_for_room:
                while share.held and sum(share.held.values()) + size > limit:
                    for holder in share.held:
                        holder.shorten_write()
                    share.released.clear()
                    await share.released.wait()
                share.held[self] = size
        try:
            yield
        finally:
            if share.held.pop(self, None):
                share.released.set()

    def add_backlog(self, size: int) -> None:
        """Counts messages that are queued in memory, and so cannot wait for room. Too many end the stream."""
        is_behind = self.backlog > 0
        self.backlog += size
        self._share.backlog += size
        if is_behind and size > 0 and self._share.backlog > self._streams.settings.max_stream_bytes:
            self.end("too_slow")
            self.shorten_write()

    async def write_body(self, send: Send, data: bytes) -> None:
        """Writes in slices, since the server would buffer all of one write."""
        if data is KEEP_ALIVE and self.end_reason is None:  # It holds nothing, and is all that an idle stream costs.
            await send({"type": "http.response.body", "body": data, "more_body": True})
            return
        for start in range(0, len(data), _SLICE_BYTES):
            body = data[start : start + _SLICE_BYTES]
            await self.write(send, {"type": "http.response.body", "body": body, "more_body": True})

    async def write(self, send: Callable[[Any], Awaitable[None]], message: Any) -> None:
        """The server's `send` waits while the reader has not taken what was written before."""
        if self.end_reason != "too_slow":
            try:
                async with asyncio.timeout(self._write_timeout()) as self._deadline:
                    return await send(message)
            except TimeoutError:
                self.end("too_slow")
            finally:
                self._deadline = None
        raise ReaderTooSlow

    def shorten_write(self) -> None:
        """Applies the timeout, as it is now, to a write that is waiting."""
        if self._deadline and self._deadline.when() is None and (seconds := self._write_timeout()) is not None:
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    def _write_timeout(self) -> float | None:
        if self.end_reason == "too_slow":
            return 0
        keeps_others_waiting = self in self._share.held and self._share.waiting_for_room.locked()
        return self._streams.settings.client_timeout_seconds / 10 if keeps_others_waiting else None
