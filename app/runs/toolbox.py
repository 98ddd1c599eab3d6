"""The tools that a run offers its model."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from app.agent.aliases import alias
from app.agent.prompt import ToolSpec
from app.calls import verdicts
from app.calls.built_in import BuiltIn
from app.calls.models import BUILT_IN
from app.catalog import service as catalog
from app.catalog.service import ToolInfo
from app.connections import service as connections
from app.connections.models import Connection
from app.core.db.session import Session
from app.core.errors import DeputizeError, Invalid
from app.core.runtime import Runtime
from app.llm.schemas import UnusableSchema, fit_schema
from app.policy import service as policy
from app.policy.patterns import matches_qualified
from app.policy.service import Subject
from app.runs.models import Run
from app.runs.schemas import Ancestor, Plan

_REVIEWED = "A person reviews each call of this tool before it runs. Call it directly; do not ask for permission first."
_FIRST_LISTING_SECONDS = 3
"""How long a run waits for a server that has never listed its tools, unless the run names it."""
_FITTED_CAPACITY = 20_000


@dataclass(frozen=True)
class Target:
    """What the model's name for a tool stands for."""

    tool: str
    """CONNECTION.TOOL"""
    info: ToolInfo
    runs_together: bool
    connection_id: str | None = None
    built_in: BuiltIn | None = None


@dataclass
class Toolbox:
    specs: list[ToolSpec] = field(default_factory=list)
    targets: dict[str, Target] = field(default_factory=dict)
    """By alias. Denied tools are here though not offered, so that calling one is on record as a denial."""
    skipped: list[str] = field(default_factory=list)
    warnings: list[dict[str, str]] = field(default_factory=list)
    unauthorized: Connection | None = None
    """A connection that the run names, and must wait for."""

    def skip(self, name: str, code: str, why: str) -> None:
        self.skipped.append(name)
        self.warnings.append({"code": code, "detail": f"The connection `{name}` was skipped. {why}"})

    def add(self, tool: BuiltIn) -> None:
        if tool.name in self.targets:
            raise Invalid("invalid_host_tool", f"This run has a built-in tool `{tool.name}`. Rename the host tool.")
        info = verdicts.built_in_tool(tool.name, tool.definition, tool.description)
        together = tool.read_only or tool.concurrent
        self.targets[tool.name] = Target(f"{BUILT_IN}.{tool.name}", info, together, built_in=tool)

    async def offer_built_ins(self, rt: Runtime, run: Run, plan: Plan) -> None:
        built_ins = {name: target for name, target in self.targets.items() if target.built_in}

        def denied(session: Session) -> set[str]:
            ours = verdicts.built_in_connection(run.owner)
            return {
                name
                for name, target in built_ins.items()
                for agent in _agents(plan)
                if verdicts.is_always_denied(rt, session, Subject(run.owner, ours, target.info, {}, agent))
            }

        hidden = await rt.db.read(denied) if built_ins else set()
        for name, target in built_ins.items():
            if not _is_listed(plan, target):
                del self.targets[name]
            elif name not in hidden:
                self.offer(rt, plan.model, name, target.info.description)

    def offer(self, rt: Runtime, model: str, name: str, description: str) -> None:
        target = self.targets[name]
        try:
            self.specs.append(ToolSpec(name, description, rt.shared(_FittedSchemas).fit(model, target.info)))
        except UnusableSchema as error:
            detail = f"The tool `{target.tool}` was set aside. {error.reason}"
            self.warnings.append({"code": "unusable_schema", "detail": detail})

    def refit(self, rt: Runtime, model: str, specs: Sequence[ToolSpec]) -> list[ToolSpec]:
        """The same tools for a fallback model, less any that its provider cannot take."""
        fitted = []
        for spec in specs:
            with suppress(UnusableSchema):
                target = self.targets.get(spec.name)
                schema = rt.shared(_FittedSchemas).fit(model, target.info) if target else spec.input_schema
                fitted.append(replace(spec, input_schema=schema))
        return fitted


def sort_connections(found: Sequence[Connection], named: Sequence[str] | None) -> tuple[list[Connection], Toolbox]:
    """The connections to use, by name so that the prompt stays the same, and a toolbox that knows of the rest."""
    box, usable = Toolbox(), []
    for connection in sorted(found, key=lambda connection: connection.name):
        if named is not None and connection.name not in named:
            continue
        if connection.status == "connected":
            usable.append(connection)
        elif named is not None and connection.status != "disabled":
            box.unauthorized = connection
        else:
            box.skip(connection.name, connection.status, f"Its status is {connection.status}.")
    for name in sorted(set(named or ()) - {connection.name for connection in found}):
        box.skip(name, "connection_gone", "It has been deleted.")
    return usable, box


async def assemble(rt: Runtime, run: Run, plan: Plan) -> Toolbox:
    usable, box = sort_connections(await connections.of_user(rt, run.user_id), plan.connections)
    patience = _FIRST_LISTING_SECONDS if plan.connections is None else None
    listings = await asyncio.gather(*(_list(rt, connection, patience) for connection in usable))
    for connection, listing in zip(usable, listings, strict=True):
        if not isinstance(listing, DeputizeError):
            await _offer(rt, run, plan, box, connection, listing)
        elif plan.connections is None:
            box.skip(connection.name, listing.code, listing.detail)
        elif listing.code == "needs_authorization":
            box.unauthorized = connection
        else:
            raise listing
    return box


async def _list(rt: Runtime, connection: Connection, patience: float | None) -> Mapping[str, ToolInfo] | DeputizeError:
    try:
        return await catalog.tools(rt, connection, patience=patience)
    except DeputizeError as error:
        return error


async def _offer(
    rt: Runtime, run: Run, plan: Plan, box: Toolbox, connection: Connection, tools: Mapping[str, ToolInfo]
) -> None:
    standings = await rt.db.read(
        lambda session: [
            policy.standing(rt, session, connection.owner, connection, tools, agent=agent, session_id=run.session_id)
            for agent in _agents(plan)
        ]
    )
    for tool in tools.values():
        name, effects = alias(connection.name, tool.name), {standing[tool.name] for standing in standings}
        target = Target(
            f"{connection.name}.{tool.name}", tool, policy.is_read_only(rt, connection, tool), connection.id
        )
        if not _is_listed(plan, target):
            continue
        box.targets[name] = target
        if "deny" not in effects:
            notes = (tool.description, _REVIEWED if "ask" in effects and plan.patience else "")
            box.offer(rt, plan.model, name, "\n\n".join(filter(None, notes)))


def _agents(plan: Plan) -> set[str | None]:
    return {plan.agent, *(ancestor.agent for ancestor in plan.ancestors)}


def _is_listed(plan: Plan, target: Target) -> bool:
    """A built-in tool is there because a field asked for it, so it needs no place on the allow list."""

    def names(patterns: Sequence[str]) -> bool:
        return any(matches_qualified(pattern, target.tool) for pattern in patterns)

    limits: list[Plan | Ancestor] = [plan, *plan.ancestors]
    return not any(names(each.deny_tools) for each in limits) and (
        target.built_in is not None or all(each.allow_tools is None or names(each.allow_tools) for each in limits)
    )


class _FittedSchemas:
    def __init__(self, _: Runtime) -> None:
        self._schemas: dict[tuple[str, str], dict[str, object]] = {}

    def fit(self, model: str, tool: ToolInfo) -> dict[str, object]:
        key = (model, tool.digest)
        if key not in self._schemas:
            if len(self._schemas) >= _FITTED_CAPACITY:
                self._schemas.clear()
            self._schemas[key] = fit_schema(model, tool.input_schema)
        return self._schemas[key]
