"""Usage reports, as JSON and CSV. Whole spans are summed from the rollups, and the rest from the records."""

import asyncio
import csv
import io
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import add, sub
from typing import Any, get_args
from zoneinfo import ZoneInfo

from sqlalchemy import BigInteger, Column, ColumnElement, Connection, Select, bindparam, cast, func, select
from sqlalchemy.sql import visitors
from sqlmodel import Session, col

from app.auth import teams
from app.auth.models import User
from app.auth.principal import Principal
from app.core.db import metadata_index
from app.core.db.database import Database
from app.core.db.lists import ListQuery, equal
from app.core.db.scans import in_slices
from app.core.db.statements import table_of
from app.core.errors import Invalid
from app.usage import periods, rollups
from app.usage.amounts import (
    IS_SETTLED,
    OF_RECORD,
    RECORD_SUMS,
    RECORDS,
    ROLLUP_SUMS,
    ROLLUPS,
    ZERO,
    Amounts,
    among,
    in_tail,
)
from app.usage.models import UsageRecord
from app.usage.schemas import Dimension, Usage, UsageGroup, UsagePart, UsageReport

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


_Groups = dict[tuple[str | None, ...], Amounts]
"""Keyed by the day, if it was asked for, and then by the grouped columns."""

_Interval = tuple[tuple[str, ...], datetime, datetime]
_Sums = dict[tuple[str | None, ...], Sequence[int]]
_Rows = Sequence[tuple[tuple[str | None, ...], Sequence[int]]]
_RANGES_PER_DAY = 5
"""A day has at most five ranges, and those at its end are reused for the next day's start."""
_MAX_RECORDS_BY_ID = 5_000
"""No rollup has metadata. A value with more records than this is summed by the database, over the whole range."""
_FIRST_AND_LAST = select(*(select(pick(RECORDS.created_at)).scalar_subquery() for pick in (func.min, func.max)))


def parse_dimensions(values: Sequence[str]) -> list[Dimension]:
    """Parses `group_by`, which may be repeated or comma-separated."""
    names = list(dict.fromkeys(name.strip() for value in values for name in value.split(",") if name.strip()))
    if not set(names) <= set(get_args(Dimension)):
        raise Invalid("invalid_group_by", f"`group_by` takes any of: {', '.join(get_args(Dimension))}.")
    return [known for name in names for known in get_args(Dimension) if known == name]


async def report(
    db: Database,
    principal: Principal,
    list_query: ListQuery,
    *,
    start: datetime | None,
    end: datetime | None,
    by: Sequence[Dimension],
    tz: str = "UTC",
    only: Mapping[str, str | None] | None = None,
    part: UsagePart | None = None,
) -> UsageReport:
    """`only` filters on model, agent, tool and billed_to."""
    principal.require("usage")
    zone = ZoneInfo(tz)
    start, end = _in_utc(start, zone), _in_utc(end, zone)
    if start and end and start > end:
        raise Invalid("invalid_range", "`from` is later than `to`. Swap them.")
    columns = [name for name in by if name != "day"]
    names: Sequence[str] = ["day", *columns] if "day" in by else columns

    def read(session: Session) -> _Groups:
        where = [
            principal.audits(UsageRecord),
            *replace(list_query, user=None, team=None).filters(UsageRecord),
            *_by_id(session, list_query),
            *equal(UsageRecord, **only or {}),
        ]
        ids = metadata_index.ids_if_few(table_of(UsageRecord), list_query.metadata, session, most=_MAX_RECORDS_BY_ID)
        return sum_groups(session, ReportQuery(where, columns, start, end, zone if "day" in by else None, ids=ids))

    def build(groups: _Groups) -> UsageReport:
        if part:
            groups = {key: kept for key, amounts in groups.items() if any(kept := amounts.only(part))}
        order = [names.index(name) for name in by]
        keys = sorted(groups, key=lambda key: [(not key[place], key[place] or "") for place in order])
        total = Amounts._make(map(sum, zip(ZERO, *groups.values(), strict=True)))
        return UsageReport(data=[_group(names, key, groups[key]) for key in keys], total=total.usage)

    return await asyncio.to_thread(build, await db.scan(read))


def _by_id(session: Session, list_query: ListQuery) -> list[Any]:
    """The user and team filters, by the ids that are indexed."""
    where = []
    if list_query.user is not None:
        where.append(RECORDS.user_id.in_(session.scalars(select(col(User.id)).filter_by(user=list_query.user)).all()))
    if list_query.team is not None:
        where.append(RECORDS.team_id.in_(teams.ids_named(session, list_query.team)))
    return where


def _group(names: Sequence[str], key: Sequence[str | None], amounts: Amounts) -> UsageGroup:
    fields = {name: value or None for name, value in zip(names, key, strict=True)} | amounts.usage_fields
    if "tool" in names:
        mean = round(amounts.tool_ms / amounts.timed_calls, 1) if amounts.timed_calls else None
        fields |= {"tool_errors": amounts.tool_errors, "tool_mean_ms": mean}
    return UsageGroup.model_validate(fields)


def to_json(report: UsageReport) -> str:
    """Group by group, so that in a thread it lets the event loop run."""
    groups = ",".join(group.model_dump_json(exclude_unset=True) for group in report.data)
    return f'{{"data":[{groups}],"total":{report.total.model_dump_json(exclude_unset=True)}}}'


def to_csv(report: UsageReport, by: Sequence[Dimension]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    columns = [*by, *Usage.model_fields, *(["tool_errors", "tool_mean_ms"] if "tool" in by else [])]
    writer.writerow(columns)
    for group in report.data:
        cells = group.model_dump(mode="json")
        writer.writerow([_as_text(cells[name]) if name in by else cells[name] for name in columns])
    return text.getvalue()


def _as_text(cell: str | None) -> str | None:
    """A spreadsheet would run a name such as `=cmd()` as a formula."""
    return f"'{cell}" if cell and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _in_utc(time: datetime | None, zone: ZoneInfo) -> datetime | None:
    try:
        return time and (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC)
    except OverflowError:
        raise Invalid("invalid_range", "That time is out of range. Use a year from 2 to 9998.") from None


@dataclass(frozen=True)
class ReportQuery:
    where: Sequence[ColumnElement[bool]]
    """Conditions on the records' columns."""
    columns: Sequence[str]
    start: datetime | None
    end: datetime | None
    days_in: ZoneInfo | None
    max_rows: int = 100_000
    ids: Select[Any] | None = None
    """If given, no other record can match, so only these are read."""


def sum_groups(session: Session, query: ReportQuery) -> _Groups:
    groups: _Groups = {}
    with _snapshot(session.connection()) as connection:
        intervals = _intervals(connection, query)
        read, spans = _range_reader(connection, query)
        singles = _sum_one_by_one(connection, query, intervals) if intervals else []
        for (day, start, end), sums in zip(intervals, singles, strict=True):
            for time_range, sign in rollups.cover(start, end, spans) if query.ids is None else ():
                _fold(sums, read(time_range), add if sign > 0 else sub)
            groups.update(
                (day + names, Amounts._make(amounts)) for names, amounts in in_slices(sums.items()) if any(amounts)
            )
            sums.clear()
            if len(groups) > query.max_rows:
                raise _too_large(query)
    return groups


def _too_large(query: ReportQuery) -> Invalid:
    return Invalid(
        "report_too_large", f"The report has over {query.max_rows:,} rows. Shorten the range, or group by less."
    )


def _fold(sums: _Sums, rows: _Rows, operation: Callable[[int, int], int]) -> None:
    for names, amounts in in_slices(rows):
        sums[names] = list(map(operation, sums.get(names, ZERO), amounts))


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


def _intervals(connection: Connection, query: ReportQuery) -> list[_Interval]:
    first, last = connection.execute(_FIRST_AND_LAST).one()
    if first is None:
        return []
    # With a day's margin, the ends of an open range need no records summed.
    first, last = first - timedelta(days=1), last + timedelta(days=1)
    start, end = max(query.start or first, first), min(query.end or last, last)
    if start >= end:
        return []
    if query.days_in is None:
        return [((), start, end)]
    return [((day.isoformat(),), since, until) for day, since, until in periods.days(start, end, query.days_in)]


def _range_reader(
    connection: Connection, query: ReportQuery
) -> tuple[Callable[[rollups.SpanRange], _Rows], Sequence[int]]:
    """Returns a function that sums a range by group, and the spans that it has rollups for."""
    filtered = {part.name for each in query.where for part in visitors.iterate(each) if isinstance(part, Column)}
    cube, width = rollups.smallest_cube_with({*query.columns, *filtered}), len(query.columns)

    max_read = 2 * query.max_rows  # A range may be wider than the report, and have its ends subtracted.

    def sums(table: Any, amounts: Sequence[Any], time: Any, *where: Any) -> Any:
        keys = [table[name] for name in query.columns]
        within = (time >= bindparam("since"), time < bindparam("until"))
        whole = (cast(func.coalesce(amount, 0), BigInteger) for amount in amounts)
        return select(*keys, *whole).where(*within, *where).group_by(*keys).limit(max_read + 1)

    of_records = sums(RECORDS, RECORD_SUMS, RECORDS.created_at, RECORDS.position.is_not(None), *query.where)
    where = map(_on_rollups, query.where) if cube else ()
    of_rollups = sums(ROLLUPS, ROLLUP_SUMS, ROLLUPS.start, ROLLUPS.series == bindparam("series"), *where)

    @lru_cache(maxsize=_RANGES_PER_DAY)
    def read(time_range: rollups.SpanRange) -> _Rows:
        span, since, until = time_range
        if cube and span:
            bounds = {"since": rollups.floor(since, span), "until": rollups.floor(until, span)}
            rows = connection.execute(of_rollups, bounds | {"series": cube.series(span)})
        else:
            rows = connection.execute(of_records, {"since": since, "until": until})
        if len(found := rows.all()) > max_read:
            raise _too_large(query)
        return [(row[:width], row[width:]) for row in in_slices(found)]

    return read, cube.spans if cube else ()


def _sum_one_by_one(connection: Connection, query: ReportQuery, intervals: list[_Interval]) -> list[_Sums]:
    """For each interval, the sums of its records in `query.ids`, or else of those that are not rolled up yet."""
    at, starts, width = RECORDS.created_at, [start for _, start, _ in intervals], len(query.columns)
    conditions = IS_SETTLED, at >= starts[0], at < intervals[-1][2], *query.where
    wanted = in_tail(*conditions) if query.ids is None else among(query.ids, *conditions)
    each = select(at, *(RECORDS[name] for name in query.columns), *OF_RECORD).where(wanted)
    sums: list[_Sums] = [{} for _ in intervals]
    for created_at, *row in in_slices(connection.execute(each).all()):
        _fold(sums[bisect_right(starts, created_at) - 1], [(tuple(row[:width]), Amounts.of(row[width:]))], add)
    return sums


def _on_rollups(condition: ColumnElement[bool]) -> Any:
    def counterpart(element: Any, **_: Any) -> Any:
        return ROLLUPS[element.name] if isinstance(element, Column) else None

    return visitors.replacement_traverse(condition, {}, counterpart)
