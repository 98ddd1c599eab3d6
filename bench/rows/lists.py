"""How much slower lists, the approval inbox and usage reports get from 100,000 calls to 1,000,000."""

import statistics
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from bench import operations
from bench.client import BenchClient, parse
from bench.database import multiply_rows
from bench.load import expect, gather_or_cancel, run_for_each
from bench.report import ReportRow, TargetResult
from bench.testbed import ServiceStorage, Testbed, log_progress

_TABLES = ("sessions", "runs", "calls", "approvals", "usage_records", "ledger_entries", "ledger_salts")
_USERS, _GATEWAY_CALLS_PER_USER = 4, 21
_CALLS = _USERS * (_GATEWAY_CALLS_PER_USER + 4)
_PAGE_SIZE = 50
_MIN_SAMPLES, _SECONDS_PER_ROUTE, _SECONDS_NEAR_TARGET = 3, 0.3, 3


@dataclass(frozen=True)
class _TimedRoute:
    path: str
    rows: int | None = _PAGE_SIZE
    """The expected number of rows. None for a usage report, whose total must be `share` of all the calls sent."""
    share: float = 1
    as_user: bool = False
    calls: int | None = None
    """In place of `share`, for a report whose total does not grow."""

    def __str__(self) -> str:
        return f"`{self.path}`{', as a user' if self.as_user else ''}{', no match' if self.rows == 0 else ''}"


_ROUTES = (
    _TimedRoute("/v1/calls"),
    _TimedRoute("/v1/calls", as_user=True),
    _TimedRoute("/v1/calls?cursor={old_call}"),
    _TimedRoute("/v1/calls?user=user-1&status=awaiting_approval"),
    _TimedRoute("/v1/calls?team=team-1"),
    _TimedRoute("/v1/calls?run_id={run}", 2),
    _TimedRoute("/v1/calls?status=failed", 0),
    _TimedRoute("/v1/calls?status=failed", 0, as_user=True),
    _TimedRoute("/v1/calls?user=user-1&status=failed", 0),
    _TimedRoute("/v1/calls?team=team-1&status=failed", 0),
    _TimedRoute("/v1/calls?metadata[ticket]=none", 0),
    _TimedRoute("/v1/calls?metadata[ticket]={ticket}", 2),
    _TimedRoute("/v1/calls?metadata[plan]=pro"),
    _TimedRoute("/v1/runs"),
    _TimedRoute("/v1/runs?status=completed", as_user=True),
    _TimedRoute("/v1/runs?to={weeks_ago}"),
    _TimedRoute("/v1/runs?agent=none", 0),
    _TimedRoute("/v1/runs?metadata[ticket]=none", 0),
    _TimedRoute("/v1/runs?metadata[plan]=pro&metadata[ticket]={ticket}", 1),
    _TimedRoute("/v1/sessions", as_user=True),
    _TimedRoute("/v1/approvals?status=pending"),
    _TimedRoute("/v1/approvals?status=pending", as_user=True),
    _TimedRoute("/v1/approvals?team=team-1&status=pending"),
    _TimedRoute("/v1/approvals?user=nobody", 0),
    _TimedRoute("/v1/ledger"),
    _TimedRoute("/v1/ledger", as_user=True),
    _TimedRoute("/v1/ledger?team=team-1"),
    _TimedRoute("/v1/ledger?tool=trivial.publish"),
    _TimedRoute("/v1/ledger?to={weeks_ago}"),
    _TimedRoute("/v1/ledger?kind=ledger.key_rotated", 0),
    _TimedRoute("/v1/usage/records"),
    _TimedRoute("/v1/usage/records", as_user=True),
    _TimedRoute("/v1/usage?group_by=day", None),
    _TimedRoute("/v1/usage?group_by=user", None),
    _TimedRoute("/v1/usage?group_by=tool", None),
    _TimedRoute("/v1/usage?group_by=day&metadata[ticket]={ticket}", None, calls=2),
    _TimedRoute("/v1/usage?group_by=day,model&team=team-1", None, share=1 / 4),
    _TimedRoute("/v1/usage?group_by=day", None, share=1 / _USERS, as_user=True),
)


@dataclass(frozen=True)
class _FilledDatabase:
    """A filled database. `placeholders` has the values for the braces in a route's path."""

    storage: ServiceStorage
    user: BenchClient
    copies: int
    placeholders: dict[str, str]

    async def milliseconds(self, route: _TimedRoute) -> float:
        client, path = self.user if route.as_user else self.storage.admin, route.path.format(**self.placeholders)
        began = time.perf_counter()
        reply = await client.send("GET", path)
        elapsed, page = time.perf_counter() - began, parse(reply)
        if route.rows is None:
            sent = (_CALLS - _USERS) * self.copies  # One call of each user still waits.
            expect(
                page["total"]["tool_calls"], route.calls or round(sent * route.share), f"The calls counted by {path}"
            )
        else:
            expect(len({row["id"] for row in page["data"]}), route.rows, f"The rows of {path}")
        return elapsed * 1000


async def measure(testbed: Testbed) -> list[ReportRow]:
    copies, databases = max(testbed.scaled(100_000 // _CALLS), _PAGE_SIZE), testbed.options.databases
    ours, details = {}, [{"Route": str(route)} for route in _ROUTES]
    async with AsyncExitStack() as stack:
        began = time.monotonic()
        plan = [(database, size) for database in databases for size in (copies, copies * 10)]
        storages = [(await stack.enter_async_context(testbed.new_storage(database)), size) for database, size in plan]
        filled = await gather_or_cancel(*(_fill(testbed, storage, size) for storage, size in storages))
        log_progress(f"Filled in {time.monotonic() - began:.0f} s")
        for database, small, large in zip(databases, filled[::2], filled[1::2], strict=True):
            async with testbed.start_service(small.storage), testbed.start_service(large.storage):
                times = [await _medians(route, (small, large)) for route in _ROUTES]
            ratios = [after / before for before, after in times]
            for cells, (before, after) in zip(details, times, strict=True):
                ratio = f"{after / before:.2f}x"
                cells[f"{database}, ms"] = (
                    f"{before:.1f} to {after:.1f}, {ratio if after < 1.5 * before else f'**{ratio}**'}"
                )
            within = sum(ratio < 1.5 for ratio in ratios)
            text = (
                f"{within} of {len(ratios)} routes; median {statistics.median(ratios):.2f}x, worst {max(ratios):.2f}x"
            )
            ours[database] = TargetResult(text, within == len(ratios))
    name = f"Lists and reports, from {copies * _CALLS:,} to {copies * _CALLS * 10:,} calls"
    return [ReportRow(name, "Under 1.5x slower", ours, details=details)]


async def _fill(testbed: Testbed, storage: ServiceStorage, copies: int) -> _FilledDatabase:
    async with testbed.start_service(storage) as service:
        users = await service.new_users(_USERS)

        async def make_three_runs(number: int) -> None:
            # Each copy of a row gets new ids, so a ticket stays rare.
            ticket = (await users[number].post("/v1/sessions", {}))["id"]
            body = {"input": "tools:first", "session_id": ticket, "metadata": {"plan": "pro", "ticket": ticket}}
            operations.output_of(await users[number].post("/v1/runs?wait=60", body))
            await operations.approve(
                users[number], await operations.start_waiting_run(users[number], "approved"), "approved"
            )
            await operations.start_waiting_run(users[number], "held")

        await run_for_each(make_three_runs, range(_USERS))
        await run_for_each(operations.call_operation(users), range(_USERS * _GATEWAY_CALLS_PER_USER))
        await storage.admin.get("/v1/usage/records")  # Brings the rollups up to date.
        first_run = (await storage.admin.get("/v1/runs"))["data"][-1]
    await multiply_rows(storage, _TABLES, copies)
    weeks_ago = datetime.now(UTC) - timedelta(weeks=3)
    old_call = f"call_{int(weeks_ago.timestamp() * 1e6):014x}{0:016x}"
    ids = {"run": first_run["id"], "ticket": first_run["session_id"], "old_call": old_call}
    return _FilledDatabase(storage, users[0], copies, ids | {"weeks_ago": f"{weeks_ago:%FT%TZ}"})


async def _medians(route: _TimedRoute, filled: Sequence[_FilledDatabase]) -> list[float]:
    """The route's median time on each database, asking them in turn and ignoring the first sample.

    It samples for longer while their ratio is near the target.
    """
    samples = [[await database.milliseconds(route) for database in filled]]
    began = time.monotonic()
    while True:
        samples.append([await database.milliseconds(route) for database in filled])
        before, after = (statistics.median(times) for times in zip(*samples[1:], strict=True))
        seconds = _SECONDS_NEAR_TARGET if 1.25 < after / before < 3 else _SECONDS_PER_ROUTE
        if len(samples) > _MIN_SAMPLES and time.monotonic() > began + seconds:
            return [before, after]
