"""Gateway calls and agent runs, compared with the peers: their throughput, and the latency of a single call."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial

from bench import operations
from bench.client import BenchClient
from bench.comparison import Measurements, SystemUnderTest, compare, our_results, peer_results, throughput_row
from bench.load import Operation, run_window
from bench.peers import launch
from bench.processes import ProcessTree
from bench.report import ReportRow, TargetResult
from bench.testbed import Testbed


async def measure_concurrent_calls(testbed: Testbed) -> list[ReportRow]:
    async with AsyncExitStack() as stack:
        results = await compare(testbed, await _gateway_systems(testbed, stack), concurrency=32, calls_per_operation=1)
    return [throughput_row(testbed, "Gateway calls, 32 at once", results, peer="FastMCP", target_ratio=2)]


async def measure_single_calls(testbed: Testbed) -> list[ReportRow]:
    direct = SystemUnderTest(
        "No gateway", partial(run_window, operations.call_operation([testbed.fake_servers], "echo")), ProcessTree()
    )
    async with AsyncExitStack() as stack:
        baseline, *results = await compare(
            testbed, [direct, *await _gateway_systems(testbed, stack)], concurrency=1, calls_per_operation=1
        )

    def added_ms(result: Measurements) -> float:
        return result.latency_ms() - baseline.latency_ms()

    fastmcp = next((added_ms(result) for result in results if result.system.name.startswith("FastMCP")), None)
    ours = {}
    for database in testbed.options.databases:
        worst = max(map(added_ms, our_results(database, results)))
        ours[database] = TargetResult(f"Adds {worst:.1f} ms", None if fastmcp is None else worst <= fastmcp)
    peers = "; ".join(f"{result.system.name}: {added_ms(result):.1f} ms" for result in peer_results(results))
    details = [result.cells() for result in results]
    return [ReportRow("Gateway calls, one at a time", "No more than FastMCP", ours, peers, details)]


async def _gateway_systems(testbed: Testbed, stack: AsyncExitStack) -> list[SystemUnderTest]:
    systems = await _our_systems(testbed, stack, operations.call_operation)
    for start_gateway in launch.selected_gateways(testbed):
        peer = await stack.enter_async_context(start_gateway(testbed))
        systems.append(SystemUnderTest(peer.name, partial(run_window, peer.call), peer.processes))
    return systems


async def measure_runs(testbed: Testbed) -> list[ReportRow]:
    async with AsyncExitStack() as stack:
        systems = await _our_systems(testbed, stack, operations.run_operation)
        for database in testbed.options.databases if "langgraph" in testbed.options.peers else ():
            systems.append(await stack.enter_async_context(launch.langgraph(testbed, database)))
        results = await compare(testbed, systems, concurrency=16, calls_per_operation=2)
    return [
        throughput_row(testbed, "Runs of 3 turns and 2 calls, 16 at once", results, peer="LangGraph", target_ratio=1.5)
    ]


async def _our_systems(
    testbed: Testbed, stack: AsyncExitStack, make_operation: Callable[[Sequence[BenchClient]], Operation]
) -> list[SystemUnderTest]:
    """Starts Deputize, and returns a system to measure for each database and number of users."""
    systems = []
    for database in testbed.options.databases:
        service = await stack.enter_async_context(testbed.new_service(database))
        users = await service.new_users(max(testbed.options.users))
        for count in testbed.options.users:
            name = f"{database}, {count} user{'s' if count > 1 else ''}"
            window = partial(run_window, make_operation(users[:count]))
            systems.append(SystemUnderTest(name, window, service.processes, service.storage.servers, database))
    return systems
