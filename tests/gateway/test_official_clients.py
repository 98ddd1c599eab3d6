"""Other people's clients sign in, list every awkward tool, call, and get through an approval, on every transport."""

import asyncio
import json
import os
import re
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from mcp.shared.message import SessionMessage
from mcp_types import ElicitResult, jsonrpc_message_adapter
from websockets.asyncio.client import connect

from tests.gateway.awkward import SCHEMAS, add_awkward_tools
from tests.gateway.helpers import MODERN, REDIRECT_URI, WRITE, OAuthClient, decide, first_text, pending_approval
from tests.interop.processes import NODE, NODE_MODULES, PROGRAMS, installed, recent_node
from tests.support.client import NO_CERTIFICATES, http_client
from tests.support.deployment import COMMAND
from tests.support.http import bind_loopback
from tests.vendor import Vendor
from tests.vendor.oauth_flow import query_of

AWKWARD = [f"odd__{name}" for name in (*SCHEMAS, "odd_fields")]
TOOLS = sorted(["notes__read_note", "notes__write_note", "odd__read_note", "odd__write_note", *AWKWARD])
both_generations = pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])


@pytest.fixture(autouse=True)
async def awkward_server(user):
    async with Vendor(generation="legacy") as vendor:
        add_awkward_tools(vendor)
        await user.get(f"/v1/connections/{(await user.connect(vendor.url, 'odd'))['id']}/tools")
        yield vendor


async def list_call_and_approve(transport, mode, user, notes, others=()):
    async def open_page(context, params):
        await user.approve(params.url.rpartition("/")[2])
        return ElicitResult(action="accept")

    async with Client(transport, mode=mode, elicitation_callback=open_page) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
        for name in others:
            assert (await client.call_tool(name, {"value": "a"})).content[0].text == "Done.", name
        assert [each.name for each in (await client.list_resources()).resources] == ["note://a"]
        assert [each.name for each in (await client.list_prompts()).prompts] == ["odd__greet"]
        assert (await client.call_tool("notes__write_note", WRITE)).content[0].text == "Saved."
        assert (await client.call_tool("notes__read_note", {"key": "plan"})).content[0].text == "Ship it."
    assert [call.name for call in notes.calls] == ["write_note", "read_note"]
    assert [approval["status"] for approval in await user.list("/v1/approvals")] == ["approved"]


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_python_client_over_http(service, user, notes, mode):
    returned = {}

    async def consent(url):
        returned.update(await decide(user, url))

    async def callback():
        return AuthorizationCodeResult(**returned)

    metadata = OAuthClientMetadata(client_name="Python", redirect_uris=[REDIRECT_URI])
    auth = OAuthClientProvider(f"{service.url}/mcp", metadata, Storage(), consent, callback)
    async with httpx2.AsyncClient(auth=auth, verify=NO_CERTIFICATES, trust_env=False, timeout=60) as http:
        transport = streamable_http_client(f"{service.url}/mcp", http_client=http)
        await list_call_and_approve(transport, mode, user, notes, AWKWARD)


@asynccontextmanager
async def websocket_client(url, token):
    """The SDK has no such transport."""
    heard, reading = anyio.create_memory_object_stream(16)
    writing, to_say = anyio.create_memory_object_stream(16)
    headers = {"Authorization": f"Bearer {token}"}
    async with connect(url, subprotocols=["mcp"], additional_headers=headers, proxy=None) as socket:
        assert socket.subprotocol == "mcp"

        async def hear():
            async for frame in socket:
                await heard.send(SessionMessage(jsonrpc_message_adapter.validate_json(frame)))

        async def say():
            async for each in to_say:
                await socket.send(each.message.model_dump_json(by_alias=True, exclude_none=True))

        async with heard, reading, writing, to_say, anyio.create_task_group() as group:
            group.start_soon(hear)
            group.start_soon(say)
            yield reading, writing
            group.cancel_scope.cancel()


@both_generations
async def test_the_python_client_over_a_websocket(service, user, notes, mode):
    token = (await OAuthClient(service).sign_in(user))["access_token"]
    await list_call_and_approve(websocket_client(service.url.replace("http", "ws") + "/mcp", token), mode, user, notes)


@both_generations
async def test_the_python_client_over_stdio(service, user, notes, key, mode, tmp_path):
    environ = {"DEPUTIZE_URL": service.url, "DEPUTIZE_API_KEY": key, "DEPUTIZE_DATA_DIR": str(tmp_path)}
    await list_call_and_approve(
        StdioServerParameters(command=COMMAND, args=["stdio"], env=environ, cwd=tmp_path), mode, user, notes
    )


@asynccontextmanager
async def node(home, *arguments, environ=(), **options):
    pipe, environ = asyncio.subprocess.PIPE, {"PATH": os.environ["PATH"], "HOME": str(home)} | dict(environ)
    process = await asyncio.create_subprocess_exec(
        *NODE, *arguments, stdin=pipe, stdout=pipe, env=environ, limit=2**20, cwd=home, **options
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


def send(process, message):
    process.stdin.write(f"{json.dumps(message)}\n".encode())


async def receive(process):
    return json.loads(await process.stdout.readline())


@pytest.mark.parametrize(("major", "revision"), [("1", None), ("2", MODERN)])
async def test_the_typescript_client(service, user, notes, awkward_server, tmp_path, major, revision):
    program = Path(__file__).with_name("typescript_client.mjs")
    async with node(tmp_path, program, installed(NODE_MODULES), f"{service.url}/mcp", major) as process:
        send(process, await decide(user, (await receive(process))["authorize"]))
        assert await receive(process) == {"tools": TOOLS, "version": revision}
        await user.approve((await receive(process))["open"].rpartition("/")[2])
        assert [first_text(await receive(process)), first_text(await receive(process))] == ["Saved.", "Ship it."]
        await process.communicate(b"\n")
        assert process.returncode == 0
    assert (len(notes.calls), len(awkward_server.calls)) == (2, len(AWKWARD))


async def sign_in_at_logged_url(process, user, label):
    log = b""
    while not (page := re.search(rf"{label}\s+(\S+)\n", log.decode())):
        log += (line := await process.stderr.readline())
        assert line, log
    async with http_client() as browser:
        await browser.get(query_of(page[1])["redirect_uri"], params=await decide(user, page[1]))


async def test_mcp_remote(service, user, notes, tmp_path):
    program = ("-r", PROGRAMS / "no_browser.cjs", installed(NODE_MODULES / "mcp-remote/dist/proxy.js"))
    with bind_loopback() as free:
        arguments = (f"{service.url}/mcp", str(free.getsockname()[1]), "--host", "127.0.0.1")

    async with node(tmp_path, *program, *arguments, stderr=asyncio.subprocess.PIPE) as process:

        async def result(method, **params):
            send(process, {"jsonrpc": "2.0", "id": method, "method": method, "params": params})
            while (reply := await receive(process)).get("id") != method:
                pass
            return reply["result"]

        await sign_in_at_logged_url(process, user, "visiting:")
        client = {"name": "test", "version": "1"}
        await result("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        send(process, {"jsonrpc": "2.0", "method": "notifications/initialized"})
        assert [tool["name"] for tool in (await result("tools/list"))["tools"]] == TOOLS
        write = asyncio.create_task(
            result("tools/call", name="notes__write_note", arguments=WRITE, _meta={"progressToken": 1})
        )
        await user.approve((await pending_approval(user))["id"])
        assert first_text(await write) == "Saved."
    assert len(notes.calls) == len(await user.list("/v1/gateway/clients")) == 1


async def test_the_inspectors_cli(service, user, notes, tmp_path):
    launcher = installed(NODE_MODULES / "@modelcontextprotocol/inspector/clients/launcher/build/index.js")
    target = (f"{service.url}/mcp?hold=60", "--transport", "http")
    program = ("-r", PROGRAMS / "no_browser.cjs", launcher, "--cli", *target)
    options = {
        "executable": await asyncio.to_thread(recent_node),
        "stderr": asyncio.subprocess.PIPE,
        # With no terminal, it signs in only if it may open a browser. Its token stays out of the system's keyring.
        "environ": {"MCP_AUTO_OPEN_ENABLED": "true", "MCP_INSPECTOR_SECRET_STORE": "file"},
    }

    async def output_of(process):
        output, log = await process.communicate()
        assert process.returncode == 0, log
        return json.loads(output)

    listing = ("--method", "tools/list", "--callback-url", "http://127.0.0.1:0/callback")
    async with node(tmp_path, *program, *listing, **options) as process:
        await sign_in_at_logged_url(process, user, "navigate to:")
        assert [tool["name"] for tool in (await output_of(process))["tools"]] == TOOLS

    write = ("--method", "tools/call", "--tool-name", "notes__write_note", "--tool-args-json", json.dumps(WRITE))
    async with node(tmp_path, *program, *write, "--stored-auth-only", "--protocol-era", "modern", **options) as process:
        await user.approve((await pending_approval(user))["id"])
        assert first_text(await output_of(process)) == "Saved."
    assert len(notes.calls) == len(await user.list("/v1/gateway/clients")) == 1
