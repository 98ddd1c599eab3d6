import asyncio
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import Engine, event

from app.agent.prompt import Tokens
from app.core.ids import new_id
from app.usage import feed, meter, periods, quotas
from app.usage.meter import Charge
from app.usage.models import UsageRecord
from app.work.events import Source
from tests.providers import MODELS, Call, Say
from tests.support.databases import needs_postgres
from tests.support.waiting import until
from tests.usage.helpers import owner_of, set_quota, store


@pytest.fixture
def team():
    return new_id("acme")


async def test_a_run_stops_at_the_quota_and_goes_again_when_it_is_raised(admin, user, stranger, model):
    model.respond = lambda request: Say("Hi.")
    await user.run()
    quota = await set_quota(admin, "tokens", 200, user=user.name)

    crossing, refused = await user.run(), await user.run()

    assert (quota["used"], quota["remaining"], crossing["status"]) == ("120", "80", "completed")
    assert (refused["error"]["code"], len(model.requests)) == ("quota_exceeded", 2)
    assert all(text in refused["error"]["detail"] for text in ("200 tokens a month", quota["id"], quota["resets_at"]))
    assert (await stranger.run())["status"] == "completed"
    await admin.patch(f"/v1/quotas/{quota['id']}", {"limit": 300})
    assert (await user.run())["status"] == "completed"


async def test_a_model_with_no_price_cannot_get_round_a_cost_quota(admin, user, model):
    model.respond = lambda request: Say("Hi.")
    await set_quota(admin, "cost_usd", "5.50", user=user.name)

    unpriced, priced = await user.run(model=MODELS["openai-chat"]), await user.run()

    [quota] = await user.list("/v1/quotas")
    assert unpriced["error"]["code"] == "unpriced_model"
    assert (quota["limit"], quota["used"], quota["held"]) == ("5.5", priced["usage"]["cost_usd"], "0")


async def fifty_runs_share_a_remainder(admins, model, **subject):
    """Each request costs 120 tokens, so the ninth crosses the limit."""
    model.respond = lambda request: Say("Hi.")
    quota = await set_quota(admins[0], "tokens", 1000, **subject)
    people = [admins[index % len(admins)].as_user(team=subject.get("team")) for index in range(10)]

    runs = await asyncio.gather(*(person.run(model_settings={"max_tokens": 200}) for person in people * 5))

    assert [run["error"]["code"] for run in runs if run["status"] != "completed"] == ["quota_exceeded"] * 41
    # A request that broke off before it arrived is charged an estimate, so the sum may be a little over 1,080.
    charged = sum(run["usage"]["input_tokens"] + run["usage"]["output_tokens"] for run in runs)
    assert (len(model.requests), (await admins[0].get(f"/v1/quotas/{quota['id']}"))["used"]) == (9, str(charged))
    assert 1080 <= charged < 1000 + 120


async def test_fifty_runs_at_once_overshoot_by_less_than_one_request(admin, model, team):
    await fifty_runs_share_a_remainder([admin], model, team=team)


@needs_postgres
async def test_two_replicas_share_one_remainder(deployment, model, vendor):
    admins = [(await deployment.start()).admin for _ in range(2)]
    await fifty_runs_share_a_remainder(admins, model, level="deployment")
    people = [admins[index % 2].as_user(team="acme") for index in range(6)]
    await asyncio.gather(*(person.connect(vendor.url) for person in people))
    await set_quota(admins[0], "tool_calls", 7, team="acme")

    await asyncio.gather(*(person.call("notes.read_note", {"key": "a"}) for person in people * 5))

    assert len(vendor.calls) == 7


@needs_postgres
async def test_admission_is_right_without_the_hinted_locks(service, admin, team):
    owners = [await owner_of(service, admin.as_user(team=team)) for _ in range(12)]
    await set_quota(admin, "tool_calls", 1, team=team)

    def admit(owner):
        return service.services.db.write(
            lambda tx: quotas.admit_call(tx, Source(owner), new_id("call")), lock=owner.user_id
        )

    assert (await asyncio.gather(*map(admit, owners))).count(None) == 1


async def test_calls_at_once_never_pass_their_limit(admin, user, notes, model):
    await user.call("notes.read_note", {"key": "a"})
    await set_quota(admin, "tool_calls", 4, user=user.name, period="day")

    calls = await asyncio.gather(*(user.call("notes.read_note", {"key": "a"}) for _ in range(12)))
    model.script(Call("notes__read_note", {"key": "a"}), Say("I may not."))
    run = await user.run()

    assert [call["error"]["code"] for call in calls if call["status"] != "succeeded"] == ["quota_exceeded"] * 9
    assert (run["status"], len(notes.calls)) == ("completed", 4)
    assert "4 tool calls a day" in model.requests[-1].tool_results[0]
    records = await user.list("/v1/usage/records", limit=100)
    assert [record["tool"] for record in records if record["kind"] == "tool"] == ["notes.read_note"] * 4


async def test_a_run_waits_for_a_hold_until_its_run_is_cancelled(admin, user, model):
    await set_quota(admin, "tokens", 5000, user=user.name)
    model.script(Say("Slow.", hold=asyncio.Event()), Say("My turn."))
    first = await user.start()
    await model.received(1)
    second = await user.start()

    waiting = await user.get(f"/v1/runs/{second['id']}", wait=0.5)
    [quota] = await user.list("/v1/quotas")
    assert (waiting["finished_at"], len(model.requests), quota["used"]) == (None, 1, "0")
    assert int(quota["held"]) > quotas.DEFAULT_OUTPUT_HOLD

    await user.post(f"/v1/runs/{first['id']}/cancel")
    assert (await user.settled(second))["output"] == "My turn."


async def test_a_hold_ends_with_its_process(deployment, model):
    model.script(Say("At last."))
    survivor = await deployment.start()
    user = survivor.admin.as_user()
    source = Source(await owner_of(survivor, user))
    await set_quota(survivor.admin, "tokens", 1000, user=user.name)
    charges = {"estimate": Charge(Tokens(input=7), Decimal(0)), "most": Charge(Tokens(output=1000), Decimal(0))}
    async with deployment.running(worker=False) as stopping:
        attempt = meter.Attempt(source, "m", None, **charges)
        await stopping.services.db.write(
            lambda tx: meter.open_attempt(tx, attempt, holder=stopping.services.heartbeat.id),
            lock=source.owner.user_id,
        )
        run = await user.start()
        assert [(quota["used"], quota["held"]) for quota in await user.list("/v1/quotas")] == [("0", "1000")]

    assert (await user.settled(run))["output"] == "At last."
    assert [(quota["used"], quota["held"]) for quota in await user.list("/v1/quotas")] == [("127", "0")]
    assert (await survivor.services.db.get(UsageRecord, attempt.id)).outcome is None


@pytest.mark.parametrize(("period", "tz"), [("day", "Asia/Kathmandu"), ("month", "America/St_Johns"), ("day", "UTC")])
async def test_a_period_counts_from_its_first_instant(service, admin, user, period, tz):
    start, _ = periods.bounds(datetime.now(UTC), period, tz)
    moments = {1: start - timedelta(microseconds=1), 10: start, 100: datetime.now(UTC)}
    records = [{"model": "m", "input_tokens": tokens, "created_at": at} for tokens, at in moments.items()]
    await store(service, owner := await owner_of(service, user), *records)
    await feed.catch_up(service.services.db)
    await store(service, owner, *records)

    assert (await set_quota(admin, "tokens", 1000, user=user.name, period=period, tz=tz))["used"] == "220"


@pytest.mark.parametrize(
    ("moment", "period", "tz", "start", "end"),
    [
        ("2026-03-08T12:00Z", "day", "America/New_York", "2026-03-08T05:00Z", "2026-03-09T04:00Z"),
        ("2026-09-06T12:00Z", "day", "America/Santiago", "2026-09-06T04:00Z", "2026-09-07T03:00Z"),
        ("2026-01-31T18:15Z", "month", "Asia/Kathmandu", "2026-01-31T18:15Z", "2026-02-28T18:15Z"),
        ("2026-12-31T23:59Z", "month", "UTC", "2026-12-01T00:00Z", "2027-01-01T00:00Z"),
    ],
)
def test_periods_follow_the_zones_clock(moment, period, tz, start, end):
    parse = datetime.fromisoformat
    assert periods.bounds(parse(moment), period, tz) == (parse(start), parse(end))


async def test_a_default_binds_each_user_apart_until_they_have_their_own(deployment, model):
    model.respond = lambda request: Say("Hi.")
    admin = (await deployment.start()).admin
    ann, bo = admin.as_user(team="red"), admin.as_user()
    default = await set_quota(admin, "tokens", 100, level="each_user")
    await set_quota(admin, "tokens", 10_000, level="each_team")
    await set_quota(admin, "tokens", 200, user=bo.name)

    completed = [(await person.run())["status"] == "completed" for person in (ann, ann, bo, bo, bo)]

    assert completed == [True, False, True, True, False]
    assert (default["used"], (await ann.get(f"/v1/quotas/{default['id']}"))["used"]) == (None, "120")
    assert [quota["level"] for quota in await ann.list("/v1/quotas")] == ["each_team", "each_user"]
    assert [quota["level"] for quota in await bo.list("/v1/quotas")] == ["user"]


async def test_members_read_what_binds_them_and_only_admins_write(admin, stranger, team):
    member = admin.as_user(team=team)
    quota = await set_quota(admin, "tokens", 10, team=team)
    path, body = f"/v1/quotas/{quota['id']}", {"metric": "tokens", "period": "month", "limit": 1, "team": team}

    assert [warning["code"] for warning in quota.pop("warnings")] == ["unknown_team"]
    assert await member.list("/v1/quotas") == [quota] == await admin.list("/v1/quotas", team=team)
    assert await stranger.list("/v1/quotas") == []
    await stranger.get(path, expect=404)
    await member.post("/v1/quotas", body, expect=403)
    await member.patch(path, {"limit": 99}, expect=403)
    await member.delete(path, expect=403)
    assert (await admin.post("/v1/quotas", body, expect=409))["quota_id"] == quota["id"]
    await admin.delete(path)
    assert await member.list("/v1/quotas") == []
    assert {"quota.created", "quota.deleted"} <= {entry["kind"] for entry in await admin.list("/v1/ledger", team=team)}


async def test_a_quota_set_before_a_users_first_request_binds_them(admin, team, model):
    newcomer = admin.as_user(team=team)
    await set_quota(admin, "tokens", 0, user=newcomer.name, team=team)

    assert (await newcomer.run())["error"]["code"] == "quota_exceeded"


@pytest.mark.parametrize(
    "fault",
    [
        {"team": None},
        {"level": "user"},
        {"level": "each_team"},
        {"limit": -1},
        {"limit": "1.5"},
        {"limit": "NaN"},
        {"limit": "1e400"},
        {"tz": "Mars/Olympus"},
        {"period": "week"},
        {"warn_at": 0},
    ],
)
async def test_a_bad_quota_is_refused(admin, team, fault):
    await admin.post("/v1/quotas", {"team": team, "metric": "tokens", "period": "day", "limit": 1} | fault, expect=422)


async def test_a_user_is_sent_each_quota_event_once(admin, user, notes):
    await set_quota(admin, "tool_calls", 4, user=user.name, warn_at=0.5)

    async with user.stream("/v1/events") as events:
        for _ in range(5):
            await user.call("notes.read_note", {"key": "a"})
            await user.get("/v1/usage/records")
        told = [await anext(events) for _ in range(2)]

    assert [(event["type"], event["data"]["used"]) for event in told] == [
        ("quota.warning", "2"),
        ("quota.reached", "4"),
    ]


async def test_new_usage_is_rolled_up_without_a_read(service, user, notes):
    call = await user.call("notes.read_note", {"key": "a"})

    async def position():
        return (await service.services.db.get(UsageRecord, call["id"].replace("call_", "use_"))).position

    assert await until(position, timeout=20) > 0


async def test_a_list_measures_its_quotas_together_and_each_has_its_own_usage(service, admin, team):
    expected, statements = {}, []
    for number in range(1, 5):
        member = admin.as_user(team=team)
        await store(service, await owner_of(service, member), {"input_tokens": number})
        expected[(await set_quota(admin, "tokens", 100, user=member.name))["id"]] = number
        expected[(await set_quota(admin, "tool_calls", 100, user=member.name))["id"]] = 0
    expected[(await set_quota(admin, "tokens", 100, level="team", team=team))["id"]] = 10
    manager = admin.with_key((await admin.post("/v1/keys", {"team": team}))["key"])
    await feed.catch_up(service.services.db)

    def note(connection, cursor, statement, *rest):
        statements.extend([statement] if "held_tokens" in statement and "UNION ALL" in statement else [])

    event.listen(Engine, "before_cursor_execute", note)
    try:
        listed = await manager.list("/v1/quotas")
    finally:
        event.remove(Engine, "before_cursor_execute", note)

    assert {each["id"]: Decimal(each["used"]) for each in listed} == expected
    assert len(statements) == 2  # The users', and the team's.
