"""Resources, prompts and completions. Each request is a call, under the same rules and records as a tool's."""

import asyncio
from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from mcp_types.jsonrpc import INVALID_PARAMS

from app.catalog.definitions import ToolInfo
from app.connections.models import Connection
from app.core import jsontext
from app.core.errors import Conflict, NotFound
from app.core.jsontext import Json
from app.gateway import calls, content, rpc, visible_tools
from app.gateway.request import APP_SCHEME, McpCaller, McpRequest
from app.upstream.messages import object_at

_MAX_PAGES = 50
_NO_RESOURCE_IN_OLDER_REVISIONS = -32002
_SUBSCRIBE = "resources/subscribe"


@dataclass(frozen=True)
class _ListKind:
    capability: str
    key: str
    name_key: str


LISTS = {
    "resources/list": _ListKind("resources", "resources", "uri"),
    "resources/templates/list": _ListKind("resources", "resourceTemplates", "uriTemplate"),
    "prompts/list": _ListKind("prompts", "prompts", "name"),
}


@dataclass(eq=False)
class _Listing:
    """What has been read of one connection's list."""

    connection: Connection
    cursor: Any = None
    """The server's cursor for its next page."""
    has_more: bool = False
    size: int = 0
    items: dict[str, Json] = field(default_factory=dict)


async def list_all(request: McpRequest) -> Json:
    caller, kind = request.caller, LISTS[request.method]
    rename = caller.endpoint.name if kind.name_key == "name" else caller.endpoint.uri
    connections = await visible_tools.endpoint_connections(caller)
    listed, cursor = await _gather_lists(caller, connections, request.method, rpc.read_cursor(request.params))
    items = [item | {kind.name_key: rename(each.name, item[kind.name_key])} for each, item in listed]
    return {kind.key: items} | rpc.next_cursor(cursor)


async def _gather_lists(
    caller: McpCaller, connections: list[Connection], method: str, start: rpc.Cursor | None
) -> tuple[list[tuple[Connection, Json]], rpc.Cursor | None]:
    """Reads one list from each connection, until the servers' pages add up to one of ours.

    A server that fails or is slow contributes the pages that it has sent.
    """
    first, cursor = start or ("", None)
    listings = [_Listing(each, cursor if each.name == first else None) for each in connections if each.name >= first]
    reads = [caller.services.tasks.spawn(_read_pages(caller, method, each, listings)) for each in listings]
    if reads:
        await asyncio.wait(reads, timeout=None if caller.endpoint.connection else visible_tools.SERVER_TIMEOUT_SECONDS)
    last = _drop_past_page(listings, caller.services.settings.max_page_bytes)
    found = [(each.connection, item) for each in listings for item in each.items.values()]
    if last < len(listings) and listings[last].has_more:
        return found, (listings[last].connection.name, listings[last].cursor)
    return found, (listings[last + 1].connection.name, None) if last + 1 < len(listings) else None


def _drop_past_page(listings: list[_Listing], max_bytes: int) -> int:
    """Empties the listings after the one that fills the page, and returns its index. If none does, their number."""
    last = bisect_left(list(accumulate(each.size for each in listings)), max_bytes)
    for each in listings[last + 1 :]:
        each.items.clear()
    return last


async def _is_allowed(caller: McpCaller, connection: Connection, method: str, capability: str) -> bool:
    """Whether the server has the capability, and the rules allow the method without an approval."""
    if (await visible_tools.rule_effects(caller, connection, [ToolInfo.reading(method)]))[method] != "allow":
        return False
    info = await visible_tools.server_info(caller, connection)
    return info is not None and capability in info.capabilities


async def _read_pages(caller: McpCaller, method: str, listing: _Listing, listings: list[_Listing]) -> None:
    kind, connection = LISTS[method], listing.connection
    if not await _is_allowed(caller, connection, method, kind.capability):
        return
    for _ in range(_MAX_PAGES):
        params = {} if listing.cursor is None else {"cursor": listing.cursor}
        try:
            page = (await calls.call_without_waiting(caller, connection, method, params)).result or {}
        except (Conflict, NotFound):  # It was disabled or deleted meanwhile.
            return
        for item in _dicts_in(page.get(kind.key)):
            if isinstance(item.get(kind.name_key), str):
                listing.items[item[kind.name_key]] = content.list_entry(item, kind.name_key)
        listing.size += len(jsontext.encode(page))
        listing.has_more = page.get("nextCursor") not in (None, listing.cursor)
        listing.cursor = page.get("nextCursor")
        last = _drop_past_page(listings, caller.services.settings.max_page_bytes)
        if not listing.has_more or listing in listings[last:]:
            return


async def read_resource(request: McpRequest) -> Json:
    uri = rpc.required_text(request.params, "uri")
    try:
        connection, own_uri = await _find_resource(request.caller, uri)
        call = await calls.call_and_wait(request, connection, ToolInfo.reading(request.method), {"uri": own_uri})
        result = calls.read_result(request, call)
    except rpc.RpcError as error:
        code, data = error.error["code"], object_at(error.error, "data")
        if code == _NO_RESOURCE_IN_OLDER_REVISIONS or (code == INVALID_PARAMS and "uri" in data):
            code = INVALID_PARAMS if request.is_modern else _NO_RESOURCE_IN_OLDER_REVISIONS
            raise rpc.RpcError(code, error.error["message"], data | {"uri": uri}) from None
        raise

    def renamed(part: Json) -> Json:
        part = content.resource_contents(part, own_uri)
        its = part["uri"]
        return part | {"uri": uri if its == own_uri else request.caller.endpoint.uri(connection.name, its)}

    return result | {"contents": [renamed(part) for part in _dicts_in(result.get("contents"))]}


async def get_prompt(request: McpRequest) -> Json:
    connection, name = await _find_prompt(request.caller, rpc.required_text(request.params, "name"))
    params = {"name": name, "arguments": rpc.optional_object(request.params, "arguments")}
    call = await calls.call_and_wait(request, connection, ToolInfo.reading(request.method), params)
    result = calls.read_result(request, call)
    messages = _dicts_in(result.get("messages"))
    return result | {
        "messages": [m | {"content": calls.forwarded_block(request, call, m.get("content"))} for m in messages]
    }


async def complete(request: McpRequest) -> Json:
    caller, ref = request.caller, rpc.optional_object(request.params, "ref")
    key, find = ("name", _find_prompt) if ref.get("type") == "ref/prompt" else ("uri", _find_resource)
    connection, own = await find(caller, rpc.required_text(ref, key))
    if not await _is_allowed(caller, connection, request.method, "completions"):
        return {"completion": {"values": []}}
    params = {name: request.params[name] for name in ("argument", "context") if name in request.params}
    call = await calls.call_without_waiting(caller, connection, request.method, params | {"ref": ref | {key: own}})
    return calls.read_result(request, call)


async def subscribe(request: McpRequest) -> Json:
    if request.channel is None:
        raise rpc.bad_params("Watching a resource needs a session. Send the Mcp-Session-Id that `initialize` gave.")
    uri = rpc.required_text(request.params, "uri")
    if not await subscribe_upstream(request.caller, uri):
        raise rpc.bad_params("That resource cannot be watched: its server sends no updates, or a rule forbids it.")
    await request.channel.watch(uri, wanted=True)
    return {}


async def unsubscribe(request: McpRequest) -> Json:
    """The server is not told, since the user's other clients share its session."""
    if request.channel:
        await request.channel.watch(rpc.required_text(request.params, "uri"), wanted=False)
    return {}


async def subscribe_upstream(caller: McpCaller, uri: str) -> bool:
    try:
        connection, own_uri = await _find_resource(caller, uri)
    except rpc.RpcError:
        return False
    info = await visible_tools.server_info(caller, connection)
    if info is None or not object_at(info.capabilities, "resources").get("subscribe"):
        return False
    if not await _is_allowed(caller, connection, _SUBSCRIBE, "resources"):
        return False
    return (await calls.call_without_waiting(caller, connection, _SUBSCRIBE, {"uri": own_uri})).status == "succeeded"


async def _find_resource(caller: McpCaller, uri: str) -> tuple[Connection, str]:
    name, own_uri = caller.endpoint.split_uri(uri)
    if name is not None and (connection := await visible_tools.connection_named(caller, name)):
        return connection, own_uri
    # A URI with no prefix, as a server's result or app may quote one, works only if it can mean just one connection.
    if name is None:
        connections = await visible_tools.usable_connections(caller)
        if len(connections) > 1 and uri.startswith(APP_SCHEME):
            connections = await visible_tools.connections_with_page(caller, uri)
        if len(connections) == 1:
            return connections[0], own_uri
    raise rpc.RpcError(INVALID_PARAMS, "Resource not found. Use a URI from resources/list.", {"uri": uri})


async def _find_prompt(caller: McpCaller, name: str) -> tuple[Connection, str]:
    connections = await visible_tools.endpoint_connections(caller)
    if caller.endpoint.connection:
        return connections[0], name
    for connection in connections:
        if caller.endpoint.name(connection.name, own_name := name.removeprefix(f"{connection.name}__")) == name:
            return connection, own_name
    cursor = None
    for _ in range(_MAX_PAGES):
        listed, cursor = await _gather_lists(caller, connections, "prompts/list", cursor)
        for connection, prompt in listed:
            if caller.endpoint.name(connection.name, prompt["name"]) == name:
                return connection, prompt["name"]
        if cursor is None:
            break
    raise rpc.bad_params(f"Unknown prompt: {name[:200]}. List the prompts again.")


def _dicts_in(items: Any) -> list[Json]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
