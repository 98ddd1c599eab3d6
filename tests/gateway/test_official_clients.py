"""The official clients sign in, list, call, and get through an approval, on every transport."""

import asyncio
import json
from contextlib import asynccontextmanager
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

from tests.gateway.helpers import REDIRECT_URI, WRITE, OAuthClient, decide, first_text
from tests.interop.processes import NODE, NODE_MODULES, installed
from tests.support.client import NO_CERTIFICATES
from tests.support.deployment import COMMAND

TOOLS = ["notes__read_note", "notes__write_note"]
both_generations = pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])


async def list_call_and_approve(transport, mode, user, notes):
    async def open_page(context, params):
        await user.approve(params.url.rpartition("/")[2])
        return ElicitResult(action="accept")

    async with Client(transport, mode=mode, elicitation_callback=open_page) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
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
        await list_call_and_approve(streamable_http_client(f"{service.url}/mcp", http_client=http), mode, user, notes)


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


async def test_the_typescript_client(service, user, notes):
    program, pipe = Path(__file__).with_name("typescript_client.mjs"), asyncio.subprocess.PIPE
    arguments = (program, installed(NODE_MODULES), f"{service.url}/mcp")
    process = await asyncio.create_subprocess_exec(*NODE, *arguments, stdin=pipe, stdout=pipe)

    async def event():
        return json.loads(await process.stdout.readline())

    try:
        process.stdin.write(f"{(await decide(user, (await event())['authorize']))['code']}\n".encode())
        assert await event() == {"tools": TOOLS}
        await user.approve((await event())["open"].rpartition("/")[2])
        assert [first_text(await event()), first_text(await event())] == ["Saved.", "Ship it."]
    except BaseException:
        process.kill()
        raise
    finally:
        await process.communicate(b"\n")
    assert process.returncode == 0
    assert len(notes.calls) == 2
