"""Rollups: sums of usage records by span of time. Which are kept, how they cover a range, and how they change.

The cubes' names, columns and spans are a stored format: a change needs a migration that rebuilds them from the records.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Text, bindparam, cast, delete, func, select

from app.core.db import precompiled
from app.core.db.statements import build_upsert, table_of
from app.core.db.transaction import Transaction
from app.usage.amounts import OF_RECORD, RECORD_SUMS, RECORDS, ROLLUPS, Amounts
from app.usage.models import Rollup

QUARTER, HOUR, DAY = 900, 3600, 86_400
"""Spans, counted from the epoch. Every time zone's days begin on a quarter of an hour."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TEAM = ("team_id", "team")
_USER = (*_TEAM, "user_id", "user")
_DETAIL = ("model", "agent", "tool")

GROUP_COLUMNS = (*_USER, *_DETAIL, "billed_to")


@dataclass(frozen=True)
class Cube:
    """A set of columns that usage is summed by. It has one series of rollups for each span."""

    name: str
    own_columns: tuple[str, ...]
    spans: tuple[int, ...]
    """Longest first."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Every cube keeps who paid. That adds rows only where a team's own key was used."""
        return (*self.own_columns, "billed_to")

    def series(self, span: int) -> str:
        return f"{self.name}/{span}"


TOTAL = Cube("total", (), (DAY, QUARTER))
TEAM = Cube("team", _TEAM, (DAY, QUARTER))
USER = Cube("user", _USER, (DAY, QUARTER))

# Smallest first. By the quarter, those kept by the hour would have nearly as many rows as there are records.
CUBES = (
    TOTAL,
    TEAM,
    *(Cube(column, (column,), (DAY, QUARTER)) for column in _DETAIL),
    Cube("team model", (*_TEAM, "model"), (DAY, HOUR)),
    USER,
    Cube("team detail", (*_TEAM, *_DETAIL), (DAY, HOUR)),
    Cube("user detail", (*_USER, *_DETAIL), (DAY, HOUR)),
)


def smallest_cube_with(columns: Set[str]) -> Cube | None:
    return next((cube for cube in CUBES if columns <= set(cube.columns)), None)


def floor(moment: datetime, span: int) -> int:
    return (moment - _EPOCH) // timedelta(seconds=span) * span


def ceiling(moment: datetime, span: int) -> int:
    return -((_EPOCH - moment) // timedelta(seconds=span)) * span


class SpanRange(NamedTuple):
    span: int | None
    """None for a range that no rollup covers exactly, which is summed from the records."""
    since: datetime
    until: datetime


def cover(start: datetime, end: datetime, spans: Sequence[int]) -> Iterator[tuple[SpanRange, int]]:
    """Ranges whose sums, each times its sign, add up to those of `[start, end)`.

    Each end moves to the nearest edge of a longer span, and the difference is added or taken away. So a day in New
    York is a day in UTC, less its first five hours, plus the five that the next day in New York will take away.
    """
    finer = None
    for span in reversed(spans):
        if end - start <= timedelta(seconds=span / 2):
            break
        first, last = _nearest(start, span), _nearest(end, span)
        yield from _between(start, first, finer)
        yield from _between(last, end, finer)
        start, end, finer = first, last, span
    yield from _between(start, end, finer)


def _nearest(moment: datetime, span: int) -> datetime:
    return _EPOCH + timedelta(seconds=floor(moment + timedelta(seconds=span / 2), span))


def _between(start: datetime, end: datetime, span: int | None) -> Iterator[tuple[SpanRange, int]]:
    if start != end:
        yield SpanRange(span, min(start, end), max(start, end)), 1 if start < end else -1


LOCK = "usage rollups"
"""Held by whatever changes the rollups, the feed's positions or the quotas."""

_Names = tuple[str | None, ...]
"""A value for each of `GROUP_COLUMNS`."""

RECORD_ROWS = select(RECORDS.id, RECORDS.created_at, *(RECORDS[name] for name in GROUP_COLUMNS), *OF_RECORD)
_MINUTE = func.substr(cast(RECORDS.created_at, Text), 1, len("2026-01-01 00:00"))
_GROUPS = [RECORDS[name] for name in GROUP_COLUMNS]
SUMS_BY_MINUTE = select(func.count(), func.min(RECORDS.created_at), *_GROUPS, *RECORD_SUMS).group_by(_MINUTE, *_GROUPS)
"""Rows of the same shape, each for all the records that would go into the same rollups."""

_RowKey = tuple[int, _Names]
_KEY = ("series", "start", "key")
_FIELDS = (*_KEY, *GROUP_COLUMNS, *Amounts._fields)
_PLANS = [
    (
        # From names with a None after them, picks that None for each column that the cube does not keep.
        itemgetter(*(place if column in cube.columns else -1 for place, column in enumerate(GROUP_COLUMNS))),
        [(cube.series(span), span) for span in cube.spans],
    )
    for cube in CUBES
]
_ADD = build_upsert(
    Rollup,
    lambda insert: insert.on_conflict_do_update(
        index_elements=_KEY, set_={name: ROLLUPS[name] + insert.excluded[name] for name in Amounts._fields}
    ),
)
_DROP_IF_EMPTY = delete(table_of(Rollup)).where(
    *(ROLLUPS[name] == bindparam(f"its_{name}") for name in _KEY), ROLLUPS.model_requests + ROLLUPS.tool_calls == 0
)


class RollupInput(NamedTuple):
    """A record, as the rollups see it."""

    quarter: int
    names: _Names
    amounts: Amounts

    @classmethod
    def of(cls, row: Sequence[Any]) -> "RollupInput":
        """From a row of `RECORD_ROWS`."""
        amounts_at = 2 + len(GROUP_COLUMNS)
        return cls(floor(row[1], QUARTER), tuple(row[2:amounts_at]), Amounts.of(row[amounts_at:]))


def add(tx: Transaction, entries: Iterable[RollupInput]) -> None:
    precompiled.execute_many(tx, _ADD(tx), _rows(entries))


def subtract(tx: Transaction, entries: Iterable[RollupInput]) -> None:
    """Also deletes the rows that this empties, so that their names are gone."""
    rows = _rows(entry._replace(amounts=Amounts.of(-amount for amount in entry.amounts)) for entry in entries)
    tx.execute(_ADD(tx), rows)
    tx.execute(_DROP_IF_EMPTY, [{f"its_{name}": row[name] for name in _KEY} for row in rows])


def key_of(names: _Names) -> str:
    """The keys of version 1 had no `billed_to`, and all of its rows are the deployment's."""
    names = names[:-1] if names[-1] == "deployment" else names
    return hashlib.blake2b(json.dumps(names).encode(), digest_size=12).hexdigest()


def _rows(entries: Iterable[RollupInput]) -> list[dict[str, Any]]:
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


def _summed(parts: Iterable[tuple[_RowKey, Sequence[int]]]) -> dict[_RowKey, Sequence[int]]:
    together = defaultdict(list)
    for place, amounts in parts:
        together[place].append(amounts)
    return {
        place: each[0] if len(each) == 1 else list(map(sum, zip(*each, strict=True)))
        for place, each in together.items()
    }
