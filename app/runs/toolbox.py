"""The tools that a run offers its model."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from app.agent.aliases import alias
from app.agent.prompt import ToolSpec
from app.catalog import service as catalog
from app.catalog.service import ToolInfo
from app.connections import service as connections
from app.connections.models import Connection
from app.core.errors import DeputizeError
from app.core.runtime import Runtime
from app.llm.schemas import UnusableSchema, fit_schema
from app.policy import service as policy
from app.runs.models import Run
from app.runs.schemas import Plan

_REVIEWED = "A person reviews each call of this tool before it runs. Call it directly; do not ask for permission first."
_FIRST_LISTING_SECONDS = 3
"""How long a run waits for a server that has never listed its tools, unless the run names it."""
_FITTED_CAPACITY = 20_000


@dataclass
class Toolbox:
    specs: list[ToolSpec] = field(default_factory=list)
    targets: dict[str, tuple[Connection, str]] = field(default_factory=dict)
    """By alias. Denied tools are here though not offered, so that calling one is on record as a denial."""
    skipped: list[str] = field(default_factory=list)
    warnings: list[dict[str, str]] = field(default_factory=list)
    unauthorized: Connection | None = None
    """A connection that the run names, and must wait for."""

    def skip(self, name: str, code: str, why: str) -> None:
        self.skipped.append(name)
        self.warnings.append({"code": code, "detail": f"The connection `{name}` was skipped. {why}"})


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
    effects = await rt.db.read(
        lambda session: policy.standing(
            rt, session, connection.owner, connection, tools.values(), agent=run.agent, session_id=run.session_id
        )
    )
    for tool in tools.values():
        name = alias(connection.name, tool.name)
        box.targets[name] = (connection, tool.name)
        if effects[tool.name] == "deny":
            continue
        try:
            schema = rt.shared(_FittedSchemas).fit(plan.model, tool)
        except UnusableSchema as error:
            detail = f"The tool `{connection.name}.{tool.name}` was set aside. {error.reason}"
            box.warnings.append({"code": "unusable_schema", "detail": detail})
            continue
        notes = (tool.description, _REVIEWED if effects[tool.name] == "ask" and plan.patience else "")
        box.specs.append(ToolSpec(name, "\n\n".join(filter(None, notes)), schema))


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
