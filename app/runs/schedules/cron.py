from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from app.core.errors import Invalid

_SHORT_FORMS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def next_tick(expression: str, tz: str, after: datetime) -> datetime:
    fields = _SHORT_FORMS.get(expression.lower(), expression)
    if len(fields.split()) != 5:
        raise _invalid("It must have five fields")
    try:
        ticks = (tick.astimezone(UTC) for tick in CronSim(fields, after.astimezone(ZoneInfo(tz))))
        # In an hour that the clocks repeat, the next time on the wall may have passed once already.
        return next(tick for tick in ticks if tick > after)
    except (CronSimError, ValueError) as error:
        raise _invalid(str(error)) from None
    except StopIteration:
        raise _invalid("No date matches it") from None


def _invalid(why: str) -> Invalid:
    return Invalid(
        "invalid_cron",
        f"`cron` cannot be used. {why}. Write minute, hour, day of month, month and day of week, as in `30 9 * * 1-5`.",
    )
