"""A write, and a batch of writes that share one transaction. write_queue.py decides which go together."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import structlog
from sqlalchemy import Connection

from app.core.db.errors import as_unwritable, is_transient
from app.core.db.timeouts import Timeouts
from app.core.db.transaction import BeforeCommitHooks, Changes, Transaction
from app.core.queue.bus import Bus

if TYPE_CHECKING:
    import asyncpg

T = TypeVar("T")

log = structlog.get_logger()

LOCK_WAIT_SECONDS = 0.25
"""How long a batch waits for a lock before the writes that need it are set aside."""


@dataclass
class Write:
    apply: Callable[[Transaction], Any]
    locks: Sequence[str]
    done: asyncio.Future[Any]
    is_long: bool = False
    result: Any = None
    error: Exception | None = None
    submitted_at: float = field(default_factory=monotonic)

    @property
    def order_key(self) -> str | int:
        """Writes with the same first lock are stored in the order of their submission."""
        return self.locks[0] if self.locks else id(self)


CallProcedure = Callable[[str, Sequence[str], tuple[str, str] | None], Awaitable[Sequence[Any] | None]]
"""Runs SQLite statements that read their arguments as `NEW.p1` and so on. Returns None unless they were committed.

Then it runs the query, if one is given with its argument, and returns its rows.
"""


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

    def may_match_now(self, item: T, /) -> bool:
        """Whether an item that was just left out should get another statement."""

    def write_in_transaction(self, tx: Transaction, items: Sequence[T], /) -> list[T]:
        """For the items that are left, under their users' locks. They include those whose statement got no reply."""


@dataclass
class BulkWrite:
    writer: BulkWriter[Any]
    item: Any
    user_id: str
    done: asyncio.Future[bool]
    submitted_at: float = field(default_factory=monotonic)


class Backend(Protocol):
    timeouts: Timeouts
    write_queues: int
    has_locks: bool
    """Whether `commit` may raise LockTaken. It then takes one more queue number, for the writes that wait."""

    async def commit(self, batch: "Batch", queue: int) -> None: ...

    async def write_in_bulk(
        self, writer: BulkWriter[T], items: Sequence[T], committed: Changes, queue: int
    ) -> list[T]: ...


class Batch:
    """The writes of one database transaction."""

    def __init__(self, writes: list[Write], hooks: BeforeCommitHooks, bus: Bus) -> None:
        self.writes, self.hooks, self.bus = writes, hooks, bus
        self.locks = [name for write in writes for name in write.locks]
        self.is_long = any(write.is_long for write in writes)
        self.lock_wait = LOCK_WAIT_SECONDS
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
