"""Direct SQL access to a service's SQLite or PostgreSQL database, and a way to fill it by copying its rows."""

import asyncio
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime
from typing import Any

import asyncpg

from bench.testbed import POSTGRES, ServiceStorage, log_progress

_DAY_SECONDS = 86_400
_PERIOD_SECONDS = 30 * _DAY_SECONDS
_ID = re.compile(r"[a-z]+_[0-9a-f]{30}")
_TIMESTAMP_PLACEHOLDER = "@" * 10
"""Replaces the timestamp digits of an id, until each copy fills in its own."""
# How to offset each unique counter in copy `n`. A counter that the service continues from a stored head is moved below
# the originals, so that new rows do not collide with the copies.
_COUNTER_OFFSETS = {
    ("events", "user_step"): "- n * 10000",
    ("ledger_entries", "step"): "- n * 10000",
    ("usage_records", "position"): "+ n * 10000",
}
_UNIQUE_DIGESTS = {"credentials": "digest", "invitations": "digest", "usage_rollups": "key"}
_Copy = tuple[int, str, int | None, datetime | None]
"""A copy's number, the timestamp digits of its ids, and its time twice over. With no time, it has the originals'."""


class _SqliteConnection:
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
    async def bulk_load(self, table: str) -> AsyncIterator[None]:
        """Speeds up a bulk insert.

        Use it only while the service is stopped, which turns the journal back on at start.
        """
        for pragma in ("journal_mode=OFF", "synchronous=OFF", "secure_delete=OFF", "cache_size=-200000"):
            await self.run(f"PRAGMA {pragma}")
        yield

    async def checkpoint(self) -> None:
        """A bulk load has no journal, so nothing is left to write."""


class _PostgresConnection:
    def __init__(self, connection: asyncpg.Connection) -> None:
        self._connection = connection

    async def run(self, statement: str) -> list[dict[str, Any]]:
        return [dict(row) for row in await self._connection.fetch(statement)]

    async def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        await self._connection.copy_records_to_table(table, records=rows)

    @asynccontextmanager
    async def bulk_load(self, table: str) -> AsyncIterator[None]:
        """Speeds up a bulk insert by rebuilding the indexes afterwards. Then vacuums, as autovacuum soon would."""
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

    async def checkpoint(self) -> None:
        """Writes out a bulk load now, which the server would otherwise do during the measurement."""
        await self.run("CHECKPOINT")


SqlConnection = _SqliteConnection | _PostgresConnection


@asynccontextmanager
async def open_sql(storage: ServiceStorage) -> AsyncIterator[SqlConnection]:
    if storage.kind == POSTGRES:
        connection = await asyncpg.connect(storage.environ["DEPUTIZE_DATABASE_URL"])
        try:
            yield _PostgresConnection(connection)
        finally:
            await connection.close()
    else:
        path = storage.folder / "deputize.db"
        with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as local:
            yield _SqliteConnection(local)


async def multiply_rows(storage: ServiceStorage, tables: Sequence[str], times: int) -> None:
    """Copies the rows that the service wrote, until each table has `times` as many. The service must be stopped.

    Each copy gets new ids and its own time in the 30 days before today. Copied ledger entries do not verify.
    """
    if times == 1:
        return
    began = time.monotonic()
    async with open_sql(storage) as sql:
        await _create_copies_table(sql, _copies_in_the_past(times - 1))
        originals = {table: await sql.run(f"SELECT * FROM {table} ORDER BY id") for table in tables}
        id_templates = _id_templates({row["id"] for rows in originals.values() for row in rows})
        for table, rows in originals.items():
            await _copy_table(
                sql, table, [{name: _replace_ids(cell, id_templates) for name, cell in row.items()} for row in rows]
            )
        if "usage_records" in tables:
            await _roll_up(sql)
    log_progress(f"Made {times - 1:,} copies on {storage.kind} in {time.monotonic() - began:.0f} s")


async def multiply_team(storage: ServiceStorage, team_id: str, team: str, tables: Sequence[str], times: int) -> None:
    """Copies a team's rows until there are `times` such teams. The service must be stopped.

    The team must be the only one, and its name a part of each of its users' names and emails. A copy's rows have the
    originals' times and later ids, so a list that walks a table newest first passes all the copies. JSON and sealed
    values are copied as they are, so only the original team can be used.
    """
    began, latest = time.monotonic(), time.time_ns() // 1000 >> 16
    async with open_sql(storage) as sql:
        await _create_copies_table(sql, [(n, f"{latest + n:010x}", None, None) for n in range(1, times)])
        originals = {table: await sql.run(f"SELECT * FROM {table}") for table in tables}
        ids = {id for rows in originals.values() for row in rows for id in _ID.findall(str(row.get("id")))}
        id_templates = _id_templates({id for id in ids if id[-30:] >= team_id[-30:]})  # Ids sort by age.

        def template(cell: Any) -> Any:
            if not isinstance(cell, str) or cell.startswith(("{", "[")):
                return cell
            return _replace_ids(cell, id_templates).replace(team, _TIMESTAMP_PLACEHOLDER)

        count = 0
        for table, rows in originals.items():
            templates = ({name: template(cell) for name, cell in row.items()} for row in rows)
            of_team = [each for each, row in zip(templates, rows, strict=True) if each != row]
            if digest := _UNIQUE_DIGESTS.get(table):
                of_team = [row | {digest: _TIMESTAMP_PLACEHOLDER + row[digest]} for row in of_team]
            await _copy_table(sql, table, of_team)
            count += len(of_team) * times
        await sql.checkpoint()
    log_progress(f"Made {times:,} teams of {count:,} rows on {storage.kind} in {time.monotonic() - began:.0f} s")


def _id_templates(ids: set[str]) -> dict[str, str]:
    by_age = enumerate(sorted(ids, key=lambda id: id[-30:]))
    return {id: f"{id[:-30]}{_TIMESTAMP_PLACEHOLDER}{rank:04x}{id[-16:]}" for rank, id in by_age}


def _copies_in_the_past(count: int) -> list[_Copy]:
    # The copies end before the originals' day, so they share no rollup even if the originals were made around midnight.
    first = int(time.time() - 3600) // _DAY_SECONDS * _DAY_SECONDS - _PERIOD_SECONDS
    moments = [first + index * _PERIOD_SECONDS // count for index in range(count)]
    return [(n, f"{at * 10**6 >> 16:010x}", at, datetime.fromtimestamp(at, UTC)) for n, at in enumerate(moments, 1)]


async def _create_copies_table(sql: SqlConnection, copies: Sequence[_Copy]) -> None:
    await sql.run("CREATE TEMP TABLE copies (n BIGINT, stamp TEXT, seconds BIGINT, moment TIMESTAMPTZ)")
    await sql.insert("copies", copies)


def _replace_ids(cell: Any, id_templates: dict[str, str]) -> Any:
    return _ID.sub(lambda id: id_templates.get(id[0], id[0]), cell) if isinstance(cell, str) else cell


async def _copy_table(sql: SqlConnection, table: str, rows: list[dict[str, Any]]) -> None:
    def column_expression(name: str) -> str:
        if name == "created_at":
            return "coalesce(moment, original.created_at)"
        if any(isinstance(row[name], str) and _TIMESTAMP_PLACEHOLDER in row[name] for row in rows):
            stamped = f"replace(CAST(original.\"{name}\" AS text), '{_TIMESTAMP_PLACEHOLDER}', stamp)"
            return f"CAST({stamped} AS json)" if name == "meta" and isinstance(sql, _PostgresConnection) else stamped
        return f'original."{name}" {_COUNTER_OFFSETS.get((table, name), "")}'

    await sql.run(f"CREATE TEMP TABLE original_{table} AS SELECT * FROM {table} LIMIT 0")
    await sql.insert(f"original_{table}", [list(row.values()) for row in rows])
    columns = ", ".join(map(column_expression, rows[0]))
    async with sql.bulk_load(table):
        await sql.run(f"INSERT INTO {table} SELECT {columns} FROM copies CROSS JOIN original_{table} AS original")


async def _roll_up(sql: SqlConnection) -> None:
    """Adds the originals' sums, once for each copy, to the rollups that cover that copy's time."""
    rollups = await sql.run("SELECT * FROM usage_rollups")
    amounts = [name for name, cell in rollups[0].items() if isinstance(cell, int) and name != "start"]
    keys = ", ".join(f'"{name}"' for name in rollups[0] if name not in (*amounts, "start"))
    sums = ", ".join(f"sum({name})" for name in amounts)
    await sql.run("CREATE TEMP TABLE original_rollups AS SELECT * FROM usage_rollups")
    async with sql.bulk_load("usage_rollups"):
        for series in {row["series"] for row in rollups}:
            span = int(series.rpartition("/")[2])
            await sql.run(
                f"INSERT INTO usage_rollups (start, {keys}, {', '.join(amounts)}) "
                f"SELECT seconds / {span} * {span}, {keys}, {sums} FROM copies CROSS JOIN original_rollups "
                f"WHERE series = '{series}' GROUP BY 1, {keys}"
            )
