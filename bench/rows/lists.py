"""Lists, the inbox and usage reports, at 100,000 calls and at ten times that."""

import statistics
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from bench import cloning, work
from bench.client import Client, parse
from bench.load import each, expect, together
from bench.report import Figure, Finding
from bench.stage import Stage, Storage, say

_TABLES = ("sessions", "runs", "calls", "approvals", "usage_records", "ledger_entries", "ledger_salts")
_USERS, _GATEWAY_CALLS_EACH = 4, 21
_CALLS = _USERS * (_GATEWAY_CALLS_EACH + 4)
_PAGE = 50
_LEAST_SAMPLES, _SECONDS_A_ROUTE, _SECONDS_IF_NEAR = 3, 0.3, 3


@dataclass(frozen=True)
class _Route:
    path: str
    rows: int | None = _PAGE
    """None for a usage report, whose total is checked: `share` of all the calls that were sent."""
    share: float = 1
    as_user: bool = False

    def __str__(self) -> str:
        return f"`{self.path}`{', as a user' if self.as_user else ''}{', no match' if self.rows == 0 else ''}"


_ROUTES = (
    _Route("/v1/calls"),
    _Route("/v1/calls", as_user=True),
    _Route("/v1/calls?cursor={old_call}"),
    _Route("/v1/calls?user=user-1&status=awaiting_approval"),
    _Route("/v1/calls?team=team-1"),
    _Route("/v1/calls?run_id={run}", 2),
    _Route("/v1/calls?status=failed", 0),
    _Route("/v1/calls?status=failed", 0, as_user=True),
    _Route("/v1/calls?user=user-1&status=failed", 0),
    _Route("/v1/calls?team=team-1&status=failed", 0),
    _Route("/v1/calls?metadata[ticket]=none", 0),
    _Route("/v1/runs"),
    _Route("/v1/runs?status=completed", as_user=True),
    _Route("/v1/runs?to={weeks_ago}"),
    _Route("/v1/runs?agent=none", 0),
    _Route("/v1/runs?metadata[ticket]=none", 0),
    _Route("/v1/sessions", as_user=True),
    _Route("/v1/approvals?status=pending"),
    _Route("/v1/approvals?status=pending", as_user=True),
    _Route("/v1/approvals?team=team-1&status=pending"),
    _Route("/v1/approvals?user=nobody", 0),
    _Route("/v1/ledger"),
    _Route("/v1/ledger", as_user=True),
    _Route("/v1/ledger?team=team-1"),
    _Route("/v1/ledger?tool=trivial.publish"),
    _Route("/v1/ledger?to={weeks_ago}"),
    _Route("/v1/ledger?kind=ledger.key_rotated", 0),
    _Route("/v1/usage/records"),
    _Route("/v1/usage/records", as_user=True),
    _Route("/v1/usage?group_by=day", None),
    _Route("/v1/usage?group_by=user", None),
    _Route("/v1/usage?group_by=tool", None),
    _Route("/v1/usage?group_by=day,model&team=team-1", None, share=1 / 4),
    _Route("/v1/usage?group_by=day", None, share=1 / _USERS, as_user=True),
)


@dataclass(frozen=True)
class _History:
    storage: Storage
    user: Client
    copies: int
    blanks: dict[str, str]

    async def milliseconds(self, route: _Route) -> float:
        client, path = self.user if route.as_user else self.storage.admin, route.path.format(**self.blanks)
        began = time.perf_counter()
        reply = await client.send("GET", path)
        elapsed, page = time.perf_counter() - began, parse(reply)
        if route.rows is None:
            sent = (_CALLS - _USERS) * self.copies  # One call of each user still waits.
            expect(page["total"]["tool_calls"], round(sent * route.share), f"The calls counted by {path}")
        else:
            expect(len({row["id"] for row in page["data"]}), route.rows, f"The rows of {path}")
        return elapsed * 1000


async def measure(stage: Stage) -> list[Finding]:
    copies, databases = max(stage.scaled(100_000 // _CALLS), _PAGE), stage.options.databases
    ours, details = {}, [{"Route": str(route)} for route in _ROUTES]
    async with AsyncExitStack() as stack:
        began = time.monotonic()
        storages = [await stack.enter_async_context(stage.storage(database)) for database in databases for _ in "ab"]
        histories = await together(*(_fill(stage, each, copies * 10 ** (at % 2)) for at, each in enumerate(storages)))
        say(f"Filled in {time.monotonic() - began:.0f} s")
        for database, small, large in zip(databases, histories[::2], histories[1::2], strict=True):
            async with stage.service_on(small.storage), stage.service_on(large.storage):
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
            ours[database] = Figure(text, within == len(ratios))
    name = f"Lists and reports, from {copies * _CALLS:,} to {copies * _CALLS * 10:,} calls"
    return [Finding(name, "Under 1.5x slower", ours, details=details)]


async def _fill(stage: Stage, storage: Storage, copies: int) -> _History:
    async with stage.service_on(storage) as service:
        users = await service.new_users(_USERS)

        async def run_three(number: int) -> None:
            await work.running(users)(number)
            await work.approve(users[number], await work.start_waiting(users[number], "approved"), "approved")
            await work.start_waiting(users[number], "held")

        await each(run_three, range(_USERS))
        await each(work.calling(users), range(_USERS * _GATEWAY_CALLS_EACH))
        await storage.admin.get("/v1/usage/records")  # Brings the rollups up to date.
        first_run = (await storage.admin.get("/v1/runs"))["data"][-1]
    await cloning.multiply(storage, _TABLES, copies)
    weeks_ago = datetime.now(UTC) - timedelta(weeks=3)
    old_call = f"call_{int(weeks_ago.timestamp() * 1e6):014x}{0:016x}"
    return _History(
        storage, users[0], copies, {"run": first_run["id"], "weeks_ago": f"{weeks_ago:%FT%TZ}", "old_call": old_call}
    )


async def _medians(route: _Route, histories: Sequence[_History]) -> list[float]:
    """Asks the two in turn, and for longer while their ratio is near the target. The first answers are left out."""
    samples = [[await history.milliseconds(route) for history in histories]]
    began = time.monotonic()
    while True:
        samples.append([await history.milliseconds(route) for history in histories])
        before, after = (statistics.median(times) for times in zip(*samples[1:], strict=True))
        seconds = _SECONDS_IF_NEAR if 1.25 < after / before < 3 else _SECONDS_A_ROUTE
        if len(samples) > _LEAST_SAMPLES and time.monotonic() > began + seconds:
            return [before, after]
