"""Which rollups are kept, and how a range of time is covered with them.

Names, columns and spans are a stored format: a change needs a migration that builds the series from the records.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

QUARTER, HOUR, DAY = 900, 3600, 86_400
"""Spans, counted from the epoch. Every time zone's days begin on a quarter of an hour."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TEAM = ("team_id", "team")
_USER = (*_TEAM, "user_id", "user")
_DETAIL = ("model", "agent", "tool")

COLUMNS = (*_USER, *_DETAIL)


@dataclass(frozen=True)
class Cube:
    name: str
    columns: tuple[str, ...]
    spans: tuple[int, ...]
    """Longest first."""

    def series(self, span: int) -> str:
        return f"{self.name}/{span}"


TOTAL = Cube("total", (), (DAY, QUARTER))
TEAM = Cube("team", _TEAM, (DAY, QUARTER))
USER = Cube("user", _USER, (DAY, QUARTER))

# Smallest first. By the quarter, the last two would have nearly as many rows as there are records.
CUBES = (
    TOTAL,
    TEAM,
    *(Cube(column, (column,), (DAY, QUARTER)) for column in _DETAIL),
    USER,
    Cube("team detail", (*_TEAM, *_DETAIL), (DAY, HOUR)),
    Cube("user detail", COLUMNS, (DAY, HOUR)),
)


def smallest_with(columns: Set[str]) -> Cube | None:
    return next((cube for cube in CUBES if columns <= set(cube.columns)), None)


def floor(moment: datetime, span: int) -> int:
    return (moment - _EPOCH) // timedelta(seconds=span) * span


def ceiling(moment: datetime, span: int) -> int:
    return -((_EPOCH - moment) // timedelta(seconds=span)) * span


def cover(start: datetime, end: datetime, spans: Sequence[int]) -> Iterator[tuple[int | None, datetime, datetime]]:
    """Cuts `[start, end)` into runs of whole spans. A ragged edge, which only records can answer, has no span."""
    if start >= end:
        return
    for index, span in enumerate(spans):
        first, last = (_EPOCH + timedelta(seconds=at) for at in (ceiling(start, span), floor(end, span)))
        if first < last:
            yield from cover(start, first, spans[index + 1 :])
            yield span, first, last
            yield from cover(last, end, spans[index + 1 :])
            return
    yield None, start, end
