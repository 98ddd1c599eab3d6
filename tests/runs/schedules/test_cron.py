from datetime import datetime

import pytest

from app.core.errors import Invalid
from app.runs.schedules.ticks import next_tick


@pytest.mark.parametrize(
    ("expression", "tz", "times"),
    [
        ("0 9 * * 1-5", "Asia/Kathmandu", ["2026-12-25T03:15", "2026-12-28T03:15"]),
        ("@daily", "Europe/Paris", ["2026-03-28T12:00", "2026-03-28T23:00", "2026-03-29T22:00"]),
        ("0 0 L * *", "UTC", ["2028-02-01T00:00", "2028-02-29T00:00"]),
        # A time that the clocks skip comes as soon as they have.
        ("30 2 * * *", "America/New_York", ["2026-03-07T07:30", "2026-03-08T07:00", "2026-03-09T06:30"]),
        # A time that they repeat comes once, even when asked between the two.
        ("30 1 * * *", "America/New_York", ["2026-10-31T05:30", "2026-11-01T05:30", "2026-11-02T06:30"]),
        ("30 1 * * *", "America/New_York", ["2026-11-01T06:10", "2026-11-02T06:30"]),
        ("0 * * * *", "America/New_York", ["2026-11-01T04:00", "2026-11-01T05:00", "2026-11-01T06:00"]),
    ],
)
def test_ticks_follow_the_zones_clock(expression, tz, times):
    moments = [datetime.fromisoformat(f"{time}Z") for time in times]

    assert [next_tick(expression, tz, moment) for moment in moments[:-1]] == moments[1:]


@pytest.mark.parametrize("expression", ["daily", "* * * * * *", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "² * * * *"])
def test_a_bad_expression_is_explained(expression):
    with pytest.raises(Invalid, match="day of week, as in"):
        next_tick(expression, "UTC", datetime.fromisoformat("2026-01-01T00:00Z"))
