"""Resources, prompts and completions. Each request is a call, under the same rules and records as a tool's."""

from typing import Any

from mcp_types.jsonrpc import INVALID_PARAMS

from app.catalog.service import ToolInfo
from app.connections.models import Connection
from app.gateway import calling, lists, offer, results, rpc
from app.gateway.callers import Caller
from app.gateway.request import Request
from app.upstream.exchange import Json
from app.upstream.messages import object_at

_NO_RESOURCE_IN_OLDER_REVISIONS = -32002
_SUBSCRIBE = "resources/subscribe"


async def read_resource(request: Request) -> Json:
    uri = rpc.required_text(request.params, "uri")
    try:
        connection, own_uri = await _locate(request.caller, uri)
        call = await calling.call(request, connection, ToolInfo.reading(request.method), {"uri": own_uri})
        result = results.of_reading(request, call)
    except rpc.RpcError as error:
        code, data = error.error["code"], object_at(error.error, "data")
        if code == _NO_RESOURCE_IN_OLDER_REVISIONS or (code == INVALID_PARAMS and "uri" in data):
            code = INVALID_PARAMS if request.terms.is_modern else _NO_RESOURCE_IN_OLDER_REVISIONS
            raise rpc.RpcError(code, error.error["message"], data | {"uri": uri}) from None
        raise

    def renamed(part: Json) -> Json:
        its = part.get("uri", own_uri)
        return part | {"uri": uri if its == own_uri else request.caller.endpoint.uri(connection.name, its)}

    return result | {"contents": [renamed(part) for part in _objects(result.get("contents"))]}


async def get_prompt(request: Request) -> Json:
    connection, name = await _find_prompt(request.caller, rpc.required_text(request.params, "name"))
    params = {"name": name, "arguments": rpc.optional_object(request.params, "arguments")}
    call = await calling.call(request, connection, ToolInfo.reading(request.method), params)
    result = results.of_reading(request, call)
    messages = _objects(result.get("messages"))
    return result | {"messages": [m | {"content": results.block(request, call, m.get("content"))} for m in messages]}


async def complete(request: Request) -> Json:
    caller, ref = request.caller, rpc.optional_object(request.params, "ref")
    key, find = ("name", _find_prompt) if ref.get("type") == "ref/prompt" else ("uri", _locate)
    connection, own = await find(caller, rpc.required_text(ref, key))
    if not await lists.is_free(caller, connection, request.method, "completions"):
        return {"completion": {"values": []}}
    params = {name: request.params[name] for name in ("argument", "context") if name in request.params}
    call = await calling.glance(caller, connection, request.method, params | {"ref": ref | {key: own}})
    return results.of_reading(request, call)


async def subscribe(request: Request) -> Json:
    assert request.conversation is not None
    uri = rpc.required_text(request.params, "uri")
    if not await watch_upstream(request.caller, uri):
        raise rpc.bad_params("That resource cannot be watched: its server sends no updates, or a rule forbids it.")
    await request.conversation.watch(uri, wanted=True)
    return {}


async def unsubscribe(request: Request) -> Json:
    """The server is not told, since the user's other clients share its session."""
    assert request.conversation is not None
    await request.conversation.watch(rpc.required_text(request.params, "uri"), wanted=False)
    return {}


async def watch_upstream(caller: Caller, uri: str) -> bool:
    try:
        connection, own_uri = await _locate(caller, uri)
    except rpc.RpcError:
        return False
    info = await offer.server_info(caller, connection)
    if info is None or not object_at(info.capabilities, "resources").get("subscribe"):
        return False
    if not await lists.is_free(caller, connection, _SUBSCRIBE, "resources"):
        return False
    return (await calling.glance(caller, connection, _SUBSCRIBE, {"uri": own_uri})).status == "succeeded"


async def _locate(caller: Caller, uri: str) -> tuple[Connection, str]:
    name, own_uri = caller.endpoint.split_uri(uri)
    if name is not None and (connection := await offer.named(caller, name)):
        return connection, own_uri
    # A server's own URI, as quoted in one of its results, is sent to no server but the only one.
    if name is None and len(connections := await offer.usable(caller)) == 1:
        return connections[0], own_uri
    raise rpc.RpcError(INVALID_PARAMS, "Resource not found. Use a URI from resources/list.", {"uri": uri})


async def _find_prompt(caller: Caller, name: str) -> tuple[Connection, str]:
    connections = await offer.served(caller)
    if caller.endpoint.connection:
        return connections[0], name
    for connection in connections:
        if caller.endpoint.name(connection.name, own_name := name.removeprefix(f"{connection.name}__")) == name:
            return connection, own_name
    for connection, prompt in await lists.gather(caller, connections, "prompts/list"):
        if caller.endpoint.name(connection.name, prompt["name"]) == name:
            return connection, prompt["name"]
    raise rpc.bad_params(f"Unknown prompt: {name[:200]}. List the prompts again.")


def _objects(items: Any) -> list[Json]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
