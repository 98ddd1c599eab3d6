"""Adds records to the rollups, and takes them out."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, select

from app.core.db.statements import prepared_upsert, table_of
from app.core.db.transaction import Tx
from app.usage import cubes
from app.usage.amounts import OF_RECORD, RECORDS, ROLLUPS, Amounts
from app.usage.models import Rollup

LOCK = "usage rollups"
"""Held by whatever changes the rollups, the feed's positions or the quotas."""

Names = tuple[str | None, ...]
"""A value for each of `cubes.COLUMNS`."""

ENTRIES = select(RECORDS.id, RECORDS.created_at, *(RECORDS[name] for name in cubes.COLUMNS), *OF_RECORD)

_Place = tuple[int, Names]
_KEY = ("series", "start", "key")
_FIELDS = (*_KEY, *cubes.COLUMNS, *Amounts._fields)
_PLANS = [
    (
        # From names with a None after them, picks that None for each column that the cube does not keep.
        itemgetter(*(place if column in cube.columns else -1 for place, column in enumerate(cubes.COLUMNS))),
        [(cube.series(span), span) for span in cube.spans],
    )
    for cube in cubes.CUBES
]
_ADD = prepared_upsert(
    Rollup,
    lambda insert: insert.on_conflict_do_update(
        index_elements=_KEY, set_={name: ROLLUPS[name] + insert.excluded[name] for name in Amounts._fields}
    ),
)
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
    tx.run(_ADD, _rows(entries))


def subtract(tx: Tx, entries: Iterable[Entry]) -> None:
    """Drops the rows that this empties, and their names with them."""
    rows = _rows(entry._replace(amounts=Amounts.of(-amount for amount in entry.amounts)) for entry in entries)
    tx.run(_ADD, rows)
    tx.connection().execute(_DROP_IF_EMPTY, [{f"its_{name}": row[name] for name in _KEY} for row in rows])


def key_of(names: Names) -> str:
    return hashlib.blake2b(json.dumps(names).encode(), digest_size=12).hexdigest()


def _rows(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    alike = _summed(((quarter, names), amounts) for quarter, names, amounts in entries)
    rows = []
    for kept_of, every_series in _PLANS:
        # A busy second has many records for each row, so they are summed before anything else is done for one.
        by_quarter = _summed(((quarter, kept_of((*names, None))), sums) for (quarter, names), sums in alike.items())
        keys = {kept: key_of(kept) for _, kept in by_quarter}
        for series, span in every_series:
            by_span = _summed(((at - at % span, kept), sums) for (at, kept), sums in by_quarter.items())
            rows += [
                dict(zip(_FIELDS, (series, start, keys[kept], *kept, *sums), strict=True))
                for (start, kept), sums in by_span.items()
            ]
    return rows


def _summed(parts: Iterable[tuple[_Place, Sequence[int]]]) -> dict[_Place, Sequence[int]]:
    together = defaultdict(list)
    for place, amounts in parts:
        together[place].append(amounts)
    return {
        place: each[0] if len(each) == 1 else list(map(sum, zip(*each, strict=True)))
        for place, each in together.items()
    }
