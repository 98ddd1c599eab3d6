"""Shares out the memory that a process spends on large replies, from before one is read until it has been sent."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from app.core.errors import RateLimited
from app.core.settings import Settings

SMALL_REPLY_BYTES = 256 * 1024
"""A reply up to this size is not counted, and never waits."""
_SHARES = 4


class ReplyMemory:
    """One user holds at most a quarter of it. A reply that is larger than that counts as the whole quarter."""

    def __init__(self, settings: Settings) -> None:
        self.timeout = settings.client_timeout_seconds
        self.share = max(settings.max_reply_memory_bytes // _SHARES, 1)
        self._held: Counter[str] = Counter()
        self._waiting: dict[Reservation, asyncio.Event] = {}

    def request(self, reservation: "Reservation") -> asyncio.Event:
        """The event is set once the reservation is granted, which may be at once."""
        granted = self._waiting[reservation] = asyncio.Event()
        self._grant()
        return granted

    def release(self, reservation: "Reservation") -> None:
        if self._waiting.pop(reservation, None) is None:
            self._held -= Counter({reservation.user: min(reservation.size, self.share)})
        self._grant()

    def _grant(self) -> None:
        """In order of arrival. Only a user who is waiting for their own share is passed over."""
        free, passed_over = self.share * _SHARES - self._held.total(), set()
        for reservation in list(self._waiting):
            user, size = reservation.user, min(reservation.size, self.share)
            if user in passed_over or self._held[user] + size > self.share:
                passed_over.add(user)
            elif size > free:
                return
            else:
                free -= size
                self._held[user] += size
                self._waiting.pop(reservation).set()


@dataclass(eq=False)
class Reservation:
    """One request's part of the `ReplyMemory`."""

    memory: ReplyMemory
    user: str = ""
    size: int = field(default=0, init=False)

    @property
    def allowed_bytes(self) -> int:
        return max(self.size, SMALL_REPLY_BYTES)

    async def reserve(self, size: int) -> None:
        """Waits until the reply may take `size` bytes in all."""
        if size <= self.allowed_bytes:
            return
        try:
            # Twice as long as a client that has stopped reading can keep its part.
            async with asyncio.timeout(2 * self.memory.timeout):
                await self._request(size).wait()
        except TimeoutError:
            self.release()
            raise no_memory_for_reply() from None

    def try_reserve(self, size: int) -> bool:
        if not (is_granted := self._request(size).is_set()):
            self.release()
        return is_granted

    def release(self) -> None:
        if self.size:
            self.memory.release(self)
            self.size = 0

    def _request(self, size: int) -> asyncio.Event:
        self.release()  # Two requests that each kept a part while waiting for more could wait for each other.
        self.size = size
        return self.memory.request(self)


def no_memory_for_reply() -> RateLimited:
    detail = (
        "Too many large replies are being sent at once (DEPUTIZE_MAX_REPLY_MEMORY_BYTES). "
        "Read those that you have asked for, and try again."
    )
    return RateLimited("too_many_large_replies", detail, retry_after=1)
