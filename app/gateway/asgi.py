"""The gateway's ASGI entry point, and the Streamable HTTP transport for modern and older clients."""

import asyncio
from functools import lru_cache, partial
from typing import Any

from mcp.shared.inbound import find_duplicated_routing_header, unsupported_protocol_version_rejection
from mcp_types.jsonrpc import HEADER_MISMATCH, INVALID_REQUEST
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from app.auth.open_requests import OpenRequest
from app.core import jsontext
from app.core.errors import DeputizeError
from app.core.jsontext import Json
from app.core.requests import read_body
from app.gateway import methods, responses, rpc, sessions, visible_tools, websocket
from app.gateway.deps import GatewayServices
from app.gateway.oauth import routes
from app.gateway.request import ClientCapabilities, McpCaller, McpRequest, admit, allowed_origins, is_modern
from app.gateway.responses import Responder
from app.gateway.rpc import Outbox, RpcError
from app.gateway.sessions import McpSession, ReplyStream

_SESSION_HEADER = "mcp-session-id"
_VERSION_HEADER = "mcp-protocol-version"
_STREAM_AFTER_SECONDS = 2.0
_BATCH_VERSION = "2025-03-26"
_MAX_BATCH = 100
_UNSET = {"", "null", "undefined", "None"}
_USE_POST = (
    "Use POST: the transport is Streamable HTTP, often called `http`, and not `sse`. "
    "GET and DELETE are for a session, by Mcp-Session-Id."
)


def wrap(services: GatewayServices, api: ASGIApp) -> ASGIApp:
    """Serves the gateway's paths, and passes every other request to `api`."""
    oauth = routes.create_app(services)
    with_cors = CORSMiddleware(
        partial(_serve_http, services),
        allow_origin_regex=allowed_origins(services.settings),
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],
        expose_headers=["Mcp-Session-Id", "WWW-Authenticate", "Retry-After"],
    )

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path == "/mcp" or path.startswith("/mcp/"):
            if scope["type"] != "http":
                await websocket.serve(services, scope, receive, send)
            elif b"origin" in dict(scope["headers"]):
                await with_cors(scope, receive, send)
            else:
                await _serve_http(services, scope, receive, send)
        elif scope["type"] == "http" and path.startswith(routes.PATHS):
            await oauth(scope, receive, send)
        else:
            await api(scope, receive, send)

    return dispatch


async def _serve_http(services: GatewayServices, scope: Scope, receive: Receive, send: Send) -> None:
    out, message = Responder(receive, send), None
    try:
        caller = await admit(services, scope)
        with services.open_requests.open(caller.principal, scope) as opened:
            out = Responder(receive, opened.sending(send))
            if scope["method"] == "POST":
                limit, setting = services.settings.max_body_bytes, "DEPUTIZE_MAX_BODY_BYTES"
                body = await read_body(caller.headers, receive, limit=limit, setting=setting, share=opened)
                message = await rpc.parse(services.settings, body, opened)
                await _post(caller, message, out, opened)
            else:
                opened.mark_as_stream()
                await _get_or_delete(caller, scope["method"], out)
    except RpcError as error:
        await out.send_whole(error.status, jsontext.encode(error.reply(rpc.id_of(message))))
    except DeputizeError as error:
        await responses.send_refusal(services.settings, scope, out, error, rpc.id_of(message))


async def _post(caller: McpCaller, message: Any, out: Responder, opened: OpenRequest) -> None:
    headers = caller.headers
    accept = headers.get("accept") or "*/*"
    accepts_json, accepts_stream = _accepts(accept, "application/json"), _accepts(accept, "text/event-stream")
    if not (accepts_json or accepts_stream):
        raise RpcError(INVALID_REQUEST, "Accept application/json, text/event-stream or both.", status=406)
    if isinstance(message, list):
        return await _batch(caller, message, out)
    rpc.check(message)
    is_handshake = message.get("method") == "initialize" and rpc.is_request(message) and not is_modern(message)
    session = None
    if is_handshake:
        capabilities = ClientCapabilities.from_handshake(message)
        await visible_tools.endpoint_connections(caller)
        session = await McpSession.begin(caller, capabilities)
        out.headers[_SESSION_HEADER] = session.id
    elif is_modern(message) or _has_modern_version_header(headers):
        if not rpc.is_request(message):
            return await _accept_modern_notification(headers, out)
        if repeated := find_duplicated_routing_header(headers.items()):
            raise RpcError(HEADER_MISMATCH, f"The {repeated} header appears more than once.", status=400)
        capabilities = ClientCapabilities.from_request(message, headers)
    else:
        session, capabilities = await _older_client(caller)
        if not rpc.is_request(message):
            if session:
                caller.services.message_router.route(session.id, message)
            return await out.send_whole(202)
    mirrored_headers = headers if capabilities.is_modern else None
    request = McpRequest(caller, message, capabilities, session, mirrored_headers=mirrored_headers)
    # A client that does not name streams, such as curl, gets JSON however long it takes, unless only a stream will do.
    prefers_json = accepts_json and "text/event-stream" not in accept and request.method != "subscriptions/listen"
    if request.method == "subscriptions/listen":
        opened.mark_as_stream()
    reply = _Reply(request, out, opened, may_stream=accepts_stream and not prefers_json)
    return await reply.send(accepts_json=accepts_json)


class _Reply:
    """Answers a POST as JSON if the reply is quick and nothing precedes it, and otherwise as an event stream."""

    def __init__(self, request: McpRequest, out: Responder, opened: OpenRequest, *, may_stream: bool) -> None:
        self._request, self._out, self._opened, self._may_stream = request, out, opened, may_stream
        self._stream = ReplyStream(request, out)
        self._outbox: Outbox | None = None
        self._writer: asyncio.Task[None] | None = None
        if may_stream:
            request.notify = lambda message: self._start_stream().notify(message)

    async def send(self, *, accepts_json: bool) -> None:
        request, out, loop = self._request, self._out, asyncio.get_running_loop()
        timer = loop.call_later(_STREAM_AFTER_SECONDS, self._start_stream) if self._may_stream else None
        # Watch from the start: if the client leaves during a write, however quick, its repeat must find that call.
        watcher = out.watch_for_disconnect(lambda: request.abandon(cancelled=False))
        try:
            reply, status = await methods.answer(request)
            if self._outbox and self._writer:
                self._outbox.put_nowait(None)
                await self._writer
        finally:
            request.notify = None  # Progress that comes late must not start a stream.
            for pending in (timer, watcher, self._writer):
                if pending:
                    pending.cancel()
            if self._outbox and out.stream:
                self._outbox.close()
                out.stream.close()
                out.stream = None  # The reply's bytes count as those of any other reply.
        if out.has_begun or (status == 200 and not accepts_json):
            await self._stream.send(jsontext.encode(reply), is_last=True)
            await out.end_stream()
        else:
            body = jsontext.encode(reply)
            if request.method != "tools/call":
                self._opened.require_room_for_reply(len(body))
            await out.send_whole(status, body)

    def _start_stream(self) -> Outbox:
        if self._outbox is None:
            # Any slow reply comes here, so it is not counted. A held call and a `listen` count themselves.
            self._out.stream = self._request.services.streams.open(self._request.caller.user_id, counted=False)
            self._outbox = Outbox(self._out.stream)
            self._writer = asyncio.create_task(self._write(self._outbox))
        return self._outbox

    async def _write(self, outbox: Outbox) -> None:
        if outbox.empty():
            await self._stream.keep_alive()
        with self._request.services.streams.keeping_alive(lambda: outbox.put_nowait(b"")):
            while (data := await outbox.next()) is not None:
                await (self._stream.send(data) if data else self._out.keep_alive())


async def _accept_modern_notification(headers: Headers, out: Responder) -> None:
    if rejection := unsupported_protocol_version_rejection(_single(headers, _VERSION_HEADER) or ""):
        raise RpcError.rejecting(rejection)
    await out.send_whole(202)


async def _batch(caller: McpCaller, messages: list[Any], out: Responder) -> None:
    session, capabilities = await _older_client(caller)
    if capabilities.version != _BATCH_VERSION or not 0 < len(messages) <= _MAX_BATCH:
        raise rpc.malformed(f"Send one message. Only {_BATCH_VERSION} has batches, of at most {_MAX_BATCH}.")
    checked: list[Json] = [rpc.check(message) for message in messages]
    for _ in checked[1:]:
        await caller.count_request()
    for message in checked:
        if session and not rpc.is_request(message):
            caller.services.message_router.route(session.id, message)
    requests = [McpRequest(caller, message, capabilities, session) for message in checked if rpc.is_request(message)]
    answers = [answer for answer, _ in await asyncio.gather(*map(methods.answer, requests))]
    await (out.send_whole(200, jsontext.encode(answers)) if answers else out.send_whole(202))


async def _get_or_delete(caller: McpCaller, method: str, out: Responder) -> None:
    if method not in ("GET", "DELETE") or not (id := _single(caller.headers, _SESSION_HEADER)):
        out.headers["allow"] = "GET, POST, DELETE"
        raise RpcError(INVALID_REQUEST, _USE_POST, status=405)
    session = await McpSession.find(caller, id)
    if method == "DELETE":
        await session.end()
        await out.send_whole(204)
    elif _accepts(caller.headers.get("accept", "*/*"), "text/event-stream"):
        await sessions.serve_get(caller, session, out)
    else:
        raise RpcError(INVALID_REQUEST, "This needs `Accept: text/event-stream`.", status=406)


async def _older_client(caller: McpCaller) -> tuple[McpSession | None, ClientCapabilities]:
    """A client that does not send its session's id back is served without a session, and with no capabilities."""
    if id := _single(caller.headers, _SESSION_HEADER):
        session = await McpSession.find(caller, id)
        return session, session.capabilities
    return None, ClientCapabilities(_single(caller.headers, _VERSION_HEADER) or _BATCH_VERSION)


def _has_modern_version_header(headers: Headers) -> bool:
    version = _single(headers, _VERSION_HEADER)
    if version in MODERN_PROTOCOL_VERSIONS:  # In a session, some clients send their newest in place of the agreed one.
        return _single(headers, _SESSION_HEADER) is None
    return version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS


def _single(headers: Headers, name: str) -> str | None:
    """A header's value. One that was set twice arrives as `a, a`, and an unset variable as a word such as `null`."""
    value = headers.get(name, "")
    if "," in value and len(distinct := {part.strip() for part in value.split(",")}) == 1:
        value = distinct.pop()
    return None if value in _UNSET else value


@lru_cache(maxsize=64)
def _accepts(accept: str, media_type: str) -> bool:
    listed = {entry.partition(";")[0].strip() for entry in accept.lower().split(",")}
    return not listed.isdisjoint((media_type, "*/*", f"{media_type.partition('/')[0]}/*"))
