"""The CPU time that open streams take while nothing happens: keep-alives, and the checks for lost messages."""

import asyncio
import json
import resource
import time
from collections.abc import Sequence
from contextlib import ExitStack

from bench.client import BenchClient
from bench.load import expect, run_for_each
from bench.processes import CannotRun
from bench.report import ReportRow, TargetResult
from bench.testbed import RunningService, Testbed

_STREAMS_PER_USER = 10
_IDLE_SECONDS = 30
"""Two keep-alives for each stream, and ten checks."""
_SPARE_FILES = 2000
_TIMEOUT_SECONDS = 240
_VERSION = "2026-07-28"
_LISTEN_HEADERS = {
    "Accept": "text/event-stream",
    "Mcp-Protocol-Version": _VERSION,
    "Mcp-Method": "subscriptions/listen",
}
_LISTEN = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "subscriptions/listen",
    "params": {
        "notifications": {"toolsListChanged": True},
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": _VERSION,
            "io.modelcontextprotocol/clientCapabilities": {},
        },
    },
}


class _Reader(asyncio.Protocol):
    def __init__(self) -> None:
        self.first: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self.keep_alives = 0
        self.has_ended = False

    def data_received(self, data: bytes) -> None:
        if not self.first.done():
            self.first.set_result(data)
        self.keep_alives += data.count(b": keep-alive")
        self.has_ended |= data.endswith(b"0\r\n\r\n")

    def connection_lost(self, exc: Exception | None) -> None:
        self.data_received(b"0\r\n\r\n")


async def measure(testbed: Testbed) -> list[ReportRow]:
    count, ours, details = testbed.scaled(10_000), {}, []
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < count + _SPARE_FILES:
        raise CannotRun(f"{count:,} streams need more open files than {most:,}. Raise `ulimit -Hn`, or lower --scale.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    seconds = _IDLE_SECONDS * min(testbed.options.scale, 1)
    for database in testbed.options.databases:
        async with testbed.new_service(database) as service:
            ours[database], cells = await _measure(service, count, seconds)
        details.append({"Who": database, **cells})
    return [ReportRow(f"{count:,} idle streams", "Under 5% of a core", ours, details=details)]


async def _measure(service: RunningService, count: int, seconds: float) -> tuple[TargetResult, dict[str, str]]:
    users = await _new_users(service, -(-count // _STREAMS_PER_USER))
    without = sum(await _shares_of_a_core(service, seconds / 3))
    megabytes = service.processes.megabytes()
    with ExitStack() as stack:
        readers = await _open_streams(stack, users, count)
        await asyncio.sleep(seconds / 6)  # The first check of a stream returns its values, and later ones nothing.
        keep_alives = sum(reader.keep_alives for reader in readers)
        own, servers = await _shares_of_a_core(service, seconds)
        keep_alives = sum(reader.keep_alives for reader in readers) - keep_alives
        expect(sum(reader.has_ended for reader in readers), 0, "Streams that ended")
        megabytes = service.processes.megabytes() - megabytes
    return TargetResult(f"{own + servers:.1%} of a core", own + servers < 0.05), {
        "Users": f"{len(users):,}",
        "The service": f"{own:.1%}",
        "PostgreSQL and Redis": f"{servers:.1%}" if service.storage.servers.roots else "",
        "In all, with no stream": f"{without:.1%}",
        "Keep-alives": f"{keep_alives:,}",
        "kB for each stream": f"{megabytes * 1000 / count:.0f}",
    }


async def _shares_of_a_core(service: RunningService, seconds: float) -> list[float]:
    """What the service, and PostgreSQL with Redis, use in the next `seconds`."""
    trees = service.processes, service.storage.servers
    began, before = time.monotonic(), [tree.cpu_seconds() for tree in trees]
    await asyncio.sleep(seconds)
    return [(tree.cpu_seconds() - cpu) / (time.monotonic() - began) for tree, cpu in zip(trees, before, strict=True)]


async def _new_users(service: RunningService, count: int) -> list[BenchClient]:
    """Each has a key of their own."""
    admin, users = service.storage.admin, []

    async def create(number: int) -> None:
        key = await admin.with_headers({"Deputize-User": f"user-{number}"}).post("/v1/keys", {})
        users.append(admin.with_headers({"Authorization": f"Bearer {key['key']}"}))

    await run_for_each(create, range(count))
    return users


async def _open_streams(stack: ExitStack, users: Sequence[BenchClient], count: int) -> list[_Reader]:
    """Half of them follow the user's events, and half are gateway clients that listen for changes."""
    readers = []

    async def open_stream(number: int) -> None:
        user = users[number // _STREAMS_PER_USER]
        transport, reader = await asyncio.get_running_loop().create_connection(_Reader, "127.0.0.1", user.port)
        stack.callback(transport.abort)
        if number % 2:
            transport.write(user.with_headers(_LISTEN_HEADERS).encode("POST", "/mcp", json.dumps(_LISTEN).encode()))
        else:
            transport.write(user.encode("GET", "/v1/events"))
        expect((await reader.first).partition(b"\r\n")[0], b"HTTP/1.1 200 OK", "A stream's status")
        readers.append(reader)

    async with asyncio.timeout(_TIMEOUT_SECONDS):
        await run_for_each(open_stream, range(count))
    return readers
