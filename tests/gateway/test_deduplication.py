"""Who gets the outcome of an earlier call, and how they are told."""

import pytest

from tests.gateway.helpers import WRITE, Mcp, OAuthClient, first_text

pytestmark = pytest.mark.usefixtures("short_hold")

TOOL = "notes__write_note"


def call_meta(result):
    return result.get("_meta", {}).get("deputize/call", {})


async def approve_waiting_call(user, waiting):
    await user.approve(call_meta(waiting)["approval_id"])
    await user.settled(call_meta(waiting))


@pytest.fixture(params=["key", "token", "grant"])
async def two_clients(request, service, user):
    async def new():
        if request.param == "grant":
            return (await OAuthClient(service).sign_in(user))["access_token"]
        return (await user.post(f"/v1/{request.param}s", {}))[request.param]

    return [Mcp(user.with_key(await new())) for _ in range(2)]


async def test_only_the_client_that_made_a_call_collects_it(user, notes, two_clients):
    mine, other = two_clients
    await approve_waiting_call(user, first := await mine.call(TOOL, WRITE))

    assert call_meta(await other.call(TOOL, WRITE))["status"] == "awaiting_approval"
    collected = await mine.call(TOOL, WRITE)

    assert (first_text(collected), call_meta(collected)["replayed"]) == ("Saved.", True)
    assert call_meta(collected)["id"] == call_meta(first)["id"]
    note = collected["content"][-1]["text"]
    assert "earlier" in note
    assert "again" in note
    assert call_meta(await mine.call(TOOL, WRITE))["status"] == "awaiting_approval"
    assert len(notes.calls) == 1


async def test_another_client_does_not_join_a_waiting_call(user, notes, two_clients):
    waiting = [await each.call(TOOL, WRITE) for each in two_clients]
    assert len({call_meta(each)["approval_id"] for each in waiting}) == 2


async def test_request_state_is_of_no_use_to_another_client(user, notes, tools_user):
    state = (await Mcp(tools_user, elicitation={"url": {}}).call(TOOL, WRITE))["requestState"]
    assert (await Mcp(user).error("tools/call", name=TOOL, arguments=WRITE, requestState=state))["code"] == -32602


async def test_a_client_collects_with_its_refreshed_token(service, user, notes):
    client = OAuthClient(service)
    first = await client.sign_in(user)
    await approve_waiting_call(user, await Mcp(user.with_key(first["access_token"])).call(TOOL, WRITE))
    second = await client.token("refresh_token", refresh_token=first["refresh_token"])
    assert call_meta(await Mcp(user.with_key(second["access_token"])).call(TOOL, WRITE))["replayed"]


async def test_a_replayed_denial_and_a_replayed_read_are_marked_as_replayed(user, notes, mcp):
    await user.post(f"/v1/approvals/{call_meta(await mcp.call(TOOL, WRITE))['approval_id']}/deny", {})
    denied = await mcp.call(TOOL, WRITE)
    assert (call_meta(denied)["status"], call_meta(denied)["replayed"]) == ("denied", True)
    assert "earlier" in denied["content"][-1]["text"]

    notes.add_resource("note://a", "Hello.")
    await user.post("/v1/policies", {"tool": "notes.resources/read", "effect": "ask"})
    waiting = (await mcp.error("resources/read", uri="deputize://notes/note://a"))["data"]
    await user.approve(waiting["approval_id"])
    assert call_meta(await mcp.result("resources/read", uri="deputize://notes/note://a"))["replayed"]


async def test_a_requests_own_outcome_is_not_marked_until_it_is_asked_for_twice(user, notes, tools_user):
    mcp = Mcp(tools_user, elicitation={"url": {}})
    asked = await mcp.call(TOOL, WRITE)
    [approval_id] = asked["inputRequests"]
    await user.approve(approval_id, remember="always")

    own, again = [await mcp.call(TOOL, WRITE, requestState=asked["requestState"]) for _ in range(2)]
    fresh = await mcp.call(TOOL, WRITE)

    assert [call_meta(each).get("replayed", False) for each in (own, again, fresh)] == [False, True, False]
    assert len(own["content"]) == len(fresh["content"]) == 1


async def test_an_idempotency_key_replays_only_for_the_application_that_sent_it(user, notes):
    await user.allow("notes.*")
    request = {"body": {"tool": "notes.write_note", "arguments": WRITE}, "headers": {"Idempotency-Key": "1"}}
    token, renewed = [user.with_key((await user.post("/v1/tokens", {}))["token"]) for _ in range(2)]
    narrower = user.with_key((await user.post("/v1/tokens", {"scopes": ["tools"]}))["token"])
    other = user.with_key((await user.post("/v1/keys", {}))["key"])

    first = await token.post("/v1/calls", **request)

    assert (await renewed.post("/v1/calls", **request))["id"] == first["id"]
    for caller in (other, narrower):
        assert (await caller.post("/v1/calls", **request, expect=409))["code"] == "idempotency_conflict"
    assert len(notes.calls) == 1
