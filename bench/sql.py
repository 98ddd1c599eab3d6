"""Direct access to a service's database, of either kind."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from datetime import datetime
from typing import Any

import asyncpg

from bench.stage import POSTGRES, Storage


class Sqlite:
    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.row_factory = sqlite3.Row
        self._connection = connection

    async def run(self, statement: str) -> list[dict[str, Any]]:
        try:
            return await asyncio.to_thread(lambda: [dict(row) for row in self._connection.execute(statement)])
        except asyncio.CancelledError:
            self._connection.interrupt()
            raise

    async def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        stored = [[f"{cell:%F %T.%f}" if isinstance(cell, datetime) else cell for cell in row] for row in rows]
        self._connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", stored)

    @asynccontextmanager
    async def loading(self, table: str) -> AsyncIterator[None]:
        """Only while the service is stopped. It turns the journal on again when it starts."""
        for pragma in ("journal_mode=OFF", "synchronous=OFF", "secure_delete=OFF", "cache_size=-200000"):
            await self.run(f"PRAGMA {pragma}")
        yield


class Postgres:
    def __init__(self, connection: asyncpg.Connection) -> None:
        self._connection = connection

    async def run(self, statement: str) -> list[dict[str, Any]]:
        return [dict(row) for row in await self._connection.fetch(statement)]

    async def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        await self._connection.copy_records_to_table(table, records=rows)

    @asynccontextmanager
    async def loading(self, table: str) -> AsyncIterator[None]:
        """Builds the indexes afterwards, which is quicker, and then does what autovacuum soon would."""
        indexes = await self.run(
            "SELECT indexrelid::regclass::text AS name, pg_get_indexdef(indexrelid) AS definition FROM pg_index "
            f"WHERE indrelid = '{table}'::regclass AND indexrelid NOT IN (SELECT conindid FROM pg_constraint)"
        )
        await self.run("SET maintenance_work_mem = '512MB'")
        for index in indexes:
            await self.run(f"DROP INDEX {index['name']}")
        yield
        for index in indexes:
            await self.run(index["definition"])
        await self.run(f"VACUUM ANALYZE {table}")


Sql = Sqlite | Postgres


@asynccontextmanager
async def open_sql(storage: Storage) -> AsyncIterator[Sql]:
    if storage.kind == POSTGRES:
        connection = await asyncpg.connect(storage.environ["DEPUTIZE_DATABASE_URL"])
        try:
            yield Postgres(connection)
        finally:
            await connection.close()
    else:
        path = storage.folder / "deputize.db"
        with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as local:
            yield Sqlite(local)
