"""A process's background tasks, which shutdown either cancels or waits for."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from time import monotonic
from typing import Any, Generic, Self, TypeVar
from weakref import WeakValueDictionary

import structlog

from app.core.errors import Unavailable

T = TypeVar("T")

log = structlog.get_logger()

STORE_RETRY_SECONDS = 0.5
_SLICE_SECONDS = 0.001


class sliced(Generic[T]):  # noqa: N801 (it is used as `enumerate` is)
    """Iterates with `async for`, and lets other tasks run whenever the loop's body has taken a slice of time."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items, self._until = iter(items), monotonic() + _SLICE_SECONDS

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if monotonic() > self._until:
            await asyncio.sleep(0)
            self._until = monotonic() + _SLICE_SECONDS
        for item in self._items:
            return item
        raise StopAsyncIteration


async def gather_or_cancel(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Runs all together. The first failure cancels the others, and is raised once they have ended.

    A TaskGroup that fails can leave its task marked as cancelled, which turns that task's timeouts into cancellations.
    So the group has a task of its own.
    """

    async def run() -> list[T]:
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(each) for each in work]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]

    return await asyncio.create_task(run())


class Tasks:
    def __init__(self, *, stop_timeout: float) -> None:
        self.stopping = asyncio.Event()
        self._stop_timeout = stop_timeout
        self._cancellable: set[asyncio.Task[Any]] = set()
        self._shielded: set[asyncio.Task[Any]] = set()
        self._thread_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs `work` in the background until it ends or the process stops."""
        task = asyncio.create_task(work)
        self._cancellable.add(task)
        task.add_done_callback(self._on_done)
        return task

    def spawn_shielded(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs `work` in a task that shutdown waits for, so it must end within a time limit."""
        task = asyncio.create_task(work)
        self._shielded.add(task)
        task.add_done_callback(self._on_shielded_done)
        return task

    async def shield(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits `work`, which goes on even if the caller is cancelled."""
        if asyncio.current_task() in self._shielded:
            return await work
        task = self.spawn_shielded(work)
        await asyncio.wait([task])
        return task.result()

    async def in_thread(self, caller_id: str, function: Callable[..., T], *arguments: Any) -> T:
        """Runs slow work on a caller's input. Each caller gets one thread at a time, since the database needs them."""
        async with self._thread_locks.setdefault(caller_id, asyncio.Lock()):
            return await asyncio.to_thread(function, *arguments)

    async def wait_for_shielded(self) -> None:
        while self._shielded:
            await asyncio.wait(self._shielded)

    async def retry_until_stored(
        self,
        attempt: Callable[[], Awaitable[T]],
        *,
        what: str,
        retry_on: tuple[type[Exception], ...] = (Unavailable,),
        on_failure: Callable[[Exception], object] = lambda _: None,
    ) -> T:
        """Repeats a write of something that exists only in memory. Run it in a shielded task.

        It gives up only when the process has been stopping for `stop_timeout`. A failed attempt may have committed.
        """
        deadline, has_failed = math.inf, False
        while True:
            try:
                return await attempt()
            except retry_on as error:
                cause = error.code if isinstance(error, Unavailable) else type(error).__name__
                if not has_failed:
                    log.warning("held in memory until the database stores it", what=what, cause=cause)
                has_failed = True
                on_failure(error)
                if self.stopping.is_set():
                    deadline = min(deadline, monotonic() + self._stop_timeout)
                if monotonic() >= deadline:
                    log.error("stopping before the database stored it", what=what, cause=cause)
                    raise
            await asyncio.sleep(STORE_RETRY_SECONDS)

    async def aclose(self) -> None:
        """Shielded tasks finish first, since they may need the others, such as the heartbeat."""
        await self.wait_for_shielded()
        while self._cancellable:
            for task in self._cancellable:
                task.cancel()
            await asyncio.wait(self._cancellable, timeout=1)
        await self.wait_for_shielded()

    def _on_shielded_done(self, task: asyncio.Task[Any]) -> None:
        self._shielded.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio logs it as unread.

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._cancellable.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Unavailable):
            log.warning("background task put off", code=error.code)
        elif error:
            log.error("background task failed", exc_info=error)
