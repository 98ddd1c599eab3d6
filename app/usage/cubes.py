"""Which rollups are kept, and how a range of time is covered with them.

Names, columns and spans are a stored format: a change needs a migration that builds the series from the records.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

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

# Smallest first. By the quarter, those kept by the hour would have nearly as many rows as there are records.
CUBES = (
    TOTAL,
    TEAM,
    *(Cube(column, (column,), (DAY, QUARTER)) for column in _DETAIL),
    Cube("team model", (*_TEAM, "model"), (DAY, HOUR)),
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


class Piece(NamedTuple):
    span: int | None
    """None for a ragged edge, which only records can answer."""
    since: datetime
    until: datetime


def cover(start: datetime, end: datetime, spans: Sequence[int]) -> Iterator[tuple[Piece, int]]:
    """Pieces whose sums, each times its sign, add up to those of `[start, end)`.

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


def _between(start: datetime, end: datetime, span: int | None) -> Iterator[tuple[Piece, int]]:
    if start != end:
        yield Piece(span, min(start, end), max(start, end)), 1 if start < end else -1
