"""Shared commits: the writes that wait while one commit runs all go into the next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import asyncpg
import structlog
from sqlalchemy import Connection

from app.core.db.errors import Outage, Unwritable, as_unwritable, commit_unclear, is_transient, retry_transient
from app.core.db.transaction import BeforeCommitHooks, Changes, Transaction
from app.core.queue.bus import Bus

T = TypeVar("T")

log = structlog.get_logger()

_MIN_SPLIT, _MAX_BATCH = 8, 64
_OUTAGE_TIMEOUT_SECONDS = 20
_RECONNECT_SECONDS = 0.25


@dataclass
class Write:
    apply: Callable[[Transaction], Any]
    locks: Sequence[str]
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


CallProcedure = Callable[[str, Sequence[str]], Awaitable[bool]]
"""Runs SQLite statements that read their arguments as `NEW.p1` and so on. Returns whether they were committed."""


class BulkWriter(Protocol[T]):
    """Stores many writes of one kind together. Each method returns the items that it has stored."""

    async def write_in_one_statement(
        self,
        connection: "asyncpg.Connection[Any]",
        items: Sequence[T],
        is_original_database: str,
        committed: Changes,
        /,
    ) -> list[T]:
        """Tried first, on PostgreSQL, in autocommit and with no lock held.

        The statement must store nothing unless the SQL condition `is_original_database` is true.
        """

    async def write_in_procedure(self, call: CallProcedure, items: Sequence[T], committed: Changes, /) -> list[T]:
        """Tried first, on SQLite."""

    def write_in_transaction(self, tx: Transaction, items: Sequence[T], /) -> list[T]:
        """For the items that are left, under their users' locks. They include those whose statement got no reply."""


@dataclass
class BulkWrite:
    writer: BulkWriter[Any]
    item: Any
    user_id: str
    done: asyncio.Future[bool]


class Backend(Protocol):
    async def commit(self, batch: "Batch", queue: int) -> None: ...

    async def write_in_bulk(
        self, writer: BulkWriter[T], items: Sequence[T], committed: Changes, queue: int
    ) -> list[T]: ...


class Batch:
    """The writes of one database transaction."""

    def __init__(self, writes: list[Write], hooks: BeforeCommitHooks, bus: Bus) -> None:
        self.writes, self.hooks, self.bus = writes, hooks, bus
        self.locks = [name for write in writes for name in write.locks]
        self.uses_savepoints = False
        """They cost two statements a write, so they are used only once a write of the batch has failed."""
        self._changes = Changes(())

    def apply(self, connection: Connection) -> None:
        """Runs the writes and then the hooks. If this raises, the transaction must be rolled back."""
        changes = Changes(())
        for write in self.writes:
            write.error = None
            try:
                changes.extend(self._apply_one(connection, write))
            except Exception as error:
                if not self.uses_savepoints or is_transient(error) or as_unwritable(error):
                    raise
                # A future refuses a StopIteration, which would leave the batch's callers unanswered.
                write.error = RuntimeError(repr(error)) if isinstance(error, StopIteration) else error
        with Transaction(connection, self.locks) as tx:
            tx.extend(changes)
            self._run_hooks(tx, after_each_write=False)
        self._changes = tx

    def _run_hooks(self, tx: Transaction, *, after_each_write: bool) -> None:
        for hook in self.hooks:
            if hook.after_each_write == after_each_write and (
                items := [item for item in tx.staged if type(item) is hook.item_type]
            ):
                hook.run(tx, items)
                tx.flush()

    def _apply_one(self, connection: Connection, write: Write) -> Changes:
        def run() -> Changes:
            with Transaction(connection, write.locks) as tx:
                write.result = write.apply(tx)
                tx.flush()
                self._run_hooks(tx, after_each_write=True)
            return tx

        if not self.uses_savepoints:
            return run()
        with connection.begin_nested():
            return run()

    def announce(self) -> None:
        announce(self._changes, self.bus)


def announce(changes: Changes, bus: Bus) -> None:
    """Runs the callbacks and publishes the messages of changes that have been committed."""
    for callback in changes.callbacks:
        try:
            callback()
        except Exception:
            log.exception("after_commit failed")
    for topic, message, is_local in changes.messages:
        bus.publish(topic, message, local=is_local)


def _resolve_stored(writes: list[BulkWrite], stored: Sequence[object]) -> list[BulkWrite]:
    """Tells the callers whose items were stored, and returns the other writes."""
    ids = set(map(id, stored))
    for write in writes:
        if id(write.item) in ids and not write.done.cancelled():
            write.done.set_result(True)
    return [write for write in writes if id(write.item) not in ids]


class WriteQueue:
    """Commits one batch at a time, in a task of its own, so that a write outlives a cancelled caller."""

    def __init__(
        self,
        backend: Backend,
        number: int,
        hooks: BeforeCommitHooks,
        bus: Bus,
        on_unwritable: Callable[[Unwritable], None],
    ) -> None:
        self._backend, self._number = backend, number
        self._hooks, self._bus, self._on_unwritable = hooks, bus, on_unwritable
        self._waiting: deque[Write | BulkWrite] = deque()
        self._task: asyncio.Task[None] | None = None
        self._transactions = 0

    @property
    def has_transactions(self) -> bool:
        """Whether any write that takes locks is waiting or running."""
        return self._transactions > 0

    def submit(self, write: Write | BulkWrite) -> None:
        self._waiting.append(write)
        self._transactions += isinstance(write, Write)
        if self._task is None:
            self._task = asyncio.create_task(self._drain(), context=Context())

    async def wait_until_empty(self) -> None:
        while self._task is not None:
            await asyncio.wait([self._task])

    async def _drain(self) -> None:
        try:
            size = 0
            while self._waiting:
                # Batches of even size keep the loop busy with one's callers while the database stores the next.
                size = min(len(self._waiting), max((len(self._waiting) + size + 1) // 2, _MIN_SPLIT), _MAX_BATCH)
                taken = [self._waiting.popleft() for _ in range(size)]
                writes = [write for write in taken if isinstance(write, Write)]
                count = len(writes)
                in_bulk = [write for write in taken if isinstance(write, BulkWrite)]
                for writer in {write.writer for write in in_bulk}:
                    writes += await self._store_in_bulk(writer, [write for write in in_bulk if write.writer is writer])
                if writes:
                    await self._store(writes)
                self._transactions -= count
        finally:
            self._task = None

    async def _store_in_bulk(self, writer: BulkWriter[Any], writes: list[BulkWrite]) -> list[Write]:
        """Stores what one statement can, and returns the write that stores the rest in a transaction."""
        committed, is_in_doubt, stored = Changes(()), False, []
        try:
            stored = await self._backend.write_in_bulk(
                writer, [write.item for write in writes], committed, self._number
            )
        except Exception as error:  # noqa: BLE001 - the transaction meets the same failure, and reports it
            log.debug("bulk statement failed", cause=type(getattr(error, "orig", error)).__name__)
            is_in_doubt = is_transient(error) or not isinstance(error, asyncpg.PostgresError)
        announce(committed, self._bus)
        if not (left := _resolve_stored(writes, stored)):
            return []

        def resolve(result: asyncio.Future[list[Any]]) -> None:
            error = result.exception()
            for write in _resolve_stored(left, [] if error else result.result()):
                if error and (is_in_doubt or isinstance(error, Outage)) and not write.done.cancelled():
                    write.done.set_exception(commit_unclear() if is_in_doubt else error)
                elif not write.done.cancelled():
                    write.done.set_result(False)

        done: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
        done.add_done_callback(resolve)
        items = [write.item for write in left]
        return [Write(lambda tx: writer.write_in_transaction(tx, items), [write.user_id for write in left], done)]

    async def _store(self, writes: list[Write], *, uses_savepoints: bool = False) -> None:
        """Commits the writes that succeed, and gives each caller its own result or error."""
        batch = Batch(writes, self._hooks, self._bus)
        batch.uses_savepoints = uses_savepoints
        try:
            await self._commit_with_retries(batch)
        except Exception as error:  # noqa: BLE001 - it goes to the callers
            lacks_space = isinstance(error, Unwritable) and not error.is_read_only
            if len(writes) > 1 and not uses_savepoints and not isinstance(error, Outage):
                return await self._store(writes, uses_savepoints=True)
            if len(writes) > 1 and (lacks_space or not isinstance(error, Outage)):
                # A hook failed or a write did not fit, and only separate commits show which write it was.
                for write in writes:
                    await self._store([write])
                return None
            for write in writes:
                write.error = error
        else:
            batch.announce()
        for write in writes:
            if write.done.cancelled():
                continue
            if write.error is None:
                write.done.set_result(write.result)
            else:
                write.done.set_exception(write.error)
        return None

    async def _commit_with_retries(self, batch: Batch, *, may_reconnect: bool = True) -> None:
        """A database that refuses writes is not waited for, since that would hold up the writes that free space."""
        try:
            await retry_transient(lambda: self._backend.commit(batch, self._number), timeout=_OUTAGE_TIMEOUT_SECONDS)
        except Exception as error:
            if (refusal := as_unwritable(error)) is None:
                raise
            if not (refusal.is_read_only and may_reconnect):
                self._on_unwritable(refusal)
                raise refusal from error
            # After a failover only the pooled connection is read-only, and the next one is new.
            await asyncio.sleep(_RECONNECT_SECONDS)
            await self._commit_with_retries(batch, may_reconnect=False)
