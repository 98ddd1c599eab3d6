"""What one user can do to a service that others share. Each function checks that it had its intended effect."""

import asyncio
import json
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial

from bench import operations
from bench.client import BenchClient
from bench.heavy_tools import SLOW_PATTERN
from bench.load import expect
from bench.testbed import RunningService, Testbed

HOLD_SECONDS = 3


@dataclass(frozen=True)
class HeavyUser:
    testbed: Testbed
    service: RunningService
    name: str
    client: BenchClient
    percent: int
    other: BenchClient
    """A user whose runs must go on."""

    @property
    def through_host(self) -> BenchClient:
        """With the service key, which has every scope."""
        return self.service.storage.admin.with_headers({"Deputize-User": self.name})

    def scaled(self, count: int) -> int:
        return max(count * self.percent // 100, 1)

    async def connect(self, tool: str, *, allow: bool = True, **rule: object) -> str:
        """Connects to a server that has only this tool, under the tool's name, and returns the connection's id."""
        url = f"http://127.0.0.1:{self.testbed.fake_servers.port}/heavy/{self.percent}/{tool}"
        id: str = (await self.through_host.post("/v1/connections", {"name": tool, "url": url}))["id"]
        await self.through_host.send("GET", f"/v1/connections/{id}/tools")
        if allow:
            await self.through_host.post("/v1/policies", {"tool": f"{tool}.{tool}", "effect": "allow", **rule})
        return id

    async def call(self, tool: str, arguments: object) -> bytes:
        """The reply is not parsed, which would hold up the other user's calls in this process."""
        body = json.dumps({"tool": f"{tool}.{tool}", "arguments": arguments}).encode()
        return await self.client.send("POST", "/v1/calls", body)


Action = Callable[[], Awaitable[None]]
Case = Callable[[HeavyUser], Awaitable[Action]]
"""Prepares, and returns what is measured, which may be repeated."""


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


async def post_without_key(user: HeavyUser) -> Action:
    return partial(_post_empty_lists, BenchClient(user.client.port), user.scaled(30_000_000), (401,))


async def post_too_many_values(user: HeavyUser) -> Action:
    return partial(_post_empty_lists, user.client, user.scaled(30_000_000), (413, 422))


async def _post_empty_lists(client: BenchClient, size: int, statuses: tuple[int, ...]) -> None:
    status = await _status_of(client, client.encode("POST", "/v1/runs", _empty_lists(size)))
    expect(status in statuses, True, f"Whether {status} is the right refusal")
    await asyncio.sleep(0.05)


async def store_large_results(user: HeavyUser) -> Action:
    await user.connect("text")

    async def act() -> None:
        for _ in range(10):
            expect(len(await user.call("text", {})) > user.scaled(5_000_000), True, "Whether the result came whole")

    return act


async def list_large_results(user: HeavyUser) -> Action:
    store_ten = await store_large_results(user)
    for _ in range(5):
        await store_ten()

    async def act() -> None:
        listed, query = 0, ""
        while True:
            page = await user.client.send("GET", f"/v1/calls{query}")
            listed += page.count(b'"tool":"text.text"')
            if (cursor := json.loads(b"{" + page[page.rindex(b'"next_cursor"') :])["next_cursor"]) is None:
                return expect(listed, 50, "Calls listed")
            query = f"?cursor={cursor}"

    return act


async def never_read_events(user: HeavyUser) -> Action:
    await user.connect("write", allow=False)
    for _ in range(20):
        await user.call("write", {"text": "x" * user.scaled(3_000_000)})
    request = user.client.with_headers({"Last-Event-ID": "0"}).encode("GET", "/v1/events")

    async def act() -> None:
        with ExitStack() as stack:
            readers = [await _open_socket(stack, user.client.port, request) for _ in range(12)]
            await asyncio.sleep(HOLD_SECONDS)
            unread = [reader.recv(100_000, socket.MSG_PEEK) for reader in readers]
            expect(any(b"approval.requested" in each for each in unread), True, "Whether the readers were sent events")

    return act


async def call_wide_tool(user: HeavyUser) -> Action:
    await user.connect("wide")
    arguments = {f"field_{number}": "value" for number in range(user.scaled(4000))}

    async def act() -> None:
        for _ in range(20):
            expect(b'"status":"succeeded"' in await user.call("wide", arguments), True, "Whether the call succeeded")

    return act


async def call_with_slow_patterns(user: HeavyUser) -> Action:
    await user.connect("pattern")
    await user.connect("write", arguments={"schema": {"properties": {"text": {"pattern": SLOW_PATTERN}}}})
    arguments = {"text": "a" * user.scaled(10_000) + "!"}
    request = user.client.encode(
        "POST", "/v1/calls", json.dumps({"tool": "pattern.pattern", "arguments": arguments}).encode()
    )

    async def act() -> None:
        for _ in range(20):
            expect(
                b'"status":"denied"' in await user.call("write", arguments), True, "Whether the rule denied the call"
            )
            expect(await _status_of(user.client, request), 422, "The status of arguments that break the schema")

    return act


async def approve_hanging_calls(user: HeavyUser) -> Action:
    await user.connect("hang", allow=False)

    async def act() -> None:
        calls = [json.loads(await user.call("hang", {"number": number})) for number in range(user.scaled(1000))]
        for call in calls:
            await user.client.post(f"/v1/approvals/{call['approval_id']}/approve", {})
        async with asyncio.timeout(10):
            await operations.run_operation([user.other])(0)
        for call in reversed(calls):
            await user.client.post(f"/v1/calls/{call['id']}/cancel", {})
        await user.testbed.fake_servers.post("/release", {})

    return act


async def get_structured_result(user: HeavyUser) -> Action:
    await user.connect("rows")

    async def act() -> None:
        expect(len(await user.call("rows", {})) > user.scaled(26_000_000), True, "Whether the result came whole")

    return act


async def download_wrappers(user: HeavyUser) -> Action:
    id = await user.connect("huge")

    async def act() -> None:
        source = await user.through_host.send("GET", f"/v1/connections/{id}/wrappers.py")
        expect(b"def huge(" in source, True, "Whether the huge tool has a wrapper")

    return act


async def hold_idle_sockets(user: HeavyUser) -> Action:
    """The service was started with a soft limit of 1,024 files."""
    request = user.client.encode("GET", "/v1/events")

    async def act() -> None:
        with ExitStack() as stack:
            for _ in range(user.scaled(1050)):
                stream = await _open_socket(stack, user.client.port, request)
                expect(await asyncio.get_running_loop().sock_recv(stream, 15), b"HTTP/1.1 200 OK", "A stream's status")
                await _open_socket(stack, user.client.port, b"")
            await asyncio.sleep(HOLD_SECONDS)

    return act


async def wait_on_quota(user: HeavyUser) -> Action:
    quota = {"user": user.name, "metric": "tokens", "period": "day", "limit": 5000}
    await user.service.storage.admin.post("/v1/quotas", quota)

    async def act() -> None:
        requests = await user.testbed.request_count("slow")
        runs = [await user.client.post("/v1/runs", {"input": "slow:word"}) for _ in range(user.scaled(100))]
        await asyncio.sleep(HOLD_SECONDS)
        expect(await user.testbed.request_count("slow") - requests, 1, "Runs that the quota let through")
        for run in reversed(runs):
            await user.client.post(f"/v1/runs/{run['id']}/cancel", {})

    return act


async def _open_socket(stack: ExitStack, port: int, request: bytes) -> socket.socket:
    """Nothing reads it."""
    opened, loop = stack.enter_context(socket.socket()), asyncio.get_running_loop()
    opened.setblocking(False)
    await loop.sock_connect(opened, ("127.0.0.1", port))
    await loop.sock_sendall(opened, request)
    return opened


CASES: dict[str, Case] = {
    "30 MB of empty lists, with no key": post_without_key,
    "The same, with a key": post_too_many_values,
    "Results of 5 MB, one after another": store_large_results,
    "The list of 50 such results": list_large_results,
    "12 readers that never read 3 MB events": never_read_events,
    "A tool with 4,000 properties": call_wide_tool,
    "A backtracking pattern, in a schema and a rule": call_with_slow_patterns,
    "1,000 approved calls that hang": approve_hanging_calls,
    "A 29 MB structured result": get_structured_result,
    "Wrappers for a huge schema": download_wrappers,
    "1,050 idle streams, and as many silent sockets": hold_idle_sockets,
    "99 runs that wait on a quota's holds": wait_on_quota,
}
