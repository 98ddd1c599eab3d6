"""The stateless MCP server: one request in, one reply out, in either generation."""

from collections.abc import Awaitable, Callable
from functools import cache
from importlib.metadata import version

import structlog
from mcp_types.jsonrpc import INTERNAL_ERROR, METHOD_NOT_FOUND
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from app.core.errors import DeputizeError
from app.gateway import listening, lists, offer, reading, searching, tools
from app.gateway.holding import InputNeeded
from app.gateway.request import Request
from app.gateway.rpc import RpcError
from app.gateway.switchboard import Switchboard
from app.upstream.exchange import Json

log = structlog.get_logger()

_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
}
_CACHEABLE = {"server/discover", "tools/list", "resources/read", *lists.LISTS}
_NOT_TO_BE_CACHED = {"ttlMs": 0, "cacheScope": "private"}


async def answer(request: Request) -> tuple[Json, int]:
    """The reply, and the status that HTTP gives it."""
    try:
        with request.rt.shared(Switchboard).serving(request):
            return {"jsonrpc": "2.0", "id": request.id, "result": await _result(request)}, 200
    except RpcError as refusal:
        error = refusal
    except DeputizeError as failure:
        error = RpcError.of(failure)
    except Exception:
        log.exception("gateway request failed", method=request.method)
        error = RpcError(INTERNAL_ERROR, "This is our fault. The service's log has more.")
    # To an older client, any other status means that the transport failed or its session is gone.
    return error.reply(request.id), error.status if request.terms.is_modern else 200


async def _result(request: Request) -> Json:
    handler = (_MODERN if request.terms.is_modern else _OLDER).get(request.method)
    if request.caller.endpoint.search:
        handler = _WITH_SEARCH.get(request.method, handler)
    if handler is None:
        raise RpcError(METHOD_NOT_FOUND, f"Method not found: {request.method[:200]}", status=404)
    if not request.terms.is_modern:
        return await handler(request)
    try:
        result = {"resultType": "complete"} | await handler(request)
    except InputNeeded as needed:
        return needed.result
    return result | _NOT_TO_BE_CACHED if request.method in _CACHEABLE else result


async def _initialize(request: Request) -> Json:
    return {"protocolVersion": request.terms.version, "serverInfo": _server_info(request)} | await _about(request)


async def _discover(request: Request) -> Json:
    meta = {"io.modelcontextprotocol/serverInfo": _server_info(request)}
    return {"supportedVersions": list(MODERN_PROTOCOL_VERSIONS), "_meta": meta} | await _about(request)


async def _about(request: Request) -> Json:
    caller, instructions = request.caller, None
    if caller.endpoint.connection:
        [connection] = await offer.served(caller)
        info = await offer.server_info(caller, connection)
        instructions = info and info.instructions
    return {"capabilities": _CAPABILITIES} | ({"instructions": instructions} if instructions else {})


async def _ping(request: Request) -> Json:
    return {}


def _server_info(request: Request) -> Json:
    return {"name": "deputize", "title": request.rt.settings.app_name, "version": _version()}


@cache
def _version() -> str:
    return version("deputize")


_Handlers = dict[str, Callable[[Request], Awaitable[Json]]]
_BOTH: _Handlers = {
    "tools/list": tools.list_all,
    "tools/call": tools.call,
    "resources/read": reading.read_resource,
    "prompts/get": reading.get_prompt,
    "completion/complete": reading.complete,
    **dict.fromkeys(lists.LISTS, lists.list_all),
}
_MODERN: _Handlers = {**_BOTH, "server/discover": _discover, "subscriptions/listen": listening.listen}
_OLDER: _Handlers = {
    **_BOTH,
    "initialize": _initialize,
    "ping": _ping,
    "resources/subscribe": reading.subscribe,
    "resources/unsubscribe": reading.unsubscribe,
}
_WITH_SEARCH: _Handlers = {"tools/list": searching.list_all, "tools/call": searching.call}
