"""Grows a database by copying, in SQL, the rows that the real service wrote.

Each copy gets new ids and a moment of its own in the 30 days before today. Copied ledger entries do not verify.
"""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from bench.sql import Sql, open_sql
from bench.stage import Storage, say

_DAY = 86_400
_PERIOD = 30 * _DAY
_ID = re.compile(r"[a-z]+_[0-9a-f]{30}")
_STAMP = "@" * 10
"""Stands for the digits of an id that say when it was made."""
# Unique counters. Those that the service may count on from a stored head are moved below the originals.
_COUNTERS = {
    ("events", "user_step"): "- n * 10000",
    ("ledger_entries", "step"): "- n * 10000",
    ("usage_records", "position"): "+ n * 10000",
}


async def multiply(storage: Storage, tables: Sequence[str], times: int) -> None:
    """Leaves `times` as many rows in each table. The service must be stopped."""
    if times == 1:
        return
    began = time.monotonic()
    async with open_sql(storage) as sql:
        await _list_copies(sql, times - 1)
        originals = {table: await sql.run(f"SELECT * FROM {table} ORDER BY id") for table in tables}
        ids = sorted({row["id"] for rows in originals.values() for row in rows}, key=lambda id: id[-30:])
        blanked = {id: f"{id[:-30]}{_STAMP}{rank:04x}{id[-16:]}" for rank, id in enumerate(ids)}
        for table, rows in originals.items():
            await _copy(sql, table, [{name: _blank(cell, blanked) for name, cell in row.items()} for row in rows])
        if "usage_records" in tables:
            await _roll_up(sql)
    say(f"Made {times - 1:,} copies on {storage.kind} in {time.monotonic() - began:.0f} s")


async def _list_copies(sql: Sql, count: int) -> None:
    # A day is left free, so that no rollup is shared with the originals even if they were made around midnight.
    first = int(time.time() - 3600) // _DAY * _DAY - _PERIOD
    moments = [first + index * _PERIOD // count for index in range(count)]
    copies = [(n, f"{at * 10**6 >> 16:010x}", at, datetime.fromtimestamp(at, UTC)) for n, at in enumerate(moments, 1)]
    await sql.run("CREATE TEMP TABLE copies (n BIGINT, stamp TEXT, seconds BIGINT, moment TIMESTAMPTZ)")
    await sql.insert("copies", copies)


def _blank(cell: Any, blanked: dict[str, str]) -> Any:
    return _ID.sub(lambda id: blanked.get(id[0], id[0]), cell) if isinstance(cell, str) else cell


async def _copy(sql: Sql, table: str, rows: list[dict[str, Any]]) -> None:
    def copied(name: str) -> str:
        if name == "created_at":
            return "moment"
        if any(isinstance(row[name], str) and _STAMP in row[name] for row in rows):
            return f"replace(original.\"{name}\", '{_STAMP}', stamp)"
        return f'original."{name}" {_COUNTERS.get((table, name), "")}'

    await sql.run(f"CREATE TEMP TABLE original_{table} AS SELECT * FROM {table} LIMIT 0")
    await sql.insert(f"original_{table}", [list(row.values()) for row in rows])
    columns = ", ".join(map(copied, rows[0]))
    async with sql.loading(table):
        await sql.run(f"INSERT INTO {table} SELECT {columns} FROM copies CROSS JOIN original_{table} AS original")


async def _roll_up(sql: Sql) -> None:
    """Each copy adds the originals' sums to the spans that its moment is in."""
    rollups = await sql.run("SELECT * FROM usage_rollups")
    amounts = [name for name, cell in rollups[0].items() if isinstance(cell, int) and name != "start"]
    keys = ", ".join(f'"{name}"' for name in rollups[0] if name not in (*amounts, "start"))
    sums = ", ".join(f"sum({name})" for name in amounts)
    await sql.run("CREATE TEMP TABLE original_rollups AS SELECT * FROM usage_rollups")
    async with sql.loading("usage_rollups"):
        for series in {row["series"] for row in rollups}:
            span = int(series.rpartition("/")[2])
            await sql.run(
                f"INSERT INTO usage_rollups (start, {keys}, {', '.join(amounts)}) "
                f"SELECT seconds / {span} * {span}, {keys}, {sums} FROM copies CROSS JOIN original_rollups "
                f"WHERE series = '{series}' GROUP BY 1, {keys}"
            )
