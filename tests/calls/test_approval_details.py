"""What an approval tells the person who decides."""

import pytest

from tests.connections.helpers import everything_stored
from tests.gateway.helpers import WRITE, Mcp, OAuthClient, pending_approval
from tests.support.client import next_of
from tests.support.stalling import Stall
from tests.support.waiting import until

TOOL = "notes.write_note"


async def test_it_names_the_real_server_the_tool_and_the_key(user, vendor):
    vendor.add_tool("write", Stall(), description="Changes a customer in production.")
    connection = await user.connect(vendor.url, "sandbox")
    key = await user.post("/v1/keys", {"name": "nightly import"})
    expected = {
        "server": connection["server"],
        "tool_description": "Changes a customer in production.",
        "client": {"id": key["id"], "kind": "key", "name": "nightly import"},
    }
    async with user.stream("/v1/events", after=0) as events:
        call = await user.with_key(key["key"]).call("sandbox.write", metadata={"gateway": "client_forged"})
        requested = (await next_of(events, "approval.requested"))["data"]

    for shown in (await pending_approval(user), requested, call["waiting_on"][0]):
        assert {name: shown[name] for name in expected} == expected
    assert requested["outcome"] is None


async def test_a_token_is_shown_under_the_key_that_made_it(admin, user, notes):
    key = await admin.post("/v1/keys", {"name": "backend", "act_as_only": True})
    token = await admin.with_key(key["key"]).as_user(user.name).post("/v1/tokens", {})
    await user.with_key(token["token"]).call(TOOL, WRITE)
    assert (await pending_approval(user))["client"] == {"id": key["id"], "kind": "token", "name": "backend"}


async def test_a_gateway_client_is_named_in_the_approval_and_in_the_elicitation(service, user, notes):
    tokens = await OAuthClient(service).sign_in(user)
    asked = await Mcp(user.with_key(tokens["access_token"]), elicitation={"url": {}}).call("notes__write_note", WRITE)

    [listed], approval = await user.list("/v1/gateway/clients"), await pending_approval(user)
    assert approval["client"] == {"id": listed["id"], "kind": "gateway", "name": "Editor"}
    [request] = asked["inputRequests"].values()
    for fact in (approval["server"], approval["tool_description"], "Editor"):
        assert fact
        assert fact in request["params"]["message"]


async def test_a_long_description_is_cut(user, vendor):
    vendor.add_tool("write", Stall(), description="x" * 5000)
    await user.connect(vendor.url)
    await user.call("notes.write")
    assert (await pending_approval(user))["tool_description"] == "x" * 1999 + "…"


@pytest.mark.parametrize(("action", "outcome"), [("deny", "denied"), ("cancel", "cancelled")])
async def test_a_decision_that_ends_the_call_carries_its_outcome(user, notes, action, outcome):
    call = await user.call(TOOL, WRITE)
    path = f"/v1/approvals/{call['approval_id']}"
    await user.post(f"{path}/deny" if action == "deny" else f"/v1/calls/{call['id']}/cancel", {})

    async with user.stream("/v1/events", after=0) as events:
        decided = (await next_of(events, "approval.decided"))["data"]
    assert (decided["status"], decided["outcome"], (await user.get(path))["outcome"]) == (outcome,) * 3


async def test_the_outcome_follows_the_call_even_when_its_reply_is_late(user, vendor):
    vendor.add_tool("write", stall := Stall())
    await user.connect(vendor.url)
    call = await user.call("notes.write")
    path = f"/v1/approvals/{call['approval_id']}"
    assert (await user.approve(call["approval_id"]))["outcome"] is None
    await stall.arrived.wait()

    await user.post(f"/v1/calls/{call['id']}/cancel")
    assert (await user.get(path))["outcome"] == "unknown"
    stall.release.set()
    await until(lambda: user.list("/v1/calls", status="succeeded"))
    assert (await user.get(path))["outcome"] == "succeeded"


async def test_erasure_takes_the_clients_name_and_the_description(service, admin, user, vendor):
    vendor.add_tool("write", Stall(), description="Writes to the diary of Ada.")
    await user.connect(vendor.url)
    key = await user.post("/v1/keys", {"name": "Laptop of Ada"})
    await user.with_key(key["key"]).call("notes.write")
    await user.delete(f"/v1/keys/{key['id']}")
    assert "of Ada" in str(await everything_stored(service))

    await admin.delete(f"/v1/users/{user.name}")

    assert "of Ada" not in str(await everything_stored(service))
