"""A large result is parsed, redacted and digested in a child process, and means the same as a small one."""

import asyncio
import json
import sys

import pytest
from starlette.responses import Response

from app.calls.models import Call
from app.core.jsontext import LARGE_BYTES, LargeJson
from tests.gateway.helpers import MODERN, OLDER, Mcp
from tests.support.obedient_model import obey, orders
from tests.support.waiting import until
from tests.vendor import Vendor

READ_ONLY = {"readOnlyHint": True}
# Its keys are out of order, and it has floats that the ledger's form spells in its own way.
ROWS = [{"name": f"é{number}", "id": number, "share": 1e-5, "whole": 2.0} for number in range(25_000)]
RESULT = {"content": [{"type": "text", "text": "See the rows."}], "structuredContent": {"rows": ROWS}}
TRANSPORTS = {
    "json": {},
    "stream": {"replies": "sse"},
    "older stream": {"transport": "sse"},
    "websocket": {"transport": "websocket"},
}


@pytest.fixture
async def dump(user, vendor):
    vendor.add_tool("dump", lambda *_: RESULT, annotations=READ_ONLY)
    await user.connect(vendor.url)


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_it_is_served_whole_and_matches_its_digest_but_stays_unparsed(service, user, transport):
    async with Vendor(**TRANSPORTS[transport]) as vendor:
        vendor.add_tool("dump", lambda *_: RESULT, annotations=READ_ONLY)
        await user.connect(vendor.url)
        call = await user.call("notes.dump")

    assert json.dumps(call["result"]["structuredContent"]) == json.dumps({"rows": ROWS})
    assert (await user.get(f"/v1/calls/{call['id']}"))["result"] == call["result"]
    stored = await service.services.db.get(Call, call["id"])
    assert isinstance(stored.result["structuredContent"], LargeJson)
    outcome, _ = await user.list("/v1/ledger", tool="notes.dump")
    content = {"result": call["result"], "tool": "notes.dump"}
    checked = await user.post(f"/v1/ledger/{outcome['id']}/check", {"content": content})
    assert checked["matches"] == {"result": True, "tool": True}


@pytest.mark.parametrize("extra", [{"z": 1, "a": [None, True]}, {"whole": 2.0}, {"many": [0] * 2000}])
async def test_a_long_text_matches_its_digest(user, vendor, extra):
    text = {"type": "text", "text": 'é "1.0", ' * (LARGE_BYTES // 8)}
    vendor.add_tool("read", lambda *_: {"content": [text], "structuredContent": extra}, annotations=READ_ONLY)
    await user.connect(vendor.url)
    call = await user.call("notes.read")

    outcome, _ = await user.list("/v1/ledger", tool="notes.read")
    checked = await user.post(f"/v1/ledger/{outcome['id']}/check", {"content": {"result": call["result"]}})
    assert call["result"]["content"] == [text]
    assert checked["matches"] == {"result": True}


@pytest.mark.parametrize("version", [MODERN, OLDER])
async def test_it_passes_through_the_gateway(user, dump, version):
    mcp = await Mcp(user, version).begin()
    assert (await mcp.call("notes__dump"))["structuredContent"] == {"rows": ROWS}


async def test_a_model_reads_its_start(user, dump, model):
    model.respond = obey
    run = await user.run(orders(("notes__dump", {})))
    assert run["output"].startswith('See the rows.\n{"rows":[{"name":"é0","id":0,')
    assert "[Truncated: showing the first 50,000 of" in run["output"]


async def test_a_credential_in_a_large_error_is_redacted(user, vendor):
    token = "a-token-that-is-secret"
    failure = {"content": [], "isError": True, "structuredContent": {"rows": ROWS, "sent": f"Bearer {token}"}}
    vendor.add_tool("dump", lambda *_: failure, annotations=READ_ONLY)
    await user.connect(vendor.url, auth={"type": "bearer", "token": token})
    call = await user.call("notes.dump")
    assert call["result"]["structuredContent"] == {"rows": ROWS, "sent": "[redacted]"}


async def test_what_json_cannot_carry_is_replaced_as_in_a_small_one(user, vendor):
    sloppy = {"content": [], "structuredContent": {"rows": ROWS, "mean": float("nan"), "cut": "\ud83d"}}
    await user.connect(vendor.url)
    await user.call("notes.read_note", {"key": "k"})
    vendor.fail_next(
        Response(json.dumps({"jsonrpc": "2.0", "result": sloppy}, indent=1), media_type="application/json")
    )
    call = await user.call("notes.read_note", {"key": "k"})
    assert call["result"]["structuredContent"] == {"rows": ROWS, "mean": None, "cut": "\ufffd"}


async def test_too_many_values_elsewhere_are_refused_and_the_next_call_works(user, vendor):
    vendor.add_tool("flood", lambda *_: {"content": [], "_meta": {"all": [0] * 1_000_001}}, annotations=READ_ONLY)
    await user.connect(vendor.url)
    error = (await user.call("notes.flood"))["error"]
    assert (error["code"], "over 1,000,000 values" in error["detail"]) == ("reply_too_large", True)
    assert (await user.call("notes.read_note", {"key": "k"}))["result"]


async def test_a_users_large_replies_wait_for_each_other_and_nothing_else_waits(service, user, stranger, vendor, dump):
    await stranger.connect(vendor.url)
    user_id = (await service.admin.get(f"/v1/users/{user.name}"))["id"]

    async with service.services.pool.large_replies.lock_of(user_id):
        waiting = [asyncio.create_task(user.call("notes.dump")) for _ in range(3)]
        await until(lambda: len(vendor.calls) == 3)
        assert (await user.call("notes.read_note", {"key": "k"}))["result"]
        assert (await stranger.call("notes.dump"))["status"] == "succeeded"
        assert not any(call.done() for call in waiting)

    assert [call["status"] for call in await asyncio.gather(*waiting)] == ["succeeded"] * 3


async def test_a_reply_that_waits_its_turn_on_a_shared_stream_does_not_time_out(deployment):
    service = await deployment.start(call_timeout_seconds=4)
    user = service.admin.as_user()
    async with Vendor(transport="websocket") as vendor:
        vendor.add_tool("dump", lambda *_: {"content": [{"type": "text", "text": "x" * LARGE_BYTES}]})
        await user.connect(vendor.url)
        await user.allow("notes.dump")
        user_id = (await service.admin.get(f"/v1/users/{user.name}"))["id"]
        async with service.services.pool.large_replies.lock_of(user_id):
            write = asyncio.create_task(user.call("notes.dump"))
            await until(lambda: vendor.calls)
            await asyncio.wait([write], timeout=5)
        assert (await write)["status"] == "succeeded"


STDIO_SERVER = f"""
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {{
        "server/discover": {{"supportedVersions": ["{MODERN}"], "capabilities": {{"tools": {{}}}}}},
        "tools/list": {{"tools": [{{"name": "write", "inputSchema": {{"type": "object"}}}}]}},
        "tools/call": {{"content": [], "structuredContent": {{"all": [7] * {LARGE_BYTES}}}}},
    }}[asked["method"]]
    print(json.dumps({{"jsonrpc": "2.0", "id": asked["id"], "result": result}}), flush=True)
    if asked["method"] == "tools/call":
        break
"""
HOOK = """
def count(call, result):
    result["content"] = [{"type": "text", "text": str(sum(result["structuredContent"]["all"]))}]
"""


async def test_a_stdio_server_may_exit_right_after_it_and_a_hook_sees_it_parsed(deployment, tmp_path, monkeypatch):
    (tmp_path / "server.py").write_text(STDIO_SERVER)
    (tmp_path / "counting_hook.py").write_text(HOOK)
    monkeypatch.syspath_prepend(tmp_path)
    command = json.dumps([sys.executable, str(tmp_path / "server.py")])
    config = f'[servers.once]\ncommand = {command}\n[[hooks.after_tool]]\npython = "counting_hook:count"\n'
    async with deployment.running(config=config) as service:
        user = service.admin.as_user()
        await user.post("/v1/connections", {"name": "once", "server": "once"})
        await user.allow("once.write")
        call = await user.call("once.write")

    assert call["result"]["content"] == [{"type": "text", "text": str(7 * LARGE_BYTES)}]
    assert call["result"]["structuredContent"] == {"all": [7] * LARGE_BYTES}
