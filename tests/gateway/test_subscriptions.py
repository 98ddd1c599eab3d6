import asyncio
from contextlib import asynccontextmanager, nullcontext

import pytest

from tests.gateway.helpers import OLDER, Mcp
from tests.servers.helpers import add, new_team, pick
from tests.support.waiting import until
from tests.vendor import Vendor

TOOLS, PROMPTS = "notifications/tools/list_changed", "notifications/prompts/list_changed"
UPDATED = "notifications/resources/updated"


@asynccontextmanager
async def listening(mcp, uris=()):
    if mcp.version == OLDER:
        for uri in uris:
            await mcp.result("resources/subscribe", uri=uri)
        async with asyncio.timeout(30), mcp.stream() as events:
            yield events
        return
    wanted = {"toolsListChanged": True, "promptsListChanged": True, "resourceSubscriptions": list(uris)}
    async with (
        asyncio.timeout(30),
        mcp.stream(mcp.message("subscriptions/listen", {"notifications": wanted})) as events,
    ):
        await events.until("notifications/subscriptions/acknowledged")
        yield events


class AnnouncingVendor(Vendor):
    def __init__(self, generation):
        super().__init__(generation=generation, list_changed=True)
        self.watched = []
        self.methods["resources/subscribe"] = lambda params, ctx: self.watched.append(params["uri"]) or {}

    def _about(self):
        changing = {"prompts": {"listChanged": True}, "resources": {"subscribe": True}}
        return {"capabilities": super()._about()["capabilities"] | changing}

    def is_watched(self, uri):
        return uri in self.watched or any(uri in str(each.params) for each in self.subscribers)

    def announce(self, method, **params):
        for subscriber in self.subscribers[-1:]:
            subscriber.notify(method, params)
        for peer in self.peers.values():
            peer.outbox.put_nowait({"jsonrpc": "2.0", "method": method, "params": params})


@pytest.mark.parametrize("generation", ["modern", "legacy"])
async def test_a_servers_changes_reach_the_client(user, mcp, generation):
    async with AnnouncingVendor(generation) as vendor:
        await user.connect(vendor.url)
        await mcp.tool_names()
        async with listening(mcp, ["deputize://notes/note://a"]) as events:
            await until(lambda: vendor.is_watched("note://a"))
            vendor.announce(UPDATED, uri="note://unwatched")
            vendor.announce(UPDATED, uri="note://a")
            assert (await events.until(UPDATED))["params"]["uri"] == "deputize://notes/note://a"
            vendor.announce(PROMPTS)
            await events.until(PROMPTS)
            vendor.add_tool("new", lambda arguments, ctx: "")
            await events.until(TOOLS)
            assert "notes__new" in await mcp.tool_names()


async def test_a_new_connection_and_a_new_rule_change_the_list(service, user, vendor, mcp, monkeypatch):
    # The shared check would hide a lost notification.
    monkeypatch.setattr(service.services.watcher, "watching", lambda *_: nullcontext())
    async with listening(mcp) as events:
        await user.connect(vendor.url)
        await events.until(TOOLS)
        await user.post("/v1/policies", {"tool": "notes.*", "effect": "deny"})
        await events.until(TOOLS)
        assert await mcp.tool_names() == []


async def test_a_withdrawn_server_changes_the_list(admin, vendor):
    team = await new_team(admin)
    await add(team.admin, "crm", vendor.url)
    await pick(team.member, "crm")
    mcp = await Mcp(team.member).begin()
    assert await mcp.tool_names()
    async with listening(mcp) as events:
        await team.admin.delete("/v1/servers/crm?force=true")
        await events.until(TOOLS)
        assert await mcp.tool_names() == []


async def test_a_stream_ends_when_its_key_is_revoked(user, version):
    key = await user.post("/v1/keys", {"scopes": ["tools"]})
    async with listening(await Mcp(user.with_key(key["key"]), version).begin()) as events:
        await user.delete(f"/v1/keys/{key['id']}")
        while message := await events.next():
            assert "result" in message


async def test_what_changes_while_an_older_client_is_away_is_replayed(user, tools_user):
    async with AnnouncingVendor("legacy") as vendor:
        await user.connect(vendor.url)
        mcp = await Mcp(tools_user, OLDER, "/mcp/notes").begin()
        await mcp.tool_names()
        async with listening(mcp, ["a", "b", "c"]) as events:
            vendor.announce(UPDATED, uri="a")
            await events.until(UPDATED)
        await mcp.result("resources/unsubscribe", uri="b")
        for uri in "bc":
            vendor.announce(UPDATED, uri=uri)
        async with asyncio.timeout(30), mcp.stream(after=events.last_id) as events:
            assert (await events.next())["params"] == {"uri": "c"}
