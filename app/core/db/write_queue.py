"""Shared commits: the writes that wait while one commit runs all go into the next."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from contextvars import Context
from time import monotonic
from typing import Any

import structlog

from app.core.db.batch import LOCK_WAIT_SECONDS, Backend, Batch, BulkWrite, BulkWriter, Write, announce
from app.core.db.errors import (
    LockTaken,
    Outage,
    Unwritable,
    as_unwritable,
    commit_unclear,
    is_transient,
    retry_transient,
    unreachable,
)
from app.core.db.transaction import BeforeCommitHooks, Changes
from app.core.queue.bus import Bus

log = structlog.get_logger()

_MIN_SPLIT, _MAX_BATCH = 8, 64
_RECONNECT_SECONDS = 0.25
_BRIEF_LOCK_WAIT_SECONDS = 0.01
_STUCK_AFTER_SECONDS = 1


def _resolve_stored(writes: list[BulkWrite], stored: Sequence[object]) -> list[BulkWrite]:
    """Tells the callers whose items were stored, and returns the other writes."""
    ids = set(map(id, stored))
    for write in writes:
        if id(write.item) in ids and not write.done.cancelled():
            write.done.set_result(True)
    return [write for write in writes if id(write.item) not in ids]


def _in_transaction(writes: list[BulkWrite], *, is_in_doubt: bool) -> Write:
    """The write that stores these items of one writer under their users' locks, and tells their callers."""

    def resolve(result: asyncio.Future[list[Any]]) -> None:
        error = result.exception()
        for write in _resolve_stored(writes, [] if error else result.result()):
            if error and (is_in_doubt or isinstance(error, Outage)):
                _fail(write, commit_unclear() if is_in_doubt else error)
            elif not write.done.cancelled():
                write.done.set_result(False)

    done: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
    done.add_done_callback(resolve)
    writer, items = writes[0].writer, [write.item for write in writes]
    return Write(lambda tx: writer.write_in_transaction(tx, items), [write.user_id for write in writes], done)


def _fail(write: Write | BulkWrite, error: BaseException) -> None:
    if not write.done.cancelled():
        write.done.set_exception(error)


class BlockedWrites:
    """The connection on which the set-aside writes of all queues wait for their locks, each in its turn."""

    def __init__(self) -> None:
        self._turn, self._waiting = asyncio.Lock(), 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[float]:
        """Yields how long to wait for a lock. Waiting in the server's own queue is fair, which polling is not."""
        self._waiting += 1
        try:
            async with self._turn:
                yield max(2 * LOCK_WAIT_SECONDS / self._waiting, _BRIEF_LOCK_WAIT_SECONDS)
        finally:
            self._waiting -= 1


class WriteQueue:
    """Commits one batch at a time, in a task of its own, so that a write outlives a cancelled caller.

    A write whose lock is taken is set aside, with the later writes that have the same first lock.
    """

    def __init__(
        self,
        backend: Backend,
        number: int,
        hooks: BeforeCommitHooks,
        bus: Bus,
        on_unwritable: Callable[[Unwritable], None],
        blocked_writes: BlockedWrites,
    ) -> None:
        self._backend, self._number = backend, number
        self._hooks, self._bus, self._on_unwritable = hooks, bus, on_unwritable
        self._waiting: deque[Write | BulkWrite] = deque()
        self._task: asyncio.Task[None] | None = None
        self._wanted_locks: Counter[str] = Counter()
        self._blocked_writes = blocked_writes
        self._aside: dict[str | int, list[Write]] = {}
        self._aside_tasks: set[asyncio.Task[None]] = set()

    def may_lock(self, user_id: str) -> bool:
        """Whether a write that names this user's lock is waiting or running."""
        return user_id in self._wanted_locks or user_id in self._aside

    def submit(self, write: Write | BulkWrite) -> None:
        self._waiting.append(write)
        if isinstance(write, Write) and write.locks:
            self._wanted_locks[lock := write.locks[0]] += 1
            write.done.add_done_callback(lambda _: self._forget_lock(lock))
        self._start()

    def _forget_lock(self, lock: str) -> None:
        self._wanted_locks[lock] -= 1
        if not self._wanted_locks[lock]:
            del self._wanted_locks[lock]

    def _start(self) -> None:
        if self._task is None:
            self._task = asyncio.create_task(self._drain(), context=Context())

    async def wait_until_empty(self) -> None:
        while tasks := [task for task in (self._task, *self._aside_tasks) if task]:
            await asyncio.wait(tasks)

    async def _drain(self) -> None:
        try:
            size = 0
            while self._waiting:
                # Batches of even size keep the loop busy with one's callers while the database stores the next.
                size = min(len(self._waiting), max((len(self._waiting) + size + 1) // 2, _MIN_SPLIT), _MAX_BATCH)
                taken = [self._waiting.popleft() for _ in range(size)]
                if self._aside:
                    taken = [write for write in taken if not self._follow_aside(write)]
                writes = [write for write in taken if isinstance(write, Write)]
                in_bulk = [write for write in taken if isinstance(write, BulkWrite)]
                for writer in {write.writer for write in in_bulk}:
                    writes += await self._store_in_bulk(writer, [write for write in in_bulk if write.writer is writer])
                if writes:
                    for write in await self._store(writes, self._number, self._lock_wait):
                        self._set_aside(write)
        finally:
            self._task = None

    @property
    def _lock_wait(self) -> float:
        """One stuck lock may block a stream of new writes, and each would cost the others a full wait."""
        is_stuck = any(monotonic() - aside[0].submitted_at > _STUCK_AFTER_SECONDS for aside in self._aside.values())
        return _BRIEF_LOCK_WAIT_SECONDS if is_stuck else LOCK_WAIT_SECONDS

    def _follow_aside(self, write: Write | BulkWrite) -> bool:
        if aside := self._aside.get(write.order_key if isinstance(write, Write) else write.user_id):
            aside.append(write if isinstance(write, Write) else _in_transaction([write], is_in_doubt=False))
        return bool(aside)

    def _set_aside(self, write: Write) -> None:
        if not self._follow_aside(write):
            self._aside[write.order_key] = [write]
            self._aside_tasks.add(task := asyncio.create_task(self._wait_for_lock(write.order_key)))
            task.add_done_callback(self._aside_tasks.discard)

    async def _wait_for_lock(self, key: str | int) -> None:
        """Tries the first write until it ends, and then puts the others back at the front of the queue."""
        aside = self._aside[key]
        while aside:
            async with self._blocked_writes.turn() as lock_wait:
                if not await self._store(aside[:1], self._backend.write_queues, lock_wait):
                    del aside[0]
                    break
            while aside and self._is_overdue(aside[0]):
                _fail(aside.pop(0), LockTaken())
            if aside:
                await asyncio.sleep(LOCK_WAIT_SECONDS)  # While it waits, a write holds its other locks.
        self._waiting.extendleft(reversed(self._aside.pop(key)))
        self._start()

    def _is_overdue(self, write: Write | BulkWrite) -> bool:
        return monotonic() - write.submitted_at > self._backend.timeouts.waiting

    def _refuse_overdue(self) -> None:
        """While each batch fails slowly, the queue would otherwise grow without bound."""
        while self._waiting and self._is_overdue(self._waiting[0]):
            _fail(self._waiting.popleft(), unreachable())

    async def _store_in_bulk(self, writer: BulkWriter[Any], writes: list[BulkWrite]) -> list[Write]:
        """Stores what one statement can, and returns the writes that store the rest in a transaction."""
        committed, is_in_doubt, stored = Changes(()), False, []
        try:
            stored = await self._backend.write_in_bulk(
                writer, [write.item for write in writes], committed, self._number
            )
        except Exception as error:  # noqa: BLE001 - the transaction meets the same failure, and reports it
            log.debug("bulk statement failed", cause=type(getattr(error, "orig", error)).__name__)
            is_in_doubt = is_transient(error) or not hasattr(error, "sqlstate")
        announce(committed, self._bus)
        # Where one user's lock may be taken, each user needs a write that can be set aside alone.
        groups: dict[str | None, list[BulkWrite]] = {}
        again = []
        for write in _resolve_stored(writes, stored):
            if writer.may_match_now(write.item):
                again.append(write)
            else:
                groups.setdefault(write.user_id if self._backend.has_locks else None, []).append(write)
        rest = [_in_transaction(group, is_in_doubt=is_in_doubt) for group in groups.values()]
        return rest + (await self._store_in_bulk(writer, again) if again else [])

    async def _store(
        self, writes: list[Write], number: int, lock_wait: float, *, uses_savepoints: bool = False
    ) -> list[Write]:
        """Commits the writes that succeed, and gives each caller its own result or error. Returns the blocked ones."""
        batch = Batch(writes, self._hooks, self._bus)
        batch.uses_savepoints, batch.lock_wait = uses_savepoints, lock_wait
        try:
            await self._commit_with_retries(batch, number)
        except LockTaken:
            half = len(writes) // 2
            return await self._store_apart([writes[:half], writes[half:]], number) if half else writes
        except Exception as error:  # noqa: BLE001 - it goes to the callers
            lacks_space = isinstance(error, Unwritable) and not error.is_read_only
            if len(writes) > 1 and not uses_savepoints and not isinstance(error, Outage):
                return await self._store(writes, number, lock_wait, uses_savepoints=True)
            if len(writes) > 1 and (lacks_space or not isinstance(error, Outage)):
                # A hook failed or a write did not fit, and only separate commits show which write it was.
                return await self._store_apart([[write] for write in writes], number)
            if isinstance(error, Outage) and not isinstance(error, Unwritable):
                self._refuse_overdue()
            for write in writes:
                write.error = error
        else:
            batch.announce()
        for write in writes:
            if write.error is not None:
                _fail(write, write.error)
            elif not write.done.cancelled():
                write.done.set_result(write.result)
        return []

    async def _store_apart(self, parts: list[list[Write]], number: int) -> list[Write]:
        blocked: list[Write] = []
        for part in parts:
            keys = {write.order_key for write in blocked}
            blocked += [write for write in part if write.order_key in keys]
            if others := [write for write in part if write.order_key not in keys]:
                blocked += await self._store(others, number, _BRIEF_LOCK_WAIT_SECONDS)
        return blocked

    async def _commit_with_retries(self, batch: Batch, number: int, *, may_reconnect: bool = True) -> None:
        """A database that refuses writes is not waited for, since that would hold up the writes that free space."""
        try:
            await retry_transient(lambda: self._backend.commit(batch, number), timeout=self._backend.timeouts.waiting)
        except Exception as error:
            if (refusal := as_unwritable(error)) is None:
                raise
            if not (refusal.is_read_only and may_reconnect):
                self._on_unwritable(refusal)
                raise refusal from error
            # After a failover only the pooled connection is read-only, and the next one is new.
            await asyncio.sleep(_RECONNECT_SECONDS)
            await self._commit_with_retries(batch, number, may_reconnect=False)
