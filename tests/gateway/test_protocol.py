import json

import pytest

from tests.gateway.helpers import MODERN, OLDER, Mcp, first_text
from tests.vendor import Vendor

pytestmark = pytest.mark.one_database

PING = b'{"jsonrpc":"2.0","id":1,"method":"ping"'


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", -32700),
        (b"{", -32700),
        (b"\xff", -32700),
        (PING + b',"params":{"a":NaN}}', -32700),
        (PING + b',"params":{"a":1e999}}', -32700),
        (PING + b',"params":{"a":"\\ud800"}}', -32700),
        (b"7", -32600),
        (b"[]", -32600),
        (b'{"id":1,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":true,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":7}', -32600),
        (PING + b',"params":[]}', -32600),
        pytest.param(PING + b',"params":{"a":' + b"[" * 70 + b"]" * 70 + b"}}", -32600, id="deep"),
        pytest.param(b"[" * 100_000, -32600, id="deeper"),
    ],
)
async def test_malformed_input_gets_a_json_rpc_error(user, body, code):
    response = await user.send("POST", "/mcp", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, code)


async def test_bad_params_and_unknown_methods_are_named(notes, mcp):
    for params in ({}, {"name": "notes__read_note", "arguments": []}, {"name": "x" * 3000}):
        assert (await mcp.error("tools/call", **params))["code"] == -32602
    response = await mcp.post(mcp.message("no/such"))
    assert (response.status_code, response.json()["error"]["code"]) == ({MODERN: 404, OLDER: 200}[mcp.version], -32601)


async def test_the_reply_comes_as_the_client_accepts(mcp):
    message = mcp.message("tools/list")
    assert (await mcp.post(message, accept="application/json")).json()["result"]["tools"] == []
    streamed = await mcp.post(message, accept="text/event-stream")
    assert json.loads(streamed.text.rpartition("data: ")[2])["result"]["tools"] == []
    assert (await mcp.post(message, accept="text/html")).status_code == 406
    await mcp.notify("notifications/initialized")


async def test_headers_must_agree_with_the_body(user, tools_user):
    async with Vendor() as vendor:
        schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
        vendor.add_tool(
            "where", lambda given, ctx: given["region"], input_schema=schema, annotations={"readOnlyHint": True}
        )
        await user.connect(vendor.url)
        mcp = Mcp(tools_user)
        message = mcp.message("tools/call", {"name": "notes__where", "arguments": {"region": "eu"}})
        for wrong in ({"mcp-param-region": "us"}, {"mcp-param-region": "eu", "mcp-name": "notes__read_note"}):
            assert (await mcp.post(message, **wrong)).json()["error"]["code"] == -32020
        assert first_text((await mcp.post(message, **{"mcp-param-region": "eu"})).json()["result"]) == "eu"


async def test_only_the_revision_with_batches_may_send_one(tools_user):
    for version, status in (("2025-03-26", 200), (OLDER, 400)):
        mcp = await Mcp(tools_user, version).begin()
        batch = [mcp.message("ping"), {"jsonrpc": "2.0", "method": "notifications/initialized"}, mcp.message("ping")]
        response = await tools_user.send("POST", "/mcp", mcp.headers(), json=batch)
        assert response.status_code == status
        assert status == 400 or [reply["id"] for reply in response.json()] == [2, 3]


async def test_an_unlisted_origin_is_refused(service, tools_user):
    mcp = Mcp(tools_user)
    for origin, status in ((service.url, 200), ("https://example.com", 403), ("http://localhost.example.com", 403)):
        assert (await mcp.post(mcp.message("tools/list"), origin=origin)).status_code == status


async def test_a_caller_needs_a_user_and_the_tools_scope(service, admin, user):
    response = await admin.http.post("/mcp/notes")
    assert response.status_code == 401
    metadata = f"{service.url}/.well-known/oauth-protected-resource/mcp/notes"
    assert f'resource_metadata="{metadata}"' in response.headers["www-authenticate"]
    reader = user.with_key((await user.post("/v1/tokens", {"scopes": ["usage"]}))["token"])
    for caller, code in (
        (admin, "user_required"),
        (reader, "missing_scope"),
        (user.with_key("x"), "invalid_credential"),
    ):
        assert (await Mcp(caller).error("tools/list"))["data"]["code"] == code


async def test_the_limits_of_size_and_rate_hold(deployment):
    user = (await deployment.start(worker=False, max_body_bytes=1000, rate_limit=2)).admin.as_user()
    mcp = Mcp(user)
    assert (await mcp.post(mcp.message("tools/list", {"padding": "x" * 1000}))).status_code == 413
    # The count starts again with each minute.
    refusals = [got for _ in range(5) if (got := await mcp.post(mcp.message("tools/list"))).status_code == 429]
    assert int(refusals[0].headers["retry-after"]) <= 60


async def test_an_idle_stream_is_kept_alive(deployment):
    mcp = Mcp((await deployment.start(worker=False, gateway_keep_alive_seconds=0.01)).admin.as_user())
    async with mcp.stream(mcp.message("subscriptions/listen", {"notifications": {}})) as events:
        await events.until("notifications/subscriptions/acknowledged")
        assert await events.block() == await events.block() == {"": "keep-alive"}
