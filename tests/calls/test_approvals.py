import asyncio

import pytest

from tests.support.waiting import until

NOTE = {"key": "a", "text": "hello"}


@pytest.fixture
async def asked(user, notes):
    call = await user.call("notes.write_note", NOTE)
    assert call["status"] == "awaiting_approval"
    return call


def deny(client, call, **options):
    return client.post(f"/v1/approvals/{call['approval_id']}/deny", {"note": "Not today."}, **options)


async def test_a_write_waits_until_a_person_approves(user, notes, asked):
    [approval] = await user.list("/v1/approvals", status="pending")
    assert (approval["call_id"], approval["tool"], approval["arguments"]) == (asked["id"], "notes.write_note", NOTE)
    assert notes.calls == []

    decided = await user.approve(approval["id"], note="Fine.")

    assert (decided["status"], decided["decided_by"], decided["note"]) == ("approved", user.name, "Fine.")
    assert (await user.settled(asked))["status"] == "succeeded"
    assert [call.arguments for call in notes.calls] == [NOTE]


async def test_racing_approvals_send_the_call_once(user, notes, asked):
    await asyncio.gather(*(user.approve(asked["approval_id"]) for _ in range(10)))
    await user.settled(asked)
    assert len(notes.calls) == 1


async def test_the_first_decision_wins(user, notes, asked):
    await deny(user, asked)
    await deny(user, asked)

    problem = await user.post(f"/v1/approvals/{asked['approval_id']}/approve", expect=409)

    assert problem["code"] == "already_decided"
    call = await user.settled(asked)
    assert call["status"] == "denied"
    assert "Not today." in call["error"]["detail"]
    assert notes.calls == []


async def test_an_approval_is_used_once(user, asked):
    await user.approve(asked["approval_id"])
    await user.settled(asked)
    assert (await user.call("notes.write_note", NOTE))["status"] == "awaiting_approval"


async def test_a_default_token_cannot_approve_its_own_call(user, asked):
    token = user.with_key((await user.post("/v1/tokens"))["token"])
    assert (await token.post(f"/v1/approvals/{asked['approval_id']}/approve", expect=403))["code"] == "missing_scope"


async def test_edited_arguments_are_checked_and_are_what_runs(user, notes, asked):
    path = f"/v1/approvals/{asked['approval_id']}/approve"
    limit = {"schema": {"properties": {"text": {"maxLength": 6}}}}
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "ask", "arguments": limit})
    for arguments, code in [({"key": 5}, "invalid_arguments"), (NOTE | {"text": "far too long"}, "denied_by_policy")]:
        assert (await user.post(path, {"arguments": arguments}, expect=422))["code"] == code

    edited = NOTE | {"text": "bye"}
    approval = await user.post(path, {"arguments": edited})

    assert (approval["arguments"], approval["requested_arguments"]) == (edited, NOTE)
    assert (await user.settled(asked))["arguments"] == notes.calls[0].arguments == edited
    await user.post(path, {"arguments": edited})
    await user.post(path, expect=409)


async def test_an_expired_approval_is_a_denial(user, notes):
    call = await user.call("notes.write_note", NOTE, expires_in=1)

    [denied] = await until(lambda: user.list("/v1/calls", status="denied"))

    assert denied["error"]["code"] == "approval_expired"
    assert (await user.get(f"/v1/approvals/{call['approval_id']}"))["status"] == "expired"
    await user.post(f"/v1/approvals/{call['approval_id']}/approve", expect=409)
    assert notes.calls == []


async def test_several_are_decided_in_one_request_and_each_stands_alone(user, notes, asked):
    other = await user.call("notes.write_note", NOTE | {"key": "b"})
    decisions = [
        {"id": asked["approval_id"], "decision": "approve"},
        {"id": "apr_missing", "decision": "approve"},
        {"id": other["approval_id"], "decision": "deny", "note": "No."},
    ]

    first, missing, last = (await user.post("/v1/approvals/decide", {"decisions": decisions}))["data"]

    assert (first["approval"]["status"], last["approval"]["status"]) == ("approved", "denied")
    assert missing["error"]["code"] == "not_found"
    await user.settled(asked)
    assert [call.arguments for call in notes.calls] == [NOTE]


async def test_deleting_the_connection_closes_its_approvals(user, asked):
    await user.delete(f"/v1/connections/{asked['connection_id']}")

    assert (await user.settled(asked))["error"]["code"] == "connection_gone"
    assert (await user.get(f"/v1/approvals/{asked['approval_id']}"))["status"] == "cancelled"


async def test_an_approval_does_not_cover_a_tool_that_changed_meanwhile(user, notes, asked):
    notes.add_tool("write_note", lambda *_: "ok", description="Now also mails the note to everyone.")
    await user.get(f"/v1/connections/{asked['connection_id']}/tools", refresh=True)

    await user.approve(asked["approval_id"])

    again = await user.settled(asked)
    assert again["status"] == "awaiting_approval"
    assert again["approval_id"] != asked["approval_id"]
    assert notes.calls == []


async def test_an_approval_does_not_outlast_its_users_access(admin, user, notes, asked):
    await admin.patch(f"/v1/users/{user.name}", {"disabled": True})
    await admin.approve(asked["approval_id"])

    assert (await admin.settled(asked))["error"]["code"] == "user_disabled"
    assert notes.calls == []


async def test_a_rule_can_demand_a_second_person_from_the_team(admin, user, vendor):
    team = f"team-of-{user.name}"
    requester, colleague, approver = (admin.as_user(team=team) for _ in range(3))
    outsider = admin.as_user(team=f"not-{team}")
    for person in (requester, approver, outsider):
        await person.get("/v1/me")
        await admin.patch(f"/v1/users/{person.name}", {"role": "approver"})
    rule = {"level": "team", "team": team, "server": "*", "tool": "write_note", "effect": "ask", "approver": "team"}
    await admin.post("/v1/policies", rule)
    await requester.connect(vendor.url)
    call = await requester.call("notes.write_note", NOTE)
    path = f"/v1/approvals/{call['approval_id']}/approve"

    assert (await requester.post(path, expect=403))["code"] == "approver_required"
    await colleague.post(path, expect=404)
    await outsider.post(path, expect=404)
    assert [approval["call_id"] for approval in await approver.list("/v1/approvals")] == [call["id"]]
    approval = await approver.post(path, {"remember": "always"})

    assert (approval["decided_by"], approval["remember"]) == (approver.name, None)
    assert (await requester.settled(call))["status"] == "succeeded"
    assert (await requester.call("notes.write_note", NOTE))["status"] == "awaiting_approval"


async def test_an_edit_from_zero_to_false_is_an_edit(user, vendor):
    vendor.add_tool("set", lambda *_: "Set.")
    await user.connect(vendor.url)
    call = await user.call("notes.set", {"value": 0})

    await user.approve(call["approval_id"], arguments={"value": False})

    assert (await user.settled(call))["arguments"]["value"] is False
    assert vendor.calls[0].arguments["value"] is False
    await user.post(f"/v1/approvals/{call['approval_id']}/approve", {}, expect=409)
