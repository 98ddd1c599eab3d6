import asyncio

import pytest

from app.agent.prompt import Delta
from tests.providers import Call, Say
from tests.support.client import next_of
from tests.support.databases import needs_postgres
from tests.support.waiting import until

WRITE = Call("notes__write_note", {"key": "a", "text": "hello"})
ANSWER = "The first words, and then the rest of a longer answer."


async def test_stored_events_tell_the_story_and_replay_from_any_point(user, notes, model):
    model.script(WRITE, Say("Saved."))
    run = await user.run()
    await user.approve(run["waiting_on"][0]["approval_id"])
    await user.settled(run)

    events = await user.events(run)

    assert [event["type"] for event in events] == [
        "run.started",
        "message.completed",
        "approval.requested",
        "run.waiting",
        "approval.decided",
        "tool.started",
        "tool.result",
        "message.completed",
        "run.finished",
    ]
    assert [event["step"] for event in events] == list(range(1, 10))
    assert {(event["user"], event["run_id"], event["session_id"]) for event in events} == {
        (user.name, run["id"], run["session_id"])
    }
    assert await user.events(run, after=6) == events[6:]
    assert await user.events(run, after=9) == []


async def test_the_users_stream_has_every_run_and_live_text(user, notes, model):
    model.script(Say(ANSWER, thinking="Hm."))
    async with user.stream("/v1/events") as events:
        run = await user.start()
        seen = [await next_of(events, "run.started")]
        while seen[-1]["type"] != "run.finished":
            seen.append(await anext(events))
        call = await user.call("notes.write_note", WRITE.arguments)
        asked = await next_of(events, "approval.requested")

    assert "".join(event["data"]["text"] for event in seen if event["type"] == "text.delta") == ANSWER
    assert {event["step"] for event in seen if event["type"].endswith(".delta")} == {None}
    assert {event["run_id"] for event in seen} == {run["id"]}
    assert asked["data"]["call_id"] == call["id"]
    async with user.stream("/v1/events", after=seen[-1]["step"]) as events:
        assert await anext(events) == asked


@pytest.mark.parametrize("replica", ["the same", pytest.param("another", marks=needs_postgres)])
async def test_a_client_that_joins_in_mid_turn_first_gets_a_snapshot(deployment, model, replica):
    user = reader = (await deployment.start()).admin.as_user()
    if replica == "another":
        reader = (await deployment.start(worker=False)).admin.as_user(user.name)
    model.script(Say(ANSWER, hold=(hold := asyncio.Event())))
    async with user.stream("/v1/events") as everything:
        run = await user.start()
        await next_of(everything, "text.delta")

    async with reader.stream(f"/v1/runs/{run['id']}/events") as events:
        text = (await next_of(events, "text.snapshot"))["data"]["text"]
        hold.set()
        rest = [event async for event in events]

    assert 0 < len(text) < len(ANSWER)
    assert text + "".join(event["data"]["text"] for event in rest if event["type"] == "text.delta") == ANSWER


@needs_postgres
@pytest.mark.parametrize("of", ["run", "user"])
async def test_a_reader_on_another_replica_gets_all_of_a_turn_that_nobody_was_reading(deployment, model, of):
    worker, replica = await deployment.start(), await deployment.start(worker=False)
    user = worker.admin.as_user()
    model.script(Say("Unused.", hold=asyncio.Event()))
    run = await user.start()
    await model.received(1)
    turn = worker.services.live_turns._by_run[run["id"]]
    await until(lambda: not any(remote.may_exist for remote in turn._topics.values()))
    turn.add(Delta("text", " Not sent to Redis."))

    path = f"/v1/runs/{run['id']}/events" if of == "run" else "/v1/events"
    before = turn._topics
    async with replica.admin.as_user(user.name).stream(path) as events:
        await until(lambda: turn._topics is not before)
        turn.add(Delta("text", " Sent."))
        text = (await next_of(events, "text.snapshot"))["data"]["text"]
        while text != turn.text("text"):
            text += (await next_of(events, "text.delta"))["data"]["text"]
        turn.add(Delta("text", " Last."))
        assert (await next_of(events, "text.delta"))["data"]["text"] == " Last."

    assert text.endswith(" Not sent to Redis. Sent.")


async def test_a_stream_ends_when_its_key_is_revoked(user):
    key = await user.post("/v1/keys")
    async with user.with_key(key["key"]).stream("/v1/events") as events:
        await user.delete(f"/v1/keys/{key['id']}")
        assert [event async for event in events] == []


async def test_a_stream_ends_when_its_user_moves_to_another_team(admin, user):
    async with user.stream("/v1/events") as events:
        await admin.patch(f"/v1/users/{user.name}", {"team": "elsewhere"})
        assert [event async for event in events] == []
