"""From the command to a ready service, and its memory when idle."""

import asyncio
import statistics

from bench.peers import gateways
from bench.report import Figure, Finding
from bench.stage import Stage

_SETTLE_SECONDS = 1.5


async def measure(stage: Stage) -> list[Finding]:
    ours, peers = {}, []
    for database in stage.options.databases:
        seconds, megabytes = zip(*[await _first_start(stage, database) for _ in range(3)], strict=True)
        median, most = statistics.median(seconds), max(megabytes)
        ours[database] = Figure(f"{median:.1f} s, {most:.0f} MB", median < 4 and most < 200)
    for start in gateways.chosen(stage):
        async with start(stage) as peer:
            await asyncio.sleep(_SETTLE_SECONDS)
            peers.append(f"{peer.name}: {peer.seconds_to_ready:.1f} s, {peer.family.megabytes():.0f} MB")
    return [Finding("Start to ready; memory when idle", "Under 4 s and 200 MB", ours, "; ".join(peers))]


async def _first_start(stage: Stage, database: str) -> tuple[float, float]:
    """The slowest kind, since it makes the tables and the keys."""
    async with stage.service(database) as service:
        await asyncio.sleep(_SETTLE_SECONDS)
        return service.seconds_to_ready, service.family.megabytes()
