"""What one user can do to a service that others share. Each function checks that it had its intended effect."""

import asyncio
import json
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache

from bench import operations
from bench.client import BenchClient
from bench.heavy_tools import SLOW_PATTERN
from bench.load import WrongReply, expect, run_for_each
from bench.testbed import RunningService, Testbed

HOLD_SECONDS = 3


@dataclass(frozen=True)
class HeavyUser:
    testbed: Testbed
    service: RunningService
    name: str
    client: BenchClient
    connection_id: str
    percent: int
    other: BenchClient
    """A user whose runs must go on."""

    @classmethod
    async def create(
        cls, testbed: Testbed, service: RunningService, name: str, percent: int, other: BenchClient
    ) -> "HeavyUser":
        client = await service.new_user(name)
        url = f"http://127.0.0.1:{testbed.fake_servers.port}/heavy/{percent}"
        connection = await _acting_as(service, name).post("/v1/connections", {"name": "heavy", "url": url})
        return cls(testbed, service, name, client, connection["id"], percent, other)

    def scaled(self, count: int) -> int:
        return max(count * self.percent // 100, 1)

    async def allow(self, tool: str, **more: object) -> None:
        rule = {"tool": f"heavy.{tool}", "effect": "allow", **more}
        await _acting_as(self.service, self.name).post("/v1/policies", rule)

    async def call(self, tool: str, arguments: object) -> bytes:
        """The reply is not parsed, which would hold up the other user's calls in this process."""
        body = json.dumps({"tool": f"heavy.{tool}", "arguments": arguments}).encode()
        return await self.client.send("POST", "/v1/calls", body)


def _acting_as(service: RunningService, name: str) -> BenchClient:
    return service.storage.admin.with_headers({"Deputize-User": name})


@cache
def _empty_lists(size: int) -> bytes:
    return b"[" + b"[]," * (size // 3) + b"[]]"


async def _status_of(client: BenchClient, request: bytes) -> int:
    """The service may answer, and hang up, before it has read the whole request."""
    reader, writer = await asyncio.open_connection("127.0.0.1", client.port)
    try:
        writer.write(request)
        return int((await reader.readline()).split()[1])
    finally:
        writer.transport.abort()


async def post_without_key(user: HeavyUser) -> None:
    nobody = BenchClient(user.client.port)
    request = nobody.encode("POST", "/v1/runs", _empty_lists(user.scaled(30_000_000)))
    expect(await _status_of(nobody, request), 401, "The status with no key")
    await asyncio.sleep(0.05)


async def post_too_many_values(user: HeavyUser) -> None:
    request = user.client.encode("POST", "/v1/runs", _empty_lists(user.scaled(30_000_000)))
    expect(await _status_of(user.client, request) in (413, 422), True, "Whether the body was refused")
    await asyncio.sleep(0.05)


async def list_large_results(user: HeavyUser) -> None:
    await user.allow("text")
    for _ in range(50):
        await user.call("text", {})
    listed, path = 0, "/v1/calls"
    while True:
        page = await user.client.send("GET", path)
        listed += page.count(b'"tool":"heavy.text"')
        if (cursor := json.loads(b"{" + page[page.rindex(b'"next_cursor"') :])["next_cursor"]) is None:
            return expect(listed, 50, "Calls listed")
        path = f"/v1/calls?cursor={cursor}"


async def never_read_events(user: HeavyUser) -> None:
    for _ in range(20):
        await user.call("write", {"text": "x" * user.scaled(3_000_000)})
    request = user.client.with_headers({"Last-Event-ID": "0"}).encode("GET", "/v1/events")
    with ExitStack() as stack:
        readers = [await _open_socket(stack, user.client.port, request) for _ in range(12)]
        await asyncio.sleep(HOLD_SECONDS)
        unread = [reader.recv(100_000, socket.MSG_PEEK) for reader in readers]
        expect(sum(b"approval.requested" in each for each in unread) > 0, True, "Whether the readers were sent events")


async def call_wide_tool(user: HeavyUser) -> None:
    await user.allow("wide")
    arguments = {f"field_{number}": "value" for number in range(user.scaled(4000))}
    for _ in range(20):
        expect(b'"status":"succeeded"' in await user.call("wide", arguments), True, "Whether the call succeeded")


async def call_with_slow_patterns(user: HeavyUser) -> None:
    await user.allow("pattern")
    await user.allow("write", arguments={"schema": {"properties": {"text": {"pattern": SLOW_PATTERN}}}})
    arguments = {"text": "a" * user.scaled(10_000) + "!"}
    for _ in range(20):
        expect(b'"status":"denied"' in await user.call("write", arguments), True, "Whether the rule denied the call")
        with suppress(WrongReply):
            await user.call("pattern", arguments)
            raise RuntimeError("Arguments that break the tool's schema were accepted.")


async def approve_hanging_calls(user: HeavyUser) -> None:
    calls: list[dict[str, str]] = []

    async def ask(number: int) -> None:
        calls.append(json.loads(await user.call("hang", {"number": number})))

    async def approve(number: int) -> None:
        await user.client.post(f"/v1/approvals/{calls[number]['approval_id']}/approve", {})

    async def cancel(number: int) -> None:
        await user.client.post(f"/v1/calls/{calls[-1 - number]['id']}/cancel", {})

    for step in (ask, approve):
        await run_for_each(step, range(user.scaled(1000)), concurrency=1)
    async with asyncio.timeout(10):
        await operations.run_operation([user.other])(0)
    await run_for_each(cancel, range(len(calls)), concurrency=1)
    await user.testbed.fake_servers.post("/release", {})


async def get_structured_result(user: HeavyUser) -> None:
    await user.allow("rows")
    expect(len(await user.call("rows", {})) > user.scaled(26_000_000), True, "Whether the result came whole")


async def download_wrappers(user: HeavyUser) -> None:
    client = _acting_as(user.service, user.name)
    source = await client.send("GET", f"/v1/connections/{user.connection_id}/wrappers.py")
    expect(b"def huge(" in source, True, "Whether the huge tool has a wrapper")


async def hold_idle_sockets(user: HeavyUser) -> None:
    """The service was started with a soft limit of 1,024 files."""
    request = user.client.encode("GET", "/v1/events")
    with ExitStack() as stack:
        for _ in range(user.scaled(1050)):
            stream = await _open_socket(stack, user.client.port, request)
            status = await asyncio.get_running_loop().sock_recv(stream, 15)
            expect(status, b"HTTP/1.1 200 OK", "A stream's status")
            await _open_socket(stack, user.client.port, b"")
        await asyncio.sleep(HOLD_SECONDS)


async def wait_on_quota(user: HeavyUser) -> None:
    quota = {"user": user.name, "metric": "tokens", "period": "day", "limit": 5000}
    await user.service.storage.admin.post("/v1/quotas", quota)
    requests = await user.testbed.request_count("slow")
    runs = [await user.client.post("/v1/runs", {"input": f"slow:n{number}"}) for number in range(user.scaled(100))]
    await asyncio.sleep(HOLD_SECONDS)
    expect(await user.testbed.request_count("slow") - requests, 1, "Runs that the quota let through")
    for run in reversed(runs):
        await user.client.post(f"/v1/runs/{run['id']}/cancel", {})


async def _open_socket(stack: ExitStack, port: int, request: bytes) -> socket.socket:
    """Nothing reads it."""
    opened, loop = stack.enter_context(socket.socket()), asyncio.get_running_loop()
    opened.setblocking(False)
    await loop.sock_connect(opened, ("127.0.0.1", port))
    await loop.sock_sendall(opened, request)
    return opened


CASES: dict[str, Callable[[HeavyUser], Awaitable[None]]] = {
    "30 MB of empty lists, with no key": post_without_key,
    "The same, with a key": post_too_many_values,
    "50 results of 5 MB, and their list": list_large_results,
    "12 readers that never read 3 MB events": never_read_events,
    "A tool with 4,000 properties": call_wide_tool,
    "A backtracking pattern, in a schema and a rule": call_with_slow_patterns,
    "1,000 approved calls that hang": approve_hanging_calls,
    "A 29 MB structured result": get_structured_result,
    "Wrappers for a huge schema": download_wrappers,
    "1,050 idle streams, and as many silent sockets": hold_idle_sockets,
    "99 runs that wait on a quota's holds": wait_on_quota,
}
