import asyncio
import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import delete, insert, select

from app.core.db.models import MetadataEntry
from app.core.db.statements import table_of
from app.core.errors import Invalid
from app.usage import erasure, feed, periods, reports, rollups
from app.usage.models import Rollup, UsageRecord
from tests.usage.helpers import owner_of, set_quota, store

# Clocks change at 02:00 or at midnight, by an hour or by half, on days within these weeks.
ZONES = ["UTC", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Chatham", "America/Santiago"]
WEEKS = [datetime(2026, month, day, tzinfo=UTC) for month, day in ((3, 6), (4, 2), (9, 4))]
GROUPINGS = [
    "day",
    "day,model",
    "user",
    "day,team",
    "agent",
    "day,tool",
    "team,model,agent",
    "day,user,tool",
    "day,team,model",
]


def some_moment(dice):
    """Often on the very edge of a quarter of an hour."""
    quarter = dice.choice(WEEKS) + timedelta(minutes=15 * dice.randrange(5 * 96))
    return quarter + timedelta(microseconds=dice.choice([0, -1, dice.randrange(900_000_000)]))


def some_record(dice):
    shared = {"created_at": some_moment(dice), "agent": dice.choice([None, "scout"]), "meta": {"k": dice.choice("xy")}}
    if dice.random() < 0.4:
        return shared | {"call_id": "call_1", "tool": dice.choice(["a.read", "a.write"])}
    cost = dice.choice([None, dice.randrange(10**13)])
    return shared | {"model": dice.choice(["m1", "m2"]), "input_tokens": dice.randrange(1000), "cost_pico_usd": cost}


def summed_by_hand(records, by, zone):
    sums = Counter()
    for record in records:
        names = record | {"day": record["created_at"].astimezone(zone).date().isoformat()}
        key = tuple(names.get(name) for name in by)
        sums[key, "model_requests" if "model" in record else "tool_calls"] += 1
        sums[key, "input_tokens"] += record.get("input_tokens", 0)
        sums[key, "cost_usd"] += Decimal(record.get("cost_pico_usd") or 0) / 10**12
    return +sums


def reported(rows, by):
    amounts = ("model_requests", "tool_calls", "input_tokens", "cost_usd")
    return +Counter({(tuple(map(row.get, by)), name): Decimal(row[name] or 0) for row in rows for name in amounts})


async def test_reports_equal_the_records_in_any_zone_range_and_grouping(deployment):
    service, dice, records = await deployment.start(worker=False), random.Random(5), []
    people = [service.admin.as_user(name, team) for name, team in (("ann", "red"), ("bo", "red"), ("cy", None))]
    for stays_in_the_tail in (False, False, True):
        for person in people:
            owner, batch = await owner_of(service, person), [some_record(dice) for _ in range(120)]
            await store(service, owner, *batch)
            records += [record | owner.columns for record in batch]
        if not stays_in_the_tail:
            await feed.catch_up(service.services.db)
    # As if `y` had too many records to read by id.
    entries = [{"table_name": "usage_records", "key": "k", "value": "y", "row_id": str(n)} for n in range(5_001)]
    await service.services.db.write(lambda tx: tx.connection().execute(insert(MetadataEntry), entries), lock=())
    readers = [
        (service.admin, {}, lambda record: True),
        (service.admin, {}, lambda record: True),
        (service.admin, {"team": "red"}, lambda record: record["team"] == "red"),
        (service.admin, {"user": "bo", "model": "m1"}, lambda r: (r["user"], r.get("model")) == ("bo", "m1")),
        (service.admin, {"metadata[k]": "x"}, lambda record: record["meta"]["k"] == "x"),
        (service.admin, {"metadata[k]": "y"}, lambda record: record["meta"]["k"] == "y"),
        (people[1], {"metadata[k]": "x"}, lambda record: (record["user"], record["meta"]["k"]) == ("bo", "x")),
        (people[0], {}, lambda record: record["user"] == "ann"),
    ]

    for turn in range(72):
        tz, by, (reader, filters, wanted) = ZONES[turn % 6], dice.choice(GROUPINGS), dice.choice(readers)
        start, end = sorted(some_moment(dice) for _ in range(2))
        span = {"from": start.isoformat(), "to": end.isoformat()}
        rows = await reader.list("/v1/usage", group_by=by, tz=tz, **span, **filters)

        within = [record for record in records if start <= record["created_at"] < end and wanted(record)]
        assert reported(rows, by.split(",")) == summed_by_hand(within, by.split(","), ZoneInfo(tz)), (tz, by, span)

    for tz in ZONES:
        rows = await service.admin.list("/v1/usage", tz=tz)
        assert reported(rows, ["day"]) == summed_by_hand(records, ["day"], ZoneInfo(tz))


async def test_whole_days_are_read_from_the_rollups(service, user):
    owner, noon = await owner_of(service, user), datetime.now(UTC).replace(hour=12) - timedelta(days=2)
    await store(service, owner, *({"model": "m", "created_at": noon + timedelta(days=step)} for step in (-1, 0, 1)))
    await feed.catch_up(service.services.db)

    middle = delete(UsageRecord).where(UsageRecord.user_id == owner.user_id, UsageRecord.created_at == noon)
    await service.services.db.write(lambda tx: tx.exec(middle), lock=owner.user_id)

    assert [row["model_requests"] for row in await user.list("/v1/usage", tz="Asia/Kathmandu")] == [1, 1, 1]


async def test_a_record_that_is_rolled_up_during_a_report_is_counted_once(service, user):
    owner = await owner_of(service, user)
    for count in range(1, 9):
        await store(service, owner, {"model": "m"})

        reports = [user.get("/v1/usage") for _ in range(3)]
        *reports, _, _ = await asyncio.gather(
            *reports, feed.catch_up(service.services.db), user.get("/v1/usage/records")
        )

        assert {report["total"]["model_requests"] for report in reports} == {count}


async def test_a_bare_date_is_in_the_reports_zone(service, user):
    evening = datetime(2026, 12, 1, 18, 15, tzinfo=UTC)
    moments = (evening - timedelta(microseconds=1), evening)
    await store(service, await owner_of(service, user), *({"model": "m", "created_at": at} for at in moments))

    rows = await user.list("/v1/usage", tz="Asia/Kathmandu", **{"from": "2026-12-02"})

    assert [(row["day"], row["model_requests"]) for row in rows] == [("2026-12-02", 1)]


async def test_tool_rows_have_errors_and_latency(service, user):
    endings = (("succeeded", 10), ("failed", 25), ("unknown", None))
    calls = [{"call_id": "call_1", "tool": "a.b", "outcome": outcome, "duration_ms": ms} for outcome, ms in endings]
    await store(service, await owner_of(service, user), *calls)
    await feed.catch_up(service.services.db)

    report = await user.get("/v1/usage", group_by="tool")

    assert [(row["tool_calls"], row["tool_errors"], row["tool_mean_ms"]) for row in report["data"]] == [(3, 2, 17.5)]
    assert "tool_errors" not in report["total"]


@pytest.mark.parametrize("tz", ["Mars/Olympus", "../../etc/passwd", "", "localtime"])
async def test_an_unknown_zone_is_refused(user, tz):
    assert "IANA" in str(await user.get("/v1/usage", tz=tz, expect=422))


async def test_a_report_with_too_many_rows_is_refused(service, user):
    owner = await owner_of(service, user)
    await store(service, owner, {"model": "one"}, {"model": "two"})

    def report(*columns):
        query = reports.ReportQuery([UsageRecord.user_id == owner.user_id], columns, None, None, None, max_rows=1)
        return service.services.db.scan(lambda session: reports.sum_groups(session, query))

    with pytest.raises(Invalid) as refused:
        await report("model")
    assert (refused.value.status, refused.value.code) == (422, "report_too_large")
    assert len(await report()) == 1


async def test_amounts_outlive_an_erasure_and_text_does_not(service, admin):
    team = admin.as_user().name
    user, colleague = admin.as_user(team=team), admin.as_user(team=team)
    owner, services = await owner_of(service, user), service.services
    private = {"agent": f"{user.name}'s agent", "meta": {"who": user.name}}
    records = [private | {"model": "m", "cost_pico_usd": 5 * 10**11}, private | {"call_id": "c", "tool": user.name}]
    await store(service, owner, *records, *records)
    await store(service, await owner_of(service, colleague), {"call_id": "c", "tool": "shared.tool"})
    await feed.catch_up(services.db)
    await store(service, owner, *records)
    await set_quota(admin, "tool_calls", 1, user=user.name)
    before = (await admin.get("/v1/usage", team=team))["total"]

    await erasure.anonymize_user(services, owner.user_id, batch_size=2)

    fed = await admin.list("/v1/usage/records", team=team)
    report = await admin.get("/v1/usage", team=team, group_by="user,agent,tool")
    assert report["total"] == before
    assert [(row["user"], row["agent"], row["tool"], row["cost_usd"]) for row in report["data"]] == [
        (colleague.name, None, "shared.tool", None),
        (None, None, None, "1.5"),
    ]
    assert Counter(record["user"] for record in fed) == {None: 6, colleague.name: 1}
    assert await admin.list("/v1/quotas", user=user.name) == []
    for table in (Rollup, UsageRecord):
        rows = await services.db.scan(lambda session, table=table: session.exec(select(table_of(table))).all())
        assert user.name not in str(rows)


def test_a_local_day_shares_its_edges_with_its_neighbours():
    zone, spans = ZoneInfo("Asia/Kathmandu"), (rollups.DAY, rollups.HOUR)
    week = periods.days(*(periods.start_of(date(2026, 3, day), zone) for day in (1, 8)), zone)

    pieces = {piece for _, start, end in week for piece, _ in rollups.cover(start, end, spans)}

    assert Counter((span, until - since) for span, since, until in pieces) == {
        (rollups.DAY, timedelta(days=1)): 7,
        (rollups.HOUR, timedelta(hours=6)): 8,
        (None, timedelta(minutes=15)): 8,
    }
