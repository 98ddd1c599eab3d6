"""A child's plan. It never has more tools, rights or budget than its parent."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

from app.agent.budget import Budget, Spent
from app.runs.agents.models import Agent
from app.runs.agents.placeholders import fill
from app.runs.models import Run
from app.runs.schemas import AgentFields, Ancestor, Plan
from app.sandbox.programs import CodeLimits

MAX_DEPTH = 3
MAX_AT_ONCE = 10
"""Unfinished children of one run."""
MAX_IN_TREE = 100

_POWERS = ("ask_user", "code_mode", "workspace", "memory", "spawn_agents")
"""Fields that give tools of their own. A child has one only if its parent does."""
_NOT_FOR_COPIES = {"output_schema", "output_repairs"}

N = TypeVar("N", int, float, Decimal)


def named(agent: Agent, parent: Plan, *, limit: int) -> dict[str, Any]:
    instructions = fill(agent.fields.get("instructions", ""), parent.variables, limit=limit)
    own = {"instructions": instructions, "agent": agent.name, "agent_version": agent.version}
    return agent.fields | own | {"model": agent.fields.get("model") or parent.model}


def spawned(parent: Plan, arguments: Mapping[str, Any]) -> dict[str, Any]:
    fields = parent.model_dump(include={"agent", "agent_version", *AgentFields.model_fields} - _NOT_FOR_COPIES)
    instructions = "\n\n".join(filter(None, (parent.instructions, arguments.get("instructions"))))
    return fields | {"instructions": instructions, "allow_tools": arguments.get("tools", parent.allow_tools)}


def within(fields: dict[str, Any], run: Run, parent: Plan, spent: Spent, seconds_worked: float) -> Plan:
    """The parent's tool lists, rules and budget also bind the child as it runs, through `ancestors`."""
    limits = parent.model_dump(include={"agent", "budget", "allow_tools", "deny_tools"})
    child = Plan(
        **{name: value for name, value in fields.items() if name not in _POWERS or getattr(parent, name)},
        patience=parent.patience,
        variables=parent.variables,
        ancestors=[*parent.ancestors, Ancestor(run_id=run.id, session_id=run.session_id, **limits)],
    )
    if parent.connections is not None:
        wanted = parent.connections if child.connections is None else child.connections
        child.connections = [name for name in wanted if name in parent.connections]
    hosted = {tool.name for tool in child.host_tools}
    child.host_tools = [tool for tool in parent.host_tools if tool.name in hosted]
    child.code_limits = CodeLimits(
        **{name: min(limit, getattr(parent.code_limits, name)) for name, limit in child.code_limits}
    )
    own, above = child.budget, parent.budget
    child.budget = Budget(
        turns=max(min(own.turns, above.turns - spent.turns), 1),
        tokens=_least(own.tokens, above.tokens, spent.tokens, 1),
        cost_usd=_least(own.cost_usd, above.cost_usd, spent.cost_usd, Decimal("1e-12")),
        seconds=_least(own.seconds, above.seconds, seconds_worked, 0.001),
    )
    return child


def _least(own: N | None, above: N | None, used: N, floor: N) -> N | None:
    if above is None:
        return own
    left = max(above - used, floor)
    return left if own is None else min(own, left)
