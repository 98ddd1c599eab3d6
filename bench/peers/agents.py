"""Starts LangGraph, which times its own runs."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.contest import Contender
from bench.load import Window, WrongReply
from bench.peers import environments
from bench.processes import ROOT, started
from bench.stage import Stage


@asynccontextmanager
async def langgraph(stage: Stage) -> AsyncIterator[Contender]:
    command = [environments.program("langgraph"), "-m", "bench.peers.langgraph_agent", stage.model_url, stage.mcp_url]
    environ = environments.environ(PYTHONPATH=str(ROOT), LANGSMITH_TRACING="false")
    async with started(command, stage.new_folder() / "langgraph.log", environ, piped=True) as peer:

        async def window(seconds: float, at_once: int) -> Window:
            assert peer.process.stdin
            assert peer.process.stdout
            peer.process.stdin.write(f"{json.dumps([seconds, at_once])}\n".encode())
            if not (line := await peer.process.stdout.readline()):
                raise peer.failure("has stopped")
            if "wrong" in (reply := json.loads(line)):
                raise WrongReply(reply["wrong"])
            return Window(**reply)

        yield Contender(f"LangGraph {environments.version('langgraph', 'langgraph')}", window, peer.family)
