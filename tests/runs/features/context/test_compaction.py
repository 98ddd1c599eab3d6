import asyncio
import json

import pytest

from tests.providers import MODELS, Call, Fail, Say
from tests.runs.features.context.helpers import ASKS, across_a_restart, is_summary, play, turns
from tests.runs.helpers import picture
from tests.support.waiting import until

pytestmark = pytest.mark.one_database

SMALL = {"window": 4_000}
TOO_LONG = Fail(400, message="prompt is too long: 250000 tokens > 200000 maximum")


def pages(count, size=2_000):
    return [Call("notes__page", {"number": number, "size": size}, thinking="Hm.") for number in range(count)]


def size_of(request):
    return sum(len(message.text) for message in request.messages) // 4


def summaries(model):
    return [request for request in model.requests if is_summary(request)]


async def session_of(user, run, part=""):
    return await user.get(f"/v1/sessions/{run['session_id']}{part}")


@pytest.mark.parametrize("provider", MODELS)
async def test_a_long_run_stays_within_its_window_and_keeps_its_transcript(user, notes, model, provider):
    play(model, [*pages(12), Say("Done.")])
    run = await user.run("Read them all.", model=MODELS[provider], compaction=SMALL)

    assert run["output"] == "Done."
    assert max(map(size_of, model.requests)) < 4_000
    first, second = summaries(model)
    assert "Read them all." in first.messages[0].text
    assert "Summary 1." in second.messages[0].text
    assert "Page 0." not in second.messages[0].text
    last = turns(model)[-1]
    assert "Summary 2." in last.messages[0].text
    assert last.tool_results[-1].startswith("Page 11.")

    messages = (await session_of(user, run, "/messages"))["data"]
    assert len(messages) == 26
    assert "Summary" not in json.dumps(messages)
    assert (run["usage"]["model_requests"], run["usage"]["input_tokens"]) == (15, model.counted.input)
    events = [event["data"] for event in await user.events(run) if event["type"] == "compaction"]
    stored = (await session_of(user, run, "/compactions"))["data"][::-1]
    assert [event["compaction_id"] for event in events] == [each["id"] for each in stored]
    assert [each["summary"] for each in stored] == ["Summary 1.", "Summary 2."]
    assert all(each["tokens_after"] < each["tokens_before"] / 2 for each in stored)


async def test_about_twenty_thousand_recent_tokens_stay_by_default(user, notes, model):
    play(model, [*pages(11, size=36_000), Say("Done.")])
    await user.run(model=MODELS["openai-chat"], instructions="i" * 16_000)
    assert len(summaries(model)) == 1
    assert [result[:8] for result in turns(model)[-1].tool_results] == ["Page 9.x", "Page 10."]


async def test_the_providers_count_shows_on_the_session_and_starts_a_compaction(user, model):
    assert (await user.post("/v1/sessions"))["context"] is None
    play(model, [Say("First.", usage=(5_000, 20, 85_000, 0)), Say("Second.")])
    run = await user.run("Remember 42.", compaction={"window": 100_000})
    assert (await session_of(user, run))["context"] == {"tokens": 90_020, "window": 100_000, "compactions": 0}

    await user.run("Unread.", session_id=run["session_id"], compaction={"window": 100_000})
    assert "Unread." not in summaries(model)[0].messages[0].text
    assert model.requests[-1].messages[-1].text.endswith("Unread.")
    assert (await session_of(user, run))["context"] == {"tokens": 120, "window": 100_000, "compactions": 1}


async def test_a_truncated_or_empty_summary_is_rejected(user, notes, model):
    play(model, [*pages(7), Say("Done.")], [Say("Half a sum", stop="length"), Say(" "), Say("Whole.")])
    run = await user.run(compaction=SMALL)
    assert [each["summary"] for each in (await session_of(user, run, "/compactions"))["data"]] == ["Whole."]
    assert run["warnings"] == []


async def test_after_three_failures_a_run_stops_trying_and_the_next_one_recovers(user, notes, model):
    cut_short = Say("Half", stop="length")
    play(model, [*pages(9), TOO_LONG, Say("Recovered.")], [cut_short, Fail(400), cut_short])
    run = await user.run(compaction=SMALL)
    assert (run["status"], run["error"]["code"], len(summaries(model))) == ("failed", "compaction_failed", 3)
    assert len(turns(model)[-1].tool_results) == 9

    assert (await user.run(session_id=run["session_id"], compaction=SMALL))["output"] == "Recovered."
    assert "Summary 4." in model.requests[-1].messages[0].text


async def test_a_prompt_that_the_provider_refuses_is_compacted_and_sent_again(user, notes, model):
    play(model, [*pages(4), TOO_LONG, Say("Done.")])
    run = await user.run()
    assert run["output"] == "Done."
    assert [each["reason"] for each in (await session_of(user, run, "/compactions"))["data"]] == ["overflow"]


@pytest.mark.parametrize("fields", [{}, {"compaction": {"auto": False}}])
async def test_an_overflow_that_nothing_can_cure_fails_at_once(user, model, fields):
    model.script(TOO_LONG)
    assert (await user.run(**fields))["error"]["code"] == "context_overflow"
    assert len(model.requests) == 1


async def test_results_that_alone_overflow_the_window_are_shortened_in_the_prompt_only(user, notes, model):
    play(model, [pages(3, size=40_000), Say("Done.")])
    run = await user.run(compaction=SMALL)
    assert size_of(model.requests[-1]) < 4_000
    assert [(text[:7], text[-4:]) for text in model.requests[-1].tool_results] == [
        (f"Page {number}.", "END.") for number in range(3)
    ]
    assert len((await session_of(user, run, "/messages"))["data"][1]["content"][0]["text"]) == 40_000


async def test_a_message_too_long_for_the_model_does_not_break_its_session(user, model):
    model.respond = lambda request: TOO_LONG if size_of(request) > 4_000 else Say("Fine.")
    run = await user.run("x" * 100_000, compaction=SMALL)
    assert run["error"]["code"] == "context_overflow"
    assert (await user.run("Never mind.", session_id=run["session_id"], compaction=SMALL))["output"] == "Fine."


async def test_more_images_than_fit_do_not_break_their_session(user, model):
    def images_in(request):
        return sum(len(message.images) for message in request.messages)

    model.respond = lambda request: TOO_LONG if images_in(request) > 2 else Say("Fine.")
    run = await user.run([{"type": "image", "data": picture()}] * 10, compaction=SMALL)
    assert run["error"]["code"] == "context_overflow"
    assert (await user.run("Never mind.", session_id=run["session_id"], compaction=SMALL))["output"] == "Fine."
    assert images_in(model.requests[-1]) == 1


async def test_a_change_to_a_much_smaller_window_takes_several_summaries(user, notes, model):
    play(model, [*pages(14), Say("Done."), Say("Still here.")])
    run = await user.run()
    before = len(model.requests)
    assert (await user.run(session_id=run["session_id"], compaction={"window": 1_500}))["output"] == "Still here."
    assert len(summaries(model)) > 1
    assert max(map(size_of, model.requests[before:])) < 1_500


async def test_a_session_is_compacted_on_request(user, stranger, notes, model):
    empty = await user.post("/v1/sessions")
    assert (await user.post(f"/v1/sessions/{empty['id']}/compact", expect=409))["code"] == "nothing_to_compact"
    play(model, [*pages(4), Say("Done.", usage=(2_500, 20)), Say("Next.")])
    run = await user.run()
    path = f"/v1/sessions/{run['session_id']}/compact"
    await stranger.post(path, expect=404)
    await stranger.get(f"{path}ions", expect=404)

    body, once = {"instructions": "Page numbers.", "keep_tokens": 0}, {"Idempotency-Key": "a"}
    run = await user.post(f"{path}?wait=60", body, headers=once, expect=202)
    assert (await user.post(path, body, headers=once))["id"] == run["id"]
    assert (run["status"], run["usage"]["model_requests"]) == ("completed", 1)
    assert "Page numbers." in summaries(model)[0].messages[0].text
    assert (await session_of(user, run))["context"]["tokens"] < 1_000

    await user.run("And now?", session_id=run["session_id"])
    [message] = model.requests[-1].messages
    assert "Summary 1." in message.text
    assert message.text.endswith("And now?")


async def test_a_request_to_compact_cannot_hide_an_open_approval(user, notes, model):
    model.script(ASKS)
    run = await user.run()
    assert run["status"] == "awaiting_approval"
    refusal = await user.post(f"/v1/sessions/{run['session_id']}/compact", expect=409)
    assert (refusal["code"], refusal["run_id"]) == ("session_busy", run["id"])


async def test_a_message_sent_during_a_summary_is_read_word_for_word(user, notes, model):
    hold = asyncio.Event()
    play(model, [*pages(7), Say("Done."), Say("Done.")], [Say("Summary.", hold=hold)])
    run = await user.start(compaction=SMALL)
    await until(lambda: summaries(model))
    await user.post(f"/v1/runs/{run['id']}/steer", {"input": "Mind the gap."})
    hold.set()
    await user.settled(run)
    assert sum("Mind the gap." in message.text for message in model.requests[-1].messages) == 1


async def test_a_summary_outlasts_a_restart_and_an_approval(deployment, vendor, model):
    play(model, [*pages(7), ASKS, Say("Done.")])
    async with across_a_restart(deployment, vendor, compaction=SMALL):
        before, after = turns(model)[-2:]
    assert len(summaries(model)) == 1
    assert "Summary 1." in after.messages[0].text
    assert after.messages[: len(before.messages)] == before.messages
    assert after.tool_results[-1] == "Published."


async def test_the_count_of_failures_outlasts_a_restart_and_an_approval(deployment, vendor, model):
    play(model, [*pages(7), ASKS, Say("Done.")], [Say("Half", stop="length")] * 3)
    async with across_a_restart(deployment, vendor, compaction=SMALL) as (_, run):
        assert [warning["code"] for warning in run["warnings"]] == ["compaction_failed"]
    assert len(summaries(model)) == 3


async def test_a_summary_that_a_restart_interrupts_is_made_again(deployment, vendor, model):
    play(model, [*pages(7), Say("Done.")], [Say("Lost.", hold=asyncio.Event())])
    async with deployment.running() as first:
        user = first.admin.as_user()
        await user.connect(vendor.url)
        run = await user.start(compaction=SMALL)
        await until(lambda: summaries(model))
    user = (await deployment.start()).admin.as_user(user.name)
    run = await user.settled(run)
    assert (run["output"], run["usage"]["model_requests"], run["usage"]["estimated"]) == ("Done.", 10, True)
    assert [each["summary"] for each in (await session_of(user, run, "/compactions"))["data"]] == ["Summary 2."]
