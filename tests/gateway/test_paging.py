"""The gateway's lists come in pages that are bounded in bytes."""

import pytest

from tests.gateway.helpers import Mcp
from tests.vendor import Vendor


@pytest.fixture
async def mcp(deployment):
    """A user of two servers, each with five large items in each list, which it sends two at a time."""
    user = (await deployment.start(max_page_bytes=3500)).admin.as_user()
    async with Vendor(page_size=2) as vendor:
        vendor.tools.clear()
        for number in range(5):
            vendor.add_tool(f"n{number}", lambda arguments, ctx: "", description="x" * 1000)
            vendor.add_resource(f"note://n{number}", "", name="x" * 1000)
            vendor.add_prompt(f"a n{number}", f"Prompt {number}.", arguments=["x" * 1000])
        for name in ("b", "a"):
            await user.connect(vendor.url, name)
        yield Mcp(user)


async def walk(mcp, kind):
    pages = [await mcp.result(f"{kind}/list")]
    while "nextCursor" in pages[-1]:
        pages.append(await mcp.result(f"{kind}/list", cursor=pages[-1]["nextCursor"]))
    return [[item.get("uri", item["name"]) for item in page[kind]] for page in pages]


async def test_each_list_gives_every_item_once_in_order(mcp):
    tools = await walk(mcp, "tools")
    assert [len(page) for page in tools] == [3, 3, 3, 1]
    assert [name for page in tools for name in page] == [f"{each}__n{n}" for each in "ab" for n in range(5)]

    resources = await walk(mcp, "resources")
    assert [len(page) for page in resources] == [4, 5, 1]
    uris = [uri for page in resources for uri in page]
    assert uris == sorted(set(uris))

    *_, last = await walk(mcp, "prompts")
    prompt = await mcp.result("prompts/get", name=last[-1], arguments={"x" * 1000: ""})
    assert prompt["messages"][0]["content"]["text"] == "Prompt 4."

    for cursor in ("junk", 7, "[1,2]", "[" * 100_000):
        assert "not a cursor" in (await mcp.error("resources/list", cursor=cursor))["message"]
