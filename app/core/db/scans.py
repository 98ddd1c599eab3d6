"""Shares the scans' connections among users, and stops a scan that is overdue or that nobody waits for."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakValueDictionary, ref

from sqlalchemy.util.concurrency import await_, in_greenlet

from app.core.db.timeouts import Timeouts
from app.core.errors import Unavailable

T = TypeVar("T")

MAX_SCANS = 6
_MAX_FOR_ONE_USER = 2
_CHECK_SECONDS = 0.5
_SLICE_ROWS = 500


@dataclass(frozen=True)
class Requester:
    id: str
    """A user's or a key's."""
    has_gone: Callable[[], Awaitable[bool]]
    only_reads: bool
    """Any other request must not be dropped half done."""
    task: Callable[[], object] = field(default_factory=lambda: ref(asyncio.current_task()))
    """Work that the request has started in other tasks outlives its client.

    The reference is weak, since the task's context holds this object. Every request would end in a reference cycle.
    """


requester: ContextVar[Requester | None] = ContextVar("requester", default=None)
"""Whose request the scans in this context are for."""


class Scans:
    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts = timeouts
        self._all = asyncio.Semaphore(MAX_SCANS)
        self._not_for_calls = asyncio.Semaphore(MAX_SCANS - 1)
        self._by_user: WeakValueDictionary[tuple[str, bool], asyncio.Semaphore] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, scan: Callable[[], Awaitable[T]], *, for_call_of: str | None, is_long: bool) -> T:
        asker = None if for_call_of else requester.get()
        user = for_call_of or (asker.id if asker else "")
        share = self._by_user.setdefault((user, bool(for_call_of)), asyncio.Semaphore(_MAX_FOR_ONE_USER))
        has_gone = asker.has_gone if asker and asker.only_reads and asker.task() is asyncio.current_task() else None
        seconds = self._timeouts.statements if user and not is_long else self._timeouts.long
        deadline = monotonic() + seconds

        async def in_turn() -> T:
            async with AsyncExitStack() as stack:
                for limit in (share, self._all) if for_call_of else (share, self._not_for_calls, self._all):
                    await stack.enter_async_context(limit)
                return await scan()

        task = asyncio.create_task(in_turn())
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        try:
            while not (await asyncio.wait([task], timeout=_CHECK_SECONDS))[0]:
                if monotonic() > deadline:
                    raise _overdue(seconds)
                if has_gone and await has_gone():
                    raise Unavailable("client_gone", "The client closed its connection, so the query was stopped.")
            return task.result()
        finally:
            if not task.done():
                # Stopping a query costs its connection, so a quick one may still finish.
                asyncio.get_running_loop().call_later(_CHECK_SECONDS, task.cancel)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio logs it as unread.

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def has_client_gone() -> bool:
    """For a request that makes many quick scans, once its body has been read."""
    return (asker := requester.get()) is not None and await asker.has_gone()


def in_slices(rows: Iterable[T]) -> Iterator[T]:
    """For a scan's loop over many rows. On PostgreSQL it runs on the event loop, and must let other tasks run."""
    for number, row in enumerate(rows, 1):
        if not number % _SLICE_ROWS and in_greenlet():
            await_(asyncio.sleep(0))
        yield row


def _overdue(seconds: float) -> Unavailable:
    return Unavailable(
        "query_timeout",
        f"The query did not finish in {seconds:g} s. Ask for less, or for fewer things at once. "
        "The operator can raise DEPUTIZE_DATABASE_STATEMENT_SECONDS.",
    )
