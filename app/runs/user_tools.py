"""All of a user's tools, as the host's own agent takes them: under aliases, with schemas that any provider accepts."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, Field

from app.agent.aliases import alias, is_alias
from app.auth.principal import Principal
from app.calls import direct
from app.calls.access import Access
from app.calls.deps import CallServices
from app.calls.schemas import CallCreate
from app.catalog.definitions import ToolInfo
from app.catalog.service import Snapshot
from app.connections.models import Connection
from app.connections.schemas import Status
from app.connections.states import require_enabled
from app.core.errors import Conflict, DeputizeError, Invalid, NotFound, UpstreamFailed
from app.core.reply_memory import Reservation
from app.core.schemas import Page
from app.core.spelling import closest
from app.core.tasks import sliced
from app.llm.json_schema import Schema, UnusableSchema
from app.llm.property_aliases import alias_properties, rename_keys
from app.policy import service as policy
from app.runs.tool_schemas import fit_tool

_ANY_MODEL = ""
"""A model of no known provider gets the repairs of them all."""
_FIRST_LISTING_SECONDS = 5


class UserTool(BaseModel):
    name: str = Field(description="`CONNECTION.TOOL`, as rules, calls and approvals name it.")
    alias: str = Field(description="A name that every provider accepts. It changes only if `name` does.")
    title: str | None
    description: str
    input_schema: dict[str, Any] = Field(description="Repaired for every provider. Call the `alias` with what fits it.")
    read_only: bool
    effect: Literal["allow", "ask"] = Field(description="`ask` if some call may need approval.")
    connection: str
    connection_id: str
    connection_status: Status = Field(description="Unless it is `connected`, a call waits for a reconnection.")
    shared: bool = Field(description="Whether the connection is the team's.")


class SkippedTools(BaseModel):
    """A connection whose tools cannot be listed, or one tool that no model could be given."""

    connection: str
    connection_id: str
    tool: str | None = Field(description="Null when it is the whole connection.")
    code: str
    detail: str


class UserToolPage(Page[UserTool]):
    skipped: list[SkippedTools] = Field(description="What would have been on this page.")


async def list_all(
    services: CallServices,
    principal: Principal,
    reservation: Reservation,
    *,
    names: Sequence[str] | None,
    limit: int,
    cursor: str | None,
) -> UserToolPage:
    """A cursor is the `name` of the page's first tool."""
    principal.require("tools")
    first_connection, dot, first_tool = (cursor or ".").partition(".")
    if not dot:
        raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
    access = await services.access_cache.verified(principal.acting().user_id)
    connections = [each for each in _named(access, names) if each.name >= first_connection]
    listings = await asyncio.gather(*(_listing(services, each) for each in connections))
    room = services.settings.max_page_bytes
    await reservation.reserve(min(room, sum(each.size for each in listings if isinstance(each, Snapshot))))

    page = UserToolPage(data=[], skipped=[])
    for connection, listing in zip(connections, listings, strict=True):
        start = first_tool if connection.name == first_connection else ""
        async for entry in _entries(services, access, connection, listing, start):
            if isinstance(entry, SkippedTools):
                page.skipped.append(entry)
                continue
            room -= len(entry.model_dump_json())
            if page.data and (room < 0 or len(page.data) == limit):
                page.next_cursor = entry.name
                return page
            page.data.append(entry)
    return page


async def resolve_alias(services: CallServices, principal: Principal, body: CallCreate) -> CallCreate:
    """Turns a call of an alias into one of `CONNECTION.TOOL`, with the server's own keys. Any other stays as it is."""
    if "." in body.tool:
        return body
    access = await services.access_cache.verified(principal.acting().user_id)
    connection, tool = await _find(services, access, body.tool)
    arguments = body.arguments
    with suppress(UnusableSchema):  # Then no model was given its schema.
        if aliases := (await _repaired(services, access, tool))[1]:
            arguments = rename_keys(arguments, {given: name for name, given in aliases.items()})
    return body.model_copy(update={"tool": f"{connection.name}.{tool.name}", "arguments": arguments})


async def _repaired(services: CallServices, access: Access, tool: ToolInfo) -> tuple[Schema, dict[str, str]]:
    """The schema for any model, and the alias of each property that it renames."""
    aliases: dict[str, str] = {}
    return alias_properties(await fit_tool(services.processes, access.user_id, _ANY_MODEL, tool), aliases), aliases


async def _find(services: CallServices, access: Access, wanted: str) -> tuple[Connection, ToolInfo]:
    """Finds denied tools too, so that the attempt is denied and recorded."""
    for connection in access.connections.values():
        own_name = wanted.removeprefix(f"{connection.name}__")
        if own_name != wanted and alias(connection.name, own_name) == wanted:
            require_enabled(connection)
            if (tool := await direct.find_tool(services, access, connection, own_name)) and not tool.app_only:
                return connection, tool
    known = []
    for connection in access.connections.values():
        stored = await services.catalog.snapshots.read(connection.id)
        async for tool in sliced(each for each in (stored.tools.values() if stored else ()) if not each.app_only):
            known.append(alias(connection.name, tool.name))
            if known[-1] == wanted:
                return connection, tool
    if not is_alias(wanted):
        raise direct.invalid_tool_name()
    hint = f"Did you mean `{alike}`?" if (alike := closest(wanted, known)) else "GET /v1/tools lists them."
    raise NotFound("unknown_tool", f"No tool has the alias `{wanted[:100]}`. {hint}")


def _named(access: Access, names: Sequence[str] | None) -> list[Connection]:
    """In the order of their names."""
    connections = list(access.connections.values())
    if names is None:
        return connections
    if missing := sorted(set(names) - {each.name for each in connections}):
        detail = f"There is no connection `{missing[0][:100]}`. GET /v1/connections lists them."
        raise NotFound("unknown_connection", detail)
    return [each for each in connections if each.name in names]


async def _listing(services: CallServices, connection: Connection) -> Snapshot | DeputizeError:
    try:
        require_enabled(connection)
        return await services.catalog.listing(connection, timeout=_FIRST_LISTING_SECONDS)
    except (Conflict, Invalid, NotFound, UpstreamFailed) as error:
        return error


async def _entries(
    services: CallServices, access: Access, connection: Connection, listing: Snapshot | DeputizeError, start: str
) -> AsyncIterator[UserTool | SkippedTools]:
    """The connection's tools from the name `start` on, less the denied ones."""
    where = {"connection": connection.name, "connection_id": connection.id}
    if isinstance(listing, DeputizeError):
        yield SkippedTools(tool=None, code=listing.code, detail=listing.detail, **where)
        return
    for note in () if start else listing.set_aside:
        yield SkippedTools(tool=note["name"], code="set_aside", detail=note["reason"], **where)
    tools = [tool for tool in listing.tools.values() if tool.name >= start and not tool.app_only]
    effects = await policy.effects_of(services, access.rules, connection, tools)
    async for tool in sliced(tools):
        if effects[tool.name] == "deny":
            continue
        try:
            schema, _ = await _repaired(services, access, tool)
        except UnusableSchema as error:
            yield SkippedTools(tool=tool.name, code="unusable_schema", detail=error.reason, **where)
            continue
        yield UserTool(
            name=f"{connection.name}.{tool.name}",
            alias=alias(connection.name, tool.name),
            title=tool.title,
            description=tool.description,
            input_schema=schema,
            read_only=policy.is_read_only(services, connection, tool),
            effect=effects[tool.name],
            connection_status=connection.status,
            shared=connection.shared,
            **where,
        )
