import csv
import io
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import cast, get_args

from sqlalchemy import select
from sqlmodel import Session, col

from app.auth.principal import Principal
from app.core.db.listing import Listing
from app.core.db.statements import table_of
from app.core.errors import Invalid
from app.core.runtime import Runtime
from app.usage import meter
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
) -> UsageReport:
    principal.require("usage")
    start, end = _in_utc(start), _in_utc(end)
    if start and end and start > end:
        raise Invalid("invalid_range", "`from` is later than `to`. Swap them.")
    at = col(UsageRecord.created_at)
    where = [
        principal.audits(UsageRecord),
        meter.IS_SETTLED,
        *listing.filters(UsageRecord),
        *([at >= start] if start else []),
        *([at < end] if end else []),
    ]
    keys = [table_of(UsageRecord).c[name] for name in by]
    sums = select(*keys, *meter.SUMS).where(*where).group_by(*keys).order_by(*(key.nulls_last() for key in keys))

    def query(session: Session) -> UsageReport:
        rows = session.connection().execute(sums).all()
        amounts = [row[len(by) :] for row in rows]
        total = [sum(row[index] or 0 for row in amounts) for index in range(len(meter.SUMS))]
        groups = [
            UsageGroup(**dict(zip(by, row, strict=False)), **dict(meter.from_sums(row[len(by) :]))) for row in rows
        ]
        return UsageReport(data=groups, total=meter.from_sums(total))

    return await rt.db.scan(query)


def to_csv(report: UsageReport, by: Sequence[Dimension]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    columns = [*by, *Usage.model_fields]
    writer.writerow(columns)
    for group in report.data:
        cells = group.model_dump(mode="json")
        writer.writerow([_as_text(cells[name]) if name in by else cells[name] for name in columns])
    return text.getvalue()


def _as_text(cell: str | None) -> str | None:
    """A spreadsheet would run a name such as `=cmd()` as a formula."""
    return f"'{cell}" if cell and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _in_utc(time: datetime | None) -> datetime | None:
    try:
        return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except OverflowError:
        raise Invalid("invalid_range", "That time is out of range. Use a year from 2 to 9998.") from None
