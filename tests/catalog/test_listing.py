import asyncio
from datetime import timedelta

import pytest
from sqlmodel import select

from app.catalog.models import Tool, ToolListing
from app.connections.models import Connection
from app.core.errors import DeputizeError
from app.core.ids import now
from tests.support.waiting import until
from tests.vendor import Vendor


def nothing(arguments, ctx):
    return "Done."


async def connected(user, vendor):
    """The connection's id and the path of its tools, once no listing is under way."""
    asked = len(vendor.received("tools/list"))
    id = (await user.connect(vendor.url))["id"]
    await until(lambda: len(vendor.received("tools/list")) > asked)  # Connecting starts one.
    await user.get(f"/v1/connections/{id}/tools", refresh=True)
    return id, f"/v1/connections/{id}/tools"


async def names(user, path, **params):
    return [tool["name"] for tool in await user.list(path, **params)]


class HeldListings:
    """Keeps the vendor's answers to tools/list back until `release` is set."""

    def __init__(self, vendor):
        self.release, self.arrived = asyncio.Event(), asyncio.Event()
        self.count = self.at_once = self.most_at_once = 0
        self._answer, vendor.methods["tools/list"] = vendor.methods["tools/list"], self._hold

    async def _hold(self, params, ctx):
        answer = self._answer(params, ctx)
        self.count += 1
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        self.arrived.set()
        await self.release.wait()
        self.at_once -= 1
        return answer


async def test_every_page_of_the_server_is_stored_and_served_in_pages(user, vendor):
    vendor.page_size = 7
    for n in range(60):
        vendor.add_tool(f"tool.{n:02}", nothing)
    _, path = await connected(user, vendor)
    asked = len(vendor.received("tools/list"))

    everything = await user.get(path)
    first = await user.get(path, limit=40)
    second = await user.get(path, limit=40, cursor=first["next_cursor"])

    assert [tool["name"] for tool in everything["data"]] == sorted(vendor.tools)
    assert first["data"] + second["data"] == everything["data"]
    assert everything["next_cursor"] is second["next_cursor"] is None
    assert len(vendor.received("tools/list")) == asked
    assert everything["data"][0] | {"digest": ""} == {
        "name": "read_note",
        "title": None,
        "description": "Read a note.",
        "input_schema": vendor.tools["read_note"]["inputSchema"],
        "output_schema": None,
        "annotations": {"readOnlyHint": True},
        "app_only": False,
        "task_support": None,
        "schema_fault": None,
        "digest": "",
        "changed": False,
        "difference": [],
        "effect": "allow",
    }


async def test_each_connection_has_its_own_listing(user, stranger, admin, vendor):
    _, mine = await connected(user, vendor)
    vendor.add_tool("extra", nothing)
    _, theirs = await connected(stranger, vendor)

    assert "extra" not in await names(user, mine)
    assert "extra" in await names(stranger, theirs)
    assert "extra" in await names(admin, mine, refresh=True)
    await stranger.get(mine, expect=404)


async def test_malformed_entries_are_set_aside_and_the_rest_work(user, vendor):
    vendor.tools |= {
        "a": {"name": "nul\0name"},
        "b": {"name": "bad_schema", "inputSchema": "text"},
        "c": {"name": "resources/read"},
        "d": {"description": "No name."},
        "e": {"name": "bare", "description": "With a \0 in it."},
    }
    _, path = await connected(user, vendor)
    page = await user.get(path)

    assert [tool["name"] for tool in page["data"]] == ["bare", "read_note", "write_note"]
    assert page["data"][0]["description"] == "With a \0 in it."
    assert {each["name"] for each in page["set_aside"]} == {"nul\0name", "bad_schema", "resources/read"}


async def test_a_broken_schema_does_not_block_its_tool(user, vendor):
    vendor.add_tool(
        "odd", nothing, input_schema={"type": "object", "required": "x"}, annotations={"readOnlyHint": True}
    )
    await user.connect(vendor.url)
    assert (await user.call("notes.odd"))["status"] == "succeeded"


async def test_a_server_without_tools_lists_none(user, vendor):
    del vendor.methods["tools/list"]
    _, path = await connected(user, vendor)
    assert await user.list(path) == []


async def test_a_failed_refresh_says_why_and_keeps_the_listing(user, vendor):
    _, path = await connected(user, vendor)
    vendor.fail_next(500, method="tools/list", times=3)

    problem = await user.get(path, refresh=True, expect=424)

    assert "`notes`" in problem["detail"]
    assert "500" in problem["detail"]
    assert await names(user, path) == ["read_note", "write_note"]


async def test_a_refused_credential_asks_for_authorization(user, vendor):
    _, path = await connected(user, vendor)
    vendor.fail_next(401, method="tools/list", times=5)

    assert (await user.get(path, refresh=True, expect=409))["code"] == "needs_authorization"
    assert await names(user, path) == ["read_note", "write_note"]


async def test_too_many_tools_names_the_limit(deployment, vendor):
    user = (await deployment.start(max_tools=2)).admin.as_user()
    _, path = await connected(user, vendor)
    vendor.add_tool("third", nothing)

    assert "DEPUTIZE_MAX_TOOLS" in (await user.get(path, refresh=True, expect=422))["detail"]
    assert await names(user, path) == ["read_note", "write_note"]


@pytest.mark.parametrize("generation", ["modern", "legacy"])
async def test_an_announced_change_is_listed_automatically(user, generation):
    async with Vendor(list_changed=True, generation=generation) as vendor:
        _, path = await connected(user, vendor)
        vendor.add_tool("extra", nothing)

        async def is_listed():
            return "extra" in await names(user, path)

        await until(is_listed)


async def test_a_stale_listing_is_served_at_once_and_renewed_in_the_background(service, user, vendor):
    id, path = await connected(user, vendor)
    vendor.add_tool("extra", nothing)
    held = HeldListings(vendor)

    def age(tx):
        tx.get(ToolListing, id).listed_at = now() - timedelta(hours=1)

    await service.services.db.write(age, lock=id)
    assert "extra" not in await names(user, path)
    held.release.set()

    async def is_listed():
        return "extra" in await names(user, path)

    await until(is_listed)


async def test_a_miss_lists_again_but_not_every_time(service, user, vendor):
    id, _ = await connected(user, vendor)
    connection = await service.services.db.get(Connection, id)
    vendor.add_tool("extra", nothing)
    asked = len(vendor.received("tools/list"))

    found = await asyncio.gather(*(service.services.catalog.find(connection, "extra") for _ in range(5)))
    missing = [await service.services.catalog.find(connection, f"missing_{n}") for n in range(20)]

    assert [tool.name for tool in found] == ["extra"] * 5
    assert missing == [None] * 20
    assert len(vendor.received("tools/list")) - asked <= 2


async def test_a_listing_outlives_its_callers_timeout(service, user, vendor):
    id, path = await connected(user, vendor)
    vendor.add_tool("extra", nothing)
    held = HeldListings(vendor)

    with pytest.raises(DeputizeError, match="did not list its tools"):
        await service.services.catalog.tools(await service.services.db.get(Connection, id), refresh=True, timeout=0.01)
    held.release.set()

    async def is_listed():
        return "extra" in await names(user, path)

    await until(is_listed)


async def test_replicas_list_one_at_a_time_and_a_refresh_sees_what_came_before_it(deployment, vendor):
    replicas = [await deployment.start(), await deployment.start()]
    id, _ = await connected(replicas[0].admin.as_user(), vendor)
    connection = await replicas[0].services.db.get(Connection, id)
    held = HeldListings(vendor)

    first = asyncio.create_task(replicas[0].services.catalog.tools(connection, refresh=True))
    await held.arrived.wait()
    vendor.add_tool("extra", nothing)
    later = asyncio.gather(*(each.services.catalog.tools(connection, refresh=True) for each in replicas * 5))
    await asyncio.wait([later], timeout=0.3)  # Time for a second listing to begin, if it wrongly can.
    held.release.set()

    assert all("extra" in tools for tools in await later)
    await first
    assert held.most_at_once == 1
    assert held.count <= 5  # For eleven callers, and the other replica hearing of the new connection.


async def test_deleting_a_connection_deletes_its_tools(service, user, vendor):
    id, _ = await connected(user, vendor)
    assert await service.services.db.first(select(Tool).filter_by(connection_id=id, name="read_note"))

    await user.delete(f"/v1/connections/{id}")

    assert await service.services.db.first(select(Tool).filter_by(connection_id=id, name="read_note")) is None
    assert await service.services.db.get(ToolListing, id) is None
