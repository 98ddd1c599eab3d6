"""The connections and tools that a caller can see."""

import asyncio
from collections.abc import Iterable, Mapping

from msgspec import Struct

from app.agent import aliases
from app.calls import direct
from app.calls.access import Access
from app.catalog.definitions import ToolInfo
from app.connections import names
from app.connections import service as connections
from app.connections.client import UpstreamClient, open_client
from app.connections.credentials import why_blocked
from app.connections.models import Connection
from app.core.errors import Conflict, Invalid, NotFound, UpstreamFailed
from app.core.tasks import sliced
from app.gateway import apps
from app.gateway.request import Endpoint, McpCaller
from app.policy import service as policy
from app.policy.schemas import Effect
from app.upstream.messages import ServerInfo

SERVER_TIMEOUT_SECONDS = 4.0
"""How long a list of all connections waits for one slow server. Some clients give up after five."""
_AMBIGUOUS = "Several connections with apps have a tool `{}`: {}. Add the one that you mean to the client as /mcp/NAME."


class VisibleTool(Struct, frozen=True):
    name: str
    connection: Connection
    tool: ToolInfo


async def usable_connections(caller: McpCaller) -> list[Connection]:
    return [each for each in await connections.of_user(caller.services.db, caller.user_id) if caller.may_use(each)]


async def connection_named(caller: McpCaller, name: str) -> Connection | None:
    found = await connections.named(caller.services.db, caller.user_id, name)
    return found if found and caller.may_use(found) else None


async def endpoint_connections(caller: McpCaller) -> list[Connection]:
    """The connections of the caller's endpoint. Raises NotFound if it names one that the caller may not use."""
    if (name := caller.endpoint.connection) is None:
        return await usable_connections(caller)
    if connection := await connection_named(caller, name):
        return [connection]
    raise NotFound("unknown_connection", f"No connection `{name}` is open to this client. Check the URL.")


async def rule_effects(
    caller: McpCaller, connection: Connection, tools: Mapping[str, ToolInfo] | Iterable[ToolInfo]
) -> dict[str, Effect]:
    """Every tool of a blocked connection counts as denied."""
    access = await caller.services.access_cache.verified(caller.user_id)
    effects = await policy.effects_of(caller.services, access.rules, connection, tools)
    return dict.fromkeys(effects, "deny") if why_blocked(caller.services, access.rules.servers, connection) else effects


async def list_all(caller: McpCaller, *, for_apps: bool = False) -> list[VisibleTool]:
    """Only a client that shows apps knows to keep their tools from its model, so only `for_apps` lists those."""
    lists = await asyncio.gather(*(_tools_of(caller, connection) for connection in await endpoint_connections(caller)))
    return [visible for each in lists for visible in each if for_apps or not visible.tool.app_only]


async def find(caller: McpCaller, access: Access, name: str) -> VisibleTool | None:
    """Finds denied tools too, so that the attempt is denied and recorded."""
    endpoint = caller.endpoint
    prefix, _, own_name = (endpoint.connection, "", name) if endpoint.connection else name.partition("__")
    if own_name and (likely := access.connection_named(prefix)) and caller.may_use(likely):
        tool = await direct.find_tool(caller.services, access, likely, own_name)
        return VisibleTool(name, likely, tool) if tool else None
    # A name that was too long, or had other characters, has been shortened to an alias.
    for (connection_id, _), tool in access.tools.items():
        connection = access.connections[connection_id]
        if _is_called(endpoint, connection, tool, name) and caller.may_use(connection):
            return VisibleTool(name, connection, tool)
    access.require_verified()
    for connection in await endpoint_connections(caller):
        async for tool in sliced((await _listed(caller, connection)).values()):
            if _is_called(endpoint, connection, tool, name):
                return VisibleTool(name, connection, tool)
    return None


async def find_for_app(caller: McpCaller, access: Access, name: str) -> VisibleTool | None:
    """An app calls a tool by its server's own name for it, and the client does not say which app is calling."""
    # A name with `__` is another connection's, whose arguments must not go to an app when that tool has gone.
    if caller.endpoint.connection or "__" in name:
        return None
    access.require_verified()
    found = [
        VisibleTool(name, connection, tools[name]) for connection, tools, _ in await _with_apps(caller) if name in tools
    ]
    if len(found) > 1:
        raise Invalid(
            "ambiguous_tool", _AMBIGUOUS.format(name[:200], ", ".join(each.connection.name for each in found))
        )
    if not found or not apps.may_call(found[0].tool) or await _may_be_anothers_alias(caller, found[0]):
        return None
    return found[0]


async def _may_be_anothers_alias(caller: McpCaller, visible: VisibleTool) -> bool:
    """Checks the user's past connection names too. A real name such as `list_transactions` can look like an alias."""
    if not aliases.is_alias(visible.name):
        return False
    history = await caller.services.db.read(
        lambda session: names.history(caller.services.sealer, session, caller.user_id)
    )
    others = {held.name for held in history.held if held.connection_id != visible.connection.id}
    return any(aliases.may_be_safe_form(name, visible.name) for name in others - {visible.connection.name})


async def connections_with_page(caller: McpCaller, own_uri: str) -> list[Connection]:
    """Those whose tools name this `ui://` URI or, if none does, all that have an app."""
    with_apps = await _with_apps(caller)
    return [each for each, _, uris in with_apps if own_uri in uris] or [each for each, _, _ in with_apps]


async def _with_apps(caller: McpCaller) -> list[tuple[Connection, Mapping[str, ToolInfo], set[str]]]:
    """Each connection that has an app, with its stored tools and the URIs of its pages."""
    found = []
    for connection in await usable_connections(caller):
        stored = await caller.services.catalog.snapshots.read(connection.id)
        tools = stored.tools if stored else {}
        if uris := {uri for tool in tools.values() if tool.meta for uri in apps.page_uris(tool.meta)}:
            found.append((connection, tools, uris))
    return found


def _is_called(endpoint: Endpoint, connection: Connection, tool: ToolInfo, name: str) -> bool:
    """By the name that is listed, or by the longer one that runs use."""
    return name in (endpoint.tool_name(connection.name, tool.name), endpoint.name(connection.name, tool.name))


async def server_info(caller: McpCaller, connection: Connection) -> ServerInfo | None:
    """Opens the server's session if need be. A server that is slow to start goes on starting."""
    if connection.status != "connected":
        return None
    opening = caller.services.tasks.spawn(open_client(caller.services, connection, caller.user_id))
    await asyncio.wait([opening], timeout=SERVER_TIMEOUT_SECONDS)
    client = opening.result() if opening.done() else None
    return client.info if isinstance(client, UpstreamClient) else None


async def _tools_of(caller: McpCaller, connection: Connection) -> list[VisibleTool]:
    listed = await _listed(caller, connection)
    effects = await rule_effects(caller, connection, listed)
    return [
        VisibleTool(caller.endpoint.tool_name(connection.name, name), connection, tool)
        async for name, tool in sliced(listed.items())
        if effects[name] != "deny"
    ]


async def _listed(caller: McpCaller, connection: Connection) -> Mapping[str, ToolInfo]:
    if caller.endpoint.connection:
        return await caller.services.catalog.tools(connection)
    try:
        return await caller.services.catalog.tools(connection, timeout=SERVER_TIMEOUT_SECONDS)
    except (Conflict, NotFound, UpstreamFailed):
        return {}
