import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from app.runs.models import Schedule
from app.runs.schedules import ticks
from tests.providers import Fail, Say
from tests.runs.helpers import WRITE, approve_first
from tests.support.databases import needs_postgres
from tests.support.waiting import until

BODY = {"agent": "digest", "input": "Sum up.", "cron": "0 0 29 2 *", "variables": {"topic": "bees"}}


async def new_schedule(user, **fields):
    await user.post("/v1/agents", {"name": "digest", "instructions": "Write about {topic}."})
    schedule = await user.post("/v1/schedules", BODY | fields, expect=201)
    return schedule | {"path": f"/v1/schedules/{schedule['id']}"}


async def make_due(service, schedule, ago=timedelta(0)):
    due = update(Schedule).where(Schedule.id == schedule["id"]).values(next_run_at=datetime.now(UTC) - ago)
    await service.services.db.write(lambda tx: tx.exec(due), lock="clock")


async def tick(service, user, schedule):
    await make_due(service, schedule)
    await asyncio.gather(*(ticks.start_due_runs(service.services) for _ in range(3)))
    return await user.get(schedule["path"])


async def test_a_worker_starts_one_run_for_all_the_ticks_that_were_missed(service, user, model):
    model.script(Say("Bees are well."))
    schedule = await new_schedule(user, metadata={"kind": "digest"})

    await make_due(service, schedule, ago=timedelta(days=5000))
    [run] = await until(lambda: user.list("/v1/runs"))

    run, after = await user.settled(run), await user.get(schedule["path"])
    assert (run["output"], run["agent"]) == ("Bees are well.", "digest")
    assert run["metadata"] == {"kind": "digest", "schedule_id": schedule["id"]}
    assert "Write about bees." in str(model.requests[0].body)
    assert (after["last_run_id"], after["last_tick"]["outcome"]) == (run["id"], "started")
    assert after["next_run_at"] == schedule["next_run_at"]


async def test_a_tick_is_skipped_while_the_last_run_is_unfinished(service, user, model):
    model.script(Say("Slow.", hold=(hold := asyncio.Event())), Say("Next."))
    schedule = await new_schedule(user)

    first, skipped = await tick(service, user, schedule), await tick(service, user, schedule)
    busy = await user.post(f"{schedule['path']}/run", expect=409)
    hold.set()
    await user.settled({"id": first["last_run_id"]})
    third = await tick(service, user, schedule)

    assert [each["last_tick"]["outcome"] for each in (first, skipped, third)] == ["started", "skipped", "started"]
    assert (busy["code"], busy["run_id"]) == ("schedule_busy", first["last_run_id"])
    assert [(await user.settled(run))["output"] for run in await user.list("/v1/runs")] == ["Next.", "Slow."]


async def test_a_failure_to_start_is_shown_until_a_tick_works(service, admin, user, model):
    model.script(Say("Back."))
    schedule = await new_schedule(user)

    await admin.patch(f"/v1/users/{user.name}", {"disabled": True})
    disabled = await tick(service, admin, schedule)
    await admin.patch(f"/v1/users/{user.name}", {"disabled": False})
    await user.delete(f"/v1/agents/{(await user.list('/v1/agents'))[0]['id']}")
    agentless = await tick(service, user, schedule)
    await user.post("/v1/agents", {"name": "digest"})
    replaced = await tick(service, user, schedule)
    await user.patch(schedule["path"], {"agent": "digest"})
    mended = await tick(service, user, schedule)

    assert [each["last_tick"]["error"]["code"] for each in (disabled, agentless)] == ["user_disabled", "unknown_agent"]
    assert (agentless["last_tick"]["outcome"], agentless["next_run_at"]) == ("failed", schedule["next_run_at"])
    assert "`digest` was deleted" in replaced["last_tick"]["error"]["detail"]
    assert mended["last_tick"]["error"] is None
    assert [(await user.settled(run))["output"] for run in await user.list("/v1/runs")] == ["Back."]


async def test_health_follows_the_last_run_and_the_agent_without_waiting_for_a_tick(service, user, notes, model):
    model.script(Fail(400), WRITE, Say("Saved."))
    schedule = await new_schedule(user)

    async def health():
        shown = await user.get(schedule["path"])
        for wanted in ("ok", "waiting", "failing", "paused"):
            assert await user.list("/v1/schedules", health=wanted) == [shown] * (wanted == shown["health"])
        return shown["health"], shown["problem"] and shown["problem"]["code"]

    failed = await user.settled(await user.post(f"{schedule['path']}/run"))
    assert await health() == ("failing", failed["error"]["code"])
    waiting = await user.settled(await user.post(f"{schedule['path']}/run"))
    assert await health() == ("waiting", None)
    await approve_first(user, waiting)
    assert await health() == ("ok", None)

    await user.patch("/v1/agents/digest?force=true", {"instructions": "{topic} for {reader}."})
    assert await health() == ("failing", "missing_variable")
    await tick(service, user, schedule)
    await user.post("/v1/agents/digest/publish", {"version": 1})
    assert (await health(), (await user.get(schedule["path"]))["last_tick"]) == (("ok", None), None)

    await user.delete("/v1/agents/digest")
    assert await health() == ("failing", "unknown_agent")
    await user.patch(schedule["path"], {"paused": True})
    assert await health() == ("paused", "unknown_agent")
    await user.post("/v1/agents", {"name": "digest"})
    await user.patch(schedule["path"], {"agent": "digest", "paused": False})
    assert await health() == ("ok", None)


async def test_a_new_placeholder_is_refused_until_the_schedules_give_it_or_are_pinned(user, model):
    model.script(Say("Done."))
    pinned = await new_schedule(user)
    await user.post("/v1/agents", {"name": "lead", "sub_agents": ["digest"]})
    above = await user.post("/v1/schedules", BODY | {"agent": "lead"})
    change = {"instructions": "{topic} for {reader}."}

    refused = await user.patch("/v1/agents/digest", change, expect=409)
    assert (refused["code"], refused["placeholders"]) == ("breaks_schedules", ["reader"])
    assert {each["id"] for each in refused["schedules"]} == {pinned["id"], above["id"]}
    await user.patch("/v1/agents/digest", change | {"draft": True})
    await user.patch(pinned["path"], {"agent_version": 1})
    await user.post("/v1/agents/digest/publish", {"version": 2}, expect=409)
    await user.patch(f"/v1/schedules/{above['id']}", {"variables": {"topic": "bees", "reader": "Ada"}})
    await user.post("/v1/agents/digest/publish", {"version": 2})

    assert (await user.settled(await user.post(f"{pinned['path']}/run")))["agent_version"] == 1
    assert model.requests[0].instructions == "Write about bees."
    assert (await user.patch(pinned["path"], {"agent": "lead", "variables": {"topic": "a", "reader": "b"}}))[
        "agent_version"
    ] is None


async def test_a_reply_in_a_scheduled_session_keeps_its_variables(user, model):
    model.respond = lambda request: Say("Done.")
    run = await user.settled(await user.post(f"{(await new_schedule(user))['path']}/run"))
    await user.post("/v1/agents", {"name": "other", "instructions": "{topic}"})

    for fields in ({}, {"variables": {"topic": "ants"}}, {}):
        await user.run(agent="digest", session_id=run["session_id"], **fields)

    assert [each.instructions.split()[2] for each in model.requests] == ["bees.", "bees.", "ants.", "ants."]
    await user.post("/v1/runs", {"input": "Hi.", "agent": "other", "session_id": run["session_id"]}, expect=422)


async def test_a_paused_schedule_has_no_next_run_but_can_be_run_by_hand(user, model):
    model.script(Say("By hand."))
    schedule = await new_schedule(user, name="Leap day")

    paused = await user.patch(schedule["path"], {"paused": True})
    changed = await user.patch(schedule["path"], {"tz": "Asia/Kolkata", "input": "Go on.", "name": None})
    run = await user.settled(await user.post(f"{schedule['path']}/run", expect=202))
    resumed = await user.patch(schedule["path"], {"paused": False})

    assert (paused["next_run_at"], changed["paused"], changed["name"]) == (None, True, None)
    assert (run["output"], model.requests[0].messages[0].text) == ("By hand.", "Go on.")
    assert resumed["next_run_at"].endswith("-02-28T18:30:00Z")


async def test_a_schedule_is_its_owners(admin, user, stranger):
    schedule = await new_schedule(user)
    token = await user.post("/v1/tokens", {"agents": ["digest"]})

    for method, path in (("GET", ""), ("PATCH", ""), ("DELETE", ""), ("POST", "/run")):
        await stranger.request(method, schedule["path"] + path, {}, expect=404)
    await user.with_key(token["token"]).post("/v1/schedules", BODY, expect=403)
    await admin.patch(f"/v1/users/{user.name}", {"team": "moved"})

    assert await stranger.list("/v1/schedules") == []
    assert [each["team"] for each in await admin.list("/v1/schedules", user=user.name)] == ["moved"]
    await user.delete(schedule["path"])
    assert await user.list("/v1/schedules") == []


async def test_a_repeated_request_makes_one_schedule(user):
    await user.post("/v1/agents", {"name": "digest"})

    made = await asyncio.gather(*(user.post("/v1/schedules", BODY, headers={"Idempotency-Key": "k"}) for _ in "ab"))

    assert await user.list("/v1/schedules") == made[:1] == made[1:]


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({"cron": "every day"}, 422),
        ({"tz": "Mars/Olympus"}, 422),
        ({"agent": "nobody"}, 422),
        ({"variables": {}}, 422),
        ({"metadata": {f"key{index}": "" for index in range(20)}}, 422),
        ({"session_id": "sess_missing"}, 404),
    ],
)
async def test_what_would_fail_at_every_tick_is_refused(user, fault, status):
    schedule = await new_schedule(user)

    await user.post("/v1/schedules", BODY | fault, expect=status)
    await user.patch(schedule["path"], fault, expect=status)

    assert [each | {"path": schedule["path"]} for each in await user.list("/v1/schedules")] == [schedule]


@needs_postgres
async def test_several_workers_take_each_tick_once(deployment, model):
    model.respond = lambda request: Say("Done.")
    replicas = [await deployment.start() for _ in range(3)]
    admin = replicas[0].admin
    for _ in range(8):
        await make_due(replicas[0], await new_schedule(admin.as_user()))
        await asyncio.gather(*(ticks.start_due_runs(replica.services) for replica in replicas))

    schedules = await admin.list("/v1/schedules")

    assert {each["last_tick"]["outcome"] for each in schedules} == {"started"}
    assert [run["id"] for run in await admin.list("/v1/runs")] == [each["last_run_id"] for each in schedules]
