"""Compares systems under the same load. They take turns, so that a slow period on the machine affects them all."""

import statistics
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from bench.load import LoadWindow, expect
from bench.processes import ProcessTree
from bench.report import ReportRow, TargetResult
from bench.testbed import Testbed, log_progress


@dataclass(frozen=True, eq=False)
class SystemUnderTest:
    """A system to measure: Deputize in one configuration, or a peer."""

    name: str
    window: Callable[[float, int], Awaitable[LoadWindow]]
    """Runs one window, given its seconds and its concurrency."""
    processes: ProcessTree
    servers: ProcessTree = field(default_factory=ProcessTree)
    database: str | None = None
    """None for a peer."""
    peer_database: str | None = None
    """For a peer that has one. It is compared only with Deputize on the same."""


@dataclass
class Measurements:
    """Everything measured for one system."""

    system: SystemUnderTest
    windows: list[LoadWindow] = field(default_factory=list)
    cpu_seconds: float = 0
    servers_cpu_seconds: float = 0
    megabytes: float = 0

    @property
    def rate(self) -> float:
        return statistics.median(window.rate for window in self.windows)

    def latency_ms(self, percentile: int = 50) -> float:
        latencies = sorted(latency for window in self.windows for latency in window.latencies)
        return latencies[len(latencies) * percentile // 100] * 1000

    def cells(self) -> dict[str, str]:
        rates = [window.rate for window in self.windows]
        operations = sum(len(window.latencies) for window in self.windows)
        cpu = f"{self.cpu_seconds / operations * 1000:.2f}"
        if self.system.servers.roots:
            cpu += f" + {self.servers_cpu_seconds / operations * 1000:.2f}"
        return {
            "Who": self.system.name,
            "A second": f"{self.rate:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})",
            "CPU ms each": cpu,
            **{f"p{percentile} ms": f"{self.latency_ms(percentile):,.1f}" for percentile in (50, 95, 99)},
            "MB": f"{self.megabytes:,.0f}",
        }


class _CpuMeter:
    """Charges CPU time to the processes' latest window, so that work they defer until after it is counted too."""

    def __init__(self) -> None:
        self._open: dict[tuple[ProcessTree, str], tuple[Measurements, float]] = {}

    def switch_to(self, result: Measurements) -> None:
        for key in (result.system.processes, "cpu_seconds"), (result.system.servers, "servers_cpu_seconds"):
            if key in self._open:
                self._charge(*key)
            self._open[key] = result, key[0].cpu_seconds()

    def close(self) -> None:
        for key in self._open:
            self._charge(*key)

    def _charge(self, processes: ProcessTree, total: str) -> None:
        result, before = self._open[processes, total]
        setattr(result, total, getattr(result, total) + processes.cpu_seconds() - before)


async def compare(
    testbed: Testbed, systems: Sequence[SystemUnderTest], *, concurrency: int, calls_per_operation: int
) -> list[Measurements]:
    """Measures each system.

    The MCP server must receive exactly `calls_per_operation` calls for each operation, so that caching cannot help.
    """
    results = [Measurements(system) for system in systems]
    # A single caller needs no ramp-up.
    seconds = testbed.options.seconds if concurrency > 1 else testbed.options.seconds / 2
    for system in systems:
        await system.window(0, 1)  # The very first operation may trigger slow imports.
        await system.window(min(seconds, 1), concurrency)
    meter = _CpuMeter()
    for _ in range(testbed.options.windows):
        for result in results:
            system, calls = result.system, await testbed.request_count("tools/call")
            meter.switch_to(result)
            window = await system.window(seconds, concurrency)
            result.megabytes = max(result.megabytes, system.processes.megabytes())
            result.windows.append(window)
            calls = await testbed.request_count("tools/call") - calls
            expect(calls, len(window.latencies) * calls_per_operation, f"Calls that {system.name} sent on")
    meter.close()
    for result in results:
        log_progress(", ".join(f"{name}: {value}" for name, value in result.cells().items()))
    return results


def our_results(database: str, results: Sequence[Measurements]) -> list[Measurements]:
    return [result for result in results if result.system.database == database]


def peer_results(results: Sequence[Measurements]) -> list[Measurements]:
    return [result for result in results if result.system.database is None]


def throughput_row(
    testbed: Testbed, title: str, results: Sequence[Measurements], *, peer: str, target_ratio: float
) -> ReportRow:
    """The row that compares our slowest number of users with the peer's fastest configuration."""
    theirs, ours = [result for result in results if result.system.name.startswith(peer)], {}
    for database in testbed.options.databases:
        peer_rate = max((each.rate for each in theirs if each.system.peer_database in (None, database)), default=None)
        rate = min(result.rate for result in our_results(database, results))
        ratio = f", {rate / peer_rate:.2f}x" if peer_rate else ""
        ours[database] = TargetResult(
            f"{rate:,.0f} a second{ratio}", rate >= target_ratio * peer_rate if peer_rate else None
        )
    peers = "; ".join(f"{result.system.name}: {result.rate:,.0f}" for result in peer_results(results))
    return ReportRow(title, f"{target_ratio}x {peer}", ours, peers, [result.cells() for result in results])
