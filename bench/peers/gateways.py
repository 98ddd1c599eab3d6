"""Starts the other MCP gateways in front of the trivial server, each as one process with its best settings."""

import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from bench import work
from bench.client import Client
from bench.load import Operation
from bench.peers import environments
from bench.processes import Family, started
from bench.stage import Stage
from tests.support.http import free_port


@dataclass(frozen=True)
class Gateway:
    name: str
    call: Operation
    family: Family
    seconds_to_ready: float


@asynccontextmanager
async def _serving(
    command: Sequence[object], log: Path, environ: Mapping[str, str], *, health: str
) -> AsyncIterator[tuple[Client, Family, float]]:
    """The port is added to the end of the command."""
    port, began = free_port(), time.perf_counter()
    async with started([*command, port], log, environments.environ(**environ)) as peer:
        with closing(Client(port)) as client:
            await peer.until_answering(client, health)
            yield client, peer.family, time.perf_counter() - began


@asynccontextmanager
async def _fastmcp(stage: Stage) -> AsyncIterator[Gateway]:
    command = [environments.program("fastmcp"), environments.FOLDER / "fastmcp_proxy.py", stage.mcp_url]
    environ = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off", "FASTMCP_LOG_LEVEL": "WARNING"}
    async with _serving(command, stage.new_folder() / "fastmcp.log", environ, health="/health") as (client, *process):
        yield Gateway(f"FastMCP {environments.version('fastmcp', 'fastmcp')}", work.calling([client], "echo"), *process)


_GATEWAYS = {"fastmcp": _fastmcp}


def chosen(stage: Stage) -> list[Callable[[Stage], AbstractAsyncContextManager[Gateway]]]:
    return [start for name, start in _GATEWAYS.items() if name in stage.options.peers]
