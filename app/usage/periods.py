"""The bounds of days and months in a time zone."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field


@cache
def _zone_names() -> set[str]:
    # "localtime" would differ from one replica to the next.
    return available_timezones() - {"localtime"}


def _known_zone(name: str) -> str:
    if name != "UTC" and name not in _zone_names():
        raise ValueError("this is not a time zone. Use an IANA name, such as Europe/Paris or UTC")
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone), Field(description="An IANA name, such as Europe/Paris.")]


def start_of(day: date, zone: ZoneInfo) -> datetime:
    """The first moment of the day, which is not 00:00 where the clocks skip midnight."""
    return datetime.combine(day, time(), zone).astimezone(UTC)


def bounds(moment: datetime, period: str, tz: str) -> tuple[datetime, datetime]:
    """The start and end of the `day` or `month` that holds `moment`."""
    zone = ZoneInfo(tz)
    first = moment.astimezone(zone).date()
    following = first + timedelta(days=1)
    if period == "month":
        first = first.replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
    return start_of(first, zone), start_of(following, zone)


def days(start: datetime, end: datetime, zone: ZoneInfo) -> Iterator[tuple[date, datetime, datetime]]:
    """Each day with its part of `[start, end)`."""
    day = start.astimezone(zone).date()
    while start < end:
        until = min(start_of(day + timedelta(days=1), zone), end)
        if start < until:
            yield day, start, until
            start = until
        day += timedelta(days=1)
