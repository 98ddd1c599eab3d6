"""The operations that the benchmarks time. Each checks its reply."""

from collections.abc import Sequence
from typing import Any

from bench.client import BenchClient
from bench.load import Operation, WrongReply, expect

PROTOCOL = "2026-07-28"
_META = {
    "io.modelcontextprotocol/protocolVersion": PROTOCOL,
    "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}


def call_operation(
    callers: Sequence[BenchClient], tool: str = "trivial__echo", path: str = "/mcp", *, version: str = PROTOCOL
) -> Operation:
    """An operation that calls an echo tool over MCP, using each of `callers` in turn."""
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


def run_operation(users: Sequence[BenchClient]) -> Operation:
    """An operation that completes a run of three model turns and two tool calls."""

    async def run(number: int) -> None:
        ended = await users[number % len(users)].post("/v1/runs?wait=60", {"input": f"tools:n{number}"})
        expect(output_of(ended), f"n{number}-0 n{number}-1", "A run's output")
        expect(
            (ended["usage"]["model_requests"], ended["usage"]["tool_calls"]), (3, 2), "A run's metered turns and calls"
        )

    return run


async def start_waiting_run(user: BenchClient, tag: str) -> dict[str, Any]:
    """Starts a run, and returns it once it is waiting for approval."""
    run: dict[str, Any] = await user.post("/v1/runs?wait=60", {"input": f"approve:{tag}"})
    expect(run["status"], "awaiting_approval", f"The status of a run whose error is {run['error']}")
    return run


async def approve(user: BenchClient, run: dict[str, Any], tag: str) -> None:
    await user.post(f"/v1/approvals/{run['waiting_on'][0]['approval_id']}/approve", {})
    expect(output_of(await user.get(f"/v1/runs/{run['id']}?wait=60")), f"{tag}-0", "An approved run's output")


def output_of(run: dict[str, Any]) -> str:
    expect(run["status"], "completed", f"The status of a run whose error is {run['error']}")
    return str(run["output"])
