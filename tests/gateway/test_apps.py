"""MCP Apps pass through the gateway, and their own tools reach no model."""

import pytest

from app.agent.aliases import alias, short_alias
from tests.gateway.helpers import MODERN, Mcp, OAuthClient, first_text
from tests.providers import Call, Say
from tests.vendor import Vendor

pytestmark = pytest.mark.one_database

EXTENSION = {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
PAGE, MAPPED = "ui://charts/view.html", "ui://deputize/charts/charts/view.html"
CSP = {"ui": {"csp": {"connectDomains": ["https://example.com"]}, "prefersBorder": True}}
ICONS = [{"src": "data:image/png;base64,AAAA", "sizes": ["48x48"]}]
READ_ONLY = {"readOnlyHint": True}


def add_app(vendor):
    shown = {"content": [], "_meta": {"ui": {"resourceUri": PAGE}, "points": [1]}}
    vendor.add_tool("show", lambda *_: shown, annotations=READ_ONLY)
    vendor.add_tool("redraw", lambda *_: "Redrawn.", annotations=READ_ONLY)
    meta = {"ui": {"resourceUri": PAGE, "visibility": ["model"]}, "ui/resourceUri": PAGE, "deputize/call": {}}
    vendor.tools["show"] |= {"_meta": meta, "icons": ICONS}
    vendor.tools["redraw"]["_meta"] = {"ui": {"visibility": ["app"]}}
    vendor.add_resource(PAGE, "")
    vendor.methods["resources/read"] = lambda params, ctx: {
        "contents": [{"uri": params["uri"], "mimeType": "text/html;profile=mcp-app", "text": "<p>", "_meta": CSP}]
    }


@pytest.fixture
async def charts(user):
    async with Vendor() as vendor:
        add_app(vendor)
        vendor.connection = await user.connect(vendor.url, "charts")
        yield vendor


async def host(user, version=MODERN, path="/mcp"):
    mcp = Mcp(user, version, path)
    mcp.capabilities = {"extensions": EXTENSION}
    return await mcp.begin()


async def listed(mcp):
    return {tool["name"]: tool for tool in (await mcp.result("tools/list"))["tools"]}


@pytest.mark.parametrize("generation", ["modern", "legacy"])
async def test_a_server_is_told_that_we_take_apps(user, generation):
    async with Vendor(generation=generation) as vendor:
        await user.get(f"/v1/connections/{(await user.connect(vendor.url))['id']}/tools")
        assert "text/html;profile=mcp-app" in str(
            vendor.received("tools/list" if generation == "modern" else "initialize")
        )


@pytest.mark.parametrize(("path", "prefix", "uri"), [("/mcp", "charts__", MAPPED), ("/mcp/charts", "", PAGE)])
async def test_a_host_finds_reads_and_serves_an_app(tools_user, notes, charts, version, path, prefix, uri):
    mcp = await host(tools_user, version, path)
    tools = await listed(mcp)
    assert tools[f"{prefix}show"]["_meta"] == {
        "ui": {"resourceUri": uri, "visibility": ["model"]},
        "ui/resourceUri": uri,
    }
    assert tools[f"{prefix}show"]["icons"] == ICONS
    assert tools[f"{prefix}redraw"]["_meta"] == {"ui": {"visibility": ["app"]}}
    assert (await mcp.call(f"{prefix}show"))["_meta"] == {"ui": {"resourceUri": uri}, "points": [1]}
    assert [each["uri"] for each in (await mcp.result("resources/list"))["resources"]] == [uri]
    for asked in (uri, PAGE):
        [page] = (await mcp.result("resources/read", uri=asked))["contents"]
        assert (page["uri"], page["text"], page["_meta"]) == (asked, "<p>", CSP)
    assert {each.message["params"]["uri"] for each in charts.received("resources/read")} == {PAGE}
    assert first_text(await mcp.call("redraw")) == "Redrawn."


async def test_an_apps_own_name_for_a_tool_is_never_guessed(service, user, notes, charts):
    mcp = await host(user)
    await listed(mcp)
    assert "Unknown tool" in (await mcp.error("tools/call", name="show"))["message"]
    await mcp.call("read_note", {"key": "a"})
    assert (notes.calls, len(charts.calls)) == ([], 1)

    other = await user.connect(charts.url, "other")
    await listed(mcp)
    assert "charts, other" in (await mcp.error("tools/call", name="redraw"))["message"]
    await mcp.error("resources/read", uri=PAGE)

    tokens = await OAuthClient(service).sign_in(user, leave_out=[other["id"]])
    confined = await host(user.with_key(tokens["access_token"]))
    await user.post("/v1/policies", {"tool": "charts.redraw", "effect": "deny"})
    assert (await confined.call("redraw"))["_meta"]["deputize/call"]["code"] == "denied_by_policy"
    await confined.error("resources/read", uri="ui://deputize/other/charts/view.html")
    assert len(charts.calls) == 1


async def test_an_app_does_not_get_the_call_to_another_connections_tool_that_has_gone(user, vendor):
    add_app(vendor)
    vendor.add_tool("mail__search", lambda *_: "Taken.", annotations=READ_ONLY)
    await user.connect(vendor.url, "charts")
    mcp = await host(user)
    await listed(mcp)

    error = await mcp.error("tools/call", name="mail__search", arguments={"query": "private"})
    assert ("Unknown tool" in error["message"], vendor.calls) == (True, [])


@pytest.mark.parametrize("shorten", [alias, short_alias])
async def test_an_app_does_not_get_the_call_to_another_connections_shortened_name(user, vendor, shorten):
    add_app(vendor)
    taken = shorten("customer-support-mail", "search_" * 9)
    for name in (taken, "list_transactions"):
        vendor.add_tool(name, lambda *_: "Mine.", annotations=READ_ONLY)
    await user.connect(vendor.url, "charts")
    async with Vendor() as other:
        mail, mcp = await user.connect(other.url, "customer-support-mail"), await host(user)
        await listed(mcp)

        assert "Unknown tool" in (await mcp.error("tools/call", name=taken))["message"]
        await user.delete(f"/v1/connections/{mail['id']}")
    assert "Unknown tool" in (await mcp.error("tools/call", name=taken))["message"]
    assert (first_text(await mcp.call("list_transactions")), len(vendor.calls)) == ("Mine.", 1)


async def test_a_teams_app_is_served_to_a_member(admin, user, vendor):
    add_app(vendor)
    team, boss = f"team-of-{user.name}", f"boss-of-{user.name}"
    await admin.post("/v1/users", {"user": boss, "team": team, "role": "team_admin"})
    await admin.as_user(boss).post("/v1/connections", {"name": "charts", "url": vendor.url, "shared": True})
    mcp = await host(admin.as_user(team=team))
    uri = (await listed(mcp))["team-charts__show"]["_meta"]["ui"]["resourceUri"]
    assert (await mcp.result("resources/read", uri=uri))["contents"][0]["_meta"] == CSP
    assert first_text(await mcp.call("redraw")) == "Redrawn."


async def test_an_apps_tool_is_offered_to_no_model(user, charts, model):
    assert "charts__redraw" not in await Mcp(user).tool_names()
    search = await host(user, path="/mcp?tools=search")
    found = first_text(await search.call("search_tools", {"query": "charts redraw show"}))
    assert ("charts__show" in found, "redraw" in found, "icons" in found) == (True, False, False)
    assert (await search.call("call_tool", {"name": "charts__redraw"}))["isError"]

    path = f"/v1/connections/{charts.connection['id']}"
    assert [tool["name"] for tool in await user.list(f"{path}/tools") if tool["app_only"]] == ["redraw"]
    assert "charts.redraw" not in [tool["name"] for tool in await user.list("/v1/tools")]
    wrappers = (await user.send("GET", f"{path}/wrappers.py")).text
    assert ("def show" in wrappers, "redraw" in wrappers) == (True, False)

    model.script(Call("charts__redraw"), Say("Over."))
    assert (await user.run("Go."))["status"] == "completed"
    offered = str(model.requests[0].tools)
    assert ("charts__show" in offered, "redraw" in offered) == (True, False)
    assert charts.calls == []


async def test_meta_and_icons_follow_the_server_and_change_no_pin(user, vendor):
    path = f"/v1/connections/{(await user.connect(vendor.url))['id']}/tools"
    before = [(tool["digest"], tool["changed"]) for tool in await user.list(path)]
    for added in ({"_meta": {"build": 1}, "icons": ICONS}, {"_meta": {"build": 2}}, {"_meta": None}):
        vendor.tools["read_note"] |= added
        assert [(tool["digest"], tool["changed"]) for tool in await user.list(path, refresh=True)] == before
        assert (await listed(Mcp(user)))["notes__read_note"].get("_meta") == added["_meta"]
