"""What a session keeps of a run that ended early, and what its model is told at the next message."""

import asyncio

import pytest
from sqlmodel import select

from app.usage.models import UsageRecord
from tests.providers import MODELS, Call, Fail, Say
from tests.runs.helpers import READ, WRITE, transcript
from tests.support.client import next_of
from tests.support.waiting import until

REQUEST, NEXT = "Delete every note.", "What day is it?"
NOTICE = "Do not carry it out"


async def stop_in_mid_answer(user, run, *, by=None):
    async with user.stream(f"/v1/runs/{run['id']}/events") as events:
        async for event in events:
            if event["type"] in ("text.delta", "text.snapshot"):
                break
        await (by or user).post(f"/v1/runs/{run['id']}/cancel")
        await next_of(events, "run.finished")


def unfinished_answer(text="First second"):
    return Say(text, hold=asyncio.Event())


async def send_next(user, model, run, provider="anthropic"):
    """The messages of the next request, whose last must hold the notice and the new message alone."""
    model.script(Say("Monday."))
    assert (await user.run(NEXT, session_id=run["session_id"], model=MODELS[provider]))["output"] == "Monday."
    *earlier, last = messages = model.requests[-1].messages
    notice, _, text = last.text.rpartition("\n\n")
    assert (earlier[-1].role, text) == ("assistant", NEXT)
    assert NOTICE in notice
    assert REQUEST not in notice
    return messages


@pytest.mark.parametrize("provider", MODELS)
async def test_a_stopped_first_turn_keeps_its_text_and_the_model_is_told(user, model, provider):
    model.script(unfinished_answer())
    run = await user.start(REQUEST, model=MODELS[provider])

    await stop_in_mid_answer(user, run)

    _, partial = await transcript(user, run)
    assert (partial["content"], partial["stop_reason"]) == ([{"type": "text", "text": "First "}], "stopped")
    request, answer, last = await send_next(user, model, run, provider)
    assert (request.text, answer.text) == (REQUEST, "First ")
    assert "was stopped" in last.text


async def test_another_process_keeps_the_text_too(deployment, model):
    user = (await deployment.start()).admin.as_user()
    elsewhere = (await deployment.start(worker=False)).admin.as_user(user.name)
    model.script(unfinished_answer())
    run = await user.start(REQUEST)

    await stop_in_mid_answer(user, run, by=elsewhere)

    messages = await send_next(user, model, run)
    # Only Redis carries live text between processes.
    assert (messages[1].text == "First ") == ("DEPUTIZE_REDIS_URL" in deployment.variables())


async def test_a_later_turn_keeps_its_text_and_unread_steering_is_stopped_with_the_run(user, notes, model):
    model.script(READ, unfinished_answer())
    run = await user.start(REQUEST)
    await model.received(2)
    await user.post(f"/v1/runs/{run['id']}/steer", {"input": "The archive too."})

    await stop_in_mid_answer(user, run)

    *_, partial, steering, _, _ = await send_next(user, model, run)
    assert (partial.text, steering.text) == ("First ", "The archive too.")


async def test_hidden_thinking_that_is_stopped_is_metered_by_its_time(service, user, model):
    model.script(Say("Four.", thinking="Hm.", hold=asyncio.Event(), hold_early=True))
    run = await user.start(model_settings={"thinking": "high"})
    checkpoint = select(UsageRecord).where(UsageRecord.run_id == run["id"], UsageRecord.output_tokens >= 50)
    await until(lambda: service.services.db.first(checkpoint))

    usage = (await user.post(f"/v1/runs/{run['id']}/cancel"))["usage"]

    assert usage["estimated"]
    assert usage["output_tokens"] >= 50
    assert [message["role"] for message in await transcript(user, run)] == ["user"]


async def test_half_a_tool_call_is_not_kept(user, notes, model):
    model.script([unfinished_answer(), WRITE])
    run = await user.start(REQUEST)

    await stop_in_mid_answer(user, run)

    assert not any(message.tool_calls for message in await send_next(user, model, run))


async def test_a_run_stopped_while_queued(deployment, model):
    """This stores the request alone, as the first release did whenever a first turn was stopped."""
    user = (await deployment.start(worker=False)).admin.as_user()
    run = await user.start(REQUEST)
    await user.post(f"/v1/runs/{run['id']}/cancel")
    assert [message["role"] for message in await transcript(user, run)] == ["user"]
    await deployment.start()

    assert (await send_next(user, model, run))[0].text == REQUEST


@pytest.mark.parametrize("provider", MODELS)
async def test_a_run_stopped_while_it_waits_for_approval(user, notes, model, provider):
    model.script(WRITE)
    run = await user.run(REQUEST, model=MODELS[provider])
    await user.post(f"/v1/runs/{run['id']}/cancel")

    await send_next(user, model, run, provider)


async def test_a_run_that_failed(user, model):
    model.script(Fail(400))

    assert "failed" in (await send_next(user, model, await user.run(REQUEST)))[-1].text


async def test_a_run_that_ran_out_of_turns(user, notes, model):
    model.script(READ)

    assert "budget" in (await send_next(user, model, await user.run(REQUEST, budget={"turns": 1})))[-1].text


async def test_a_run_that_ran_out_of_time_keeps_its_text(user, model):
    model.script(Say("The provider's client is loaded."), unfinished_answer())
    await user.run()

    run = await user.run(REQUEST, budget={"seconds": 2})

    assert (await send_next(user, model, run))[1].text == "First "


async def test_the_notice_stays_in_its_place_in_later_prompts_and_in_a_summary(user, model):
    model.script(Fail(400))
    run = await user.run(REQUEST)
    first = await send_next(user, model, run)
    model.script(Say("Word. " * 400), Say("A summary."))

    await user.run("Thanks.", session_id=run["session_id"])
    await user.settled(await user.post(f"/v1/sessions/{run['session_id']}/compact", {}))

    later, summary = model.requests[-2:]
    assert (later.messages[: len(first)], later.messages[-1].text) == (first, "Thanks.")
    record = summary.messages[0].text
    assert record.index(REQUEST) < record.index(NOTICE) < record.index(NEXT)


async def test_the_notice_is_given_after_the_stopped_run_was_summarized(user, notes, model):
    model.script(Call("notes__read_note", {"key": "a"}), Say("Word. " * 400, hold=asyncio.Event()), Say("A summary."))
    run = await user.start(REQUEST)
    await stop_in_mid_answer(user, run)
    await user.settled(await user.post(f"/v1/sessions/{run['session_id']}/compact", {}))

    assert "A summary." in (await send_next(user, model, run))[0].text


async def test_a_cancel_meters_the_text_that_was_streamed(user, model):
    model.script(unfinished_answer("word" * 500 + " " + "word" * 500))
    run = await user.start(REQUEST)

    await stop_in_mid_answer(user, run)

    _, partial = await transcript(user, run)
    usage = (await user.get(f"/v1/runs/{run['id']}"))["usage"]
    assert usage["output_tokens"] >= len(partial["content"][0]["text"]) // 4 > 0
    assert usage["input_tokens"] > 0
