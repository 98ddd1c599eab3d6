import asyncio

import pytest
from starlette.responses import Response

from tests.support.stalling import READ_ONLY, Stall
from tests.support.waiting import until
from tests.vendor import RpcError, Vendor

NOTE = {"key": "a", "text": "hello"}


@pytest.mark.parametrize("generation", ["modern", "legacy"])
@pytest.mark.parametrize("replies", ["json", "sse"])
async def test_a_read_runs_at_once_and_is_recorded(user, generation, replies):
    async with Vendor(generation=generation, replies=replies) as vendor:
        vendor.add_tool("ping", lambda arguments, ctx: "pong", annotations=READ_ONLY)
        await user.connect(vendor.url)

        call = await user.call("notes.ping", metadata={"order": "7"})

    assert (call["status"], call["result"]["content"][0]["text"]) == ("succeeded", "pong")
    assert call["duration_ms"] >= 0
    assert await user.list("/v1/calls", **{"metadata[order]": "7"}) == [call]
    assert await user.list("/v1/calls", **{"metadata[order]": "8"}) == []
    assert (await user.get("/v1/usage"))["total"]["tool_calls"] == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "status", "code", "hint"),
    [
        ("notes.write_note", {"key": 1}, 422, "invalid_arguments", "key"),
        ("notes.read_notes", {}, 404, "unknown_tool", "read_note"),
        ("other.read_note", {}, 404, "unknown_connection", "other"),
        ("read_note", {}, 422, "invalid_tool_name", "CONNECTION.TOOL"),
    ],
)
async def test_a_call_that_could_never_be_made_is_refused_and_not_stored(
    user, notes, tool, arguments, status, code, hint
):
    problem = await user.post("/v1/calls", {"tool": tool, "arguments": arguments}, expect=status)
    assert problem["code"] == code
    assert hint in problem["detail"]
    assert await user.list("/v1/calls") == notes.calls == []


async def test_a_rule_allows_or_denies_without_asking(user, notes):
    await user.allow("notes.write_note")
    await user.post("/v1/policies", {"tool": "notes.read_*", "effect": "deny"})

    assert (await user.call("notes.write_note", NOTE))["status"] == "succeeded"
    assert (await user.call("notes.read_note", {"key": "a"}))["status"] == "denied"
    assert [call.name for call in notes.calls] == ["write_note"]


async def test_a_tools_own_error_and_a_protocol_error_are_failures_with_their_text(user, vendor):
    def refuse(arguments, ctx):
        raise RpcError(-32602, "No such project.")

    vendor.add_tool("refuse", refuse, annotations=READ_ONLY)
    vendor.add_tool("err", lambda *_: {"isError": True, "content": []}, annotations=READ_ONLY)
    await user.connect(vendor.url)

    refused, erred = await user.call("notes.refuse"), await user.call("notes.err")

    assert (refused["status"], erred["status"]) == ("failed", "failed")
    assert "No such project." in refused["error"]["detail"]
    assert erred["result"]["isError"] is True


@pytest.mark.parametrize(
    "fault",
    [lambda ctx: ctx.drop(), lambda ctx: ctx.end_stream(), lambda ctx: ctx.respond(Response(status_code=502))],
    ids=["dropped", "stream ended", "502"],
)
async def test_a_lost_write_is_unknown_and_is_not_sent_again_but_a_lost_read_is(user, vendor, fault):
    async def lose_the_first(arguments, ctx):
        if sum(call.name == vendor.calls[-1].name for call in vendor.calls) == 1:
            await fault(ctx)
        return "fine"

    vendor.add_tool("write", lose_the_first)
    vendor.add_tool("read", lose_the_first, annotations=READ_ONLY)
    await user.connect(vendor.url)
    await user.allow("notes.*")

    write, read = await user.call("notes.write"), await user.call("notes.read")

    assert (write["status"], read["status"]) == ("unknown", "succeeded")
    assert "may have run" in write["error"]["detail"]
    assert [call.name for call in vendor.calls] == ["write", "read", "read"]


async def test_a_stalled_tool_ends_at_the_deadline(deployment, vendor):
    vendor.add_tool("write", Stall())
    vendor.add_tool("read", Stall(), annotations=READ_ONLY)
    user = (await deployment.start(call_timeout_seconds=1)).admin.as_user()
    await user.connect(vendor.url)
    await user.allow("notes.*")

    write, read = await asyncio.gather(user.call("notes.write"), user.call("notes.read"))

    assert (write["status"], write["error"]["code"]) == ("unknown", "timeout")
    assert (read["status"], read["error"]["code"]) == ("failed", "timeout")
    assert len(vendor.calls) == 2


async def test_a_write_survives_a_forgotten_session_and_arrives_once(user):
    async with Vendor(generation="legacy") as vendor:
        await user.connect(vendor.url)
        await user.allow("notes.*")
        await user.call("notes.write_note", NOTE)
        vendor.forget_sessions()

        assert (await user.call("notes.write_note", NOTE))["status"] == "succeeded"
        assert len(vendor.calls) == 2


async def test_a_write_to_a_server_that_has_gone_fails_and_is_not_unknown(user):
    async with Vendor() as vendor:
        await user.connect(vendor.url)
        await user.allow("notes.*")
        await user.call("notes.write_note", NOTE)

    call = await user.call("notes.write_note", NOTE)

    assert (call["status"], call["error"]["code"]) == ("failed", "unreachable")


async def test_a_client_that_disconnects_cancels_nothing(user, vendor):
    vendor.add_tool("write", stall := Stall())
    await user.connect(vendor.url)
    await user.allow("notes.*")
    request = asyncio.create_task(user.call("notes.write"))
    await stall.arrived.wait()

    request.cancel()
    [call] = await user.list("/v1/calls")
    stall.release.set()

    assert (await user.settled(call))["status"] == "succeeded"


async def test_concurrent_repeats_with_one_idempotency_key_write_once(user, notes):
    await user.allow("notes.*")
    body, once = {"tool": "notes.write_note", "arguments": NOTE}, {"Idempotency-Key": "k"}

    calls = await asyncio.gather(*(user.post("/v1/calls", body, headers=once) for _ in range(8)))

    assert {(call["id"], call["status"]) for call in calls} == {(calls[0]["id"], "succeeded")}
    assert len(notes.calls) == 1


async def test_a_refused_request_does_not_use_up_its_idempotency_key(user, notes):
    once = {"Idempotency-Key": "k"}
    await user.post("/v1/calls", {"tool": "notes.nope"}, headers=once, expect=404)
    await user.post("/v1/calls", {"tool": "notes.read_note", "arguments": {"key": "a"}}, headers=once)


async def test_cancelling_a_sent_write_makes_it_unknown_until_its_reply_comes(user, vendor):
    vendor.add_tool("write", stall := Stall())
    await user.connect(vendor.url)
    await user.allow("notes.*")
    request = asyncio.create_task(user.call("notes.write"))
    await stall.arrived.wait()
    [call] = await user.list("/v1/calls")

    assert (await user.post(f"/v1/calls/{call['id']}/cancel"))["status"] == "unknown"
    stall.release.set()

    assert (await request)["status"] == "succeeded"
    await until(lambda: user.list("/v1/calls", status="succeeded"))
    assert (await user.get("/v1/usage"))["total"]["tool_calls"] == 1


async def test_any_text_survives_the_round_trip(user, vendor):
    text = "nul \0, astral \U0001f600, quote ' \" and ${HOME}"
    odd = {"content": [{"type": "text", "text": text}], "structuredContent": {"big": 10**30, "half": "\ud800"}}
    vendor.add_tool("echo", lambda *_: odd, annotations=READ_ONLY)
    await user.connect(vendor.url)

    call = await user.get(f"/v1/calls/{(await user.call('notes.echo', {'text': text}))['id']}")

    assert call["arguments"] == vendor.calls[0].arguments == {"text": text}
    assert call["result"]["content"][0]["text"] == text
    assert call["result"]["structuredContent"] == {"big": 10**30, "half": "\ufffd"}


async def test_resources_and_prompts_take_the_same_steps_as_tools(user, vendor):
    vendor.methods["resources/read"] = lambda params, ctx: {"contents": [{"uri": params["uri"], "text": "hi"}]}
    base = f"/v1/connections/{(await user.connect(vendor.url))['id']}"
    await user.post("/v1/policies", {"tool": "notes.prompts/get", "effect": "deny"})

    read = await user.post(f"{base}/resources/read", {"uri": "note://a"})

    assert read["result"]["contents"] == [{"uri": "note://a", "text": "hi"}]
    for path, field in [
        ("resources", "resources"),
        ("resources/templates", "resourceTemplates"),
        ("prompts", "prompts"),
    ]:
        assert field in (await user.get(f"{base}/{path}"))["result"]
    assert (await user.post(f"{base}/prompts/get", {"name": "any"}))["status"] == "denied"
    assert vendor.received("prompts/get") == []
    assert len(await user.list("/v1/calls")) == 5
