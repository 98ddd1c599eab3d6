"""A thousand runs that stream at once from a slow model, in one process."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from bench.client import Client
from bench.load import each, expect
from bench.report import Figure, Finding
from bench.sql import Sql, open_sql
from bench.stage import Service, Stage
from bench.work import output_of

_HOLD_SECONDS = 20
"""Longer than a lease."""
_PATIENCE_SECONDS = 240
_RUNS_OF_A_USER = 100


async def measure(stage: Stage) -> list[Finding]:
    count, ours, details = stage.scaled(1000), {}, []
    for database in stage.options.databases:
        async with stage.service(database) as service, open_sql(service.storage) as sql:
            ours[database], cells = await _measure(stage, service, sql, count)
        details.append({"Who": database, **cells})
    return [Finding(f"{count:,} runs streaming at once", "Under 600 MB, no lease lost", ours, details=details)]


async def _measure(stage: Stage, service: Service, sql: Sql, count: int) -> tuple[Figure, dict[str, str]]:
    users = await service.new_users(-(-count // _RUNS_OF_A_USER))
    await _finish(stage, users, await _start(stage, users, 1))
    [undisturbed] = await sql.run("SELECT epoch FROM runs")

    lease_left: list[float] = []
    watching = asyncio.create_task(_watch_lease(sql, lease_left))
    try:
        requests, began = await stage.count("slow"), time.monotonic()
        ids = await _start(stage, users, count)
        seconds_to_start, cpu = time.monotonic() - began, service.family.cpu_seconds()
        await asyncio.sleep(_HOLD_SECONDS)
        cpu, streaming = service.family.cpu_seconds() - cpu, await stage.count("streaming")
        await _finish(stage, users, ids)
    finally:
        watching.cancel()
        with suppress(asyncio.CancelledError):
            await watching

    # Each change of holder raises a run's epoch.
    lost = len(await sql.run(f"SELECT id FROM runs WHERE epoch != {undisturbed['epoch']}"))
    repeated, peak = await stage.count("slow") - requests - count, service.family.megabytes(peak=True)
    met = peak < 600 and streaming == count and lost == repeated == 0 and min(lease_left) > 0
    return Figure(f"{peak:.0f} MB, {lost} lost", met), {
        "Streaming": f"{streaming:,}",
        "Seconds to start all": f"{seconds_to_start:.1f}",
        "Share of a core": f"{cpu / _HOLD_SECONDS:.0%}",
        "Least seconds left on the lease": f"{min(lease_left):.1f}",
        "Repeated model requests": str(repeated),
    }


async def _start(stage: Stage, users: Sequence[Client], count: int) -> dict[int, str]:
    ids = {}

    async def start(number: int) -> None:
        ids[number] = (await users[number % len(users)].post("/v1/runs", {"input": f"slow:n{number}"}))["id"]

    async with asyncio.timeout(_PATIENCE_SECONDS):
        await each(start, range(count))
        while await stage.count("streaming") < count:  # noqa: ASYNC110 - It is in another process.
            await asyncio.sleep(0.1)
    return ids


async def _finish(stage: Stage, users: Sequence[Client], ids: dict[int, str]) -> None:
    async def check(number: int) -> None:
        run = await users[number % len(users)].get(f"/v1/runs/{ids[number]}?wait=60")
        *words, last = output_of(run).split()
        expect((set(words), last), ({"word"}, f"n{number}"), "A streamed run's output")

    async with asyncio.timeout(_PATIENCE_SECONDS):
        await stage.stubs.post("/release", {})
        await each(check, ids)


async def _watch_lease(sql: Sql, seconds_left: list[float]) -> None:
    """With one worker, nobody would take over a lease that had lapsed, so the runs alone cannot show one."""
    while True:
        now = time.time()
        [holder] = await sql.run("SELECT expires_at FROM holders")
        seconds_left.append(holder["expires_at"] - now)
        await asyncio.sleep(0.25)
