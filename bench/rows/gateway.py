"""`tools/call` through the gateway, 32 at once and one at a time."""

from contextlib import AsyncExitStack
from functools import partial

from bench import work
from bench.contest import Contender, Score, against_peer, compare, ours_on, peers_in
from bench.load import drive
from bench.peers import gateways
from bench.processes import Family
from bench.report import Figure, Finding
from bench.stage import Stage


async def measure_many(stage: Stage) -> list[Finding]:
    async with AsyncExitStack() as stack:
        scores = await compare(stage, await _contenders(stage, stack), at_once=32, calls_each=1)
    return [against_peer(stage, "Gateway calls, 32 at once", scores, peer="FastMCP", times=2)]


async def measure_one(stage: Stage) -> list[Finding]:
    direct = Contender("No gateway", partial(drive, work.calling([stage.stubs], "echo")), Family())
    async with AsyncExitStack() as stack:
        baseline, *scores = await compare(stage, [direct, *await _contenders(stage, stack)], at_once=1, calls_each=1)

    def added(score: Score) -> float:
        return score.latency_ms() - baseline.latency_ms()

    fastmcp = next((added(score) for score in scores if score.contender.name.startswith("FastMCP")), None)
    ours = {}
    for database in stage.options.databases:
        worst = max(map(added, ours_on(database, scores)))
        ours[database] = Figure(f"Adds {worst:.1f} ms", None if fastmcp is None else worst <= fastmcp)
    peers = "; ".join(f"{score.contender.name}: {added(score):.1f} ms" for score in peers_in(scores))
    details = [score.cells() for score in scores]
    return [Finding("Gateway calls, one at a time", "No more than FastMCP", ours, peers, details)]


async def _contenders(stage: Stage, stack: AsyncExitStack) -> list[Contender]:
    contenders = await work.our_contenders(stage, stack, work.calling)
    for start in gateways.chosen(stage):
        peer = await stack.enter_async_context(start(stage))
        contenders.append(Contender(peer.name, partial(drive, peer.call), peer.family))
    return contenders
