import asyncio

import pytest

from app.agent.aliases import alias
from tests.gateway.helpers import MODERN, OLDER, Mcp, first_text
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.context import RpcError

pytestmark = pytest.mark.one_database

READ_ONLY = {"readOnlyHint": True}


async def test_a_call_is_recorded_and_the_callers_token_is_not_forwarded(user, notes, mcp, key):
    assert await mcp.tool_names() == ["notes__read_note", "notes__write_note"]
    assert first_text(await mcp.call("notes__read_note", {"key": "a"})) == "No such note."
    [call] = await user.list("/v1/calls")
    assert (call["tool"], call["status"], list(call["metadata"])) == ("notes.read_note", "succeeded", ["gateway"])
    assert (await user.get("/v1/usage"))["total"]["tool_calls"] == 1
    assert not any(key in str(seen) or "authorization" in seen.headers for seen in notes.requests)


async def test_a_denied_tool_is_not_listed_and_a_call_to_it_is_denied(user, notes, mcp):
    await user.post("/v1/policies", {"tool": "notes.read_note", "effect": "deny"})
    assert await mcp.tool_names() == ["notes__write_note"]
    result = await mcp.call("notes__read_note", {"key": "a"})
    assert result["isError"]
    assert result["_meta"]["deputize/call"]["code"] == "denied_by_policy"
    assert notes.calls == []


async def test_one_connection_is_served_under_its_own_names(user, tools_user, stranger, vendor):
    vendor.instructions = "Read before you write."
    vendor.add_tool("notes/count all", lambda arguments, ctx: "7", annotations=READ_ONLY)
    await user.connect(vendor.url)
    one, every = Mcp(tools_user, path="/mcp/notes"), Mcp(tools_user)
    assert await one.tool_names() == ["notes/count all", "read_note", "write_note"]
    assert (await one.result("server/discover"))["instructions"] == "Read before you write."
    assert (
        first_text(await one.call("notes/count all"))
        == first_text(await every.call(alias("notes", "notes/count all")))
        == "7"
    )
    assert "No connection `notes`" in (await Mcp(stranger, path="/mcp/notes").error("tools/list"))["message"]


async def test_every_kind_of_content_and_progress_pass_through(user, vendor, mcp):
    content = [
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "note://a", "text": "A"}},
        {"type": "resource_link", "uri": "https://example.com/a", "name": "page"},
    ]
    link = {"type": "resource_link", "uri": "note://a", "name": "a"}

    async def report(arguments, ctx):
        await ctx.progress(1, 2, "Half.")
        return {"content": [*content, link], "structuredContent": {"n": 1}, "_meta": {"vendor/trace": "t"}}

    vendor.add_tool("report", report, annotations=READ_ONLY)
    vendor.add_resource("note://a", "A")
    await user.connect(vendor.url)
    progress, reply = await mcp.exchange("tools/call", {"name": "notes__report", "_meta": {"progressToken": "p"}})
    assert progress["params"] == {"progress": 1, "total": 2, "message": "Half.", "progressToken": "p"}
    *same, followable = reply["result"]["content"]
    assert (same, reply["result"]["structuredContent"]) == (content, {"n": 1})
    assert reply["result"]["_meta"] == {"vendor/trace": "t"}
    assert (await mcp.result("resources/read", uri=followable["uri"]))["contents"][0]["text"] == "A"


async def test_resources_and_prompts_of_two_servers_are_told_apart(user, vendor, mcp):
    async with Vendor(page_size=1) as other:
        for server, name in ((vendor, "home"), (other, "work")):
            server.add_resource("note://a", f"A at {name}")
            server.add_resource("note://b", "B")
            server.add_template("day://{date}", lambda uri, name=name: f"{uri} at {name}")
            server.add_prompt("greet", f"Hello {{who}} at {name}", arguments=["who"], completions={"who": [name]})
            await user.connect(server.url, name)
        uris = [each["uri"] for each in (await mcp.result("resources/list"))["resources"]]
        assert uris == [f"deputize://{name}/note://{note}" for name in ("home", "work") for note in "ab"]
        [part] = (await mcp.result("resources/read", uri=uris[2]))["contents"]
        assert (part["uri"], part["text"]) == (uris[2], "A at work")
        template = (await mcp.result("resources/templates/list"))["resourceTemplates"][0]["uriTemplate"]
        read = await mcp.result("resources/read", uri=template.format(date="monday"))
        assert read["contents"][0]["text"] == "day://monday at home"
        assert [each["name"] for each in (await mcp.result("prompts/list"))["prompts"]] == [
            "home__greet",
            "work__greet",
        ]
        prompt = await mcp.result("prompts/get", name="work__greet", arguments={"who": "Ada"})
        assert prompt["messages"][0]["content"]["text"] == "Hello Ada at work"
        ref, argument = {"type": "ref/prompt", "name": "work__greet"}, {"name": "who", "value": ""}
        assert (await mcp.result("completion/complete", ref=ref, argument=argument))["completion"]["values"] == ["work"]
        for uri in ("deputize://work/note://missing", "note://a"):
            missing = await mcp.error("resources/read", uri=uri)
            assert (missing["code"], missing["data"]["uri"]) == ({MODERN: -32602, OLDER: -32002}[mcp.version], uri)


@pytest.mark.parametrize("effect", ["deny", "ask"])
async def test_a_list_obeys_the_rules_and_asks_nobody(user, notes, tools_user, effect):
    notes.add_resource("note://a", "A")
    await user.post("/v1/policies", {"tool": "notes.resources/*", "effect": effect})
    assert (await Mcp(tools_user).result("resources/list"))["resources"] == []
    assert await user.list("/v1/approvals") == notes.received("resources/list") == []


async def test_other_servers_are_listed_while_one_is_down(user, notes, tools_user):
    notes.add_prompt("greet", "Hello")
    async with Vendor() as dying:
        dying.fail_next(500, method="tools/list", times=50)
        await user.connect(dying.url, "dead")
    mcp = Mcp(tools_user)
    assert await mcp.tool_names() == ["notes__read_note", "notes__write_note"]
    assert [each["name"] for each in (await mcp.result("prompts/list"))["prompts"]] == ["notes__greet"]


async def test_bad_arguments_are_a_tool_result_and_protocol_errors_are_rpc_errors(user, vendor, mcp):
    def refuse(arguments, ctx):
        raise RpcError(-32050, "Out of stock.", {"item": 4})

    vendor.add_tool("refuse", refuse, annotations=READ_ONLY)
    await user.connect(vendor.url)
    result = await mcp.call("notes__read_note", {"key": 1})
    assert result["isError"]
    assert "schema" in first_text(result)
    assert (await mcp.error("tools/call", name="notes__nothing"))["code"] == -32602
    refusal = await mcp.error("tools/call", name="notes__refuse")
    assert refusal == {"code": -32050, "message": "Out of stock.", "data": {"item": 4}}


async def test_cancelling_reaches_the_server(user, vendor, mcp):
    async def dawdle(arguments, ctx):
        await ctx.progress(0)
        await asyncio.Event().wait()

    vendor.add_tool("dawdle", dawdle, annotations=READ_ONLY)
    await user.connect(vendor.url)
    message = mcp.message("tools/call", {"name": "notes__dawdle", "_meta": {"progressToken": 1}})
    async with mcp.stream(message) as events:
        await events.until("notifications/progress")
        if mcp.version == OLDER:
            await mcp.notify("notifications/cancelled", requestId=message["id"])
    await until(lambda: vendor.cancelled)
    await until(lambda: user.list("/v1/calls", status="cancelled"))


async def test_hanging_up_does_not_cancel_a_write(user, vendor, mcp):
    may_end = asyncio.Event()

    async def save(arguments, ctx):
        await ctx.progress(0)
        await may_end.wait()
        return "Saved."

    vendor.add_tool("save", save)
    await user.connect(vendor.url)
    await user.allow("notes.save")
    async with mcp.stream(mcp.message("tools/call", {"name": "notes__save", "_meta": {"progressToken": 1}})) as events:
        await events.until("notifications/progress")
    [call] = await user.list("/v1/calls")
    await mcp.call("notes__read_note", {"key": "a"})
    may_end.set()
    assert (await user.settled(call))["status"] == "succeeded"
