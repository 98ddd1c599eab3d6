"""SQLite: one writer connection, and separate ones for reads.

Indexed statements take microseconds, less than a hop to a thread, so they run on the event loop.
What can be slow goes to a thread: the commit, which waits for the disk, bulk writes, and scans.
"""

import asyncio
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, QueuePool, create_engine

from app.core.db import full_text
from app.core.db.batch import Batch, BulkWriter
from app.core.db.scans import MAX_SCANS
from app.core.db.timeouts import Timeouts
from app.core.db.transaction import Changes
from app.core.errors import Unavailable

T = TypeVar("T")

_BUSY_MS = 30_000
_READERS_TIMEOUT_SECONDS = 30
_MAX_PURGE_PAUSE_SECONDS = 5


class Sqlite:
    write_queues = 1
    has_locks = False

    def __init__(self, path: Path, timeouts: Timeouts) -> None:
        self.timeouts = timeouts
        path.touch(mode=0o600)
        self._path = path
        self._engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            pool_size=MAX_SCANS + 2,
            max_overflow=-1,
            hide_parameters=True,
        )
        self._reader = self._engine.connect()
        self._writer = self._engine.connect()
        # Another process's lock is waited for by retrying, never by blocking the loop.
        self._writer.exec_driver_sql("PRAGMA busy_timeout=0")
        # Each commit rewrites the same few hundred index pages, so a larger cache and log save most of the copying.
        self._writer.exec_driver_sql("PRAGMA cache_size=-16000")
        self._writer.exec_driver_sql("PRAGMA wal_autocheckpoint=8000")
        self._writer.commit()
        self._committer = ThreadPoolExecutor(1, "sqlite-commit")
        self._scanners = ThreadPoolExecutor(MAX_SCANS, "sqlite-scan")
        self._procedures: dict[str, str] = {}
        self._writing = asyncio.Lock()
        self._purging = asyncio.Lock()
        self._last_purge_began = self._next_purge_at = 0.0

    @property
    def path(self) -> Path:
        return self._path

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=_BUSY_MS / 1000, isolation_level=None, check_same_thread=False, cached_statements=1000
        )
        try:
            _switch_to_wal(connection)
        except sqlite3.Error:
            connection.close()
            raise
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA secure_delete=ON")  # Erased text would otherwise stay in free pages.
        return connection

    async def read(self, query: Callable[[Connection], T]) -> T:
        return query(self._reader)

    async def scan(self, query: Callable[[Connection], T]) -> T:
        """Cancelling it interrupts the query, and waits for its thread."""
        running: list[Any] = []
        guard = threading.Lock()  # Or an interrupt could hit the connection's next user.

        def run() -> T:
            with self._engine.connect() as connection:
                running.append(connection.connection.driver_connection)
                try:
                    _refresh_schema(connection)
                    return query(connection)
                finally:
                    with guard:
                        running.clear()
                    if is_stopped:
                        connection.invalidate()  # An interrupt stays in force while any of its cursors is open.

        is_stopped = False
        scanning = asyncio.get_running_loop().run_in_executor(self._scanners, copy_context().run, run)
        try:
            return await asyncio.shield(scanning)
        except asyncio.CancelledError:
            is_stopped = True
            while not scanning.done():  # An interrupt between two statements does nothing.
                with guard:
                    for connection in running:
                        connection.interrupt()
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([scanning], timeout=0.02)
            raise

    async def commit(self, batch: Batch, queue: int) -> None:
        async with self._writing:
            try:
                self._writer.exec_driver_sql("BEGIN IMMEDIATE")
                _refresh_schema(self._writer)
                batch.apply(self._writer)
                await asyncio.get_running_loop().run_in_executor(self._committer, self._writer.commit)
            except Exception:
                self._writer.rollback()
                self._writer.connection.rollback()  # After a failed COMMIT, SQLAlchemy sends no ROLLBACK.
                raise

    async def write_in_bulk(self, writer: BulkWriter[T], items: Sequence[T], committed: Changes, queue: int) -> list[T]:
        return await writer.write_in_procedure(self._call_procedure, items, committed)

    async def _call_procedure(
        self, body: str, arguments: Sequence[str], query: tuple[str, str] | None
    ) -> Sequence[Any] | None:
        """A trigger on a view makes the statements and their commit one step, so the thread needs the GIL only once."""

        def run(connection: sqlite3.Connection) -> bool:
            try:
                if (name := self._procedures.get(body)) is None:
                    name = f"procedure_{len(self._procedures)}"
                    columns = ", ".join(f"NULL AS p{number + 1}" for number in range(len(arguments)))
                    connection.execute(f"CREATE TEMP VIEW IF NOT EXISTS {name} AS SELECT {columns}")
                    connection.execute(f"CREATE TEMP TRIGGER {name} INSTEAD OF INSERT ON {name} BEGIN {body} END")
                    self._procedures[body] = name
                connection.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(arguments))})", arguments)
            except sqlite3.Error:  # The transaction that follows meets the same failure, and reports it.
                return False
            return True

        async with self._writing:
            connection: Any = self._writer.connection.driver_connection
            if not await asyncio.get_running_loop().run_in_executor(self._committer, run, connection):
                return None
            rows: Sequence[Any] = connection.execute(query[0], query[1:]).fetchall() if query else ()
            return rows

    async def truncate_log(self) -> None:
        """Moves the log into the file and empties it, so that neither holds an old version of any page."""
        give_up, wait = time.monotonic() + _READERS_TIMEOUT_SECONDS, 0.05
        # A checkpoint holds up writers while it waits for readers, so it tries briefly and often.
        while await self._maintain(_checkpoint, wait=wait):
            if time.monotonic() > give_up:
                raise Unavailable("database_busy", "A long read keeps deleted data in the database's log. End it.")
            await asyncio.sleep(wait * 2)
            wait = min(wait * 2, 1)

    @property
    def size(self) -> int:
        """The bytes that a rewrite has to copy."""
        used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        return int(self._reader.exec_driver_sql(used + "pragma_page_size").scalar_one())

    async def purge(self) -> None:
        """Rewrites the file, which leaves no byte of any deleted row. Callers who wait together share one rewrite.

        `secure_delete` is not enough: it misses the copies that stay behind when rows move between pages.
        """
        asked_at = time.monotonic()
        async with self._purging:
            if self._last_purge_began <= asked_at:
                await asyncio.sleep(self._next_purge_at - time.monotonic())
                began = time.monotonic()
                # A rewrite that is bound to fail would hold up the writes at every retry.
                await self.truncate_log()
                if shutil.disk_usage(self._path).free < self.size:
                    raise Unavailable("purge_failed", "Deleted data stays in the database's files until there is room.")
                seconds = await self._maintain(_rewrite, wait=_BUSY_MS / 1000)
                # Any user can ask for one by deleting a session, so other writes get most of the time.
                self._next_purge_at = time.monotonic() + min(seconds * 4, _MAX_PURGE_PAUSE_SECONDS)
                await self.truncate_log()
                self._last_purge_began = began

    async def _maintain(self, work: Callable[[sqlite3.Connection], T], *, wait: float) -> T:
        """This process's writes queue meanwhile, and so do not time out."""

        def run() -> T:
            with closing(self._connect()) as connection:
                connection.execute(f"PRAGMA busy_timeout={wait * 1000:.0f}")
                return work(connection)

        try:
            async with self._writing:
                return await asyncio.to_thread(run)
        except sqlite3.OperationalError as error:
            raise Unavailable("purge_failed", f"Deleted data is still in the database's files: {error}.") from error

    async def exclusively(self, change: Callable[[Connection], T]) -> T:
        """Nothing cascades in `change`: SQLite alters a table by dropping it, which would empty its child tables."""

        def run(connection: Connection) -> T:
            execute = connection.exec_driver_sql
            execute("PRAGMA foreign_keys=OFF")
            try:
                execute("BEGIN IMMEDIATE")
                schema = execute("PRAGMA schema_version").scalar()
                result = change(connection)
                is_migration = execute("PRAGMA schema_version").scalar() != schema
                if is_migration and (orphan := execute("PRAGMA foreign_key_check").first()):
                    raise sqlite3.IntegrityError(f"a row of {orphan[0]} would lose its row in {orphan[2]}")
                connection.commit()
                return result
            finally:
                connection.invalidate()  # So that no later query gets a connection without foreign keys.

        return await self.scan(run)

    async def aclose(self) -> None:
        self._committer.shutdown()
        self._scanners.shutdown(wait=False)
        self._reader.close()
        self._writer.close()
        self._engine.dispose()


def _checkpoint(connection: sqlite3.Connection) -> bool:
    """Returns whether a reader was in the way."""
    return bool(connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])


def _rewrite(connection: sqlite3.Connection) -> float:
    """Returns the seconds that it took."""
    began = time.monotonic()
    full_text.compact(connection)
    connection.execute("VACUUM")
    return time.monotonic() - began


def _refresh_schema(connection: Connection) -> None:
    """After another connection's VACUUM or migration, a first statement that opens the full-text index would fail."""
    connection.connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    # The switch ignores the busy timeout, so processes that first start together must take turns by hand.
    for attempts_left in reversed(range(100)):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or not attempts_left:
                raise
            time.sleep(0.05)
        else:
            return
