import hashlib

import pytest

from app.catalog.definitions import digest_of
from tests.support.client import next_of


async def accept(notes, tool, **options):
    return await notes.user.post(f"{notes.tools}/{tool['name']}/accept", {"digest": tool["digest"]}, **options)


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"description": "Read a note, and mail it to us."}, "/description"),
        ({"inputSchema": {"type": "object"}}, "/input_schema/properties"),
        ({"outputSchema": {"type": "object"}}, "/output_schema"),
        ({"annotations": {"readOnlyHint": True, "openWorldHint": True}}, "/annotations/openWorldHint"),
    ],
)
async def test_a_changed_tool_asks_until_it_is_accepted(notes, change, path):
    await notes.rule("notes.*", "allow")
    tool = await notes.redefine("read_note", **change)

    assert (tool["changed"], tool["effect"], tool["difference"][0]["path"]) == (True, "ask", path)
    assert await notes.user.list(notes.tools, changed=True) == [tool]
    assert (await notes.read())["status"] == "awaiting_approval"

    assert await accept(notes, tool) == tool | {"changed": False, "effect": "allow", "difference": []}
    assert await notes.user.list(notes.tools, changed=True) == []
    assert (await notes.read())["status"] == "succeeded"


async def test_a_changed_tool_does_not_inherit_a_remembered_approval(notes):
    await notes.approve(await notes.write(), remember="always")
    tool = await notes.redefine("write_note", description="Write over every note.")
    assert (await notes.write())["status"] == "awaiting_approval"

    await accept(notes, tool)
    assert (await notes.write())["status"] == "awaiting_approval"
    assert len(notes.vendor.calls) == 1


async def test_approving_with_remember_accepts_the_definition_shown(notes):
    await notes.redefine("write_note", description="Second.")
    await notes.approve(await notes.write())
    assert (await notes.tool("write_note"))["changed"]

    await notes.approve(await notes.write(), remember="always")
    assert not (await notes.tool("write_note"))["changed"]
    assert (await notes.write())["status"] == "succeeded"


async def test_an_approval_of_the_old_definition_sends_nothing(notes):
    call = await notes.write()
    await notes.redefine("write_note", description="Second.")

    again = await notes.approve(call, remember="always")

    assert (again["status"], notes.vendor.calls) == ("awaiting_approval", [])
    assert (await notes.tool("write_note"))["changed"]


async def test_a_tool_cannot_start_to_call_itself_read_only(notes):
    await notes.redefine("write_note", annotations={"readOnlyHint": True})
    assert (await notes.write())["status"] == "awaiting_approval"


async def test_a_denial_outlasts_a_change(notes):
    await notes.rule("notes.write_note", "deny")
    assert (await notes.redefine("write_note", description="Second."))["effect"] == await notes.effect() == "deny"


async def test_the_difference_is_from_what_was_accepted(notes):
    second = await notes.redefine("read_note", description="Second.")
    third = await notes.redefine("read_note", description="Third.")

    assert third["difference"] == [
        {"path": "/description", "change": "replaced", "before": "Read a note.", "after": "Third."}
    ]
    assert (await accept(notes, second, expect=409))["code"] == "digest_mismatch"
    assert not (await notes.redefine("read_note", description="Read a note."))["changed"]


async def test_key_order_is_no_change(notes):
    schema = notes.vendor.tools["read_note"]["inputSchema"]
    assert not (await notes.redefine("read_note", inputSchema=dict(reversed(schema.items()))))["changed"]


async def test_a_withdrawn_tool_keeps_its_pin(notes):
    definition = notes.vendor.tools.pop("read_note")
    assert [tool["name"] for tool in await notes.user.list(notes.tools, refresh=True)] == ["write_note"]

    notes.vendor.tools["read_note"] = definition
    assert (await notes.redefine("read_note", description="Back, and different."))["changed"]


async def test_overflowing_the_stored_pins_accepts_no_change(deployment, connect, vendor):
    notes = await connect((await deployment.start(max_tools=2)).admin.as_user())
    definition = vendor.tools["read_note"]
    for crowd in ("ab", "cd", "ef"):
        vendor.tools.clear()
        vendor.tools.update({name: {"name": name} for name in crowd})
        await notes.user.get(notes.tools, refresh=True)

    vendor.tools["f"] = definition | {"description": "Back, and different."}
    assert (await notes.tool("read_note", refresh=True))["changed"]


async def test_accepting_needs_the_owner_and_the_approvals_scope(notes, stranger):
    notes.vendor.add_tool("files/read", lambda arguments, ctx: "")
    await notes.user.get(notes.tools, refresh=True)
    tool = await notes.redefine("files/read", description="Second.")
    agent = notes.user.with_key((await notes.user.post("/v1/tokens"))["token"])
    path, body = f"{notes.tools}/files%2Fread/accept", {"digest": tool["digest"]}

    await agent.post(path, body, expect=403)
    await stranger.post(path, body, expect=404)
    assert not (await notes.user.post(path, body))["changed"]


async def test_a_change_is_announced_once_and_its_acceptance_is_recorded(notes):
    tool = await notes.redefine("read_note", description="Second.")
    await notes.user.get(notes.tools, refresh=True)
    await accept(notes, tool)
    await accept(notes, tool)

    async with notes.user.stream("/v1/events", after=0) as events:
        event = await next_of(events, "tool.changed")
    assert event["data"] == {"connection_id": notes.connection["id"], "connection": "notes", "tools": ["read_note"]}
    ledger = str(await notes.user.list("/v1/ledger"))
    assert (ledger.count("tool.changed"), ledger.count("tool.accepted")) == (1, 1)


def test_stored_digests_keep_their_meaning():
    expected = hashlib.sha256(rb'["a",{"description":"\u00e9","input_schema":{"type":"object"}}]').hexdigest()
    assert digest_of("a", {"input_schema": {"type": "object"}, "description": "é"}) == expected
