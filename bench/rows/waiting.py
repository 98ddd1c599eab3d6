"""The memory and CPU that an idle service spends on 100,000 runs that are waiting for approval."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass

from bench import operations
from bench.client import BenchClient
from bench.database import multiply_rows, open_sql
from bench.load import expect, gather_or_cancel
from bench.processes import ProcessTree
from bench.report import ReportRow, TargetResult
from bench.testbed import POSTGRES, RunningService, ServiceStorage, Testbed

_TABLES = ("sessions", "runs", "messages", "calls", "approvals", "events")
_USERS = 10
_NOISE_MEGABYTES, _NOISE_CORE_SHARE = 5, 0.002


@dataclass(frozen=True)
class _IdleCost:
    megabytes: float
    core_share: float


async def measure(testbed: Testbed) -> list[ReportRow]:
    count, databases = testbed.scaled(100_000 // _USERS) * _USERS, testbed.options.databases
    async with AsyncExitStack() as stack:
        empty = [await stack.enter_async_context(testbed.new_storage(database)) for database in databases]
        full = [await stack.enter_async_context(testbed.new_storage(database)) for database in databases]
        owners = await gather_or_cancel(*(_fill(testbed, storage, count) for storage in full))
        await gather_or_cancel(*(_migrate(testbed, storage) for storage in empty))
        # Started together so that they are the same age: the first round of periodic jobs costs more than later ones.
        services = await gather_or_cancel(
            *(stack.enter_async_context(testbed.start_service(each)) for each in (*empty, *full))
        )
        idle = await gather_or_cancel(*map(_measure_idle, services))
        for storage, owner in zip(full, owners, strict=True):
            await _approve_the_oldest(storage, owner, count)

    ours, details = {}, []
    for database, without, waiting in zip(databases, idle[: len(empty)], idle[len(empty) :], strict=True):
        memory, cpu = waiting.megabytes - without.megabytes, waiting.core_share - without.core_share
        met = memory < _NOISE_MEGABYTES and cpu < _NOISE_CORE_SHARE
        ours[database] = TargetResult(f"{memory:+.1f} MB, {cpu:+.2%} of a core", met)
        for runs, each in ((0, without), (count, waiting)):
            cells = {"MB": f"{each.megabytes:.1f}", "Share of a core": f"{each.core_share:.2%}"}
            details.append({"Who": database, "Waiting": f"{runs:,}", **cells})
    return [ReportRow(f"{count:,} runs waiting for approval", "No more memory or idle CPU", ours, details=details)]


async def _fill(testbed: Testbed, storage: ServiceStorage, count: int) -> BenchClient:
    """Creates `count` waiting runs, and returns the owner of the oldest."""
    async with testbed.start_service(storage) as service:
        users = await service.new_users(_USERS)
        for user in users:
            await operations.start_waiting_run(user, "held")
    await multiply_rows(storage, _TABLES, count // _USERS)
    return users[0]


async def _migrate(testbed: Testbed, storage: ServiceStorage) -> None:
    """Does the first start ahead of time. It uses more memory, which would make the full database look better."""
    async with testbed.start_service(storage):
        pass


async def _measure_idle(service: RunningService) -> _IdleCost:
    """Measures for at least 20 seconds, and until the workers have run their once-a-minute jobs."""
    await asyncio.sleep(3)
    processes = ProcessTree((*service.processes.roots, *await _postgres_backend_pids(service.storage)))
    seconds, cpu = max(20, 63 - time.time() % 60), processes.cpu_seconds()
    await asyncio.sleep(seconds)
    return _IdleCost(service.processes.megabytes(), (processes.cpu_seconds() - cpu) / seconds)


async def _postgres_backend_pids(storage: ServiceStorage) -> list[int]:
    """The PostgreSQL processes that run the service's queries. Their CPU counts as the service's."""
    if storage.kind != POSTGRES:
        return []
    async with open_sql(storage) as sql:
        condition = "datname = current_database() AND backend_type = 'client backend' AND pid != pg_backend_pid()"
        return [row["pid"] for row in await sql.run(f"SELECT pid FROM pg_stat_activity WHERE {condition}")]


async def _approve_the_oldest(storage: ServiceStorage, owner: BenchClient, count: int) -> None:
    async with open_sql(storage) as sql:
        [runs] = await sql.run(
            "SELECT count(*) AS count, min(id) AS oldest FROM runs WHERE status = 'awaiting_approval'"
        )
    expect(runs["count"], count, "Runs that still wait")
    await operations.approve(owner, await owner.get(f"/v1/runs/{runs['oldest']}"), "held")
