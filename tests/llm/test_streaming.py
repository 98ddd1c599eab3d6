import asyncio
import json

import pytest

from app.agent.prompt import Tokens
from app.agent.transcript import Text, Thinking
from tests.llm.prompts import SEARCH, ignore, prompt, result, user
from tests.providers import MODELS, Call, Say, Usage


def joined(deltas, kind):
    return "".join(delta.text for delta in deltas if delta.kind == kind)


async def test_text_and_thinking_stream_in_pieces(server, models, model):
    server.script(Say("Grüße, 世界", thinking="A greeting is due."))
    deltas = []

    reply = await models.stream(model, prompt(), deltas.append)

    assert [delta.kind for delta in deltas] == ["thinking", "thinking", "text", "text"]
    assert (joined(deltas, "thinking"), joined(deltas, "text")) == ("A greeting is due.", "Grüße, 世界")
    assert reply.entry.content == [Thinking(text="A greeting is due."), Text(text="Grüße, 世界")]
    assert (reply.entry.model, reply.entry.stop_reason, reply.tokens) == (model, "end", Tokens(100, 20))
    [request] = server.requests
    assert request.instructions == "Be brief."
    assert request.tools == {SEARCH.name: {"description": SEARCH.description, "schema": SEARCH.input_schema}}
    assert [(message.role, message.text) for message in request.messages] == [("user", "Hello")]


async def test_a_delta_arrives_before_the_reply_ends(server, models, model):
    hold, deltas = asyncio.Event(), asyncio.Queue()
    server.script(Say("First second", hold=hold))

    task = asyncio.create_task(models.stream(model, prompt(), deltas.put_nowait))

    assert (await deltas.get()).text == "First "
    assert server.counted.total == 0
    hold.set()
    assert (await task).entry.text == "First second"
    assert server.counted == Usage()


async def test_cancelling_in_mid_stream_leaves_the_pool_usable(server, models, model):
    deltas = asyncio.Queue()
    server.script(Say("Never finished", hold=asyncio.Event()), Say("Next"))
    task = asyncio.create_task(models.stream(model, prompt(), deltas.put_nowait))
    await deltas.get()

    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await models.stream(model, prompt(), ignore)).entry.text == "Next"
    assert server.counted == Usage()


async def test_parallel_calls_and_their_results_make_the_round_trip(server, models, model):
    server.script([Say("Looking."), Call(SEARCH.name, {"query": "a b"}), Call(SEARCH.name)], Say("Done"))
    deltas = []

    entry = (await models.stream(model, prompt(), deltas.append)).entry
    first, second = entry.tool_calls
    await models.stream(model, prompt(user("Hi"), entry, result(first), result(second, "No", is_error=True)), ignore)

    assert (entry.stop_reason, entry.text) == ("tool_calls", "Looking.")
    assert (first.name, first.arguments, second.arguments) == (SEARCH.name, {"query": "a b"}, {})
    assert {delta.tool_name for delta in deltas if delta.kind == "tool_call"} == {SEARCH.name}
    assert json.JSONDecoder().raw_decode(joined(deltas, "tool_call"))[0] == {"query": "a b"}
    sent = [(item.id, item.text, item.is_error) for m in server.requests[1].messages for item in m.tool_results]
    assert sent == [(first.id, "Found it.", False), (second.id, "No", True)]


async def test_cache_tokens_do_not_overlap_and_repeated_usage_counts_once(server, models, model):
    written = 0 if model == MODELS["google"] else 300
    server.script(Say("Several words here", thinking="Hm.", usage=(11, 42, 7_000, written)))

    assert (await models.stream(model, prompt(), ignore)).tokens == Tokens(11, 42, 7_000, written)


async def test_a_reply_without_usage_gets_a_marked_estimate(server, models, model):
    server.script(Say("word " * 80, usage=None))

    tokens = (await models.stream(model, prompt(user("x" * 4_000)), ignore)).tokens

    assert tokens.estimated
    assert tokens.output == 100
    assert 1_000 < tokens.input < 1_100


@pytest.mark.parametrize("stop", ["length", "refusal"])
async def test_an_early_stop_is_a_reply_with_its_reason(server, models, model, stop):
    server.script(Say("So far", stop=stop))

    reply = await models.stream(model, prompt(), ignore)

    assert (reply.entry.stop_reason, reply.entry.text, reply.tokens) == (stop, "So far", Tokens(100, 20))


async def test_an_empty_reply_is_a_reply(server, models, model):
    server.script(Say(""))

    entry = (await models.stream(model, prompt(), ignore)).entry

    assert (entry.text, entry.stop_reason) == ("", "end")


async def test_a_failing_listener_is_not_reported_as_a_provider_error(server, models, model):
    server.script(Say("Hello there"))

    with pytest.raises(ZeroDivisionError):
        await models.stream(model, prompt(), lambda delta: 1 / 0)


async def test_more_streams_than_a_default_pool_holds_run_at_once(server, models):
    hold = asyncio.Event()
    server.respond = lambda request: Say(f"Echo {request.messages[0].text}", hold=hold)
    tasks = [
        asyncio.create_task(models.stream(MODELS["openai-chat"], prompt(user(str(n))), ignore)) for n in range(120)
    ]

    await server.received(120)
    hold.set()

    assert [reply.entry.text for reply in await asyncio.gather(*tasks)] == [f"Echo {n}" for n in range(120)]
