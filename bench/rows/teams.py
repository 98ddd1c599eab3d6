"""How much more CPU a team admin's lists and a member's call take with 1,000 teams than with ten."""

import asyncio
import json
import statistics
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from bench import operations
from bench.client import BenchClient
from bench.database import multiply_team
from bench.load import expect, gather_or_cancel, run_for_each
from bench.processes import ProcessTree
from bench.report import ReportRow, TargetResult
from bench.testbed import ServiceStorage, Testbed

_TEAM = "customer"
_FEW_TEAMS, _MANY_TEAMS, _USERS, _USERS_WITH_HISTORY = 10, 1000, 100, 4
_TARGET = 1.5
_ROUNDS, _ROUNDS_NEAR_TARGET, _REQUESTS_PER_ROUND = 3, 9, 3
_TABLES = """
    teams users accounts credentials invitations servers connections tools tool_listings rules rule_sets quotas webhooks
    webhook_deliveries model_keys agents agent_versions skills schedules sessions runs calls approvals usage_records
    usage_rollups ledger_chains ledger_names ledger_entries ledger_salts
"""
_LISTS = """
    teams teams/{team} teams/{team}/model-keys users users?user={user} accounts invitations keys keys?user={user}
    gateway/clients servers servers?connectable=true policies policies?level=team policies?user={user} quotas
    quotas?level=user webhooks webhooks/{webhook}/deliveries agents skills schedules schedules?agent=support memories
    connections connections?shared=true connections?status=connected connections?status=disabled
    connections?server=crm connections?name=team-bot sessions runs runs?status=completed runs?agent=support
    runs?model=openai-chat:gpt-4o-mini calls calls?status=succeeded calls?user={user} calls?metadata[ticket]=none
    approvals approvals?status=pending usage usage?group_by=user usage?group_by=tool usage?group_by=day,model
    usage?user={user} usage?metadata[ticket]=none usage/records ledger ledger?kind=approval.requested
    ledger?tool=trivial.echo ledger?user={user} ledger?team={team} ledger/checkpoint
"""


@dataclass(frozen=True)
class _Deployment:
    """A filled database, and the people of the team that was copied."""

    storage: ServiceStorage
    team_admin: BenchClient
    members: list[BenchClient]
    placeholders: dict[str, str]


@dataclass(frozen=True)
class _Contender:
    processes: ProcessTree
    work: Callable[[int], Awaitable[object]]

    async def milliseconds(self, numbers: range) -> float:
        """The CPU time of one piece of work, in the service and its database servers."""
        pids = self.processes.pids()
        before = self.processes.cpu_seconds(pids)
        for number in numbers:
            await self.work(number)
        return (self.processes.cpu_seconds(pids) - before) * 1000 / len(numbers)


async def measure(testbed: Testbed) -> list[ReportRow]:
    many = max(testbed.scaled(_MANY_TEAMS), _FEW_TEAMS)
    ours, details = {}, dict[str, dict[str, str]]()
    async with AsyncExitStack() as stack:
        plan = [(database, teams) for database in testbed.options.databases for teams in (_FEW_TEAMS, many)]
        storages = [(await stack.enter_async_context(testbed.new_storage(database)), teams) for database, teams in plan]
        filled = await gather_or_cancel(*(_fill(testbed, storage, teams) for storage, teams in storages))
        for database, pair in zip(testbed.options.databases, zip(filled[::2], filled[1::2], strict=True), strict=True):
            costs = await _costs(testbed, pair)
            ratios = [after / before for before, after in costs.values()]
            for (name, (before, after)), ratio in zip(costs.items(), ratios, strict=True):
                shown = f"{ratio:.2f}x" if ratio <= _TARGET else f"**{ratio:.2f}x**"
                cells = details.setdefault(name, {"Work": name})
                cells[f"{database}, ms of CPU"] = f"{before:.1f} to {after:.1f}, {shown}"
            within = sum(ratio <= _TARGET for ratio in ratios)
            text = f"{within} of {len(ratios)}; median {statistics.median(ratios):.2f}x, worst {max(ratios):.2f}x"
            ours[database] = TargetResult(text, within == len(ratios))
    title = f"A team admin's lists and a member's call, from {_FEW_TEAMS} to {many:,} teams of {_USERS} users"
    return [ReportRow(title, f"At most {_TARGET}x the CPU", ours, details=list(details.values()))]


async def _costs(testbed: Testbed, pair: Sequence[_Deployment]) -> dict[str, tuple[float, float]]:
    """The CPU time of each kind of work, with few teams and with many."""
    async with AsyncExitStack() as stack:
        services = await gather_or_cancel(
            *(stack.enter_async_context(testbed.start_service(each.storage)) for each in pair)
        )
        trees = [ProcessTree(each.processes.roots + each.storage.servers.roots) for each in services]

        def contenders(work: Callable[[_Deployment], Callable[[int], Awaitable[object]]]) -> list[_Contender]:
            return [_Contender(tree, work(each)) for tree, each in zip(trees, pair, strict=True)]

        costs = {}
        for path in _LISTS.split():
            few, many = [_row_count(await _list(path, each)) for each in pair]  # Also warms them up.
            expect(many, few, f"The rows of {path} among many teams")
            costs[f"`/v1/{path}`"] = await _medians(contenders(lambda each, path=path: lambda _: _list(path, each)))
        # Each member is new to the process in their first call, and then known.
        for tool, members in (("trivial__echo", slice(0, None, 2)), ("team-bot__echo", slice(1, None, 2))):
            calls = contenders(partial(_calls, tool, members))
            for state in ("first", "warm"):
                costs[f"A member's {state} call of `{tool}`"] = await _medians(calls, rounds=_ROUNDS_NEAR_TARGET)
        return costs


async def _list(path: str, deployment: _Deployment) -> bytes:
    return await deployment.team_admin.send("GET", f"/v1/{path.format(**deployment.placeholders)}")


def _row_count(reply: bytes) -> int:
    """The number of rows, or of lines."""
    return len(json.loads(reply).get("data", ())) if len(lines := reply.splitlines()) == 1 else len(lines)


def _calls(tool: str, members: slice, deployment: _Deployment) -> Callable[[int], Awaitable[object]]:
    return operations.call_operation(deployment.members[members], tool)


async def _medians(contenders: Sequence[_Contender], rounds: int = _ROUNDS) -> tuple[float, float]:
    """They take turns, for more rounds if their ratio is near the target or over it."""
    samples: list[list[float]] = []
    while True:
        numbers = range(first := len(samples) * _REQUESTS_PER_ROUND, first + _REQUESTS_PER_ROUND)
        samples.append([await each.milliseconds(numbers) for each in contenders])
        few, many = (statistics.median(costs) for costs in zip(*samples, strict=True))
        if len(samples) >= (_ROUNDS_NEAR_TARGET if 1.25 < many / few < 3 else rounds):
            return few, many


async def _fill(testbed: Testbed, storage: ServiceStorage, teams: int) -> _Deployment:
    async with testbed.start_service(storage) as service:
        operator, names = storage.admin, [f"{_TEAM}-user-{index}" for index in range(_USERS)]
        team = await operator.post("/v1/teams", {"team": _TEAM})
        await operator.post("/v1/users", {"user": f"{_TEAM}-admin", "team": _TEAM, "role": "team_admin"})
        team_admin = operator.with_headers({"Deputize-User": f"{_TEAM}-admin"})
        members = [await service.new_user(name, team=_TEAM) for name in names]
        webhook_id = await _set_up_team(testbed, operator, team_admin, names[0])
        await run_for_each(lambda number: _make_history(members[number]), range(_USERS_WITH_HISTORY))
        await run_for_each(operations.call_operation(members[: _USERS // 4]), range(_USERS // 4))
        await operator.get("/v1/usage/records")  # Brings the rollups up to date.
        while await _has_pending_deliveries(team_admin, webhook_id):  # noqa: ASYNC110 - no event tells of it
            await asyncio.sleep(0.05)
    await multiply_team(storage, team["id"], _TEAM, _TABLES.split(), teams)
    return _Deployment(storage, team_admin, members, {"team": _TEAM, "user": names[0], "webhook": webhook_id})


async def _set_up_team(testbed: Testbed, operator: BenchClient, team_admin: BenchClient, user: str) -> str:
    """Makes what a team has for itself, and returns its webhook's id."""
    post, url = team_admin.post, testbed.mcp_url
    await operator.post("/v1/keys", {"team": _TEAM})
    await operator.post("/v1/servers", {"name": f"{_TEAM}-wiki", "url": url, "teams": [_TEAM]})
    await post("/v1/servers", {"name": "crm", "url": url})
    bot = await post("/v1/connections", {"name": "bot", "server": "crm", "shared": True})
    await team_admin.get(f"/v1/connections/{bot['id']}/tools")
    await post("/v1/policies", {"level": "team", "server": "crm", "tool": "echo", "effect": "allow"})
    await post("/v1/policies", {"level": "team", "server": "*", "tool": "publish", "effect": "ask", "approver": "team"})
    for whose in ({"level": "team"}, {"level": "each_user"}, {"level": "user", "user": user}):
        await post("/v1/quotas", whose | {"metric": "cost_usd", "period": "month", "limit": 100})
    await post("/v1/invitations", {"email": f"new@{_TEAM}.example"})
    invitation = await post("/v1/invitations", {"email": f"ada@{_TEAM}.example"})
    acceptance = {"token": invitation["url"].rpartition("/")[2], "password": "correct horse battery"}
    await operator.send("POST", "/v1/invitations/accept", json.dumps(acceptance).encode())
    await post("/v1/agents", {"name": "support", "shared": True})
    await post("/v1/skills", {"content": "---\nname: refunds\ndescription: Refunds.\n---\nCheck.", "shared": True})
    key = json.dumps({"api_key": "the-customers-own-key", "base_url": testbed.model_url})
    await team_admin.send("PUT", f"/v1/teams/{_TEAM}/model-keys/openai-chat", key.encode())
    webhook = await post("/v1/webhooks", {"url": f"http://127.0.0.1:{testbed.fake_servers.port}/webhook"})
    return str(webhook["id"])


async def _make_history(member: BenchClient) -> None:
    await member.post("/v1/schedules", {"agent": "support", "cron": "0 0 1 1 *", "input": "Go."})
    run = await member.post("/v1/runs?wait=60", {"input": "tools:n", "agent": "support", "connections": ["trivial"]})
    expect(operations.output_of(run), "n-0 n-1", "A run's output")
    await operations.start_waiting_run(member, "held")


async def _has_pending_deliveries(team_admin: BenchClient, webhook_id: str) -> bool:
    return bool((await team_admin.get(f"/v1/webhooks/{webhook_id}/deliveries?status=pending"))["data"])
