"""Shared commits: whatever is waiting goes into the next transaction."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import TYPE_CHECKING, TypeVar

import structlog

from app.core.db.batch import Batch, Outage, Write, is_transient

if TYPE_CHECKING:
    from app.core.runtime import Runtime

T = TypeVar("T")

log = structlog.get_logger()

_LARGEST_BATCH = 64


async def through_outage(attempt: Callable[[], Awaitable[T]], *, patience: float) -> T:
    """Repeats `attempt` while the database is busy or away."""
    give_up, pause = time.monotonic() + patience, 0.001
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not is_transient(error):
                raise
            if time.monotonic() > give_up:
                raise Outage(
                    "database_unavailable", "The database cannot be reached, and nothing was stored. Try again shortly."
                ) from error
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.25)


class Lane:
    """Commits one batch at a time, in a task of its own, so that a write outlives a cancelled caller."""

    def __init__(self, commit: Callable[[Batch], Awaitable[None]], rt: "Runtime") -> None:
        self._commit = commit
        self._rt = rt
        self._waiting: deque[Write] = deque()
        self._task: asyncio.Task[None] | None = None

    def submit(self, write: Write) -> None:
        self._waiting.append(write)
        if self._task is None:
            self._task = asyncio.create_task(self._drain(), context=Context())

    async def idle(self) -> None:
        while self._task is not None:
            await asyncio.wait([self._task])

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._settle([self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_BATCH))])
        finally:
            self._task = None

    async def _settle(self, writes: list[Write]) -> None:
        batch = Batch(writes, self._rt)
        try:
            await through_outage(lambda: self._commit(batch), patience=20)
        except Exception as error:  # noqa: BLE001 - it goes to the callers
            if len(writes) > 1 and not isinstance(error, Outage):
                # A finisher failed, and only running the writes apart shows whose fault that was.
                for write in writes:
                    await self._settle([write])
                return
            batch.callbacks = []
            for write in writes:
                write.error = error
        for callback in batch.callbacks:
            try:
                callback()
            except Exception:
                log.exception("after_commit failed")
        for write in writes:
            if write.done.cancelled():
                continue
            if write.error is None:
                write.done.set_result(write.result)
            else:
                write.done.set_exception(write.error)
