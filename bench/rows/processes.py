"""Counts the statements and messages of a call and of a run, at 1, 2 and 8 processes. PostgreSQL only."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from bench import operations
from bench.load import Operation
from bench.report import ReportRow, TargetResult
from bench.testbed import POSTGRES, ServiceStorage, Testbed, log_progress
from tests.support.http import free_port

_PROCESSES = (1, 2, 8)
_USERS = 3
"""Prime to each number of processes, so that every user's requests go to every process in turn."""
_OPERATIONS = 96
_IDLE_SECONDS = 4
_SETTLE_SECONDS = 2.5
"""Long enough for the usage of the last operation to be rolled up."""


@dataclass
class _Traffic:
    """What has passed between the processes and one server."""

    marker: bytes
    """Begins each reply or message that is counted."""
    count: int = 0

    @asynccontextmanager
    async def through_proxy(self, url: str) -> AsyncIterator[str]:
        target = urlsplit(url)

        async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, *, is_counted: bool) -> None:
            with suppress(OSError):
                while data := await source.read(1 << 20):
                    self.count += is_counted and data.count(self.marker)
                    sink.write(data)
            sink.close()

        async def relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
            from_server, to_server = await asyncio.open_connection(target.hostname, target.port)
            await asyncio.gather(
                copy(from_client, to_server, is_counted=False), copy(from_server, to_client, is_counted=True)
            )

        async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
            yield url.replace(f":{target.port}", f":{server.sockets[0].getsockname()[1]}")


class _Counters:
    def __init__(self, testbed: Testbed) -> None:
        assert testbed.postgres
        self._servers = testbed.postgres
        self.statements = _Traffic(b"Z\0\0\0\x05")  # PostgreSQL's ReadyForQuery.
        self.deliveries = _Traffic(b"$7\r\nmessage\r\n")

    async def read(self) -> tuple[float, list[float]]:
        return time.monotonic(), [self.statements.count, await self._servers.redis_commands(), self.deliveries.count]

    async def idle_rates(self) -> list[float]:
        began, before = await self.read()
        await asyncio.sleep(_IDLE_SECONDS)
        ended, after = await self.read()
        return [(last - first) / (ended - began) for first, last in zip(before, after, strict=True)]

    async def for_each(self, operation: Operation, count: int, idle_rates: Sequence[float]) -> list[float]:
        """One operation at a time, so that none shares a statement with another."""
        began, before = await self.read()
        for number in range(count):
            await operation(number)
        await asyncio.sleep(_SETTLE_SECONDS)
        ended, after = await self.read()
        totals = zip(before, after, idle_rates, strict=True)
        return [max(last - first - idle * (ended - began), 0) / count for first, last, idle in totals]


async def measure(testbed: Testbed) -> list[ReportRow]:
    if testbed.postgres is None:
        return []
    figures = {count: await _count_at(testbed, count) for count in _PROCESSES}
    details = [
        {"Statements, Redis commands, messages delivered": work}
        | {f"{count} at once": ", ".join(f"{each:.1f}" for each in figures[count][work]) for count in _PROCESSES}
        for work in figures[1]
    ]
    few, many = figures[_PROCESSES[1]], figures[_PROCESSES[-1]]
    growth = max(sum(many[work]) / sum(few[work]) for work in few if work.startswith("A "))
    result = TargetResult(f"At most {growth:.2f}x from 2 to 8", growth < 1.25)
    return [ReportRow("Statements and messages for each call and run", "No growth", {POSTGRES: result}, "", details)]


async def _count_at(testbed: Testbed, processes: int) -> dict[str, list[float]]:
    """Each process has a port of its own, so that requests can be spread evenly, as by a load balancer."""
    counters = _Counters(testbed)
    async with AsyncExitStack() as stack:
        storage = await stack.enter_async_context(testbed.new_storage(POSTGRES))
        for name, traffic in ("DATABASE", counters.statements), ("REDIS", counters.deliveries):
            url = storage.environ[variable := f"DEPUTIZE_{name}_URL"]
            storage.environ[variable] = await stack.enter_async_context(traffic.through_proxy(url))
        first = await stack.enter_async_context(testbed.start_service(storage))
        others = [_on_another_port(storage) for _ in range(processes - 1)]
        await asyncio.gather(*(stack.enter_async_context(testbed.start_service(each)) for each in others))
        users, ports = await first.new_users(_USERS), [each.admin.port for each in (storage, *others)]
        callers = [users[turn % _USERS].on_port(ports[turn % processes]) for turn in range(_USERS * processes)]
        for caller in callers:
            stack.callback(caller.close)

        async def approved_run(number: int) -> None:
            run = await operations.start_waiting_run(callers[number % len(callers)], f"n{number}")
            await operations.approve(callers[(number + _USERS) % len(callers)], run, f"n{number}")

        kinds = {
            "A gateway call": operations.call_operation(callers),
            "A run of 3 turns and 2 calls": operations.run_operation(callers),
            "A run with an approval": approved_run,
        }
        for operation in kinds.values():
            for number in range(len(callers)):
                await operation(number)
        await asyncio.sleep(_SETTLE_SECONDS)
        idle, count = await counters.idle_rates(), testbed.scaled(_OPERATIONS)
        figures = {work: await counters.for_each(operation, count, idle) for work, operation in kinds.items()}
        log_progress(f"{processes} processes: {figures}")
        return figures | {"Each idle process, a second": [rate / processes for rate in idle]}


def _on_another_port(storage: ServiceStorage) -> ServiceStorage:
    return replace(storage, admin=storage.admin.on_port(free_port()))
