"""The CPU that a streamed token costs and how late it arrives, and how many streams one process keeps up with."""

import asyncio
import math
import statistics
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from bench.database import open_sql
from bench.load import expect
from bench.paced_runs import OurStreams, PacedStreams, pace, until
from bench.peers import launch
from bench.processes import ProcessTree
from bench.report import ReportRow, TargetResult
from bench.rows.streaming import LeaseWatch
from bench.testbed import RunningService, Testbed, log_progress

_STREAMS, _RATE, _MAX_WINDOWS = 20, 100, 3
_TARGET_RATIO, _TARGET_LATE_MS = 0.5, 50
_IDLE_SECONDS, _IDLE_SHARE = 0.1, 0.05

_CARRIED_RATE, _CARRIED_LATE_MS, _CARRIED_LATE_SHARE = 50, 100, 0.01
_FIRST_COUNT, _MAX_COUNT, _GROWTH, _STEP_BACK = 100, 1000, 1.6, 0.85
_WARM_UP_SECONDS = 0.4
"""A reply's first tokens cost more, and real replies do not all begin in the same moment."""
_TRIAL_SECONDS = 1
_HOLD_SECONDS = 16
"""It must be longer than a lease."""


@dataclass
class _Contender:
    name: str
    streams: PacedStreams
    processes: ProcessTree
    servers: ProcessTree = field(default_factory=ProcessTree)
    microseconds: list[float] = field(default_factory=list)
    """The CPU for a token in each window, the servers included."""
    late_ms: list[list[float]] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return statistics.median(self.microseconds)

    @property
    def latest_ms(self) -> float:
        return max(map(max, self.late_ms))

    def cells(self) -> dict[str, str]:
        every, first = sorted(ms for stream in self.late_ms for ms in stream), [stream[0] for stream in self.late_ms]
        return {
            "Who": self.name,
            "CPU µs each": f"{self.cost:.0f} ({min(self.microseconds):.0f} to {max(self.microseconds):.0f})",
            "First token, ms late: p50, most": f"{statistics.median(first):.1f}, {max(first):.1f}",
            "Any token, ms late: p50, p99, most": ", ".join(
                f"{every[(len(every) - 1) * percentile // 100]:.1f}" for percentile in (50, 99, 100)
            ),
        }


async def measure_cost(testbed: Testbed) -> list[ReportRow]:
    async with AsyncExitStack() as stack:
        ours, peer = [], None
        for database in testbed.options.databases:
            service = await stack.enter_async_context(testbed.new_service(database))
            ours.append(_Contender(database, OurStreams(testbed, service), service.processes, service.storage.servers))
        if "langgraph" in testbed.options.peers:
            peer = _Contender(*await stack.enter_async_context(launch.langgraph_streams(testbed)))
        contenders = [*ours, peer] if peer else ours
        for contender in contenders:
            await _window(testbed, contender, 0.1)  # The first request triggers slow imports.
            contender.microseconds, contender.late_ms = [], []
        for _ in range(min(testbed.options.windows, _MAX_WINDOWS)):
            for contender in contenders:
                await _window(testbed, contender, testbed.options.seconds)

    def result(each: _Contender) -> TargetResult:
        ratio = f", {each.cost / peer.cost:.2f}x" if peer else ""
        met = each.cost <= _TARGET_RATIO * peer.cost and each.latest_ms <= _TARGET_LATE_MS if peer else None
        return TargetResult(f"{each.cost:.0f} µs{ratio}, at most {each.latest_ms:.0f} ms late", met)

    title = f"CPU for a streamed token, {_STREAMS} streams at {_RATE} a second"
    target = f"{_TARGET_RATIO}x LangGraph, at most {_TARGET_LATE_MS} ms late"
    peers, details = f"{peer.name}: {peer.cost:.0f} µs" if peer else "", [each.cells() for each in contenders]
    return [ReportRow(title, target, {each.name: result(each) for each in ours}, peers, details)]


async def _window(testbed: Testbed, contender: _Contender, seconds: float) -> None:
    await contender.streams.start(_STREAMS)
    pids = [*contender.processes.pids(), *contender.servers.pids()]
    cpu = await _cpu_once_idle(pids)
    await pace(testbed, _STREAMS, _RATE)
    await asyncio.sleep(max(seconds, 0.1))
    tokens = await pace(testbed, 0)
    contender.microseconds.append((await _cpu_once_idle(pids) - cpu) / tokens * 1e6)
    late_ms = await contender.streams.finish()
    expect(sum(map(len, late_ms)), tokens, f"Tokens that reached the readers of {contender.name}")
    contender.late_ms += late_ms


async def _cpu_once_idle(pids: Sequence[int]) -> float:
    """So that starting the streams is not counted, and working off a backlog of tokens is."""
    before, cpu = -math.inf, ProcessTree().cpu_seconds(pids)
    while cpu - before > _IDLE_SECONDS * _IDLE_SHARE:
        await asyncio.sleep(_IDLE_SECONDS)
        before, cpu = cpu, ProcessTree().cpu_seconds(pids)
    return cpu


async def measure_capacity(testbed: Testbed) -> list[ReportRow]:
    ours, details = {}, []
    for database in testbed.options.databases:
        async with testbed.new_service(database) as service:
            ours[database], cells = await _capacity(testbed, service)
        details.append({"Who": database, **cells})
    target = f"No lease lost, {1 - _CARRIED_LATE_SHARE:.0%} of tokens within {_CARRIED_LATE_MS} ms"
    return [ReportRow(f"Streams at {_CARRIED_RATE} tokens a second in one process", target, ours, details=details)]


async def _capacity(testbed: Testbed, service: RunningService) -> tuple[TargetResult, dict[str, str]]:
    streams, hold_seconds = OurStreams(testbed, service), _HOLD_SECONDS * min(testbed.options.scale, 1)
    async with open_sql(service.storage) as sql, LeaseWatch(sql) as leases:
        requests = await testbed.request_count("paced")
        count = await _search(testbed, streams, min(hold_seconds, _TRIAL_SECONDS))
        await leases.note_epochs()
        while True:
            cpu, began = service.processes.cpu_seconds(), time.monotonic()
            if (late_ms := await _trial(testbed, streams, count, hold_seconds)) is not None or count == 1:
                break
            count = max(int(count * _STEP_BACK), 1)
        share = (service.processes.cpu_seconds() - cpu) / (time.monotonic() - began)
        lost = await leases.runs_taken_over()
        repeated = await testbed.request_count("paced") - requests - len(await streams.finish())
    if late_ms is None:
        return TargetResult("Not even one", met=False), {}
    at_least = " or more" if count == testbed.scaled(_MAX_COUNT) else ""
    return TargetResult(f"{count:,}{at_least}, {lost} lost", lost == repeated == 0 and leases.least_seconds_left > 0), {
        "Streams": f"{count:,}",
        "Share of a core": f"{share:.0%}",
        "ms late: p50, p99": ", ".join(f"{late_ms[len(late_ms) * each // 100]:.0f}" for each in (50, 99)),
        "Least seconds left on the lease": f"{leases.least_seconds_left:.1f}",
        "Repeated model requests": str(repeated),
    }


async def _search(testbed: Testbed, streams: OurStreams, seconds: float) -> int:
    """The most streams that pass a short trial."""
    passed, count, most = 0, testbed.scaled(_FIRST_COUNT), testbed.scaled(_MAX_COUNT)
    while await _trial(testbed, streams, count, seconds):
        if (passed := count) == most:
            return most
        count = min(int(count * _GROWTH) + 1, most)
    while passed < count * _STEP_BACK - 1:
        middle = (passed + count) // 2
        passed, count = (middle, count) if await _trial(testbed, streams, middle, seconds) else (passed, middle)
    return max(passed, 1)


async def _trial(testbed: Testbed, streams: OurStreams, count: int, seconds: float) -> Sequence[float] | None:
    """How late each token was, in order of lateness. None if the process did not keep up."""
    late_ms: list[float] = []
    too_late, offered = 0, count * _CARRIED_RATE * seconds

    def collect() -> None:
        nonlocal too_late
        for reader in streams.readers:
            too_late += sum(ms > _CARRIED_LATE_MS for ms in reader.tokens.late_ms)
            late_ms.extend(reader.tokens.late_ms)
            reader.tokens.late_ms.clear()

    async def has_read_all() -> bool:
        return streams.tokens_read() == sent

    if count > len(streams.readers):
        await streams.start(count)
        await pace(testbed, count, _CARRIED_RATE)
        await asyncio.sleep(_WARM_UP_SECONDS)
        sent = await pace(testbed, 0)
        await until(has_read_all)
        for reader in streams.readers:
            reader.tokens.late_ms.clear()
    end = time.monotonic() + seconds
    await pace(testbed, count, _CARRIED_RATE)
    while (left := end - time.monotonic()) > 0 and too_late <= offered * _CARRIED_LATE_SHARE:
        await asyncio.sleep(min(left, 0.25))
        collect()
    sent = await pace(testbed, 0)
    await until(has_read_all)
    collect()
    # A model that fell behind its own rate would make the trial easier.
    has_kept_up = too_late <= len(late_ms) * _CARRIED_LATE_SHARE and len(late_ms) >= 0.95 * offered
    log_progress(f"{count} streams: {too_late:,} of {len(late_ms):,} tokens were too late")
    return sorted(late_ms) if has_kept_up else None
