"""What 100,000 runs that wait for approval cost an idle service."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass

from bench import cloning, work
from bench.client import Client
from bench.load import expect, together
from bench.processes import Family
from bench.report import Figure, Finding
from bench.sql import open_sql
from bench.stage import POSTGRES, Service, Stage, Storage

_TABLES = ("sessions", "runs", "messages", "calls", "approvals", "events")
_USERS = 10
_NOISE_MEGABYTES, _NOISE_OF_A_CORE = 5, 0.002


@dataclass(frozen=True)
class _Idle:
    megabytes: float
    share_of_a_core: float


async def measure(stage: Stage) -> list[Finding]:
    count, databases = stage.scaled(100_000 // _USERS) * _USERS, stage.options.databases
    async with AsyncExitStack() as stack:
        empty = [await stack.enter_async_context(stage.storage(database)) for database in databases]
        full = [await stack.enter_async_context(stage.storage(database)) for database in databases]
        owners = await together(*(_fill(stage, storage, count) for storage in full))
        await together(*(_migrate(stage, storage) for storage in empty))
        # At once, so that all are of one age: the first round of chores costs more than later ones.
        services = await together(*(stack.enter_async_context(stage.service_on(each)) for each in (*empty, *full)))
        idle = await together(*map(_idle, services))
        for storage, owner in zip(full, owners, strict=True):
            await _approve_the_oldest(storage, owner, count)

    ours, details = {}, []
    for database, without, waiting in zip(databases, idle[: len(empty)], idle[len(empty) :], strict=True):
        memory, cpu = waiting.megabytes - without.megabytes, waiting.share_of_a_core - without.share_of_a_core
        met = memory < _NOISE_MEGABYTES and cpu < _NOISE_OF_A_CORE
        ours[database] = Figure(f"{memory:+.1f} MB, {cpu:+.2%} of a core", met)
        for runs, each in ((0, without), (count, waiting)):
            cells = {"MB": f"{each.megabytes:.1f}", "Share of a core": f"{each.share_of_a_core:.2%}"}
            details.append({"Who": database, "Waiting": f"{runs:,}", **cells})
    return [Finding(f"{count:,} runs waiting for approval", "No more memory or idle CPU", ours, details=details)]


async def _fill(stage: Stage, storage: Storage, count: int) -> Client:
    """Returns the owner of the oldest run."""
    async with stage.service_on(storage) as service:
        users = await service.new_users(_USERS)
        for user in users:
            await work.start_waiting(user, "held")
    await cloning.multiply(storage, _TABLES, count // _USERS)
    return users[0]


async def _migrate(stage: Stage, storage: Storage) -> None:
    """A first start leaves more in memory, which would flatter the full database."""
    async with stage.service_on(storage):
        pass


async def _idle(service: Service) -> _Idle:
    """Watches for at least 20 seconds, and until the workers have done their chores of the minute."""
    await asyncio.sleep(3)
    family = Family((*service.family.roots, *await _backends(service.storage)))
    seconds, cpu = max(20, 63 - time.time() % 60), family.cpu_seconds()
    await asyncio.sleep(seconds)
    return _Idle(service.family.megabytes(), (family.cpu_seconds() - cpu) / seconds)


async def _backends(storage: Storage) -> list[int]:
    """PostgreSQL does the work of a service's queries."""
    if storage.kind != POSTGRES:
        return []
    async with open_sql(storage) as sql:
        theirs = "datname = current_database() AND backend_type = 'client backend' AND pid != pg_backend_pid()"
        return [row["pid"] for row in await sql.run(f"SELECT pid FROM pg_stat_activity WHERE {theirs}")]


async def _approve_the_oldest(storage: Storage, owner: Client, count: int) -> None:
    async with open_sql(storage) as sql:
        [runs] = await sql.run(
            "SELECT count(*) AS count, min(id) AS oldest FROM runs WHERE status = 'awaiting_approval'"
        )
    expect(runs["count"], count, "Runs that still wait")
    await work.approve(owner, await owner.get(f"/v1/runs/{runs['oldest']}"), "held")
