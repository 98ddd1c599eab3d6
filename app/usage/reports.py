"""Usage reports, as JSON and CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast, get_args
from zoneinfo import ZoneInfo

from sqlmodel import select

from app.auth.models import Team, User
from app.auth.principal import Principal
from app.core.db.listing import Listing, equal
from app.core.db.session import Session
from app.core.errors import Invalid
from app.core.runtime import Runtime
from app.usage import summing
from app.usage.amounts import NOTHING, RECORDS, Amounts
from app.usage.models import UsageRecord
from app.usage.schemas import Dimension, Usage, UsageGroup, UsageReport

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def parse_dimensions(values: Sequence[str]) -> list[Dimension]:
    """Takes them repeated or comma-separated."""
    names = list(dict.fromkeys(name.strip() for value in values for name in value.split(",") if name.strip()))
    if not set(names) <= set(get_args(Dimension)):
        raise Invalid("invalid_group_by", f"`group_by` takes any of: {', '.join(get_args(Dimension))}.")
    return cast(list[Dimension], names)


async def report(
    rt: Runtime,
    principal: Principal,
    listing: Listing,
    *,
    start: datetime | None,
    end: datetime | None,
    by: Sequence[Dimension],
    tz: str = "UTC",
    only: Mapping[str, str | None] | None = None,
) -> UsageReport:
    """`only` filters on model, agent and tool."""
    principal.require("usage")
    zone = ZoneInfo(tz)
    start, end = _in_utc(start, zone), _in_utc(end, zone)
    if start and end and start > end:
        raise Invalid("invalid_range", "`from` is later than `to`. Swap them.")
    columns = [name for name in by if name != "day"]
    names: Sequence[str] = ["day", *columns] if "day" in by else columns

    def query(session: Session) -> UsageReport:
        where = [
            principal.audits(UsageRecord),
            *replace(listing, user=None, team=None).filters(UsageRecord),
            *_by_id(session, listing),
            *equal(UsageRecord, **only or {}),
        ]
        groups = summing.answer(session, summing.Question(where, columns, start, end, zone if "day" in by else None))
        order = [names.index(name) for name in by]
        keys = sorted(groups, key=lambda key: [(not key[place], key[place] or "") for place in order])
        total = Amounts._make(map(sum, zip(NOTHING, *groups.values(), strict=True)))
        return UsageReport(data=[_group(names, key, groups[key]) for key in keys], total=total.usage)

    return await rt.db.scan(query)


def _by_id(session: Session, listing: Listing) -> list[Any]:
    """The user and team filters, by the ids that are indexed."""
    where = []
    if listing.user is not None:
        where.append(RECORDS.user_id.in_(session.exec(select(User.id).where(User.user == listing.user)).all()))
    if listing.team is not None:
        where.append(RECORDS.team_id.in_(session.exec(select(Team.id).where(Team.name == listing.team)).all()))
    return where


def _group(names: Sequence[str], key: Sequence[str | None], amounts: Amounts) -> UsageGroup:
    fields = {name: value or None for name, value in zip(names, key, strict=True)} | amounts.usage_fields
    if "tool" in names:
        mean = round(amounts.tool_ms / amounts.timed_calls, 1) if amounts.timed_calls else None
        fields |= {"tool_errors": amounts.tool_errors, "tool_mean_ms": mean}
    return UsageGroup.model_validate(fields)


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
