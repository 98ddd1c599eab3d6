from tests.gateway.helpers import WRITE, Mcp, first_text, pending_approval


async def search_for(mcp, query):
    return (await mcp.call("search_tools", {"query": query}))["structuredContent"]["tools"]


async def test_a_tool_is_found_and_called_under_the_same_rules(user, notes, tools_user, version, short_hold):
    mcp = await Mcp(tools_user, version, "/mcp?tools=search").begin()
    assert await mcp.tool_names() == ["search_tools", "call_tool"]
    best = (await search_for(mcp, "writing notes"))[0]
    assert best["inputSchema"] == notes.tools["write_note"]["inputSchema"]
    call = {"name": best["name"], "arguments": WRITE}
    assert "waiting for approval" in first_text(await mcp.call("call_tool", call))
    await user.approve((await pending_approval(user))["id"])
    assert first_text(await mcp.call("call_tool", call)) == "Saved."


async def test_a_denied_tool_cannot_be_found_and_mistakes_are_explained(user, notes, tools_user):
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "deny"})
    mcp = Mcp(tools_user, path="/mcp?tools=search")
    assert [tool["name"] for tool in await search_for(mcp, "notes__write_note")] == ["notes__read_note"]
    assert "query" in first_text(await mcp.call("search_tools"))
    assert "search_tools" in first_text(await mcp.call("call_tool", {"name": "nothing"}))
