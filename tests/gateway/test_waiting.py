"""Calls that need a person: an approval, a new authorization, or an answer to the server."""

import asyncio

import pytest
from sqlmodel import select

from app.gateway.models import UncollectedCall
from tests.gateway.helpers import OLDER, WRITE, Mcp, first_text, pending_approval
from tests.support.stalling import Stall
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth, connect_with_consent, reconnect

TOOL = "notes__write_note"
ACCEPT = {"action": "accept"}


def call_meta(result):
    return result["_meta"]["deputize/call"]


async def test_a_held_client_gets_progress_and_then_the_result(service, user, notes, mcp):
    message = mcp.message("tools/call", {"name": TOOL, "arguments": WRITE, "_meta": {"progressToken": 1}})
    async with mcp.stream(message) as events:
        progress = await events.until("notifications/progress")
        approval = await pending_approval(user)
        assert f"{service.url}/approvals/{approval['id']}" in progress["params"]["message"]
        await user.approve(approval["id"])
        assert first_text((await events.until(None))["result"]) == "Saved."
    assert len(notes.calls) == 1


async def test_a_slow_reply_with_no_progress_becomes_a_stream(user, notes, tools_user, version):
    mcp = await Mcp(tools_user, version, "/mcp?hold=60").begin()
    async with mcp.stream(mcp.message("tools/call", {"name": TOOL, "arguments": WRITE})) as events:
        while await events.block() != {"": "keep-alive"}:
            assert mcp.version == OLDER  # Its stream begins with an empty event.
        await user.approve((await pending_approval(user))["id"])
        assert first_text((await events.next())["result"]) == "Saved."


async def test_repeats_join_the_waiting_call_and_collect_it_once(service, user, notes, mcp, short_hold):
    reordered = dict(reversed(WRITE.items()))
    waiting = await asyncio.gather(*(mcp.call(TOOL, each) for each in (WRITE, reordered) * 3))
    approval = await pending_approval(user)
    assert len(await user.list("/v1/approvals")) == 1
    assert all(f"{service.url}/approvals/{approval['id']}" in first_text(each) and each["isError"] for each in waiting)

    await user.approve(approval["id"])
    await until(lambda: user.list("/v1/calls", status="succeeded"))
    assert first_text(await mcp.call(TOOL, WRITE)) == "Saved."
    assert call_meta(await mcp.call(TOOL, WRITE))["approval_id"] != approval["id"]
    assert len(notes.calls) == 1


async def test_a_remembered_approval_does_not_turn_the_repeat_into_a_second_write(user, notes, tools_user, short_hold):
    mcp = Mcp(tools_user)
    await user.approve(call_meta(await mcp.call(TOOL, WRITE))["approval_id"], remember="always")
    assert first_text(await mcp.call(TOOL, WRITE)) == "Saved."
    assert len(notes.calls) == 1
    await mcp.call(TOOL, WRITE)
    assert len(notes.calls) == 2


async def test_the_model_is_told_of_a_denial_and_of_an_edit(user, notes, tools_user, short_hold):
    mcp = Mcp(tools_user)
    await user.post(f"/v1/approvals/{call_meta(await mcp.call(TOOL, WRITE))['approval_id']}/deny", {"note": "Not yet."})
    assert "Not yet." in first_text(await mcp.call(TOOL, WRITE))
    await user.approve(call_meta(await mcp.call(TOOL, WRITE))["approval_id"], arguments=WRITE | {"text": "Wait."})
    assert "Wait." in (await mcp.call(TOOL, WRITE))["content"][1]["text"]
    assert notes.notes == {"plan": "Wait."}


async def test_a_modern_client_gets_the_link_and_accepting_it_approves_nothing(
    service, user, notes, tools_user, short_hold
):
    mcp = Mcp(tools_user, elicitation={"url": {}})
    asked = await mcp.call(TOOL, WRITE)
    [(key, request)], approval = asked["inputRequests"].items(), await pending_approval(user)
    assert request["params"]["url"] == f"{service.url}/approvals/{approval['id']}"
    retry = {"inputResponses": {key: ACCEPT}, "requestState": asked["requestState"]}
    assert call_meta(await mcp.call(TOOL, WRITE, **retry))["status"] == "awaiting_approval"
    await tools_user.post(f"/v1/approvals/{approval['id']}/approve", {}, expect=403)
    assert notes.calls == []

    await user.approve(approval["id"])
    assert (
        first_text(await mcp.call(TOOL, WRITE, **retry)) == first_text(await mcp.call(TOOL, WRITE, **retry)) == "Saved."
    )
    assert len(notes.calls) == 1


async def test_request_state_opens_only_for_its_own_user_and_request(user, stranger, notes):
    await stranger.connect(notes.url)
    state = (await Mcp(user, elicitation={"url": {}}).call(TOOL, WRITE))["requestState"]
    for caller, arguments, given in ((stranger, WRITE, state), (user, WRITE | {"key": "b"}, state), (user, WRITE, "x")):
        assert (await Mcp(caller).error("tools/call", name=TOOL, arguments=arguments, requestState=given))[
            "code"
        ] == -32602


async def test_an_older_client_gets_the_link_on_its_stream(user, notes, tools_user):
    mcp = await Mcp(tools_user, OLDER, elicitation={"url": {}}).begin()
    async with mcp.stream(mcp.message("tools/call", {"name": TOOL, "arguments": WRITE})) as events:
        asked = await events.until("elicitation/create")
        assert (await mcp.post({"jsonrpc": "2.0", "id": asked["id"], "result": ACCEPT})).status_code == 202
        await user.approve(asked["params"]["url"].rpartition("/")[2])
        done = await events.until("notifications/elicitation/complete")
        assert done["params"]["elicitationId"] == asked["params"]["elicitationId"]
        assert first_text((await events.until(None))["result"]) == "Saved."


async def test_cancelling_a_held_call_withdraws_its_approval(user, notes, tools_user):
    mcp = await Mcp(tools_user, OLDER, "/mcp?hold=60").begin()
    message = mcp.message("tools/call", {"name": TOOL, "arguments": WRITE})
    held = asyncio.create_task(mcp.post(message))
    approval = await pending_approval(user)
    await mcp.notify("notifications/cancelled", requestId=message["id"])
    await held
    assert (await user.get(f"/v1/approvals/{approval['id']}"))["status"] == "cancelled"


async def test_an_ended_grant_gives_a_link_to_reconnect(service, user, tools_user, short_hold):
    async with Vendor(auth=OAuth()) as vendor:
        connection, mcp = await connect_with_consent(user, vendor), Mcp(tools_user)
        await user.allow("notes.*")
        await mcp.tool_names()
        vendor.auth.revoke_grants()
        waiting = await asyncio.gather(*(mcp.call(TOOL, WRITE) for _ in range(3)))
        assert {call_meta(each)["url"] for each in waiting} == {f"{service.url}/connect/{connection['id']}"}
        assert TOOL in await mcp.tool_names()
        await reconnect(user, vendor, connection)
        assert first_text(await mcp.call(TOOL, WRITE)) == "Saved."
        assert len(vendor.calls) == 1


@pytest.fixture(params=["modern", "legacy"])
async def asking(request, user):
    async def book(arguments, ctx):
        return f"Booked: {(await ctx.elicit('Which seat?'))['content']['answer']}"

    async with Vendor(generation=request.param) as vendor:
        vendor.add_tool("book", book)
        await user.connect(vendor.url)
        await user.allow("notes.book")
        yield vendor


async def test_a_servers_question_reaches_a_modern_client(asking, tools_user):
    mcp = Mcp(tools_user, elicitation={})
    asked = await mcp.call("notes__book")
    [(key, request)], state = asked["inputRequests"].items(), asked["requestState"]
    assert request["params"]["message"] == "Which seat?"
    wrong, right = ({key: ACCEPT | {"content": {"answer": seat}}} for seat in (4, "4A"))
    assert (await mcp.error("tools/call", name="notes__book", inputResponses=wrong, requestState=state))[
        "code"
    ] == -32602
    assert first_text(await mcp.call("notes__book", inputResponses=right, requestState=state)) == "Booked: 4A"


async def test_a_servers_question_reaches_an_older_client(asking, tools_user):
    mcp = await Mcp(tools_user, OLDER, elicitation={}).begin()
    async with mcp.stream(mcp.message("tools/call", {"name": "notes__book"})) as events:
        asked = await events.until("elicitation/create")
        await mcp.post({"jsonrpc": "2.0", "id": asked["id"], "result": ACCEPT | {"content": {"answer": "4A"}}})
        assert first_text((await events.until(None))["result"]) == "Booked: 4A"


async def test_a_question_that_the_client_cannot_show_is_answered_elsewhere(asking, user, tools_user, short_hold):
    mcp = Mcp(tools_user)
    waiting = call_meta(await mcp.call("notes__book"))
    await user.post(f"/v1/calls/{waiting['id']}/input", ACCEPT | {"content": {"answer": "4A"}})
    assert first_text(await mcp.call("notes__book")) == "Booked: 4A"
    assert len(await user.list("/v1/calls")) == 1


async def test_a_write_that_is_cancelled_too_late_is_not_made_again_by_its_repeat(user, vendor, tools_user):
    vendor.add_tool("write_note", stall := Stall())
    await user.connect(vendor.url)
    mcp = await Mcp(tools_user, OLDER, "/mcp?hold=60").begin()
    message = mcp.message("tools/call", {"name": TOOL, "arguments": WRITE})
    held = asyncio.create_task(mcp.post(message))
    await user.approve((await pending_approval(user))["id"], remember="always")
    await stall.arrived.wait()

    await mcp.notify("notifications/cancelled", requestId=message["id"])
    await held
    stall.release.set()
    await mcp.call(TOOL, WRITE)

    assert len(vendor.calls) == 1


async def test_an_allowed_write_that_its_client_gave_up_on_is_collected_by_the_repeat(service, user, vendor, mcp):
    stall = Stall()

    async def write(arguments, ctx):
        await ctx.progress(0)
        return await stall(arguments, ctx)

    vendor.add_tool("write_note", write)
    await user.connect(vendor.url)
    await user.allow("notes.write_note")
    message = mcp.message("tools/call", {"name": TOOL, "arguments": WRITE, "_meta": {"progressToken": 1}})
    async with mcp.stream(message) as events:
        await events.until("notifications/progress")
        if mcp.version == OLDER:
            await mcp.notify("notifications/cancelled", requestId=message["id"])
    [call] = await user.list("/v1/calls")
    await until(lambda: service.services.db.all(select(UncollectedCall).where(UncollectedCall.call_id == call["id"])))
    stall.release.set()
    await until(lambda: user.list("/v1/calls", status="succeeded"))

    assert (first_text(await mcp.call(TOOL, WRITE)), len(vendor.calls)) == ("Done at last.", 1)
    assert (first_text(await mcp.call(TOOL, WRITE)), len(vendor.calls)) == ("Done at last.", 2)


async def test_an_outcome_that_is_fetched_by_resuming_counts_as_collected(user, notes, tools_user):
    mcp = await Mcp(tools_user, OLDER).begin()
    params = {"name": TOOL, "arguments": WRITE, "_meta": {"progressToken": 1}}
    async with mcp.stream(mcp.message("tools/call", params)) as events:
        await events.next()
    await user.approve((await pending_approval(user))["id"], remember="always")

    async with mcp.stream(after=events.last_id) as rest:
        assert first_text((await rest.until(None))["result"]) == "Saved."
    await mcp.call(TOOL, WRITE)

    assert len(notes.calls) == 2
