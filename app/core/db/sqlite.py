"""SQLite: one writer connection, and separate ones for reads.

Indexed statements take microseconds, less than a hop to a thread, so they run on the event loop.
What can be slow goes to a thread: the commit, which waits for the disk, and scans.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, QueuePool, create_engine

from app.core.db.batch import Batch

T = TypeVar("T")

_BUSY_MS = 30_000


class Sqlite:
    lanes = 1

    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._path = path
        self._engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True
        )
        self._reader = self._engine.connect()
        self._writer = self._engine.connect()
        # Another process's lock is waited for by retrying, never by blocking the loop.
        self._writer.exec_driver_sql("PRAGMA busy_timeout=0")
        self._writer.commit()
        self._committer = ThreadPoolExecutor(1, "sqlite-commit")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, _BUSY_MS / 1000, isolation_level=None, check_same_thread=False, cached_statements=1000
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
        def run() -> T:
            with self._engine.connect() as connection:
                return query(connection)

        return await asyncio.to_thread(run)

    async def commit(self, batch: Batch, lane: int) -> None:
        try:
            self._writer.exec_driver_sql("BEGIN IMMEDIATE")
            batch.apply(self._writer)
            await asyncio.get_running_loop().run_in_executor(self._committer, self._writer.commit)
        except Exception:
            self._writer.rollback()
            raise

    async def exclusively(self, change: Callable[[Connection], None]) -> None:
        def run(connection: Connection) -> None:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            change(connection)
            connection.commit()

        await self.scan(run)

    async def aclose(self) -> None:
        self._committer.shutdown()
        self._reader.close()
        self._writer.close()
        self._engine.dispose()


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
