from tests.providers import Call, Say


async def test_a_remembered_approval_is_a_rule_that_can_be_deleted(notes, connect):
    await notes.approve(await notes.write(), remember="always")

    assert (await notes.write(text="another"))["status"] == "succeeded"
    assert (await notes.tool("write_note"))["effect"] == "allow"
    assert await (await connect(notes.user, "second")).effect() == "ask"
    [rule] = await notes.user.list("/v1/policies")
    assert (rule["tool"], rule["remember"]) == ("notes.write_note", "always")

    await notes.user.delete(f"/v1/policies/{rule['id']}")
    assert (await notes.write())["status"] == "awaiting_approval"


async def test_a_new_connection_of_the_same_name_inherits_nothing(notes, connect):
    await notes.approve(await notes.write(), remember="always")
    await notes.user.delete(f"/v1/connections/{notes.connection['id']}")

    assert await (await connect(notes.user)).effect() == "ask"
    assert await notes.user.list("/v1/policies") == []


async def test_a_remembered_approval_beats_the_users_earlier_ask_but_no_later_one(notes):
    await notes.rule("notes.write_note", "ask")
    await notes.approve(await notes.write(), remember="always")
    assert await notes.effect() == "allow"

    await notes.rule("notes.write_note", "ask")
    assert await notes.effect() == (await notes.tool("write_note"))["effect"] == "ask"

    await notes.approve(await notes.write(), remember="always")
    assert await notes.effect() == "allow"


async def test_a_remembered_approval_lifts_no_limit_and_no_denial(notes):
    await notes.rule("notes.write_note", "ask", arguments={"schema": {"properties": {"key": {"const": "k"}}}})
    await notes.rule("notes.write_note", "deny", when={"properties": {"text": {"const": "bad"}}})
    await notes.approve(await notes.write(), remember="always")

    calls = [await notes.write(), await notes.write(key="other"), await notes.write(text="bad")]
    assert [call["status"] for call in calls] == ["succeeded", "denied", "denied"]


async def test_a_remembered_approval_never_overrides_an_admins_ask(notes, team_rule):
    await team_rule("write_note", "ask", when={"properties": {"key": {"const": "guarded"}}})
    await notes.approve(await notes.write(), remember="always")

    guarded = await notes.write(key="guarded")
    assert guarded["status"] == "awaiting_approval"
    assert (await notes.approve(guarded, remember="always"))["status"] == "succeeded"
    assert (await notes.write(key="guarded"))["status"] == "awaiting_approval"
    assert (await notes.explain(arguments={"key": "guarded"}))["can_remember"] is False


async def test_an_approval_remembered_for_a_session_applies_only_there(notes, model):
    write = Call("notes__write_note", {"key": "k", "text": "t"})
    model.script(write, write, Say("Both saved."), write)
    run = await notes.user.run()
    await notes.user.approve(run["waiting_on"][0]["approval_id"], remember="session")

    assert ((await notes.user.settled(run))["status"], len(notes.vendor.calls)) == ("completed", 2)
    assert (await notes.user.run())["status"] == (await notes.write())["status"] == "awaiting_approval"


async def test_a_rule_for_a_team_approver_is_not_met_by_the_requester(notes, admin, team, team_rule):
    await team_rule("*", "ask", approver="team")
    await notes.rule("notes.write_note", "ask")
    await admin.post("/v1/users", {"user": f"lead-of-{team}", "team": team, "role": "approver"})
    call = await notes.write()

    await notes.user.post(f"/v1/approvals/{call['approval_id']}/approve", {}, expect=403)
    await admin.as_user(f"lead-of-{team}").approve(call["approval_id"])

    assert (await notes.user.settled(call))["status"] == "succeeded"
