"""Streamable HTTP, for both generations on one URL."""

import asyncio
from typing import Any

from mcp.shared.inbound import find_duplicated_routing_header, unsupported_protocol_version_rejection
from mcp_types.jsonrpc import HEADER_MISMATCH, INVALID_REQUEST
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from app.core.errors import DeputizeError
from app.core.requests import read_body
from app.core.runtime import Runtime
from app.gateway import admission, methods, offer, posts, rpc, streams
from app.gateway.callers import Caller
from app.gateway.outbox import Outbox
from app.gateway.request import Request, Terms, is_modern
from app.gateway.responses import Responder
from app.gateway.rpc import RpcError
from app.gateway.sessions import Session
from app.gateway.switchboard import Switchboard
from app.upstream.exchange import Json

SESSION_HEADER = "mcp-session-id"

_WITH_BATCHES = "2025-03-26"
_LARGEST_BATCH = 100


async def serve(rt: Runtime, scope: Scope, receive: Receive, send: Send) -> None:
    out, message = Responder(receive, send), None
    try:
        caller = await admission.admit(rt, scope)
        if scope["method"] == "POST":
            limit = rt.settings.max_body_bytes
            body = await read_body(caller.headers, receive, limit=limit, setting="DEPUTIZE_MAX_BODY_BYTES")
            message = rpc.parse(body, rt.settings.max_json_depth)
            await _post(caller, message, out)
        else:
            await _get_or_delete(caller, scope["method"], out)
    except RpcError as error:
        await out.whole(error.status, rpc.encode(error.reply(rpc.id_of(message))))
    except DeputizeError as error:
        await admission.turn_away(rt, scope, out, error, rpc.id_of(message))


async def _post(caller: Caller, message: Any, out: Responder) -> None:
    headers = caller.headers
    takes_json, takes_stream = _accepts(headers, "application/json"), _accepts(headers, "text/event-stream")
    if not (takes_json or takes_stream):
        raise RpcError(INVALID_REQUEST, "Accept application/json, text/event-stream or both.", status=406)
    if isinstance(message, list):
        return await _batch(caller, message, out)
    rpc.check(message)
    is_handshake = message.get("method") == "initialize" and rpc.is_request(message) and not is_modern(message)
    session = None
    if is_handshake:
        terms = Terms.of_handshake(message)
        await offer.served(caller)
        session = await Session.begin(caller, terms)
        out.headers[SESSION_HEADER] = session.id
    elif is_modern(message) or _names_a_later_revision(headers):
        if not rpc.is_request(message):
            return await _take_modern_notification(headers, out)
        if repeated := find_duplicated_routing_header(headers.items()):
            raise RpcError(HEADER_MISMATCH, f"The {repeated} header appears more than once.", status=400)
        terms = Terms.of_modern(message, headers)
    else:
        session = await _session(caller)
        terms = session.terms
        if not rpc.is_request(message):
            caller.rt.shared(Switchboard).take(session.id, message)
            return await out.whole(202)
    outbox = Outbox()
    request = Request(
        caller, message, terms, session, outbox.tell if takes_stream else None, None if session else headers
    )
    # As with curl, a client that names no stream gets JSON however long it takes, unless only a stream will do.
    if "text/event-stream" not in headers.get("accept", "") and takes_json and request.method != "subscriptions/listen":
        request.tell = None
    return await posts.reply(request, outbox, out, takes_json=takes_json)


async def _take_modern_notification(headers: Headers, out: Responder) -> None:
    if rejection := unsupported_protocol_version_rejection(headers.get("mcp-protocol-version", "")):
        raise RpcError.rejecting(rejection)
    await out.whole(202)


async def _batch(caller: Caller, messages: list[Any], out: Responder) -> None:
    session = await _session(caller) if SESSION_HEADER in caller.headers else None
    if session is None or session.terms.version != _WITH_BATCHES or not 0 < len(messages) <= _LARGEST_BATCH:
        raise rpc.malformed(f"Send one message. Only {_WITH_BATCHES} has batches, of at most {_LARGEST_BATCH}.")
    checked: list[Json] = [rpc.check(message) for message in messages]
    for _ in checked[1:]:
        await admission.count(caller)
    for message in checked:
        if not rpc.is_request(message):
            caller.rt.shared(Switchboard).take(session.id, message)
    requests = [Request(caller, message, session.terms, session) for message in checked if rpc.is_request(message)]
    answers = [answer for answer, _ in await asyncio.gather(*map(methods.answer, requests))]
    await (out.whole(200, rpc.encode(answers)) if answers else out.whole(202))


async def _get_or_delete(caller: Caller, method: str, out: Responder) -> None:
    if method not in ("GET", "DELETE") or SESSION_HEADER not in caller.headers:
        out.headers["allow"] = "GET, POST, DELETE"
        raise RpcError(INVALID_REQUEST, "Use POST. GET and DELETE are for a session, by Mcp-Session-Id.", status=405)
    session = await _session(caller)
    if method == "DELETE":
        await session.end()
        await out.whole(204)
    elif _accepts(caller.headers, "text/event-stream"):
        await streams.serve(caller, session, out)
    else:
        raise RpcError(INVALID_REQUEST, "This needs `Accept: text/event-stream`.", status=406)


async def _session(caller: Caller) -> Session:
    if (id := caller.headers.get(SESSION_HEADER)) is None:
        raise rpc.malformed("Send `initialize` first, and its Mcp-Session-Id from then on. Or speak 2026-07-28.")
    return await Session.find(caller, id)


def _names_a_later_revision(headers: Headers) -> bool:
    return headers.get("mcp-protocol-version", _WITH_BATCHES) not in HANDSHAKE_PROTOCOL_VERSIONS


def _accepts(headers: Headers, media_type: str) -> bool:
    listed = {entry.partition(";")[0].strip() for entry in headers.get("accept", "*/*").lower().split(",")}
    return not listed.isdisjoint((media_type, "*/*", f"{media_type.partition('/')[0]}/*"))
