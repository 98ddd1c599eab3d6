"""The tools that a run offers its model."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from app.agent.aliases import alias
from app.agent.prompt import ToolSpec
from app.calls import authorization
from app.calls.access import Access
from app.calls.built_in import BuiltIn
from app.calls.deps import CallServices
from app.calls.models import BUILT_IN
from app.catalog.definitions import ToolInfo
from app.connections.models import Connection
from app.connections.names import NameHistory
from app.core.deps import CoreServices
from app.core.errors import DeputizeError, Forbidden, Invalid
from app.core.tasks import sliced
from app.llm.json_schema import UnusableSchema
from app.policy import service as policy
from app.policy.deps import PolicyServices
from app.policy.engine import AgentRef
from app.policy.service import Subject
from app.policy.stored_rules import UserRules
from app.runs import needed_servers
from app.runs.connection_waits import MissingConnection
from app.runs.models import RunData
from app.runs.schemas import Ancestor, ListNames, Plan, ToolOptions
from app.runs.tool_lists import ToolLists
from app.runs.tool_schemas import fit_tool

_APPROVAL_NOTE = (
    "A person reviews each call of this tool before it runs. Call it directly; do not ask for permission first."
)
_NAME_REUSED = "The agent's `{0}` was saved for another connection named `{1}`. Save that list again to use this one."
_FIRST_LISTING_SECONDS = 3
"""How long a run waits for a server that has never listed its tools, unless the run names it."""


@dataclass(frozen=True)
class RunTool:
    """The tool behind an alias, which is the name that the model calls it by."""

    qualified_name: str
    """CONNECTION.TOOL"""
    info: ToolInfo
    runs_together: bool
    connection_id: str | None = None
    built_in: BuiltIn | None = None
    options: tuple[ToolOptions, ...] = ()
    """The `tool_options` for a connection's tool."""


@dataclass
class Toolbox:
    specs: list[ToolSpec] = field(default_factory=list)
    by_alias: dict[str, RunTool] = field(default_factory=dict)
    """Includes denied tools, which are not in `specs`, so that calling one is recorded as a denial."""
    skipped: list[str] = field(default_factory=list)
    warnings: list[dict[str, str]] = field(default_factory=list)
    missing: list[MissingConnection] = field(default_factory=list)
    """What the run must wait for before it goes on."""
    names_version: int = 0
    """The version of the user's connection names that each `qualified_name` uses."""

    def skip(self, name: str, code: str, why: str) -> None:
        self.skipped.append(name)
        self.warnings.append({"code": code, "detail": f"The connection `{name}` was skipped. {why}"})

    def add(self, tool: BuiltIn) -> None:
        if tool.name in self.by_alias:
            raise Invalid("invalid_host_tool", f"This run has a built-in tool `{tool.name}`. Rename the host tool.")
        info = authorization.built_in_tool(tool.name, tool.definition, tool.description)
        together = tool.read_only or tool.concurrent
        self.by_alias[tool.name] = RunTool(f"{BUILT_IN}.{tool.name}", info, together, built_in=tool)

    async def offer_built_ins(self, services: CallServices, run: RunData, plan: Plan) -> None:
        built_ins = {name: run_tool for name, run_tool in self.by_alias.items() if run_tool.built_in}
        if not built_ins:
            return
        ours = authorization.built_in_connection(run.owner)
        rules = (await services.access_cache.recent(run.user_id)).rules
        lists = ToolLists(services, rules.servers, NameHistory(), plan, ours)
        hidden = {
            name
            for name, run_tool in built_ins.items()
            for agent in _agents(plan)
            if await authorization.is_always_denied(services, rules, Subject(run.owner, ours, run_tool.info, {}, agent))
        }
        for name, run_tool in built_ins.items():
            if not lists.is_listed(name):
                del self.by_alias[name]
            elif name not in hidden:
                await self.offer(services, run.user_id, plan.model, name, run_tool.info.description)

    async def offer(self, services: CoreServices, user_id: str, model: str, name: str, description: str) -> None:
        run_tool = self.by_alias[name]
        try:
            schema = await fit_tool(services.processes, user_id, model, run_tool.info)
            self.specs.append(ToolSpec(name, description, schema))
        except UnusableSchema as error:
            detail = f"The tool `{run_tool.qualified_name}` was set aside. {error.reason}"
            self.warnings.append({"code": "unusable_schema", "detail": detail})

    async def refit(
        self, services: CoreServices, user_id: str, model: str, specs: Sequence[ToolSpec]
    ) -> list[ToolSpec]:
        """The same tools for a fallback model, less any that its provider cannot take."""
        fitted = []
        async for spec in sliced(specs):
            with suppress(UnusableSchema):
                run_tool = self.by_alias.get(spec.name)
                schema = (
                    await fit_tool(services.processes, user_id, model, run_tool.info) if run_tool else spec.input_schema
                )
                fitted.append(replace(spec, input_schema=schema))
        return fitted


def check_connections(services: CallServices, access: Access, plan: Plan) -> Toolbox:
    """For a new run: refuses one that names a missing connection, and notes those that it will skip."""
    history, found = _connections(services, access, plan)
    if missing := _missing(plan, found):
        raise Invalid("unknown_connection", _why_missing(plan, missing[0], found))
    return _choose_connections(plan, history, found)[1]


async def build_toolbox(services: CallServices, access: Access, run: RunData, plan: Plan) -> Toolbox:
    history, found = _connections(services, access, plan)
    usable, toolbox = _choose_connections(plan, history, found)
    rules = await services.access_cache.rules(access, run.session_id)
    listings = await asyncio.gather(*(_list_tools(services, access, plan, lists) for lists in usable.values()))
    failures = {
        lists.connection.id: listing
        for lists, listing in zip(usable.values(), listings, strict=True)
        if isinstance(listing, DeputizeError)
    }
    for (name, lists), listing in zip(usable.items(), listings, strict=True):
        if not isinstance(listing, DeputizeError):
            await _add_connection_tools(services, run.user_id, rules, plan, toolbox, name, lists, listing)
        elif not lists.named_by:
            toolbox.skip(lists.connection.name, listing.code, listing.detail)
        elif listing.code == "needs_authorization":
            toolbox.missing.append(MissingConnection(None, lists.connection))
        else:
            raise listing
    if servers := list(_missing_servers(services, access, plan, found, failures)):
        covered = {connection.id for each in servers for connection in each.candidates}
        named = (each for each in toolbox.missing if each.connection and each.connection.id not in covered)
        toolbox.missing = [*servers, *named]
    return toolbox


def _missing_servers(
    services: CoreServices,
    access: Access,
    plan: Plan,
    found: Sequence[ToolLists],
    failures: Mapping[str, DeputizeError],
) -> Iterator[MissingConnection]:
    """The run's `servers` that have no working connection. Raises for one that the user could do nothing about."""
    for ref in plan.server_refs:
        candidates = [lists.connection for lists in found if lists.server == ref and lists.is_used]
        errors = [failures.get(each.id) for each in candidates if each.status == "connected"]
        if None in errors:
            continue
        if outage := next((error for error in errors if error and error.code != "needs_authorization"), None):
            raise outage
        refusal = needed_servers.why_not_connectable(services.settings, access.rules.servers, ref)
        if not all(above.connections is None or ref in above.server_refs for above in plan.ancestors):
            detail = f"This sub-agent needs the server `{ref.name}`. Add it to the `servers` of the runs above it."
            refusal = Forbidden("server_not_allowed", detail)
        # A member cannot reconnect the team's, so it is asked for only if they cannot make their own.
        to_authorize = (each for each in candidates if each.status != "disabled" and (refusal or not each.shared))
        connection = min(to_authorize, key=lambda each: each.shared, default=None)
        if refusal and connection is None:
            raise refusal
        yield MissingConnection(ref, connection, candidates)


def _connections(services: CoreServices, access: Access, plan: Plan) -> tuple[NameHistory, list[ToolLists]]:
    servers, history = access.rules.servers, access.rules.names
    return history, [ToolLists(services, servers, history, plan, each) for each in access.connections.values()]


def _choose_connections(
    plan: Plan, history: NameHistory, found: Sequence[ToolLists]
) -> tuple[dict[str, ToolLists], Toolbox]:
    """The connections to use, in order of their names in this run, and a toolbox with warnings for the rest."""
    toolbox, usable = Toolbox(names_version=history.version, warnings=[*plan.warnings]), {}
    used = [lists for lists in found if lists.is_used]
    connected = {entry for lists in used if lists.connection.status == "connected" for entry in lists.named_by}
    served = {lists.server for lists in used if lists.connection.status == "connected"}
    for lists in used:
        connection = lists.connection
        if (name := _name_in_run(history, connection, plan.names_version)) is None:
            toolbox.skip(connection.name, "name_reused", "In this run, its name means another connection.")
        elif lists.why_blocked:
            toolbox.skip(connection.name, "blocked", lists.why_blocked)
        elif connection.status == "connected":
            usable[name] = lists
            if lists.is_missed_by_name():
                toolbox.warnings.append(
                    {"code": "name_reused", "detail": _NAME_REUSED.format("allow_tools", connection.name)}
                )
        elif lists.named_by - connected and connection.status != "disabled":
            toolbox.missing.append(MissingConnection(None, connection))
        elif not lists.is_needed or lists.server in served:
            toolbox.skip(connection.name, connection.status, f"Its status is {connection.status}.")
    for entry in _missing(plan, found):
        toolbox.skip(entry, "connection_gone", "It has been deleted.")
    return dict(sorted(usable.items())), toolbox


def _name_in_run(history: NameHistory, connection: Connection, version: int) -> str | None:
    """A name means one connection for the whole run, since waiting calls and programs refer to tools by name."""
    held = (each for each in history.by_connection.get(connection.id, ()) if each.held_at_or_after(version))
    for each in held:
        if each is next(other for other in history.by_name[each.name] if other.held_at_or_after(version)):
            return each.name
    return None if connection.id in history.by_connection else connection.name


def _missing(plan: Plan, found: Sequence[ToolLists]) -> list[str]:
    servers = (ref.name for ref in plan.server_refs)
    return sorted(set(plan.connections or ()).difference(servers, *(lists.named_by for lists in found)))


def _why_missing(plan: Plan, entry: str, found: Sequence[ToolLists]) -> str:
    meaning = plan.list_names.get("connections", ListNames())
    if entry in meaning.connection_ids:
        return f"The team's connection `{entry}` that this agent was saved for is gone. Save its `connections` again."
    if "://" in entry or meaning.shared:
        return f"This run needs a connection to the server `{entry}`. Connect it first."
    if any(lists.connection.name == entry for lists in found):
        return _NAME_REUSED.format("connections", entry)
    return f"There is no connection `{entry}`. GET /v1/connections lists them."


async def _list_tools(
    services: PolicyServices, access: Access, plan: Plan, lists: ToolLists
) -> Mapping[str, ToolInfo] | DeputizeError:
    """A change to a tool outdates `access`, so a listing that was read under it need not be checked again."""
    key = "listing_version", lists.connection.id
    if known := services.catalog.snapshots.at_version(lists.connection.id, access.derived.get(key)):
        return known.tools
    timeout = _FIRST_LISTING_SECONDS if plan.connections is None and not lists.is_needed else None
    try:
        listing = await services.catalog.listing(lists.connection, timeout=timeout)
    except DeputizeError as error:
        return error
    access.derived[key] = listing.version
    return listing.tools


async def _add_connection_tools(
    services: CallServices,
    user_id: str,
    rules: UserRules,
    plan: Plan,
    toolbox: Toolbox,
    name_in_run: str,
    lists: ToolLists,
    tools: Mapping[str, ToolInfo],
) -> None:
    connection = lists.connection
    effects_by_agent = [
        await policy.effects_of(services, rules, connection, tools, agent=agent) for agent in _agents(plan)
    ]
    async for tool in sliced(tools.values()):
        if tool.app_only or not lists.is_listed(tool.name):
            continue
        name, effects = alias(name_in_run, tool.name), {by_tool[tool.name] for by_tool in effects_by_agent}
        toolbox.by_alias[name] = RunTool(
            f"{connection.name}.{tool.name}",
            tool,
            policy.is_read_only(services, connection, tool),
            connection.id,
            options=lists.options(tool.name),
        )
        if "deny" not in effects:
            notes = (tool.description, _APPROVAL_NOTE if "ask" in effects and plan.wait_seconds else "")
            await toolbox.offer(services, user_id, plan.model, name, "\n\n".join(filter(None, notes)))


def _agents(plan: Plan) -> set[AgentRef | None]:
    limits: list[Plan | Ancestor] = [plan, *plan.ancestors]
    return {AgentRef.of(each.agent, each.agent_id) for each in limits}
