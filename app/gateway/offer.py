"""The connections and tools that a caller is offered."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from app.catalog import service as catalog
from app.catalog.service import ToolInfo
from app.connections import service as connections
from app.connections.line import Line, open_line
from app.connections.models import Connection
from app.core.errors import Conflict, NotFound, UpstreamFailed
from app.gateway.callers import Caller
from app.policy import service as policy
from app.policy.schemas import Effect
from app.upstream.exchange import ServerInfo

PATIENCE_SECONDS = 5.0
"""How long one slow server may hold up a list of all."""


@dataclass(frozen=True)
class Offered:
    name: str
    connection: Connection
    tool: ToolInfo


async def usable(caller: Caller) -> list[Connection]:
    return [each for each in await connections.of_user(caller.rt, caller.user_id) if caller.may_use(each)]


async def named(caller: Caller, name: str) -> Connection | None:
    found = await connections.named(caller.rt, caller.user_id, name)
    return found if found and caller.may_use(found) else None


async def served(caller: Caller) -> list[Connection]:
    """As `usable`, but an endpoint for one connection must have it."""
    if (name := caller.endpoint.connection) is None:
        return await usable(caller)
    if connection := await named(caller, name):
        return [connection]
    raise NotFound("unknown_connection", f"No connection `{name}` is open to this client. Check the URL.")


async def standing(
    caller: Caller, connection: Connection, tools: Mapping[str, ToolInfo] | Iterable[ToolInfo]
) -> dict[str, Effect]:
    rt, owner = caller.rt, caller.principal.acting()
    return await rt.db.read(lambda session: policy.standing(rt, session, owner, connection, tools))


async def tools(caller: Caller) -> list[Offered]:
    lists = await asyncio.gather(*(_tools_of(caller, connection) for connection in await served(caller)))
    return [offered for each in lists for offered in each]


async def find_tool(caller: Caller, name: str) -> Offered | None:
    """A denied tool is found too, so that the attempt is denied on the record."""
    endpoint = caller.endpoint
    if endpoint.connection:
        [connection] = await served(caller)
        tool = await catalog.find(caller.rt, connection, name)
        return Offered(name, connection, tool) if tool else None
    prefix, _, own_name = name.partition("__")
    if own_name and (likely := await named(caller, prefix)):
        tool = await catalog.find(caller.rt, likely, own_name)
        return Offered(name, likely, tool) if tool else None
    for connection in await usable(caller):
        for tool in (await _listed(caller, connection)).values():
            if endpoint.name(connection.name, tool.name) == name:
                return Offered(name, connection, tool)
    return None


async def server_info(caller: Caller, connection: Connection) -> ServerInfo | None:
    """Opens the server's session if need be. A server that is slow to start goes on starting."""
    if connection.status != "connected":
        return None
    opening = caller.rt.spawn(open_line(caller.rt, connection))
    await asyncio.wait([opening], timeout=PATIENCE_SECONDS)
    line = opening.result() if opening.done() else None
    return line.info if isinstance(line, Line) else None


async def _tools_of(caller: Caller, connection: Connection) -> list[Offered]:
    listed = await _listed(caller, connection)
    effects = await standing(caller, connection, listed)
    return [
        Offered(caller.endpoint.name(connection.name, name), connection, tool)
        for name, tool in listed.items()
        if effects[name] != "deny"
    ]


async def _listed(caller: Caller, connection: Connection) -> Mapping[str, ToolInfo]:
    if caller.endpoint.connection:
        return await catalog.tools(caller.rt, connection)
    try:
        return await catalog.tools(caller.rt, connection, patience=PATIENCE_SECONDS)
    except (Conflict, NotFound, UpstreamFailed):
        return {}
