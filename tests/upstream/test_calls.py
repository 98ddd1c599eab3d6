"""What holds on every transport and in both generations."""

import asyncio

import pytest

from app.upstream.messages import Lost, Refused, Replied, UpstreamRequest
from tests.support.waiting import until
from tests.upstream.helpers import BlockingTool, open_pool, target, text, tool, write
from tests.vendor import RpcError


async def test_a_warm_call_is_one_request(any_vendor, pool):
    assert text(await pool.send(target(any_vendor), write("first"))) == "Saved."
    any_vendor.requests.clear()
    assert (await pool.open(target(any_vendor), timeout=30)).name == "vendor"
    assert text(await pool.send(target(any_vendor), tool("read_note", {"key": "note"}))) == "first"
    assert [seen.rpc for seen in any_vendor.requests if seen.rpc] == ["tools/call"]


async def test_concurrent_calls_share_one_handshake_and_each_get_their_own_outcome(any_vendor, pool):
    arrived = asyncio.Barrier(20)

    async def echo(arguments, ctx):
        await arrived.wait()
        if arguments["n"] % 2:
            raise RpcError(-32602, f"odd {arguments['n']}")
        return str(arguments["n"])

    any_vendor.add_tool("echo", echo)
    outcomes = await asyncio.gather(*(pool.send(target(any_vendor), tool("echo", {"n": n})) for n in range(20)))
    assert [text(outcome) for outcome in outcomes[::2]] == [str(n) for n in range(0, 20, 2)]
    assert outcomes[1::2] == [Refused(-32602, f"odd {n}") for n in range(1, 20, 2)]
    assert len(any_vendor.received("server/discover")) == 1


async def test_a_result_is_kept_as_sent_even_if_it_breaks_its_schema(any_vendor, pool):
    result = {
        "content": [{"type": "hologram"}],
        "structuredContent": {"n": "one"},
        "odd": "\u2028é",
        "resultType": "complete",
    }
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    any_vendor.add_tool("odd", lambda arguments, ctx: result, output_schema=schema)
    assert await pool.send(target(any_vendor), tool("odd")) == Replied(result)


async def test_a_dropped_connection_is_lost_and_the_write_is_not_repeated(any_vendor, pool):
    any_vendor.add_tool("drop", lambda arguments, ctx: ctx.drop())
    outcome = await pool.send(target(any_vendor), tool("drop"))
    assert (type(outcome), outcome.code) == (Lost, "disconnected")
    assert text(await pool.send(target(any_vendor), write())) == "Saved."
    assert [call.name for call in any_vendor.calls] == ["drop", "write_note"]


async def test_cancelling_notifies_the_server_and_leaves_other_calls_running(any_vendor, pool):
    held = BlockingTool(any_vendor)
    doomed, spared = (asyncio.create_task(pool.send(target(any_vendor), tool("held"))) for _ in range(2))
    await until(lambda: len(any_vendor.calls) == 2)
    doomed.cancel()
    with pytest.raises(asyncio.CancelledError):
        await doomed
    await until(lambda: any_vendor.cancelled)
    held.release.set()
    assert text(await spared) == "released"


async def test_a_timed_out_call_is_reported_lost_and_cancelled_on_the_server(any_vendor, pool):
    BlockingTool(any_vendor)
    await pool.send(target(any_vendor), write())
    outcome = await pool.send(target(any_vendor), tool("held", timeout=0.6))
    assert (type(outcome), outcome.code) == (Lost, "timeout")
    await until(lambda: any_vendor.cancelled)


async def test_progress_reaches_its_own_call_and_a_failing_listener_does_not_fail_it(any_vendor, pool):
    async def count(arguments, ctx):
        await ctx.progress(arguments["n"], 9)
        return "done"

    any_vendor.add_tool("count", count)
    first, second = [], []
    listeners = [first.append, second.append, lambda progress: 1 / 0]
    requests = [tool("count", {"n": n}, on_progress=listener) for n, listener in enumerate(listeners)]
    outcomes = await asyncio.gather(*(pool.send(target(any_vendor), request) for request in requests))
    assert [text(outcome) for outcome in outcomes] == ["done"] * 3
    assert (first, second) == ([{"progress": 0, "total": 9}], [{"progress": 1, "total": 9}])


async def test_a_reply_over_the_limit_is_lost_and_the_next_call_works(any_vendor):
    any_vendor.add_tool("say", lambda arguments, ctx: "x" * arguments["size"])
    async with open_pool(max_reply_bytes=1_500_000) as pool:
        outcome = await pool.send(target(any_vendor), tool("say", {"size": 1_500_000}))
        assert (type(outcome), outcome.code) == (Lost, "reply_too_large")
        assert len(text(await pool.send(target(any_vendor), tool("say", {"size": 1_400_000})))) == 1_400_000


async def test_resources_prompts_and_completions_pass_through(any_vendor, pool):
    any_vendor.add_resource("note://é", "plain")
    any_vendor.add_template("day://{date}", lambda uri: f"about {uri}")
    any_vendor.add_prompt("greet", "Hello {who}", arguments=["who"], completions={"who": ["Ada", "Bo"]})

    async def ask(method, **params):
        return (await pool.send(target(any_vendor), UpstreamRequest(method, params, 30))).result

    assert (await ask("resources/read", uri="note://é"))["contents"][0]["text"] == "plain"
    assert (await ask("resources/read", uri="day://1"))["contents"][0]["text"] == "about day://1"
    prompt = await ask("prompts/get", name="greet", arguments={"who": "Ada"})
    assert prompt["messages"][0]["content"]["text"] == "Hello Ada"
    completion = await ask("completion/complete", ref={}, argument={"name": "who", "value": "A"})
    assert completion["completion"]["values"] == ["Ada"]


async def test_new_credentials_are_used_at_once(any_vendor, pool):
    for token in ("first", "second"):
        await pool.send(target(any_vendor, headers={"Authorization": token}), write())
    assert [call.headers["authorization"] for call in any_vendor.calls] == ["first", "second"]
    assert {seen.headers["user-agent"] for seen in any_vendor.requests} == {"Deputize"}


async def test_dropping_a_connection_lets_its_calls_finish(any_vendor, pool):
    held = BlockingTool(any_vendor)
    call = asyncio.create_task(pool.send(target(any_vendor), tool("held")))
    await held.started.wait()
    await pool.drop("connection")
    held.release.set()
    assert text(await call) == "released"
    await until(lambda: any_vendor.transport == "sse" or not any_vendor.sessions or not any_vendor.peers)


async def test_closing_the_pool_settles_its_calls(any_vendor, pool):
    held = BlockingTool(any_vendor)
    call = asyncio.create_task(pool.send(target(any_vendor), tool("held")))
    await held.started.wait()
    await pool.aclose()
    assert isinstance(await call, Lost)
    assert (await pool.send(target(any_vendor), write())).code == "unreachable"
    assert len(any_vendor.calls) == 1
