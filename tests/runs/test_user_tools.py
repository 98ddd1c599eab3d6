"""GET /v1/tools, and calling a tool by its alias."""

import re

import pytest

from app.core.ids import new_id
from tests.support.stalling import READ_ONLY
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth

ODD_NAME = "files/" + "x" * 70 + ".list"
ODD_SCHEMA = {
    "type": "object",
    "properties": {"where": {"$ref": "#/$defs/where"}},
    "$defs": {"where": {"type": "array"}},
}


def by_name(page):
    return {tool["name"]: tool for tool in page["data"]}


async def test_it_says_what_reads_and_what_asks_and_leaves_out_what_is_denied(user, stranger, notes):
    listed = by_name(await user.get("/v1/tools"))
    read, write = listed["notes.read_note"], listed["notes.write_note"]
    assert (read["alias"], read["read_only"], read["effect"]) == ("notes__read_note", True, "allow")
    assert (write["alias"], write["read_only"], write["effect"]) == ("notes__write_note", False, "ask")

    await user.allow("notes.write_note")
    await user.post("/v1/policies", {"tool": "notes.read_note", "effect": "deny"})

    listed = by_name(await user.get("/v1/tools"))
    assert listed["notes.write_note"]["effect"] == "allow"
    assert "notes.read_note" not in listed
    assert (await user.call("notes__read_note", {"key": "a"}))["status"] == "denied"
    assert await stranger.list("/v1/tools") == []


async def test_an_odd_name_and_schema_are_repaired_and_the_alias_calls_the_tool(user, vendor):
    vendor.add_tool(ODD_NAME, lambda arguments, ctx: "Found.", annotations=READ_ONLY, input_schema=ODD_SCHEMA)
    await user.connect(vendor.url)

    tool = by_name(await user.get("/v1/tools"))[f"notes.{ODD_NAME}"]
    call = await user.call(tool["alias"], {"where": ["a"]})

    assert re.fullmatch(r"[A-Za-z_][\w-]{0,63}", tool["alias"])
    assert tool["input_schema"] == {"type": "object", "properties": {"where": {"type": "array", "items": {}}}}
    assert (call["status"], call["tool"]) == ("succeeded", tool["name"])
    assert [(each.name, each.arguments) for each in vendor.calls] == [(ODD_NAME, {"where": ["a"]})]


async def test_a_key_that_a_provider_would_refuse_is_renamed_and_mapped_back(user, vendor):
    where = {"type": "object", "properties": {"filter[id]": {"type": "integer"}}, "required": ["filter[id]"]}
    schema = {"type": "object", "properties": {"where": where}}
    vendor.add_tool("find", lambda arguments, ctx: "Found.", annotations=READ_ONLY, input_schema=schema)
    await user.connect(vendor.url)

    [key] = by_name(await user.get("/v1/tools"))["notes.find"]["input_schema"]["properties"]["where"]["required"]
    call = await user.call("notes__find", {"where": {key: 7}})

    assert re.fullmatch(r"\w+", key)
    assert call["arguments"] == vendor.calls[0].arguments == {"where": {"filter[id]": 7}}


@pytest.mark.parametrize(
    ("alias", "hint"), [("notes__read_notes", "`notes__read_note`"), ("gone_list_abcdefgh2345", "GET /v1/tools")]
)
async def test_an_unknown_alias_is_refused_with_a_hint(user, notes, alias, hint):
    problem = await user.post("/v1/calls", {"tool": alias}, expect=404)
    assert (problem["code"], hint in problem["detail"]) == ("unknown_tool", True)


async def test_a_tool_for_an_app_alone_is_neither_listed_nor_called_by_its_alias(user, vendor):
    vendor.tools["read_note"]["_meta"] = {"ui": {"visibility": ["app"]}}
    await user.connect(vendor.url)

    assert "notes.read_note" not in by_name(await user.get("/v1/tools"))
    await user.post("/v1/calls", {"tool": "notes__read_note", "arguments": {"key": "a"}}, expect=404)


async def test_a_teams_connection_is_listed_for_its_members_alone(admin, vendor):
    team = new_id("acme")
    member, outsider = admin.as_user(team=team), admin.as_user(team=new_id("other"))
    await member.get("/v1/me")
    key = await admin.post("/v1/keys", {"team": team})
    await admin.with_key(key["key"]).connect(vendor.url, shared=True)

    tool = by_name(await member.get("/v1/tools"))["team-notes.read_note"]

    assert tool["shared"]
    assert (await member.call(tool["alias"], {"key": "a"}))["attempts"] == 1
    assert await outsider.list("/v1/tools") == []
    await outsider.post("/v1/calls", {"tool": tool["alias"]}, expect=404)


async def test_what_cannot_be_listed_is_named_once_and_pages_lose_nothing(user, vendor):
    vendor.add_tool("remote", lambda *_: "", input_schema={"$ref": "https://schemas.invalid/a.json"})
    async with Vendor(auth=OAuth()) as guarded:
        await user.connect(vendor.url, "a")
        await user.connect(guarded.url, "b")
        await user.connect(vendor.url, "c")
        await user.patch(f"/v1/connections/{(await user.connect(vendor.url, 'd'))['id']}", {"disabled": True})

        whole, pages = await user.get("/v1/tools"), [await user.get("/v1/tools", limit=1)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(await user.get("/v1/tools", limit=1, cursor=cursor))

    assert [(each["connection"], each["tool"], each["code"]) for each in whole["skipped"]] == [
        ("a", "remote", "unusable_schema"),
        ("b", None, "needs_authorization"),
        ("c", "remote", "unusable_schema"),
        ("d", None, "connection_disabled"),
    ]
    assert {tool["connection"] for tool in whole["data"]} == {"a", "c"}
    assert [page["data"] for page in pages] == [[tool] for tool in whole["data"]]
    assert [each for page in pages for each in page["skipped"]] == whole["skipped"]
    assert {tool["connection"] for tool in await user.list("/v1/tools", connection="c")} == {"c"}
    assert (await user.get("/v1/tools", connection="e", expect=404))["code"] == "unknown_connection"


async def test_a_page_ends_at_the_byte_limit(deployment, vendor):
    user = (await deployment.start(worker=False, max_page_bytes=1)).admin.as_user()
    await user.connect(vendor.url)

    page = await user.get("/v1/tools")

    assert len(page["data"]) == 1
    assert (await user.list("/v1/tools", cursor=page["next_cursor"]))[0]["name"] > page["data"][0]["name"]
