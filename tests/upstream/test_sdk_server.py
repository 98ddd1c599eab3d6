"""The MCP client against the official SDK's server, which we did not write."""

import sys
from pathlib import Path

import pytest

from app.upstream.messages import SendAgain, StdioCommand, UpstreamTarget
from tests.support.http import serving
from tests.support.waiting import until
from tests.upstream.helpers import open_pool, text, tool
from tests.upstream.sdk_server import REGION_SCHEMA, build

GENERATIONS = ["2026-07-28", "2025-11-25"]


async def exercise(pool, target):
    assert (await pool.open(target, timeout=60)).name == "sdk"
    tools = (await pool.list_all(target, "tools/list", timeout=30, max_items=9)).result["tools"]
    schema = next(each["inputSchema"] for each in tools if each["name"] == "locate")
    assert schema["properties"]["region"].items() >= REGION_SCHEMA.items()
    assert text(await pool.send(target, tool("locate", {"region": "Zürich"}, tool_schema=schema))) == "in Zürich"
    assert (await pool.send(target, tool("locate", {}))).result["isError"]


@pytest.mark.parametrize("version", GENERATIONS)
@pytest.mark.parametrize("options", [{}, {"json_response": True}, {"stateless_http": True}])
async def test_streamable_http(version, options):
    async with serving(build().streamable_http_app(**options), lifespan="on") as url, open_pool() as pool:
        target = UpstreamTarget("connection", f"{url}/mcp/", dialect=f"http/{version}")
        await exercise(pool, target)
        assert (await pool.open(target, timeout=30)).dialect == f"http/{version}"


@pytest.mark.parametrize("version", GENERATIONS)
async def test_progress_and_list_changes(version):
    progress, changed = [], []
    app = build().streamable_http_app()
    async with serving(app, lifespan="on") as url, open_pool(on_list_changed=changed.append) as pool:
        target = UpstreamTarget("connection", f"{url}/mcp", dialect=f"http/{version}")

        async def announced():
            await pool.send(target, tool("announce", on_progress=progress.append))
            return changed

        assert (await until(announced))[0] == "connection"
        assert progress[0] == {"progress": 1, "total": 2}


async def test_an_older_session_is_asked_for_input_and_replaced_after_a_restart():
    async def answer(params):
        return {"action": "accept", "content": {"name": "Ada"}}

    apps = [build().streamable_http_app() for _ in range(2)]

    async def current(scope, receive, send):
        await apps[0](scope, receive, send)

    async with (
        apps[0].router.lifespan_context(apps[0]),
        apps[1].router.lifespan_context(apps[1]),
        serving(current) as url,
        open_pool() as pool,
    ):
        target = UpstreamTarget("connection", f"{url}/mcp", dialect="http/2025-11-25")
        assert text(await pool.send(target, tool("greet", on_input=answer))) == "Hello Ada"
        apps.reverse()
        assert isinstance(await pool.send(target, tool("greet", on_input=answer)), SendAgain)
        assert text(await pool.send(target, tool("greet", on_input=answer))) == "Hello Ada"


async def test_the_old_transport():
    async with serving(build().sse_app()) as url, open_pool() as pool:
        await exercise(pool, UpstreamTarget("connection", f"{url}/sse"))


async def test_stdio(pool):
    command = (sys.executable, "-P", str(Path(__file__).with_name("sdk_server.py")))
    await exercise(pool, UpstreamTarget("connection", StdioCommand(command)))
