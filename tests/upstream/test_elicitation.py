"""A server's requests for input."""

import asyncio
import json

import pytest

from app.upstream.messages import InputRequired, Refused
from tests.support.waiting import until
from tests.upstream.helpers import DIALECTS, BlockingTool, target, text, tool, write
from tests.vendor import Vendor

FORM = {"type": "object", "properties": {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}}}


async def ask(arguments, ctx):
    return json.dumps(await ctx.elicit(arguments.get("question", "Name?"), FORM))


async def echo(params):
    return {"action": "accept", "content": {"name": params["message"]}}


@pytest.fixture(params=["legacy-json", "old-sse", "legacy-websocket"])
async def older(request):
    async with Vendor(**DIALECTS[request.param]) as vendor:
        vendor.add_tool("ask", ask)
        yield vendor


async def test_a_modern_server_is_answered_by_sending_again_with_its_state(pool):
    async def twice(arguments, ctx):
        return json.dumps([await ctx.elicit("Name?", FORM), await ctx.elicit("Pay", url="https://pay.test/")])

    async with Vendor(generation="modern") as vendor:
        vendor.add_tool("twice", twice)
        outcome, modes = await pool.send(target(vendor), tool("twice")), []
        while isinstance(outcome, InputRequired):
            [(key, request)] = outcome.requests.items()
            modes.append(request["params"]["mode"])
            again = tool("twice", input_responses={key: {"action": "accept"}}, request_state=outcome.state)
            outcome = await pool.send(target(vendor), again)
        assert (modes, json.loads(text(outcome))) == (["form", "url"], [{"action": "accept"}] * 2)


async def test_an_older_server_is_answered_mid_call_with_defaults_filled(older, pool):
    answer = json.loads(text(await pool.send(target(older), tool("ask", on_input=echo))))
    assert answer == {"action": "accept", "content": {"name": "Name?", "age": 30}}


@pytest.mark.parametrize("on_input", [None, lambda params: 1 / 0])
async def test_a_question_that_nobody_answers_is_cancelled(older, pool, on_input):
    assert json.loads(text(await pool.send(target(older), tool("ask", on_input=on_input)))) == {"action": "cancel"}


async def test_concurrent_questions_each_reach_their_own_call(pool):
    def answering(name):
        async def on_input(params):
            return {"action": "accept", "content": {"name": name + params["message"]}}

        return tool("ask", {"question": name}, on_input=on_input)

    async with Vendor(generation="legacy") as vendor:
        vendor.add_tool("ask", ask)
        outcomes = await asyncio.gather(*(pool.send(target(vendor), answering(name)) for name in "abc"))
    assert [json.loads(text(outcome))["content"]["name"] for outcome in outcomes] == ["aa", "bb", "cc"]


async def test_a_question_on_a_shared_stream_never_goes_to_the_wrong_call(pool):
    async with Vendor(transport="sse") as vendor:
        vendor.add_tool("ask", ask)
        held = BlockingTool(vendor)
        other = asyncio.create_task(pool.send(target(vendor), tool("held", on_input=echo)))
        await held.started.wait()
        assert json.loads(text(await pool.send(target(vendor), tool("ask", on_input=echo)))) == {"action": "cancel"}
        held.release.set()
        assert text(await other) == "released"


async def test_the_deadline_pauses_for_the_person_and_then_runs_on(pool):
    async def slowly(params):
        await asyncio.sleep(1.2)  # Longer than the whole deadline.
        return await echo(params)

    async def ask_then_stall(arguments, ctx):
        vendor.notes["answer"] = await ctx.elicit("Name?")
        await asyncio.Event().wait()

    async with Vendor(generation="legacy") as vendor:
        vendor.add_tool("ask", ask_then_stall)
        await pool.send(target(vendor), write())
        assert (await pool.send(target(vendor), tool("ask", timeout=1, on_input=slowly))).code == "timeout"
        assert (await until(lambda: vendor.notes.get("answer")))["action"] == "accept"


async def test_a_question_is_withdrawn_when_its_call_ends(older, pool):
    answer = asyncio.get_running_loop().create_future()
    asked = asyncio.Event()
    call = asyncio.create_task(pool.send(target(older), tool("ask", on_input=lambda params: asked.set() or answer)))
    await asked.wait()
    call.cancel()
    await until(answer.cancelled)
    assert call.cancelled()


async def test_an_older_servers_url_error_asks_for_input_too(older, pool):
    older.add_tool("pay", lambda arguments, ctx: older.notes.get("paid") or ctx.require_url("Pay", "https://pay.test/"))
    outcome = await pool.send(target(older), tool("pay"))
    assert outcome.requests["visit"]["method"] == "elicitation/create"
    assert outcome.requests["visit"]["params"]["url"] == "https://pay.test/"
    declined = await pool.send(target(older), tool("pay", input_responses={"visit": {"action": "decline"}}))
    assert (type(declined), len(older.calls)) == (Refused, 1)
    older.notes["paid"] = "Thanks."
    assert (
        text(await pool.send(target(older), tool("pay", input_responses={"visit": {"action": "accept"}}))) == "Thanks."
    )


async def test_pings_are_answered_and_what_we_do_not_offer_is_refused(older, pool):
    async def probe(arguments, ctx):
        return json.dumps([(await ctx.ask("ping"))["result"], (await ctx.ask("roots/list"))["error"]["code"]])

    older.add_tool("probe", probe)
    assert json.loads(text(await pool.send(target(older), tool("probe")))) == [{}, -32601]


async def test_a_server_that_keeps_asking_cannot_pause_the_timeout_for_ever(older, pool):
    asked = []

    async def insist(arguments, ctx):
        return json.dumps([(await ctx.elicit("Name?", FORM))["action"] for _ in range(6)])

    async def away(params):
        asked.append(params)
        return {"action": "cancel"}

    older.add_tool("insist", insist)
    assert json.loads(text(await pool.send(target(older), tool("insist", on_input=away)))) == ["cancel"] * 6
    assert len(asked) == 3
    assert json.loads(text(await pool.send(target(older), tool("insist", on_input=echo)))) == ["accept"] * 6
