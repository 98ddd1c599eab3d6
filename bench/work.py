"""The operations that the rows time. Each checks its reply."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from bench.client import Client
from bench.contest import Contender
from bench.load import Operation, WrongReply, drive, expect
from bench.stage import Stage

PROTOCOL = "2026-07-28"
_META = {
    "io.modelcontextprotocol/protocolVersion": PROTOCOL,
    "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}


def calling(
    callers: Sequence[Client], tool: str = "trivial__echo", path: str = "/mcp", *, version: str = PROTOCOL
) -> Operation:
    headers = {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": version,
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
    }
    meta = {"_meta": _META} if version == PROTOCOL else {}
    clients = [caller.with_headers(headers) for caller in callers]

    async def call(number: int) -> None:
        params = {"name": tool, "arguments": {"text": f"n{number}"}, **meta}
        message = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
        reply = await clients[number % len(clients)].post(path, message)
        result = reply.get("result", {})
        seen = reply.get("id"), [block.get("text") for block in result.get("content", [])], bool(result.get("isError"))
        if seen != (number, [f"n{number}"], False):
            raise WrongReply(f"Call {number} of {tool} was answered with {reply!r:.500}")

    return call


def running(users: Sequence[Client]) -> Operation:
    async def run(number: int) -> None:
        ended = await users[number % len(users)].post("/v1/runs?wait=60", {"input": f"tools:n{number}"})
        expect(output_of(ended), f"n{number}-0 n{number}-1", "A run's output")
        expect(
            (ended["usage"]["model_requests"], ended["usage"]["tool_calls"]), (3, 2), "A run's metered turns and calls"
        )

    return run


async def start_waiting(user: Client, tag: str) -> dict[str, Any]:
    run: dict[str, Any] = await user.post("/v1/runs?wait=60", {"input": f"approve:{tag}"})
    expect(run["status"], "awaiting_approval", f"The status of a run whose error is {run['error']}")
    return run


async def approve(user: Client, run: dict[str, Any], tag: str) -> None:
    await user.post(f"/v1/approvals/{run['waiting_on'][0]['approval_id']}/approve", {})
    expect(output_of(await user.get(f"/v1/runs/{run['id']}?wait=60")), f"{tag}-0", "An approved run's output")


def output_of(run: dict[str, Any]) -> str:
    expect(run["status"], "completed", f"The status of a run whose error is {run['error']}")
    return str(run["output"])


async def our_contenders(
    stage: Stage, stack: AsyncExitStack, work: Callable[[Sequence[Client]], Operation]
) -> list[Contender]:
    """One for each database and number of users."""
    contenders = []
    for database in stage.options.databases:
        service = await stack.enter_async_context(stage.service(database))
        users = await service.new_users(max(stage.options.users))
        for count in stage.options.users:
            name = f"{database}, {count} user{'s' if count > 1 else ''}"
            window = partial(drive, work(users[:count]))
            contenders.append(Contender(name, window, service.family, service.storage.servers, database))
    return contenders
