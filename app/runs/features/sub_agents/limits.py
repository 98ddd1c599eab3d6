"""Builds a sub-agent's plan. It never has more tools, rights or budget than its parent."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import BaseModel

from app.agent.budget import Budget, Spent
from app.runs.models import RunData
from app.runs.planning import fill_placeholders
from app.runs.schemas import AgentFields, Ancestor, ListField, ListNames, Plan, ReferenceField, References, ServerRef
from app.sandbox.programs import CodeLimits

MAX_DEPTH = 3
MAX_UNFINISHED = 10
"""Unfinished children of one run."""
MAX_IN_TREE = 100

_TOOL_FIELDS = ("ask_user", "code_mode", "workspace", "memory", "spawn_agents")
"""Fields that add built-in tools. A child has one only if its parent does."""
_NOT_FOR_COPIES = {"output_schema", "output_repairs"}

N = TypeVar("N", int, float, Decimal)


class PinnedAgent(BaseModel):
    """A sub-agent as it was when its parent's run was accepted. A stored format."""

    id: str | None = None
    name: str
    description: str
    version: int
    fields: dict[str, Any]
    references: dict[ReferenceField, References] = {}
    list_names: dict[ListField, ListNames] = {}
    server_refs: list[ServerRef] = []


def saved_agent_fields(agent: PinnedAgent, parent: Plan, *, limit: int) -> dict[str, Any]:
    instructions = fill_placeholders(agent.fields.get("instructions", ""), parent.variables, limit=limit)
    own = {"instructions": instructions, "agent": agent.name, "agent_id": agent.id, "agent_version": agent.version}
    bound = {"references": agent.references, "list_names": agent.list_names, "server_refs": agent.server_refs}
    return agent.fields | own | bound | {"model": agent.fields.get("model") or parent.model}


def copy_fields(parent: Plan, arguments: Mapping[str, Any]) -> dict[str, Any]:
    fields = parent.model_dump(
        include={"agent", "agent_id", "agent_version", "list_names", "server_refs", *AgentFields.model_fields}
        - _NOT_FOR_COPIES
    )
    instructions = "\n\n".join(filter(None, (parent.instructions, arguments.get("instructions"))))
    return fields | {"instructions": instructions, "allow_tools": arguments.get("tools", parent.allow_tools)}


def child_plan(fields: dict[str, Any], run: RunData, parent: Plan, spent: Spent, seconds_worked: float) -> Plan:
    """The child's plan. Through `ancestors`, the parent's tool lists, rules and budget also apply while it runs."""
    lists = {"connections", "server_refs", "allow_tools", "deny_tools", "list_names"}
    limits = parent.model_dump(include={"agent", "agent_id", "budget", *lists})
    child = Plan(
        **{name: value for name, value in fields.items() if name not in _TOOL_FIELDS or getattr(parent, name)},
        wait_seconds=parent.wait_seconds,
        variables=parent.variables,
        ancestors=[*parent.ancestors, Ancestor(run_id=run.id, session_id=run.session_id, **limits)],
    )
    if child.connections is None and parent.connections is not None:
        child.connections = parent.connections
        child.server_refs = list(dict.fromkeys([*child.server_refs, *parent.server_refs]))
        child.list_names = child.list_names | {"connections": parent.list_names.get("connections", ListNames())}
    hosted = {tool.name for tool in child.host_tools}
    child.host_tools = [tool for tool in parent.host_tools if tool.name in hosted]
    child.code_limits = CodeLimits(
        **{name: min(limit, getattr(parent.code_limits, name)) for name, limit in child.code_limits}
    )
    own, above = child.budget, parent.budget
    child.budget = Budget(
        turns=max(min(own.turns, above.turns - spent.turns), 1),
        tokens=_remaining(own.tokens, above.tokens, spent.tokens, 1),
        cost_usd=_remaining(own.cost_usd, above.cost_usd, spent.cost_usd, Decimal("1e-12")),
        seconds=_remaining(own.seconds, above.seconds, seconds_worked, 0.001),
    )
    return child


def _remaining(own: N | None, above: N | None, used: N, floor: N) -> N | None:
    if above is None:
        return own
    left = max(above - used, floor)
    return left if own is None else min(own, left)
