"""One write, and how several are applied inside one transaction."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session

from app.core.db.locks import TAKE_LOCKS, lock_keys

if TYPE_CHECKING:
    from app.core.runtime import Runtime

T = TypeVar("T")


@dataclass(frozen=True)
class Finisher(Generic[T]):
    """Work that a transaction does once, last, for all of its writes: numbering events, signing entries.

    Finishers run by rising `order`, and each takes its row locks in sorted order, so two cannot deadlock.
    """

    order: int
    run: Callable[["Tx", list[T]], None]


class Tx(Session):
    """The session that a write is given. What it does commits together or not at all."""

    def __init__(self, connection: Connection, rt: "Runtime", *, shared: bool) -> None:
        mode = "create_savepoint" if shared else "rollback_only"
        super().__init__(connection, expire_on_commit=False, join_transaction_mode=mode)  # type: ignore[arg-type]
        self.rt = rt
        self.staged: list[tuple[Finisher[Any], Any]] = []
        self.callbacks: list[Callable[[], object]] = []

    def lock(self, *names: str) -> None:
        """Takes locks that the write could not name beforehand. Being out of order, this may cost a retry."""
        if self.connection().dialect.name == "postgresql":
            self.connection().execute(text(TAKE_LOCKS), {"keys": lock_keys(names)})

    def stage(self, finisher: Finisher[T], item: T) -> None:
        self.staged.append((finisher, item))

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)


@dataclass
class Write:
    apply: Callable[[Tx], Any]
    locks: Sequence[str]
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


@dataclass
class Batch:
    writes: list[Write]
    rt: "Runtime"
    callbacks: list[Callable[[], object]] = field(default_factory=list)

    def apply(self, connection: Connection) -> None:
        """Runs each write in its own savepoint. What this raises must roll the whole transaction back."""
        self.callbacks = []
        shared = len(self.writes) > 1
        staged: dict[Finisher[Any], list[Any]] = {}
        for write in self.writes:
            write.error = None
            with Tx(connection, self.rt, shared=shared) as tx:
                try:
                    write.result = write.apply(tx)
                    tx.commit()
                except Exception as error:
                    if not shared or is_transient(error):
                        raise
                    write.error = error
                    continue
            self.callbacks += tx.callbacks
            for finisher, item in tx.staged:
                staged.setdefault(finisher, []).append(item)
        if staged:
            with Tx(connection, self.rt, shared=False) as tx:
                for finisher in sorted(staged, key=lambda finisher: finisher.order):
                    finisher.run(tx, staged[finisher])
                    tx.flush()
            self.callbacks += tx.callbacks


def is_transient(error: BaseException) -> bool:
    """Whether the database, rather than the statement, was at fault, so that trying again can work."""
    if isinstance(error, DBAPIError):
        if error.connection_invalidated or getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            return True
        error = error.orig or error
    # Connection lost, deadlock, out of connections, shutting down or starting up, idle for too long.
    state = getattr(error, "sqlstate", None) or ""
    return isinstance(error, OSError) or state.startswith(("08", "40", "533", "57P", "25P03"))
