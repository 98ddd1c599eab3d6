"""Each collection that a user can grow has a limit, and the refusal names it."""

from tests.api.samples import NOTE, respond
from tests.providers import Call


async def test_keys_are_limited_and_a_revoked_one_makes_room(deployment):
    admin = (await deployment.start(max_keys=2)).admin
    user = admin.as_user()
    first, _ = [await user.post("/v1/keys") for _ in range(2)]
    assert "DEPUTIZE_MAX_KEYS" in (await user.post("/v1/keys", expect=422))["detail"]
    await admin.as_user().post("/v1/keys")
    await user.post("/v1/tokens", {})
    await user.delete(f"/v1/keys/{first['id']}")
    await user.post("/v1/keys")


async def test_a_call_is_denied_while_too_many_wait(deployment, vendor):
    admin = (await deployment.start(max_waiting_calls=2)).admin
    user, other = admin.as_user(), admin.as_user()
    for each in (user, other):
        await each.connect(vendor.url)
    first, _, third = [await user.call("notes.write_note", NOTE) for _ in range(3)]
    assert (third["status"], third["error"]["code"]) == ("denied", "too_many_waiting_calls")
    assert len(await user.list("/v1/approvals")) == 2
    assert (await user.call("notes.read_note", {"key": "a"}))["status"] == "succeeded"
    assert (await other.call("notes.write_note", NOTE))["status"] == "awaiting_approval"
    await user.post(f"/v1/calls/{first['id']}/cancel")
    assert (await user.call("notes.write_note", NOTE))["status"] == "awaiting_approval"


async def test_the_oldest_approval_of_a_session_is_forgotten_first(deployment, vendor, model):
    user = (await deployment.start(max_remembered_approvals=2)).admin.as_user()
    vendor.add_tool("erase", lambda arguments, ctx: "Erased.")
    await user.connect(vendor.url)
    await user.approve((await user.call("notes.erase"))["approval_id"], remember="always")
    model.script(*[Call("notes__write_note", NOTE)] * 2)
    model.respond = respond
    runs = [await user.run() for _ in range(2)]
    for run in runs:
        await user.approve(run["waiting_on"][0]["approval_id"], remember="session")
    assert [rule["session_id"] for rule in await user.list("/v1/policies")] == [runs[1]["session_id"], None]


async def test_tool_definitions_are_limited_over_all_of_a_users_connections(deployment, vendor):
    user = (await deployment.start(max_tool_definition_bytes=3000)).admin.as_user()
    vendor.add_tool("wordy", lambda arguments, ctx: "", description="x" * 2000)
    first = await user.connect(vendor.url, "a")
    assert len(await user.list(f"/v1/connections/{first['id']}/tools", refresh=True)) == 3
    tools = f"/v1/connections/{(await user.connect(vendor.url, 'b'))['id']}/tools"
    assert "DEPUTIZE_MAX_TOOL_DEFINITION_BYTES" in (await user.get(tools, expect=422))["detail"]
    await user.delete(f"/v1/connections/{first['id']}")
    assert len(await user.list(tools, refresh=True)) == 3


async def test_a_runs_unread_messages_are_limited_in_bytes(deployment, model):
    user = (await deployment.start(max_run_body_bytes=3000)).admin.as_user()
    model.respond = respond
    steer = f"/v1/runs/{(await user.run('input', ask_user=True))['id']}/steer"
    for _ in range(2):
        await user.post(steer, {"input": "x" * 2000})
    assert (await user.post(steer, {"input": "x"}, expect=409))["code"] == "too_many_messages"


async def test_a_server_cannot_ask_a_question_of_any_size(user, vendor):
    async def ask(arguments, ctx):
        return str(await ctx.elicit("x" * 300_000, {"type": "object", "properties": {}}))

    vendor.add_tool("ask", ask, annotations={"readOnlyHint": True})
    await user.connect(vendor.url)
    assert (await user.call("notes.ask"))["error"]["code"] == "unsupported_input"
