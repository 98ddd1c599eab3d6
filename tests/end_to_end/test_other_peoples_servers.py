import json
from contextlib import nullcontext

import pytest

from tests.interop.servers import EVERYTHING_STDIO, everything, find_chromium, playwright_command
from tests.providers import Call, Say
from tests.support.http import serving

pytestmark = pytest.mark.one_database


def listed(name, command):
    return f"[servers.{name}]\ncommand = {json.dumps([str(part) for part in command])}\n"


@pytest.mark.parametrize("transport", ["streamableHttp", "sse", "stdio"])
async def test_the_reference_server_works_over_each_transport(deployment, model, transport):
    user = (await deployment.start(config=listed("everything", EVERYTHING_STDIO))).admin.as_user()
    async with nullcontext() if transport == "stdio" else everything(transport) as url:
        connection = await user.post(
            "/v1/connections", {"name": "all"} | ({"url": url} if url else {"server": "everything"})
        )
        base = f"/v1/connections/{connection['id']}"
        await user.allow("all.*")

        assert {"echo", "get-sum"} <= {tool["name"] for tool in await user.list(f"{base}/tools")}
        assert "hello" in (await user.call("all.echo", {"message": "hello"}))["result"]["content"][0]["text"]
        uri = (await user.get(f"{base}/resources"))["result"]["resources"][0]["uri"]
        assert (await user.post(f"{base}/resources/read", {"uri": uri}))["result"]["contents"][0]["uri"] == uri
        assert (await user.post(f"{base}/prompts/get", {"name": "simple-prompt"}))["result"]["messages"]

        model.script([Call("all__get-sum", {"a": 2, "b": 40}), Call("all__get-tiny-image")], Say("Done."))
        run = await user.run()

    assert (run["status"], run["warnings"]) == ("completed", [])
    assert "42" in model.requests[-1].tool_results[0]
    assert any(message.images for message in model.requests[-1].messages)


@pytest.mark.skipif(not find_chromium(), reason="needs Chromium on PATH")
async def test_a_run_drives_a_local_page_through_playwright(deployment, model, tmp_path):
    visits = []

    async def site(scope, receive, send):
        visits.append(scope["path"])
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/html")]})
        await send({"type": "http.response.body", "body": b'<title>Shop</title><a id="buy" href="/bought">Buy</a>'})

    user = (await deployment.start(config=listed("playwright", playwright_command(tmp_path)))).admin.as_user()
    await user.post("/v1/connections", {"name": "web", "server": "playwright"})
    await user.allow("web.browser_navigate")
    async with serving(site) as url:
        model.script(
            Call("web__browser_navigate", {"url": url}), Call("web__browser_click", {"target": "#buy"}), Say("Bought.")
        )
        run = await user.run(connections=["web"])
        assert (run["status"], "/bought" in visits) == ("awaiting_approval", False)
        assert "Shop" in model.requests[-1].tool_results[0]

        await user.approve(run["waiting_on"][0]["approval_id"])

        assert (await user.settled(run))["status"] == "completed"
        assert "/bought" in visits, model.requests[-1].tool_results
