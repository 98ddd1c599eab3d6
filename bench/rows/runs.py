"""Runs of three model turns and two tool calls, 16 at once."""

from contextlib import AsyncExitStack

from bench import work
from bench.contest import against_peer, compare
from bench.peers import agents
from bench.report import Finding
from bench.stage import Stage


async def measure(stage: Stage) -> list[Finding]:
    async with AsyncExitStack() as stack:
        contenders = await work.our_contenders(stage, stack, work.running)
        if "langgraph" in stage.options.peers:
            contenders.append(await stack.enter_async_context(agents.langgraph(stage)))
        scores = await compare(stage, contenders, at_once=16, calls_each=2)
    return [against_peer(stage, "Runs of 3 turns and 2 calls, 16 at once", scores, peer="LangGraph", times=1.5)]
