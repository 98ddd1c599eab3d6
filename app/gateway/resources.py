"""Resources, prompts and completions. Each request is a call, under the same rules and records as a tool's."""

import asyncio
from dataclasses import dataclass
from typing import Any

from mcp_types.jsonrpc import INVALID_PARAMS

from app.catalog.definitions import ToolInfo
from app.connections.models import Connection
from app.core.errors import Conflict, NotFound
from app.core.jsontext import Json
from app.gateway import calls, rpc, visible_tools
from app.gateway.request import McpCaller, McpRequest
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


async def list_all(request: McpRequest) -> Json:
    caller, kind = request.caller, LISTS[request.method]
    rename = caller.endpoint.name if kind.name_key == "name" else caller.endpoint.uri
    listed = await _gather_lists(caller, await visible_tools.endpoint_connections(caller), request.method)
    return {kind.key: [item | {kind.name_key: rename(each.name, item[kind.name_key])} for each, item in listed]}


async def _gather_lists(caller: McpCaller, connections: list[Connection], method: str) -> list[tuple[Connection, Json]]:
    """Reads one list from each connection. A server that fails or is slow contributes the pages that it has sent."""
    found: list[dict[str, Json]] = [{} for _ in connections]
    reads = [
        caller.services.tasks.spawn(_read_pages(caller, each, method, items))
        for each, items in zip(connections, found, strict=True)
    ]
    if reads:
        await asyncio.wait(reads, timeout=None if caller.endpoint.connection else visible_tools.SERVER_TIMEOUT_SECONDS)
    return [(each, item) for each, items in zip(connections, found, strict=True) for item in items.values()]


async def _is_allowed(caller: McpCaller, connection: Connection, method: str, capability: str) -> bool:
    """Whether the server has the capability, and the rules allow the method without an approval."""
    if (await visible_tools.rule_effects(caller, connection, [ToolInfo.reading(method)]))[method] != "allow":
        return False
    info = await visible_tools.server_info(caller, connection)
    return info is not None and capability in info.capabilities


async def _read_pages(caller: McpCaller, connection: Connection, method: str, items: dict[str, Json]) -> None:
    kind, params = LISTS[method], Json()
    if not await _is_allowed(caller, connection, method, kind.capability):
        return
    for _ in range(_MAX_PAGES):
        try:
            page = (await calls.call_without_waiting(caller, connection, method, params)).result or {}
        except (Conflict, NotFound):  # It was disabled or deleted meanwhile.
            return
        for item in page[kind.key] if isinstance(page.get(kind.key), list) else ():
            if isinstance(item, dict) and isinstance(item.get(kind.name_key), str):
                items[item[kind.name_key]] = item
        if page.get("nextCursor") in (None, params.get("cursor")):
            return
        params = {"cursor": page["nextCursor"]}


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
        its = part.get("uri", own_uri)
        return part | {"uri": uri if its == own_uri else request.caller.endpoint.uri(connection.name, its)}

    return result | {"contents": [renamed(part) for part in _dicts_in(result.get("contents"))]}


async def get_prompt(request: McpRequest) -> Json:
    connection, name = await _find_prompt(request.caller, rpc.required_text(request.params, "name"))
    params = {"name": name, "arguments": rpc.optional_object(request.params, "arguments")}
    call = await calls.call_and_wait(request, connection, ToolInfo.reading(request.method), params)
    result = calls.read_result(request, call)
    messages = _dicts_in(result.get("messages"))
    return result | {
        "messages": [m | {"content": calls.rewrite_link(request, call, m.get("content"))} for m in messages]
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
    assert request.channel is not None
    uri = rpc.required_text(request.params, "uri")
    if not await subscribe_upstream(request.caller, uri):
        raise rpc.bad_params("That resource cannot be watched: its server sends no updates, or a rule forbids it.")
    await request.channel.watch(uri, wanted=True)
    return {}


async def unsubscribe(request: McpRequest) -> Json:
    """The server is not told, since the user's other clients share its session."""
    assert request.channel is not None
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
    # A URI with no prefix, as a server's result may quote one, works only when there is a single connection.
    if name is None and len(connections := await visible_tools.usable_connections(caller)) == 1:
        return connections[0], own_uri
    raise rpc.RpcError(INVALID_PARAMS, "Resource not found. Use a URI from resources/list.", {"uri": uri})


async def _find_prompt(caller: McpCaller, name: str) -> tuple[Connection, str]:
    connections = await visible_tools.endpoint_connections(caller)
    if caller.endpoint.connection:
        return connections[0], name
    for connection in connections:
        if caller.endpoint.name(connection.name, own_name := name.removeprefix(f"{connection.name}__")) == name:
            return connection, own_name
    for connection, prompt in await _gather_lists(caller, connections, "prompts/list"):
        if caller.endpoint.name(connection.name, prompt["name"]) == name:
            return connection, prompt["name"]
    raise rpc.bad_params(f"Unknown prompt: {name[:200]}. List the prompts again.")


def _dicts_in(items: Any) -> list[Json]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
