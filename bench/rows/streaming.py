"""Memory and lease renewal while a thousand runs stream from a slow model in one process."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from bench.client import BenchClient
from bench.database import SqlConnection, open_sql
from bench.load import expect, run_for_each
from bench.operations import output_of
from bench.report import ReportRow, TargetResult
from bench.testbed import RunningService, Testbed

_HOLD_SECONDS = 20
"""How long all the streams are kept open. It must be longer than a lease."""
_TIMEOUT_SECONDS = 240
_RUNS_PER_USER = 100


async def measure(testbed: Testbed) -> list[ReportRow]:
    count, ours, details = testbed.scaled(1000), {}, []
    for database in testbed.options.databases:
        async with testbed.new_service(database) as service, open_sql(service.storage) as sql:
            ours[database], cells = await _measure(testbed, service, sql, count)
        details.append({"Who": database, **cells})
    return [ReportRow(f"{count:,} runs streaming at once", "Under 600 MB, no lease lost", ours, details=details)]


async def _measure(
    testbed: Testbed, service: RunningService, sql: SqlConnection, count: int
) -> tuple[TargetResult, dict[str, str]]:
    users = await service.new_users(-(-count // _RUNS_PER_USER))
    await _finish_runs(testbed, users, await _start_runs(testbed, users, 1))

    async with LeaseWatch(sql) as leases:
        requests, began = await testbed.request_count("slow"), time.monotonic()
        ids = await _start_runs(testbed, users, count)
        seconds_to_start, cpu = time.monotonic() - began, service.processes.cpu_seconds()
        await leases.note_epochs()
        await asyncio.sleep(_HOLD_SECONDS)
        cpu, streaming = service.processes.cpu_seconds() - cpu, await testbed.request_count("streaming")
        lost = await leases.runs_taken_over()
        await _finish_runs(testbed, users, ids)

    repeated, peak = await testbed.request_count("slow") - requests - count, service.processes.megabytes(peak=True)
    met = peak < 600 and streaming == count and lost == repeated == 0 and leases.least_seconds_left > 0
    return TargetResult(f"{peak:.0f} MB, {lost} lost", met), {
        "Streaming": f"{streaming:,}",
        "Seconds to start all": f"{seconds_to_start:.1f}",
        "Share of a core": f"{cpu / _HOLD_SECONDS:.0%}",
        "Least seconds left on the lease": f"{leases.least_seconds_left:.1f}",
        "Repeated model requests": str(repeated),
    }


async def _start_runs(testbed: Testbed, users: Sequence[BenchClient], count: int) -> dict[int, str]:
    ids = {}

    async def start(number: int) -> None:
        ids[number] = (await users[number % len(users)].post("/v1/runs", {"input": f"slow:n{number}"}))["id"]

    async with asyncio.timeout(_TIMEOUT_SECONDS):
        await run_for_each(start, range(count))
        while await testbed.request_count("streaming") < count:  # noqa: ASYNC110 - The count is in another process.
            await asyncio.sleep(0.1)
    return ids


async def _finish_runs(testbed: Testbed, users: Sequence[BenchClient], ids: dict[int, str]) -> None:
    async def check(number: int) -> None:
        run = await users[number % len(users)].get(f"/v1/runs/{ids[number]}?wait=60")
        *words, last = output_of(run).split()
        expect((set(words), last), ({"word"}, f"n{number}"), "A streamed run's output")

    async with asyncio.timeout(_TIMEOUT_SECONDS):
        await testbed.fake_servers.post("/release", {})
        await run_for_each(check, ids)


class LeaseWatch:
    """Samples the time left on the worker's lease.

    With one worker, nobody would take over an expired lease, so the runs alone would not reveal one.
    """

    def __init__(self, sql: SqlConnection) -> None:
        self._sql, self._one_at_a_time = sql, asyncio.Lock()
        self.least_seconds_left = math.inf

    async def __aenter__(self) -> Self:
        self._sampling = asyncio.create_task(self._sample())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._sampling.cancel()
        with suppress(asyncio.CancelledError):
            await self._sampling

    async def note_epochs(self) -> None:
        self._noted = await self._epochs()

    async def runs_taken_over(self) -> int:
        """Since `note_epochs`, with no run ended. Each change of holder raises a run's epoch."""
        return len(self._noted - await self._epochs())

    async def _epochs(self) -> set[tuple[str, int]]:
        return {(run["id"], run["epoch"]) for run in await self._query("SELECT id, epoch FROM runs")}

    async def _sample(self) -> None:
        while True:
            now = time.time()
            [holder] = await self._query("SELECT expires_at FROM holders")
            self.least_seconds_left = min(self.least_seconds_left, holder["expires_at"] - now)
            await asyncio.sleep(0.25)

    async def _query(self, statement: str) -> Sequence[Any]:
        async with self._one_at_a_time:
            return await self._sql.run(statement)
