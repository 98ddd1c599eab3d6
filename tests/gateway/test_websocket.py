"""What is particular to WebSocket, and to `deputize stdio`, which uses it."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from app.cli.stdio_relay import Relay
from app.core.errors import SetupError
from app.gateway import websocket
from tests.gateway.helpers import OLDER, Mcp
from tests.support.client import ADMIN_KEY
from tests.support.deployment import COMMAND, clean_environ
from tests.support.http import bind_loopback, serving

pytestmark = pytest.mark.one_database

INITIALIZE_PARAMS = {"protocolVersion": OLDER, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def socket_url(service):
    return service.url.replace("http", "ws") + "/mcp"


def open_socket(service, key, **options):
    return connect(socket_url(service), additional_headers={"Authorization": f"Bearer {key}"}, proxy=None, **options)


async def test_a_socket_is_refused_as_a_request_would_be(service, key):
    for given, origin, status in (("wrong", None, 401), (key, "https://example.com", 403)):
        with pytest.raises(InvalidStatus) as refusal:
            await open_socket(service, given, origin=origin)
        assert refusal.value.response.status_code == status


async def test_a_socket_survives_bad_input_gets_changes_and_closes_when_its_key_is_revoked(service, user, vendor):
    key, mcp = await user.post("/v1/keys", {"scopes": ["tools"]}), Mcp(user, OLDER)
    async with open_socket(service, key["key"]) as socket:
        for frame, code in (("{", -32700), (json.dumps(mcp.message("ping")), -32600)):
            await socket.send(frame)
            assert json.loads(await socket.recv())["error"]["code"] == code
        await socket.send(json.dumps(mcp.message("initialize", INITIALIZE_PARAMS)))
        assert json.loads(await socket.recv())["result"]["protocolVersion"] == OLDER
        await user.connect(vendor.url)
        assert json.loads(await socket.recv())["method"].endswith("list_changed")
        await user.delete(f"/v1/keys/{key['id']}")
        await socket.send(json.dumps(mcp.message("tools/list")))
        await socket.wait_closed()
        assert socket.close_code == 1008


async def test_stdio_refuses_a_service_key(service):
    with pytest.raises(SetupError, match="is a service key"):
        await Relay(socket_url(service), ADMIN_KEY).run()


@asynccontextmanager
async def stdio(folder, **settings):
    environ = {f"DEPUTIZE_{name.upper()}": str(value) for name, value in (settings | {"data_dir": folder}).items()}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(COMMAND, "stdio", env=clean_environ() | environ, cwd=folder, **pipes)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()


async def test_stdio_needs_a_key_and_says_so_on_stderr(service, tmp_path):
    async with stdio(tmp_path, url=service.url) as process:
        output, errors = await process.communicate(b"")
    assert (process.returncode, output) == (2, b"")
    assert b"DEPUTIZE_API_KEY" in errors


async def test_stdio_outlasts_a_restart_and_answers_all_before_it_exits(service, user, key, tmp_path):
    listener, mcp = bind_loopback(), Mcp(user, OLDER)
    port = listener.getsockname()[1]

    async def gateway(scope, receive, send):
        await websocket.serve(service.services, scope, receive, send)

    async def ask(method, params=None):
        process.stdin.write(json.dumps(mcp.message(method, params)).encode() + b"\n")
        return json.loads(await process.stdout.readline())

    async with stdio(tmp_path, url=f"http://127.0.0.1:{port}", api_key=key) as process:
        async with serving(gateway, listener):
            assert "result" in await ask("initialize", INITIALIZE_PARAMS)
        assert (await ask("ping"))["error"]["code"] == -32000
        async with serving(gateway, bind_loopback(port)):
            output, errors = await process.communicate(json.dumps(mcp.message("tools/list")).encode())
    assert (json.loads(output)["result"], errors, process.returncode) == ({"tools": []}, b"", 0)
