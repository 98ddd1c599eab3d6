"""Sums settled records by group: whole spans from the rollups, and the rest from the records."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from operator import add, sub
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import BigInteger, Column, ColumnElement, Connection, bindparam, cast, func, select
from sqlalchemy.sql import visitors

from app.core.db.session import Session
from app.core.errors import Invalid
from app.usage import cubes, periods
from app.usage.amounts import (
    IS_SETTLED,
    NOTHING,
    OF_RECORD,
    RECORD_SUMS,
    RECORDS,
    ROLLUP_SUMS,
    ROLLUPS,
    Amounts,
    in_tail,
)

MOST_GROUPS = 100_000

Groups = dict[tuple[str | None, ...], Amounts]
"""By the day, if asked for, and then the columns."""

_Stretch = tuple[tuple[str, ...], datetime, datetime]
_Sums = dict[tuple[str | None, ...], Sequence[int]]
_Rows = Sequence[tuple[tuple[str | None, ...], Sequence[int]]]
_PIECES_OF_A_DAY = 5
"""Those at its end are also those at the next day's start."""
_FIRST_AND_LAST = select(*(select(pick(RECORDS.created_at)).scalar_subquery() for pick in (func.min, func.max)))


@dataclass(frozen=True)
class Question:
    where: Sequence[ColumnElement[bool]]
    """Conditions on the records' columns."""
    columns: Sequence[str]
    start: datetime | None
    end: datetime | None
    days_in: ZoneInfo | None


def answer(session: Session, question: Question) -> Groups:
    groups: Groups = {}
    with _snapshot(session.connection()) as connection:
        stretches = _stretches(connection, question)
        read, spans = _reader(connection, question)
        tails = _tails(connection, question, stretches) if stretches else []
        for (day, start, end), sums in zip(stretches, tails, strict=True):
            for piece, sign in cubes.cover(start, end, spans):
                _fold(sums, read(piece), add if sign > 0 else sub)
            groups.update((day + names, Amounts._make(amounts)) for names, amounts in sums.items() if any(amounts))
            sums.clear()
            if len(groups) > MOST_GROUPS:
                detail = f"The report has over {MOST_GROUPS:,} rows. Shorten the range, or group by less."
                raise Invalid("report_too_large", detail)
    return groups


def _fold(sums: _Sums, rows: _Rows, operation: Callable[[int, int], int]) -> None:
    for names, amounts in rows:
        sums[names] = list(map(operation, sums.get(names, NOTHING), amounts))


@contextmanager
def _snapshot(connection: Connection) -> Iterator[Connection]:
    """A record that is rolled up while we read must be seen on one side only."""
    on_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql("BEGIN" if on_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    try:
        yield connection
    finally:
        if not connection.invalidated:
            connection.exec_driver_sql("ROLLBACK")


def _stretches(connection: Connection, question: Question) -> list[_Stretch]:
    first, last = connection.execute(_FIRST_AND_LAST).one()
    if first is None:
        return []
    # With a day to spare, the ragged edges of an open range are empty.
    first, last = first - timedelta(days=1), last + timedelta(days=1)
    start, end = max(question.start or first, first), min(question.end or last, last)
    if start >= end:
        return []
    if question.days_in is None:
        return [((), start, end)]
    return [((day.isoformat(),), since, until) for day, since, until in periods.days(start, end, question.days_in)]


def _reader(connection: Connection, question: Question) -> tuple[Callable[[cubes.Piece], _Rows], Sequence[int]]:
    """What sums a piece by group, and the spans that it has rollups for."""
    filtered = {part.name for each in question.where for part in visitors.iterate(each) if isinstance(part, Column)}
    cube, width = cubes.smallest_with({*question.columns, *filtered}), len(question.columns)

    def sums(table: Any, amounts: Sequence[Any], time: Any, *where: Any) -> Any:
        keys = [table[name] for name in question.columns]
        within = (time >= bindparam("since"), time < bindparam("until"))
        whole = (cast(func.coalesce(amount, 0), BigInteger) for amount in amounts)
        return select(*keys, *whole).where(*within, *where).group_by(*keys)

    of_records = sums(RECORDS, RECORD_SUMS, RECORDS.created_at, RECORDS.position.is_not(None), *question.where)
    where = map(_on_rollups, question.where) if cube else ()
    of_rollups = sums(ROLLUPS, ROLLUP_SUMS, ROLLUPS.start, ROLLUPS.series == bindparam("series"), *where)

    @lru_cache(maxsize=_PIECES_OF_A_DAY)
    def read(piece: cubes.Piece) -> _Rows:
        span, since, until = piece
        if cube and span:
            bounds = {"since": cubes.floor(since, span), "until": cubes.floor(until, span)}
            rows = connection.execute(of_rollups, bounds | {"series": cube.series(span)})
        else:
            rows = connection.execute(of_records, {"since": since, "until": until})
        return [(row[:width], row[width:]) for row in rows.all()]

    return read, cube.spans if cube else ()


def _tails(connection: Connection, question: Question, stretches: list[_Stretch]) -> list[_Sums]:
    """For each stretch, the sums of its records that are not rolled up yet."""
    at, starts, width = RECORDS.created_at, [start for _, start, _ in stretches], len(question.columns)
    wanted = in_tail(IS_SETTLED, at >= starts[0], at < stretches[-1][2], *question.where)
    each = select(at, *(RECORDS[name] for name in question.columns), *OF_RECORD).where(wanted)
    tails: list[_Sums] = [{} for _ in stretches]
    for created_at, *row in connection.execute(each).all():
        _fold(tails[bisect_right(starts, created_at) - 1], [(tuple(row[:width]), Amounts.of(row[width:]))], add)
    return tails


def _on_rollups(condition: ColumnElement[bool]) -> Any:
    def counterpart(element: Any, **_: Any) -> Any:
        return ROLLUPS[element.name] if isinstance(element, Column) else None

    return visitors.replacement_traverse(condition, {}, counterpart)
