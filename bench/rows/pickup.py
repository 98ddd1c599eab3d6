"""From `POST /v1/runs` to the model's request, on an idle service."""

import asyncio
import statistics
import time

from bench.client import Client
from bench.report import Figure, Finding
from bench.stage import Stage
from bench.work import output_of

_SAMPLES, _WARM_UP = 40, 3
_PAUSE_SECONDS = 0.1


async def measure(stage: Stage) -> list[Finding]:
    ours = {}
    for database in stage.options.databases:
        async with stage.service(database) as service:
            [user] = await service.new_users(1)
            times = sorted([await _milliseconds(user) for _ in range(_WARM_UP + _SAMPLES)][_WARM_UP:])
        median = statistics.median(times)
        ours[database] = Figure(f"{median:.1f} ms (p95 {times[_SAMPLES * 95 // 100 - 1]:.1f})", median < 30)
    return [Finding("From `POST /v1/runs` to the model's request", "Median under 30 ms", ours)]


async def _milliseconds(user: Client) -> float:
    await asyncio.sleep(_PAUSE_SECONDS)
    sent = time.monotonic()  # All processes share this clock.
    run = await user.post("/v1/runs?wait=60", {"input": "clock:now"})
    return (float(output_of(run)) - sent) * 1000
