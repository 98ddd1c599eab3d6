"""Adds records to the rollups, and takes them out."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, select

from app.core.db.statements import table_of, upsert
from app.core.db.transaction import Tx
from app.usage import cubes
from app.usage.amounts import NOTHING, OF_RECORD, RECORDS, ROLLUPS, Amounts
from app.usage.models import Rollup

LOCK = "usage rollups"
"""Held by whatever changes the rollups, the feed's positions or the quotas."""

Names = tuple[str | None, ...]
"""A value for each of `cubes.COLUMNS`."""

ENTRIES = select(RECORDS.id, RECORDS.created_at, *(RECORDS[name] for name in cubes.COLUMNS), *OF_RECORD)

_KEY = ("series", "start", "key")
_DROP_IF_EMPTY = delete(table_of(Rollup)).where(
    *(ROLLUPS[name] == bindparam(f"its_{name}") for name in _KEY), ROLLUPS.model_requests + ROLLUPS.tool_calls == 0
)


class Entry(NamedTuple):
    """A record, as the rollups see it."""

    quarter: int
    names: Names
    amounts: Amounts

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Entry":
        """From a row of `ENTRIES`."""
        amounts_at = 2 + len(cubes.COLUMNS)
        return cls(cubes.floor(row[1], cubes.QUARTER), tuple(row[2:amounts_at]), Amounts.of(row[amounts_at:]))


def add(tx: Tx, entries: Iterable[Entry]) -> None:
    _apply(tx, _rows(entries))


def subtract(tx: Tx, entries: Iterable[Entry]) -> None:
    """Drops the rows that this empties, and their names with them."""
    rows = _rows(entry._replace(amounts=Amounts.of(-amount for amount in entry.amounts)) for entry in entries)
    _apply(tx, rows)
    tx.connection().execute(_DROP_IF_EMPTY, [{f"its_{name}": row[name] for name in _KEY} for row in rows])


def key_of(names: Names) -> str:
    return hashlib.blake2b(json.dumps(names).encode(), digest_size=12).hexdigest()


def _rows(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    alike: dict[tuple[int, Names], Amounts] = {}
    for quarter, names, amounts in entries:
        alike[quarter, names] = alike.get((quarter, names), NOTHING).plus(amounts)
    sums: dict[tuple[str, int, Names], Amounts] = {}
    for cube in cubes.CUBES:
        keeps = [column in cube.columns for column in cubes.COLUMNS]
        for (quarter, names), amounts in alike.items():
            kept = tuple(name if keep else None for name, keep in zip(names, keeps, strict=True))
            for span in cube.spans:
                place = (cube.series(span), quarter - quarter % span, kept)
                sums[place] = sums.get(place, NOTHING).plus(amounts)
    return [
        {"series": series, "start": start, "key": key_of(names)}
        | dict(zip(cubes.COLUMNS, names, strict=True))
        | amounts._asdict()
        for (series, start, names), amounts in sums.items()
    ]


def _apply(tx: Tx, rows: list[dict[str, Any]]) -> None:
    insert = upsert(tx, Rollup)
    added = {name: ROLLUPS[name] + insert.excluded[name] for name in Amounts._fields}
    tx.connection().execute(insert.on_conflict_do_update(index_elements=_KEY, set_=added), rows)
