import asyncio
import itertools

import pytest

from app.upstream.listing import read_all_pages
from app.upstream.messages import Challenged, Lost, Replied
from tests.support.waiting import until
from tests.upstream.helpers import DIALECTS, open_pool, target
from tests.vendor import RpcError, Vendor


@pytest.fixture
async def vendor():
    async with Vendor() as vendor:
        yield vendor


async def listed(pool, vendor, max_items=100):
    outcome = await pool.list_all(target(vendor), "tools/list", timeout=30, max_items=max_items)
    return [tool["name"] for tool in outcome.result["tools"]] if isinstance(outcome, Replied) else outcome


@pytest.mark.parametrize("empty_cursor", [False, True])
async def test_every_page_is_read(http_vendor, pool, empty_cursor):
    http_vendor.page_size, http_vendor.empty_cursor = 1, empty_cursor
    http_vendor.add_tool("third", None)
    assert await listed(pool, http_vendor) == ["read_note", "write_note", "third"]


@pytest.mark.parametrize("cursors", [itertools.repeat(""), itertools.cycle("ab"), map(str, itertools.count())])
async def test_paging_ends_though_the_cursors_never_do(vendor, pool, cursors):
    vendor.methods["tools/list"] = lambda params, ctx: {"tools": [{"name": "only"}], "nextCursor": next(cursors)}
    assert await listed(pool, vendor) == ["only"]


async def test_an_empty_page_is_not_the_end(vendor, pool):
    pages = {None: {"tools": [], "nextCursor": "2"}, "2": {"tools": [{"name": "late"}], "nextCursor": None}}
    vendor.methods["tools/list"] = lambda params, ctx: pages[params.get("cursor")]
    assert await listed(pool, vendor) == ["late"]


async def test_an_empty_cursor_that_the_server_refuses_meant_the_end(vendor, pool):
    def page(params, ctx):
        if "cursor" in params:
            raise RpcError(-32602, "Invalid cursor")
        return {"tools": [{"name": "only"}], "nextCursor": ""}

    vendor.methods["tools/list"] = page
    assert await listed(pool, vendor) == ["only"]


async def test_an_endless_list_stops_at_the_limit(vendor, pool):
    names = map(str, itertools.count())
    vendor.methods["tools/list"] = lambda params, ctx: {"tools": [{"name": next(names)}], "nextCursor": "more"}
    outcome = await listed(pool, vendor, max_items=5)
    assert (type(outcome), outcome.code) == (Lost, "reply_too_large")
    assert "5 tools" in outcome.reason


async def test_cursors_count_towards_the_limit_in_bytes():
    names = map(str, itertools.count())

    async def page(request):
        return Replied({"tools": [{"name": next(names)}], "nextCursor": "c" * 6_000})

    outcome = await read_all_pages(page, "tools/list", timeout=30, max_items=100, max_bytes=10_000)
    assert "10,000 bytes" in outcome.reason


async def test_a_malformed_item_is_skipped_and_the_rest_are_listed(vendor, pool):
    tools = [None, "text", {"name": 5}, {"name": "good"}, {"name": "odd", "inputSchema": 7}, {"name": "good"}]
    vendor.methods["tools/list"] = lambda params, ctx: {"tools": tools}
    assert await listed(pool, vendor) == ["good", "odd"]


async def test_a_tool_with_an_invalid_header_mark_is_set_aside_where_headers_are_mirrored(http_vendor, pool):
    http_vendor.add_tool("bad", None, input_schema={"properties": {"a": {"type": "string", "x-mcp-header": "a b"}}})
    result = (await pool.list_all(target(http_vendor), "tools/list", timeout=30, max_items=9)).result
    set_aside = [tool["name"] for tool in result.get("setAside", ())]
    assert (len(result["tools"]), set_aside) == ((2, ["bad"]) if http_vendor.generation == "modern" else (3, []))


async def test_listing_retries_an_expired_session_but_returns_a_challenge(pool):
    async with Vendor(generation="legacy") as vendor:
        await listed(pool, vendor)
        vendor.forget_sessions()
        assert await listed(pool, vendor) == ["read_note", "write_note"]
        vendor.fail_next(401, method="tools/list")
        assert await listed(pool, vendor) == Challenged(401, None)


async def test_the_other_lists_have_their_own_keys(vendor, pool):
    vendor.add_resource("note://1", "text")
    vendor.add_template("note://{n}", str)
    vendor.add_prompt("greet", "Hello")
    for method, key, items in [
        ("resources/list", "resources", vendor.resources),
        ("resources/templates/list", "resourceTemplates", vendor.templates),
        ("prompts/list", "prompts", vendor.prompts),
    ]:
        outcome = await pool.list_all(target(vendor), method, timeout=30, max_items=9)
        assert outcome == Replied({key: list(items.values())})


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "legacy-stateless"])
async def test_an_announced_change_names_its_connection(dialect):
    changed = asyncio.Queue()
    async with (
        Vendor(list_changed=True, **DIALECTS[dialect]) as vendor,
        open_pool(on_list_changed=changed.put_nowait) as pool,
    ):
        await pool.open(target(vendor, "ada"), timeout=30)
        await until(lambda: vendor.generation == "legacy" or vendor.subscribers)
        vendor.remove_tool("write_note")
        assert await asyncio.wait_for(changed.get(), 30) == "ada"
