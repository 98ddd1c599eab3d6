from tests.gateway.aids import WRITE, Mcp, pending_approval, said


async def found(mcp, query):
    return (await mcp.call("search_tools", {"query": query}))["structuredContent"]["tools"]


async def test_a_tool_is_found_and_called_under_the_same_rules(user, notes, holder, version, short_hold):
    mcp = await Mcp(holder, version, "/mcp?tools=search").begin()
    assert await mcp.tool_names() == ["search_tools", "call_tool"]
    best = (await found(mcp, "writing notes"))[0]
    assert best["inputSchema"] == notes.tools["write_note"]["inputSchema"]
    call = {"name": best["name"], "arguments": WRITE}
    assert "waiting for approval" in said(await mcp.call("call_tool", call))
    await user.approve((await pending_approval(user))["id"])
    assert said(await mcp.call("call_tool", call)) == "Saved."


async def test_a_denied_tool_cannot_be_found_and_mistakes_are_explained(user, notes, holder):
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "deny"})
    mcp = Mcp(holder, path="/mcp?tools=search")
    assert [tool["name"] for tool in await found(mcp, "notes__write_note")] == ["notes__read_note"]
    assert "query" in said(await mcp.call("search_tools"))
    assert "search_tools" in said(await mcp.call("call_tool", {"name": "nothing"}))
