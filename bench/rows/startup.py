"""How long the service takes to start, and how long a run takes to start."""

import asyncio
import statistics
import time

from bench.client import BenchClient
from bench.operations import output_of
from bench.peers import launch
from bench.report import ReportRow, TargetResult
from bench.testbed import Testbed

_SETTLE_SECONDS = 1.5

_SAMPLES, _WARM_UP_SAMPLES = 40, 3
_PAUSE_SECONDS = 0.1


async def measure_service_start(testbed: Testbed) -> list[ReportRow]:
    """The time from the command to a ready service, and its memory when idle."""
    ours, peers = {}, []
    for database in testbed.options.databases:
        seconds, megabytes = zip(*[await _first_start(testbed, database) for _ in range(3)], strict=True)
        median, peak = statistics.median(seconds), max(megabytes)
        ours[database] = TargetResult(f"{median:.1f} s, {peak:.0f} MB", median < 4 and peak < 200)
    for start_gateway in launch.selected_gateways(testbed):
        async with start_gateway(testbed) as peer:
            await asyncio.sleep(_SETTLE_SECONDS)
            peers.append(f"{peer.name}: {peer.seconds_to_ready:.1f} s, {peer.processes.megabytes():.0f} MB")
    return [ReportRow("Start to ready; memory when idle", "Under 4 s and 200 MB", ours, "; ".join(peers))]


async def _first_start(testbed: Testbed, database: str) -> tuple[float, float]:
    """Seconds to ready and megabytes of a first start, which is the slowest since it creates the tables and keys."""
    async with testbed.new_service(database) as service:
        await asyncio.sleep(_SETTLE_SECONDS)
        return service.seconds_to_ready, service.processes.megabytes()


async def measure_run_start(testbed: Testbed) -> list[ReportRow]:
    """The time from `POST /v1/runs` to the model's request, on an idle service."""
    ours = {}
    for database in testbed.options.databases:
        async with testbed.new_service(database) as service:
            [user] = await service.new_users(1)
            times = sorted([await _run_start_ms(user) for _ in range(_WARM_UP_SAMPLES + _SAMPLES)][_WARM_UP_SAMPLES:])
        median = statistics.median(times)
        ours[database] = TargetResult(f"{median:.1f} ms (p95 {times[_SAMPLES * 95 // 100 - 1]:.1f})", median < 30)
    return [ReportRow("From `POST /v1/runs` to the model's request", "Median under 30 ms", ours)]


async def _run_start_ms(user: BenchClient) -> float:
    await asyncio.sleep(_PAUSE_SECONDS)
    sent = time.monotonic()  # All processes share this clock.
    run = await user.post("/v1/runs?wait=60", {"input": "clock:now"})
    return (float(output_of(run)) - sent) * 1000
