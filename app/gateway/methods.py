"""Dispatches a request to the handler of its MCP method, and handles the handshake and the tool methods."""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cache, partial
from importlib.metadata import version

import structlog
from mcp.shared.inbound import validate_mcp_param_headers
from mcp_types.jsonrpc import INTERNAL_ERROR, METHOD_NOT_FOUND
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from app.agent.search import SearchEntry
from app.calls.access import Access
from app.catalog.definitions import ToolInfo
from app.catalog.search import best_names
from app.core import jsontext, tracing
from app.core.errors import Conflict, DeputizeError, Invalid
from app.core.jsontext import Json
from app.core.tasks import sliced
from app.gateway import calls, content, resources, rpc, subscriptions, tasks, tool_definitions, visible_tools
from app.gateway.request import McpRequest
from app.gateway.rpc import RpcError
from app.gateway.visible_tools import VisibleTool
from app.gateway.waiting import InputNeeded
from app.upstream import header_params
from app.upstream.messages import object_at
from app.upstream.session import APPS_EXTENSION, APPS_SETTINGS

log = structlog.get_logger()

_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "extensions": {APPS_EXTENSION: APPS_SETTINGS},
}
_CACHEABLE = {"server/discover", "tools/list", "resources/read", *resources.LISTS}
_NOT_TO_BE_CACHED = {"ttlMs": 0, "cacheScope": "private"}
_DEFAULT_SEARCH_LIMIT = 5
_SEARCH_SCHEMAS: dict[str, Json] = {
    "search_tools": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What you want to do, or a tool's name."},
            "limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": _DEFAULT_SEARCH_LIMIT},
        },
        "required": ["query"],
    },
    "call_tool": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "As search_tools gave it."},
            "arguments": {"type": "object", "description": "They must fit that tool's inputSchema."},
        },
        "required": ["name"],
    },
}


async def answer(request: McpRequest) -> tuple[Json, int]:
    """Returns the JSON-RPC reply and its HTTP status."""
    parent = object_at(request.params, "_meta").get("traceparent")
    if not tracing.is_traceparent(parent):
        return await _answer(request)
    with tracing.span("mcp_request", {}, parent=parent):
        return await _answer(request)


async def _answer(request: McpRequest) -> tuple[Json, int]:
    try:
        if request.channel is None:
            result = await _result(request)
        else:
            router, cancel = request.services.message_router, partial(request.abandon, cancelled=True)
            with router.cancellable(request.channel.id, request.id, cancel):
                result = await _result(request)
        return {"jsonrpc": "2.0", "id": request.id, "result": result}, 200
    except RpcError as refusal:
        error = refusal
    except DeputizeError as failure:
        error = RpcError.of(failure)
    except Exception:
        log.exception("gateway request failed", method=request.method)
        error = RpcError(INTERNAL_ERROR, "This is our fault. The service's log has more.")
    # To an older client, any other status means that the transport failed or its session is gone.
    return error.reply(request.id), error.status if request.is_modern else 200


async def _result(request: McpRequest) -> Json:
    handler = (_MODERN if request.is_modern else _OLDER).get(request.method)
    if request.caller.endpoint.search:
        handler = _WITH_SEARCH.get(request.method, handler)
    if handler is None:
        raise RpcError(METHOD_NOT_FOUND, f"Method not found: {request.method[:200]}", status=404)
    if not request.is_modern:
        return await handler(request)
    try:
        result = {"resultType": "complete"} | await handler(request)
    except InputNeeded as needed:
        return needed.result
    return result | _NOT_TO_BE_CACHED if request.method in _CACHEABLE else result


async def _initialize(request: McpRequest) -> Json:
    return {
        "protocolVersion": request.capabilities.version,
        "serverInfo": _server_info(request),
    } | await _capabilities_and_instructions(request)


async def _discover(request: McpRequest) -> Json:
    meta = {"io.modelcontextprotocol/serverInfo": _server_info(request)}
    return {"supportedVersions": list(MODERN_PROTOCOL_VERSIONS), "_meta": meta} | await _capabilities_and_instructions(
        request
    )


async def _capabilities_and_instructions(request: McpRequest) -> Json:
    caller, instructions = request.caller, None
    if caller.endpoint.connection:
        [connection] = await visible_tools.endpoint_connections(caller)
        info = await visible_tools.server_info(caller, connection)
        instructions = info and info.instructions
    capabilities = tasks.with_capability(request, _CAPABILITIES)
    return {"capabilities": capabilities} | ({"instructions": instructions} if instructions else {})


async def _ping(request: McpRequest) -> Json:
    return {}


def _server_info(request: McpRequest) -> Json:
    return {"name": "deputize", "title": request.services.settings.app_name, "version": _version()}


@cache
def _version() -> str:
    return version("deputize")


async def _list_tools(request: McpRequest) -> Json:
    listed = await visible_tools.list_all(request.caller, for_apps=request.capabilities.shows_apps)
    if cursor := rpc.read_cursor(request.params):
        listed = [visible for visible in listed if _position(visible) >= (cursor[0], str(cursor[1]))]
    definitions = [await tool_definitions.for_client(request, visible) async for visible in sliced(listed)]
    shown = list(jsontext.take_bytes(definitions, request.services.settings.max_page_bytes))
    return {"tools": shown} | rpc.next_cursor(_position(listed[len(shown)]) if len(shown) < len(listed) else None)


def _position(visible: VisibleTool) -> tuple[str, str]:
    return visible.connection.name, visible.tool.name


async def _call_tool(request: McpRequest) -> Json:
    name, arguments = rpc.required_text(request.params, "name"), rpc.optional_object(request.params, "arguments")

    async def attempt(access: Access) -> Json:
        visible = await visible_tools.find(request.caller, access, name)
        if (visible := visible or await visible_tools.find_for_app(request.caller, access, name)) is None:
            raise rpc.bad_params(f"Unknown tool: {name[:200]}. List the tools again.")
        headers = request.mirrored_headers
        if (
            headers is not None
            and (schema := await _header_params(request, access, visible.tool))
            and (mismatch := validate_mcp_param_headers(schema, arguments, headers))
        ):
            access.require_verified()
            raise rpc.RpcError.rejecting(mismatch)
        return await _call_found_tool(request, access, visible, arguments)

    return await request.services.access_cache.run(request.caller.user_id, attempt)


async def _header_params(request: McpRequest, access: Access, tool: ToolInfo) -> Json:
    """The parameters that a client mirrors into headers. Cached, since finding them walks the whole schema."""
    if (key := ("header_params", tool.digest, request.caller.endpoint.connection)) not in access.derived:
        is_marked = bool(header_params.by_path(tool.input_schema))
        listed = (await tool_definitions.schemas(request.caller, tool)).input if is_marked else {}
        access.derived[key] = header_params.only(listed)
    schema: Json = access.derived[key]
    return schema


async def _call_found_tool(request: McpRequest, access: Access, visible: VisibleTool, arguments: Json) -> Json:
    arguments = await tool_definitions.own_arguments(request.caller, access, visible.tool, arguments)
    try:
        call = await calls.call_and_wait(request, visible.connection, visible.tool, arguments, access)
    except (Invalid, Conflict) as error:
        return _refusal(request, error.detail)
    if request.wants_task and not (request.is_modern and call.finished_at):
        return await tasks.create(request, call)
    return calls.tool_result(request, call)


def _refusal(request: McpRequest, why: str) -> Json:
    """For a request that made no call. An older client that asked for a task can read only a task or an error."""
    if request.wants_task and not request.is_modern:
        raise rpc.bad_params(why)
    return calls.error_result(why)


async def _list_search_tools(request: McpRequest) -> Json:
    """`?tools=search`: two small tools in place of every definition, which keeps a client's prompt small."""
    counts = Counter(visible.connection.name for visible in await visible_tools.list_all(request.caller))
    index = ", ".join(f"{name} ({count})" for name, count in counts.items()) or "none yet"
    search = {
        "name": "search_tools",
        "description": f"Find tools, and get their definitions. The connections, with how many each has: {index}.",
        "annotations": {"readOnlyHint": True},
    }
    call = {"name": "call_tool", "description": "Call a tool that search_tools found."} | tasks.tool_fields(request)
    return {"tools": [tool | {"inputSchema": _SEARCH_SCHEMAS[str(tool["name"])]} for tool in (search, call)]}


async def _call_search_tool(request: McpRequest) -> Json:
    name, arguments = rpc.required_text(request.params, "name"), rpc.optional_object(request.params, "arguments")
    if name not in _SEARCH_SCHEMAS:
        return await _call_tool(request)
    if faults := await request.services.validator.problems(request.caller.user_id, _SEARCH_SCHEMAS[name], arguments):
        return _refusal(request, f"The arguments do not fit the tool's schema: {'; '.join(faults)}. Correct them.")
    if name == "search_tools":
        return await _search(request, arguments["query"], int(arguments.get("limit", _DEFAULT_SEARCH_LIMIT)))
    access = await request.services.access_cache.verified(request.caller.user_id)
    visible = await visible_tools.find(request.caller, access, arguments["name"])
    if visible is None or visible.tool.app_only:
        return _refusal(request, f"There is no tool `{arguments['name'][:200]}`. Find its name with search_tools.")
    return await _call_found_tool(request, access, visible, arguments.get("arguments", {}))


async def _search(request: McpRequest, query: str, limit: int) -> Json:
    visible = {each.name: each for each in await visible_tools.list_all(request.caller)}
    best = await best_names(
        request.services.processes, request.caller.user_id, map(_search_entry, visible.values()), query, limit
    )
    found = {"tools": [await tool_definitions.for_model(request, visible[name]) for name in best]}
    return {"content": [content.text_block(jsontext.dumps(found))], "structuredContent": found}


def _search_entry(visible: VisibleTool) -> SearchEntry:
    return SearchEntry(visible.name, visible.tool.description, list(object_at(visible.tool.input_schema, "properties")))


_Handlers = dict[str, Callable[[McpRequest], Awaitable[Json]]]
_BOTH: _Handlers = {
    "tools/list": _list_tools,
    "tools/call": _call_tool,
    "resources/read": resources.read_resource,
    "prompts/get": resources.get_prompt,
    "completion/complete": resources.complete,
    "tasks/get": tasks.get,
    "tasks/cancel": tasks.cancel,
    **dict.fromkeys(resources.LISTS, resources.list_all),
}
_MODERN: _Handlers = {
    **_BOTH,
    "server/discover": _discover,
    "subscriptions/listen": subscriptions.listen,
    "tasks/update": tasks.update,
}
_OLDER: _Handlers = {
    **_BOTH,
    "initialize": _initialize,
    "ping": _ping,
    "tasks/result": tasks.result,
    "tasks/list": tasks.list_all,
    "resources/subscribe": resources.subscribe,
    "resources/unsubscribe": resources.unsubscribe,
}
_WITH_SEARCH: _Handlers = {"tools/list": _list_search_tools, "tools/call": _call_search_tool}
