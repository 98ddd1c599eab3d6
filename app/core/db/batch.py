"""How several writes are applied inside one transaction."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from app.core.db.transaction import Finisher, Tx
from app.core.errors import Unavailable

if TYPE_CHECKING:
    from app.core.runtime import Runtime


class Outage(Unavailable):
    """The database's fault and no write's, so running the writes again one by one is useless, or worse."""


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
            tx = Tx(connection, self.rt, shared=shared)
            try:
                write.result = write.apply(tx)
                tx.flush()
            except Exception as error:
                # On PostgreSQL a failed statement spoils the transaction, back to the last savepoint.
                if not shared or is_transient(error) or (isinstance(error, DBAPIError) and not tx.has_savepoint):
                    raise
                write.error = error
                tx.undo()
            tx.release()
            if write.error is not None:
                continue
            self.callbacks += tx.callbacks
            for finisher, item in tx.staged:
                staged.setdefault(finisher, []).append(item)
        if staged:
            tx = Tx(connection, self.rt, shared=False)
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
