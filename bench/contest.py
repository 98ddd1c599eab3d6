"""Gives contenders the same load in turn, so that a slow spell of the machine falls on all of them."""

import statistics
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from bench.load import Window, expect
from bench.processes import Family
from bench.report import Figure, Finding
from bench.stage import Stage, say


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    window: Callable[[float, int], Awaitable[Window]]
    """Works for some seconds, at some number at once."""
    family: Family
    servers: Family = field(default_factory=Family)
    database: str | None = None
    """Set on ours."""


@dataclass
class Score:
    contender: Contender
    windows: list[Window] = field(default_factory=list)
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
        if self.contender.servers.roots:
            cpu += f" + {self.servers_cpu_seconds / operations * 1000:.2f}"
        return {
            "Who": self.contender.name,
            "A second": f"{self.rate:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})",
            "CPU ms each": cpu,
            **{f"p{percentile} ms": f"{self.latency_ms(percentile):,.1f}" for percentile in (50, 95, 99)},
            "MB": f"{self.megabytes:,.0f}",
        }


class _CpuMeter:
    """Charges a process's time to its latest window, so that work which it puts off until afterwards counts too."""

    def __init__(self) -> None:
        self._open: dict[Family, tuple[Score, float, float]] = {}

    def turn_to(self, score: Score) -> None:
        family = score.contender.family
        if family in self._open:
            self._charge(*self._open[family])
        self._open[family] = score, family.cpu_seconds(), score.contender.servers.cpu_seconds()

    def close(self) -> None:
        for account in self._open.values():
            self._charge(*account)

    @staticmethod
    def _charge(score: Score, own: float, servers: float) -> None:
        score.cpu_seconds += score.contender.family.cpu_seconds() - own
        score.servers_cpu_seconds += score.contender.servers.cpu_seconds() - servers


async def compare(stage: Stage, contenders: Sequence[Contender], *, at_once: int, calls_each: int) -> list[Score]:
    """The MCP server must get exactly `calls_each` calls for each operation, so nobody gains by a cache."""
    scores = [Score(contender) for contender in contenders]
    seconds = stage.options.seconds if at_once > 1 else stage.options.seconds / 2  # A lone caller needs no ramp.
    for contender in contenders:
        await contender.window(0, 1)  # The first of all may import a good deal.
        await contender.window(min(seconds, 1), at_once)
    meter = _CpuMeter()
    for _ in range(stage.options.windows):
        for score in scores:
            contender, calls = score.contender, await stage.count("tools/call")
            meter.turn_to(score)
            window = await contender.window(seconds, at_once)
            score.megabytes = max(score.megabytes, contender.family.megabytes())
            score.windows.append(window)
            calls = await stage.count("tools/call") - calls
            expect(calls, len(window.latencies) * calls_each, f"Calls that {contender.name} sent on")
    meter.close()
    for score in scores:
        say(", ".join(f"{name}: {value}" for name, value in score.cells().items()))
    return scores


def ours_on(database: str, scores: Sequence[Score]) -> list[Score]:
    return [score for score in scores if score.contender.database == database]


def peers_in(scores: Sequence[Score]) -> list[Score]:
    return [score for score in scores if score.contender.database is None]


def against_peer(stage: Stage, work: str, scores: Sequence[Score], *, peer: str, times: float) -> Finding:
    """Holds our slowest number of users against the peer's fastest set-up."""
    theirs = max((score.rate for score in scores if score.contender.name.startswith(peer)), default=None)
    ours = {}
    for database in stage.options.databases:
        rate = min(score.rate for score in ours_on(database, scores))
        ratio = f", {rate / theirs:.2f}x" if theirs else ""
        ours[database] = Figure(f"{rate:,.0f} a second{ratio}", rate >= times * theirs if theirs else None)
    peers = "; ".join(f"{score.contender.name}: {score.rate:,.0f}" for score in peers_in(scores))
    return Finding(work, f"{times}x {peer}", ours, peers, [score.cells() for score in scores])
