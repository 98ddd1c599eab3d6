"""One user's small calls, while another does each thing in `heavy_users`."""

import asyncio
import itertools
import re
import resource
import time
from collections.abc import Awaitable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from bench import operations
from bench.client import BenchClient
from bench.heavy_users import CASES, HOLD_SECONDS, Action, Case, HeavyUser
from bench.load import gather_or_cancel
from bench.report import ReportRow, TargetResult
from bench.testbed import RunningService, Testbed, log_progress

_MAX_SLOWDOWN, _MAX_STALL_MS, _MAX_MEGABYTES, _MAX_GROWTH = 5, 250, 1000, 12
_TIMEOUT_SECONDS = 240
_MAX_SECONDS_TO_REPEAT = 5
_PROBE_PAUSE_SECONDS = 0.01
_names = (f"heavy-{number}" for number in itertools.count())


@dataclass
class _Observed:
    latencies: list[float] = field(default_factory=list)
    stall_seconds: float = 0

    @property
    def p99_ms(self) -> float:
        return sorted(self.latencies)[len(self.latencies) * 99 // 100] * 1000


async def measure(testbed: Testbed) -> list[ReportRow]:
    ours, details = {}, []
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    for database in testbed.options.databases:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, most), most))
        async with testbed.new_service(database) as service:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
            ours[database], rows = await _measure(testbed, service)
        details += [{"Who": database, **row} for row in rows]
    target = f"p99 within {_MAX_SLOWDOWN}x, no stall over {_MAX_STALL_MS} ms, under 1 GB, linear cost"
    return [ReportRow("Small calls beside a heavy user", target, ours, details=details)]


async def _measure(testbed: Testbed, service: RunningService) -> tuple[TargetResult, list[dict[str, str]]]:
    other, percent = await service.new_user("other"), testbed.scaled(100)
    await operations.run_operation([other])(0)
    await _observe(service, other, asyncio.sleep(1))
    quiet = await _observe(service, other, asyncio.sleep(HOLD_SECONDS * 2))
    rows = [{"The heavy user": "Nothing", **_cells(quiet, quiet)}]
    slowdown = stall = growth = 0.0

    async def prepare(case: Case, percent: int) -> Action:
        name = next(_names)
        return await case(HeavyUser(testbed, service, name, await service.new_user(name), percent, other))

    for title, case in CASES.items():
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            small = await prepare(case, -(-percent // 10))
            await small()  # The first use may start a child process, or import something.
            tenth = await _cpu_seconds(service, small())
            whole = await _cpu_seconds(service, (act := await prepare(case, percent))())
            if whole < _MAX_SECONDS_TO_REPEAT:  # One pair can be far off, since the machine's speed changes.
                pairs = [[await _cpu_seconds(service, each()) for each in (small, act)] for _ in range(2)]
                tenth, whole = sorted([[tenth, whole], *pairs], key=lambda pair: pair[1] / pair[0])[1]
            seen = await _observe(service, other, _repeat(act))
        slowdown, stall = max(slowdown, seen.p99_ms / quiet.p99_ms), max(stall, seen.stall_seconds * 1000)
        growth = max(growth, whole / tenth)
        cost = {"CPU s": f"{whole:.2f}", "Against a tenth of the size": f"{whole / tenth:.1f}x"}
        rows.append({"The heavy user": title, **_cells(seen, quiet), **cost, "Peak MB so far": f"{_peak(service):.0f}"})
        rows[-1]["With its children"] = f"{service.processes.megabytes(peak=True):.0f}"
        log_progress(", ".join(rows[-1].values()))
    peak = _peak(service)
    met = slowdown <= _MAX_SLOWDOWN and stall <= _MAX_STALL_MS and peak < _MAX_MEGABYTES and growth <= _MAX_GROWTH
    return TargetResult(f"{slowdown:.1f}x, {stall:.0f} ms, {peak:.0f} MB, {growth:.1f}x", met), rows


async def _repeat(act: Action) -> None:
    until = time.monotonic() + HOLD_SECONDS
    while time.monotonic() < until:
        await act()


def _cells(seen: _Observed, quiet: _Observed) -> dict[str, str]:
    return {
        "p99 ms": f"{seen.p99_ms:.1f} ({seen.p99_ms / quiet.p99_ms:.1f}x)",
        "Slowest ms": f"{max(seen.latencies) * 1000:.0f}",
        "Longest stall ms": f"{seen.stall_seconds * 1000:.0f}",
    }


def _peak(service: RunningService) -> float:
    """Of the service's own process. Each of its children has a limit of its own."""
    return (
        int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{service.processes.roots[0]}/status").read_text())[0])
        * 1024
        / 1e6
    )


async def _cpu_seconds(service: RunningService, work: Awaitable[None]) -> float:
    before = service.processes.cpu_seconds()
    await work
    return service.processes.cpu_seconds() - before


async def _observe(service: RunningService, user: BenchClient, work: Awaitable[None]) -> _Observed:
    """Until `work` ends, makes one call after another, and measures the loop's CPU time from one probe to the next."""
    seen, has_ended = _Observed(), asyncio.Event()
    call = operations.call_operation([user])
    schedstat = Path(f"/proc/{service.processes.roots[0]}/schedstat")

    def loop_seconds() -> float:
        return int(schedstat.read_text().split()[0]) / 1e9

    async def make_calls() -> None:
        while not has_ended.is_set():
            began = time.perf_counter()
            await call(len(seen.latencies))
            seen.latencies.append(time.perf_counter() - began)

    async def probe() -> None:
        with closing(BenchClient(user.port)) as client:
            before = loop_seconds()
            while not has_ended.is_set():
                await client.send("GET", "/healthz")
                seen.stall_seconds = max(seen.stall_seconds, (now := loop_seconds()) - before)
                before = now
                await asyncio.sleep(_PROBE_PAUSE_SECONDS)

    async def do_work() -> None:
        await work
        has_ended.set()

    await gather_or_cancel(make_calls(), probe(), do_work())
    return seen
