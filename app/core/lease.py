"""Leases: one task at a time, across all processes, works on a row.

The row stores its holder. Each process renews one heartbeat row, on the database's clock, and that renews all of its
leases. A lease lapses when the heartbeat stops or the task that held it ends. The heartbeat has its own thread and
connection, so it goes on while the event loop is busy or writes are queued.
"""

import asyncio
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from time import monotonic

import structlog
from sqlalchemy import ColumnElement, Insert, delete, exists
from sqlalchemy.orm import Mapped
from sqlmodel import Session, SQLModel, col, select

from app.core.db.columns import DatabaseClock
from app.core.db.database import Database
from app.core.db.models import Holder
from app.core.db.side_connection import PostgresSideConnection, SqliteSideConnection
from app.core.db.sqlite import Sqlite
from app.core.db.statements import upsert
from app.core.db.transaction import Transaction
from app.core.errors import Unavailable
from app.core.ids import new_id
from app.core.sealing import Sealer
from app.core.settings import Settings

log = structlog.get_logger()

_KEEP_EXPIRED_SECONDS = 86_400
_RETRY_SECONDS = 0.25
_MAX_BEAT_SECONDS = 10
# As shares of the lease.
_BEAT_AFTER = 0.3
_MISSED_AFTER = 0.6
"""Less than `1 - _BEAT_AFTER`, so that an outage which outlasts another process's lease is always noticed here."""


class Heartbeat:
    """This process's row in `holders`, and the keys of the leases that its tasks hold."""

    def __init__(self, db: Database, settings: Settings, sealer: Sealer) -> None:
        self.id = new_id("proc")
        self._db, self._settings, self._sealer = db, settings, sealer
        self._keys: Counter[str] = Counter()
        self._beat_at = self._loop_ran_at = monotonic()
        self._take_over_after = 0.0
        self._thread: threading.Thread | None = None
        self._stopped = threading.Event()

    @contextmanager
    def working_on(self, key: str) -> Iterator[None]:
        """Enter before taking the lease with this key. Outside the block, this process treats it as lapsed."""
        self._keys[key] += 1
        try:
            yield
        finally:
            self._keys[key] -= 1
            if not self._keys[key]:
                del self._keys[key]

    def is_working_on(self, key: str) -> bool:
        return key in self._keys

    def holds(self, session: Session, process_id: str | None, key: str) -> bool:
        """Whether that process, which may be this one, still holds the lease with this key."""
        if not process_id:
            return False
        if process_id == self.id:
            return self.is_working_on(key)
        return not self.may_take_over or session.exec(select(is_alive(process_id))).one()

    def is_held(self, session: Session, holder: str | None) -> bool:
        """Whether a stored `Lease.holder` is still valid. Version 1 also stored bare process ids."""
        process_id, _, key = (holder or "").partition("/")
        return self.holds(session, process_id, key)

    @property
    def may_take_over(self) -> bool:
        """After a database outage every lease looks lapsed, so the others are given time to renew theirs."""
        return not self._has_missed_beats and monotonic() >= self._take_over_after

    async def start(self) -> None:
        """Returns after the first beat, or other processes would treat this one's first leases as expired."""
        renewal = await self._db.write(self._renew, lock=())
        self._note_beat()
        self._loop_ran_at = monotonic()
        self._thread = threading.Thread(target=self._keep_beating, args=[renewal], name="heartbeat", daemon=True)
        self._thread.start()

    async def tick(self) -> None:
        """Shows the thread that the event loop still runs. Call it four times in each lease."""
        self._loop_ran_at = monotonic()
        if self._settings.on_postgres:
            # It must not lock the thread's row. But any write notices a restored database, however idle the process.
            await self._db.write(lambda tx: None, lock=())
        else:
            # SQLite has one writer. While the loop keeps up, this spares the thread from competing for the lock.
            await self._db.write(self._renew, lock=())
            self._note_beat()

    def _renew(self, tx: Transaction) -> Insert:
        values = {"expires_at": DatabaseClock() + self._settings.lease_seconds, "sealing_key": self._sealer.key_ids[0]}
        insert = upsert(tx, Holder).values(id=self.id, **values)
        renewal: Insert = insert.on_conflict_do_update(index_elements=["id"], set_=values)
        tx.exec(renewal)
        return renewal

    def _keep_beating(self, renewal: Insert) -> None:
        settings, lease = self._settings, self._settings.lease_seconds
        is_failing = False
        with closing(self._side_connection()) as connection:
            while not self._stopped.wait(max(self._beat_at + lease * _BEAT_AFTER - monotonic(), _RETRY_SECONDS)):
                if monotonic() - self._beat_at < lease * _BEAT_AFTER:
                    continue
                try:
                    if monotonic() - self._loop_ran_at > settings.max_stall_seconds + lease / 4:
                        raise TimeoutError("the event loop is stuck (DEPUTIZE_MAX_STALL_SECONDS)")
                    connection.execute(renewal)
                except Exception as error:  # noqa: BLE001 - whatever it is, the next beat may work
                    if not is_failing and self._has_missed_beats:
                        is_failing = True
                        log.warning("heartbeat missed", cause=str(error) or type(error).__name__)
                else:
                    is_failing = False
                    self._note_beat()

    def _side_connection(self) -> SqliteSideConnection | PostgresSideConnection:
        if isinstance(backend := self._db.backend, Sqlite):
            return SqliteSideConnection(backend.path)
        timeout = min(self._settings.lease_seconds / 2, _MAX_BEAT_SECONDS)
        return PostgresSideConnection(self._settings.database_url or "", timeout=timeout)

    def _note_beat(self) -> None:
        if self._has_missed_beats:
            self._take_over_after = monotonic() + self._settings.lease_seconds / 2
        self._beat_at = monotonic()

    @property
    def _has_missed_beats(self) -> bool:
        return monotonic() - self._beat_at > self._settings.lease_seconds * _MISSED_AFTER

    async def aclose(self) -> None:
        """Gives up every lease at once, so that nobody has to wait for them to expire."""
        self._stopped.set()
        if self._thread:
            await asyncio.to_thread(self._thread.join)
        gone = (col(Holder.id) == self.id) | (col(Holder.expires_at) < DatabaseClock() - _KEEP_EXPIRED_SECONDS)
        with suppress(Unavailable):  # They then expire.
            await self._db.write(lambda tx: tx.exec(delete(Holder).where(gone)), lock=())


def is_alive(process_id: Mapped[str | None] | str) -> ColumnElement[bool]:
    return exists().where(col(Holder.id) == process_id, col(Holder.expires_at) > DatabaseClock())


class Lease:
    """One task's lease on a row, stored in the row's `column`.

    Enter `renewing` first. Then call `acquire`, `fence` and `release` in writes that hold the row's lock.
    """

    def __init__(self, heartbeat: Heartbeat, column: str = "holder") -> None:
        self._heartbeat, self._column, self._key = heartbeat, column, new_id("lease")
        self.holder = f"{heartbeat.id}/{self._key}"

    def renewing(self) -> AbstractContextManager[None]:
        """The heartbeat renews the lease during this block.

        Release it before the block ends. Other processes see only the heartbeat, and would go on waiting for it.
        """
        return self._heartbeat.working_on(self._key)

    def is_free(self, session: Session, row: SQLModel) -> bool:
        """Whether `acquire` would succeed."""
        return self.fence(row) or self._has_lapsed(session, getattr(row, self._column))

    def acquire(self, tx: Transaction, row: SQLModel, *, force: bool = False) -> bool:
        """Takes the row unless another task holds it. With `force`, takes it even then."""
        if force or self.is_free(tx, row):
            setattr(row, self._column, self.holder)
        return self.fence(row)

    def fence(self, row: SQLModel) -> bool:
        """Whether the row is still ours. Check it in the write that depends on it, since a process may have frozen."""
        return bool(getattr(row, self._column) == self.holder)

    def release(self, row: SQLModel) -> bool:
        """Gives up the row, and returns whether it was still ours. Another task's lease is left alone."""
        if is_ours := self.fence(row):
            setattr(row, self._column, None)
        return is_ours

    def _has_lapsed(self, session: Session, holder: str | None) -> bool:
        return not self._heartbeat.is_held(session, holder)
