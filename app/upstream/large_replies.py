"""Reads a server's large messages without holding up the event loop, or much memory.

Parsed, a few megabytes of JSON are millions of objects. So a child process parses such a message, and its
`structuredContent` comes back as text. Each user has one large reply in memory at a time, and the others wait unread.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from app.core.errors import Unavailable
from app.core.jsontext import Json
from app.core.process_pool import ProcessPool, TooComplex
from app.upstream.jsonrpc import TooManyValues, decode_large
from app.upstream.messages import Lost

T = TypeVar("T")


class Unreadable(Exception):
    def __init__(self, why: str) -> None:
        self.outcome = Lost("reply_too_large", f"The server's reply {why}. Ask it for less at once.")


class LargeReplies:
    def __init__(self, max_bytes: int, processes: ProcessPool | None) -> None:
        """Without `processes`, as on the command line, everything is parsed in this process."""
        self.max_bytes = max_bytes
        self._processes = processes
        self._locks: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()

    def lock_of(self, user_id: str | None) -> asyncio.Lock:
        return self._locks.setdefault(user_id, asyncio.Lock())

    async def decode(self, user_id: str | None, data: bytes | str) -> list[Json]:
        """Raises Unreadable."""
        try:
            return await self.compute(user_id, decode_large, data)
        except TooManyValues as error:
            raise Unreadable(str(error)) from None

    async def compute(self, user_id: str | None, function: Callable[..., T], *arguments: Any) -> T:
        """Raises Unreadable. A stall is better than losing the reply to a write, if no child can be started."""
        try:
            if self._processes:
                return await self._processes.run(user_id, function, *arguments)
        except TooComplex as error:
            raise Unreadable(f"cannot be read, since that {error.reason}") from None
        except Unavailable:
            pass
        return function(*arguments)


class LargeReplySlot:
    """One request's use of its user's room for a large reply. It is released at the end of its block."""

    def __init__(self, replies: LargeReplies, user_id: str | None) -> None:
        self._replies, self._user_id = replies, user_id
        self._held: asyncio.Lock | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    async def acquire(self) -> None:
        if self._held is None:
            await (lock := self._replies.lock_of(self._user_id)).acquire()
            self._held = lock

    def release(self, *, after: float = 0) -> None:
        """The user's next large reply is read `after` that many seconds."""
        if self._held is not None:
            asyncio.get_running_loop().call_later(after, self._held.release)
            self._held = None
