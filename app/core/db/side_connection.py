"""A database connection for a thread of its own, which needs neither the event loop nor the write queues."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import ClauseElement
from sqlalchemy.dialects import postgresql, sqlite

if TYPE_CHECKING:
    from app.core.db.postgres_connector import DirectConnection

_LOCK_WAIT_SECONDS = 0.25
_INLINE_VALUES = {"literal_binds": True}


class SqliteSideConnection:
    def __init__(self, path: Path) -> None:
        self._path = path

    def execute(self, statement: ClauseElement) -> None:
        """Commits the statement. SQLite asks for a lock less often the longer it waits, so the wait is short."""
        with closing(sqlite3.connect(self._path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)) as connection:
            connection.execute(str(statement.compile(dialect=sqlite.dialect(), compile_kwargs=_INLINE_VALUES)))

    def close(self) -> None:
        """Nothing stays open."""


class PostgresSideConnection:
    def __init__(self, url: str, *, timeout: float) -> None:
        from app.core.db.postgres_connector import Connector  # It loads the driver.

        self._connector, self._timeout = Connector(url, timeout=timeout), timeout
        self._runner = asyncio.Runner()
        self._connection: DirectConnection | None = None

    def execute(self, statement: ClauseElement) -> None:
        """Commits the statement. As one message with no parameters, it suits any pooler and holds no lock for us."""
        dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
        self._runner.run(self._execute(str(statement.compile(dialect=dialect, compile_kwargs=_INLINE_VALUES))))

    def close(self) -> None:
        with self._runner:
            if self._connection:
                self._runner.run(self._connection.close())

    async def _execute(self, sql: str) -> None:
        connection, self._connection = self._connection or await self._connector.connect(), None
        try:
            async with asyncio.timeout(self._timeout):
                await connection.execute(sql)
        except Exception:
            connection.terminate()  # After a failover, the next connection reaches the new primary.
            raise
        self._connection = connection
