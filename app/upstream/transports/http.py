"""Streamable HTTP, and what it shares with HTTP+SSE."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import cast

import httpx2
from mcp.shared.inbound import (
    NAME_BEARING_METHODS,
    encode_header_value,
    mcp_param_headers,
)
from mcp_types import PROTOCOL_VERSION_META_KEY
from mcp_types.jsonrpc import HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION

from app.core.jsontext import LARGE_BYTES, Json
from app.core.outbound import Blocked, Outbound, ProxyRefused, RawResponse, ReplyTooLarge
from app.upstream import header_params
from app.upstream.jsonrpc import encode
from app.upstream.large_replies import LargeReplies
from app.upstream.messages import (
    HANDSHAKE_METHODS,
    Challenged,
    HeaderMismatch,
    Lost,
    NotSent,
    Refused,
    RequestOutcome,
    SendAgain,
    SessionRef,
    UpstreamRequest,
    UpstreamTarget,
    object_at,
    too_large,
)
from app.upstream.transports import event_streams
from app.upstream.transports.base import Backoff, PendingRequest, Transport
from app.upstream.transports.cookies import SessionCookies
from app.upstream.transports.http_status import (
    LOST_SESSION,
    classify_status,
    credential_headers,
    is_from_api,
    maybe_from_proxy,
    media_type,
    quote_body,
    redirect_location,
    same_origin,
    unfollowed_redirect,
    unreachable,
)

EVENT_STREAM = "text/event-stream"
DISCONNECTED = Lost("disconnected", "The connection to the server broke before it replied.")

_MAX_REDIRECTS = 5
_SHORT_BODY_BYTES = 64 * 1024
_CONNECT_SECONDS = 10

_POST_HEADERS = {"accept": f"application/json, {EVENT_STREAM}", "content-type": "application/json"}
_ENDED_EARLY = Lost("disconnected", "The server ended its stream without a reply.")
_MAX_FAILED_RESUMES = 3
_LATE_REPLY_SECONDS = 10


class HttpTransport(Transport):
    url: httpx2.URL
    _cookies: SessionCookies | None = None

    async def connect(self) -> RequestOutcome | None:
        try:
            self.outbound.check_url(str(self.target.address))
        except Blocked as refusal:
            return NotSent("blocked", refusal.detail)
        self.url = httpx2.URL(str(self.target.address))
        return None

    async def fetch(
        self,
        method: str,
        url: httpx2.URL,
        headers: Mapping[str, str],
        body: bytes = b"",
        *,
        call: PendingRequest | None = None,
        in_session: bool = False,
    ) -> RawResponse | RequestOutcome:
        """Returns a 2xx response, which the caller must close, or else the outcome. Follows same-origin redirects."""
        target = call.target if call else self.target
        headers = credential_headers(target) | {"accept-encoding": "gzip, deflate", **headers}
        on_send = call.mark_sent if call else None
        is_safe = call is not None and call.request.method in HANDSHAKE_METHODS
        for _ in range(_MAX_REDIRECTS):
            cookie = self._cookies.header(url, headers.get("cookie", "")) if self._cookies else None
            sent = headers | {"cookie": cookie} if cookie else headers
            try:
                response = await self.outbound.transport.send(
                    method, url, sent, body, connect_timeout=_CONNECT_SECONDS, on_send=on_send, is_safe=is_safe
                )
            except Blocked as refusal:
                return NotSent("blocked", refusal.detail)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                return unreachable(url, str(error), by_proxy=isinstance(error, ProxyRefused))
            except httpx2.TransportError:
                return DISCONNECTED
            if "set-cookie" in response.headers:
                self._cookies = self._cookies or SessionCookies()
                self._cookies.store(url, response)
            status = response.status_code
            if status < 300:
                return response
            if call is not None and status in (307, 308):
                call.sent = False
            error_body = await read_short_body(response)
            if response.forwarder and (status == 403 or status >= 500) and not is_from_api(response):
                return maybe_from_proxy(status, response.forwarder.variable)
            if status >= 400:
                return classify_status(status, response.headers, error_body, target, in_session=in_session)
            location = redirect_location(url, response.headers)
            if status not in (307, 308) or location is None or not same_origin(url, location):
                may_write = call is not None and call.request.method == "tools/call"
                return unfollowed_redirect(status, url, location, may_write=may_write)
            if url is self.url:
                self.url = location
            url = location
        return NotSent("redirected", "The server redirects in a loop. Check the URL.")

    def events(
        self, response: RawResponse, on_chunk: Callable[[int], Awaitable[None]] | None = None
    ) -> aclosing[AsyncGenerator[httpx2.ServerSentEvent, None]]:
        """Raises `httpx2.SSEError` at an event that is too large."""
        body = response.decompressed(on_chunk) if on_chunk else response.to_httpx()
        source = httpx2.EventSource(event_streams.repaired(body), max_event_size=self.max_reply_bytes)
        return aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent, None], aiter(source)))


async def discard_body(response: RawResponse | RequestOutcome) -> RequestOutcome | None:
    """Takes the result of `fetch` for a message that has no reply. Returns the failure, if there was one."""
    if not isinstance(response, RawResponse):
        return response
    await read_short_body(response)
    return None


async def read_short_body(response: RawResponse) -> bytes:
    """Reads and closes a response whose body is optional. A huge, broken or slow body gives no bytes."""
    with suppress(httpx2.RequestError, TimeoutError):
        async with asyncio.timeout(2):
            return await response.read(_SHORT_BODY_BYTES)
    return b""


@dataclass
class _StreamPosition:
    """How far a stream was read, and how long the server asked us to wait before coming back to it."""

    event_id: str | None = None
    retry_seconds: float = 0.5


class StreamableHttpTransport(HttpTransport):
    name = "http"

    def __init__(self, outbound: Outbound, target: UpstreamTarget, replies: LargeReplies) -> None:
        super().__init__(outbound, target, replies)
        self._session_id: str | None = None
        self._is_listening = False
        self._is_resumed = False
        self._mirrored: dict[str, tuple[Json, dict[tuple[str, ...], str]]] = {}
        """By tool: its schema, and the arguments that it mirrors into headers. Saves walking it on every call."""

    async def deliver(self, call: PendingRequest) -> None:
        method = call.request.method
        if method == "initialize":
            self._session_id = None  # A refused handshake may have been given one.
        headers = _POST_HEADERS | (
            self._modern_headers(call.version, call.request) if call.version else self._headers()
        )
        in_session = "mcp-session-id" in headers
        response = await self.fetch("POST", self.url, headers, call.body, call=call, in_session=in_session)
        if not isinstance(response, RawResponse):
            if isinstance(response, Refused) and method not in HANDSHAKE_METHODS:
                if _changed_generation(call, response):
                    response = SendAgain("The server now speaks another protocol revision.")
                elif call.version and response.code == HEADER_MISMATCH:
                    response = HeaderMismatch(response.code, response.message, response.data)
            call.settle(response)
            return
        if method == "initialize":
            self._session_id = response.headers.get("mcp-session-id") or None
        try:
            if media_type(response) == EVENT_STREAM:
                await self._follow_stream(response, call)
            else:
                await self._read_json(response, call)
        except (ReplyTooLarge, httpx2.SSEError):
            call.settle(too_large(self.max_reply_bytes))
        except httpx2.RequestError:
            call.settle(DISCONNECTED)

    async def post(self, message: Json) -> RequestOutcome | None:
        return await discard_body(await self.fetch("POST", self.url, _POST_HEADERS | self._headers(), encode(message)))

    def describe(self, session: SessionRef) -> SessionRef:
        configured = credential_headers(self.target).get("cookie", "")
        cookie = self._cookies.header(self.url, configured).removeprefix(configured) if self._cookies else ""
        return replace(session, id=self._session_id, cookie=cookie.strip("; ") or None)

    def resume(self, session: SessionRef) -> None:
        """Call after `connect`, in place of a handshake."""
        self._session_id, self._is_resumed = session.id, True
        self.handshake_version = None if session.is_modern else session.version
        if session.cookie:
            self._cookies = SessionCookies()
            self._cookies.restore(self.url, session.cookie)

    def has_lost_session(self, outcome: RequestOutcome) -> bool:
        if isinstance(outcome, Refused):
            return bool(self._session_id and outcome.code != -32602 and LOST_SESSION.search(outcome.message[:200]))
        return bool(self._session_id and isinstance(outcome, Lost) and LOST_SESSION.search(outcome.reason))

    async def listen(self, *, for_changes: bool) -> None:
        if self._session_id or for_changes:
            # A server may put a call's question on this stream, and drop the question if the stream is not there yet.
            tried = asyncio.Event()
            self.spawn(self._keep_get_stream_open(tried))
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await tried.wait()

    async def disconnect(self) -> None:
        # Ending the session would end its tasks. A resumed one may have others that we do not know of.
        if self._session_id and not (self.server_tasks or self._is_resumed):
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await discard_body(await self.fetch("DELETE", self.url, self._headers()))

    def _headers(self) -> dict[str, str]:
        known = {"mcp-protocol-version": self.handshake_version, "mcp-session-id": self._session_id}
        return {name: value for name, value in known.items() if value}

    def _modern_headers(self, version: str, request: UpstreamRequest) -> dict[str, str]:
        headers = {"mcp-protocol-version": version, "mcp-method": request.method}
        named_by = "taskId" if request.session else NAME_BEARING_METHODS.get(request.method, "")
        if not isinstance(name := request.params.get(named_by), str):
            return headers
        headers["mcp-name"] = encode_header_value(name)
        if request.tool_schema and (mirrored := self._mirrored_arguments(name, request.tool_schema)):
            arguments = mcp_param_headers(mirrored, object_at(request.params, "arguments"))
            headers |= {header.lower(): value for header, value in arguments.items()}
        return headers

    def _mirrored_arguments(self, tool: str, schema: Json) -> dict[tuple[str, ...], str]:
        known_schema, mirrored = self._mirrored.get(tool, (None, {}))
        if known_schema is not schema:
            mirrored = header_params.by_path(schema)
            self._mirrored[tool] = schema, mirrored
        return mirrored

    async def _read_json(self, response: RawResponse, call: PendingRequest) -> None:
        body = await response.read(self.max_reply_bytes, on_large=call.make_room)
        await self.receive(body, call)
        if response.status_code == 202 and self._is_listening:
            # Some servers put the reply on their GET stream, as the older transport did.
            await asyncio.wait([call.outcome], timeout=min(_LATE_REPLY_SECONDS, call.request.timeout / 2))
        if not call.outcome.done():
            what = "a web page" if "html" in media_type(response) else f"HTTP {response.status_code} and no MCP reply"
            # A body that may be a result is not quoted, since it would not pass the operator's hooks.
            said = quote_body(response.headers, body, call.target) if call.request.method in HANDSHAKE_METHODS else "."
            call.settle(Lost("bad_reply", f"The server answered with {what}{said}"))

    async def _follow_stream(self, response: RawResponse, call: PendingRequest) -> None:
        """Reads the reply, and resumes a stream that ended early if the server allows it. Nothing is sent twice."""
        position, failures = _StreamPosition(), 0
        await self._read_stream(response, position, call)
        while position.event_id and not (call.outcome.done() or call.version) and failures < _MAX_FAILED_RESUMES:
            await asyncio.sleep(position.retry_seconds)
            resumed = await self._get_stream(position)
            if isinstance(resumed, RawResponse):
                failures = 0
                await self._read_stream(resumed, position, call)
            elif isinstance(resumed, Refused):
                break
            else:
                failures += 1
        call.settle(_ENDED_EARLY)

    async def _keep_get_stream_open(self, tried: asyncio.Event) -> None:
        position, backoff = _StreamPosition(), Backoff()
        while not self.ended:
            began = time.monotonic()
            response = await self._get_stream(position)
            tried.set()
            if isinstance(response, RawResponse):
                self._is_listening = True
                try:
                    await self._read_stream(response, position, None)
                except httpx2.SSEError:
                    position.event_id = None
                self._is_listening = False
            elif not isinstance(response, Lost | NotSent | Challenged):
                return  # The stream is optional, and this server has none.
            await backoff.wait(time.monotonic() - began, at_least=position.retry_seconds)

    async def _get_stream(self, position: _StreamPosition) -> RawResponse | RequestOutcome:
        headers = self._headers() | {"accept": EVENT_STREAM}
        if position.event_id:
            headers["last-event-id"] = position.event_id
        response = await self.fetch("GET", self.url, headers)
        if isinstance(response, RawResponse) and media_type(response) != EVENT_STREAM:
            await response.aclose()
            return Refused(response.status_code, "The server answered with no stream.")
        return response

    async def _read_stream(self, response: RawResponse, position: _StreamPosition, call: PendingRequest | None) -> None:
        unread = 0

        async def count(size: int) -> None:
            nonlocal unread
            if (unread := unread + size) > LARGE_BYTES and call is not None:
                await call.make_room()

        try:
            async with aclosing(response), self.events(response, count) as events:
                async for event in events:
                    if event.id and event.id.isascii() and event.id.isprintable():
                        position.event_id = event.id.strip()
                    if event.retry is not None:
                        position.retry_seconds = min(max(event.retry, 10), 3_600_000) / 1000
                    if event.event == "endpoint" and call is not None:
                        call.settle(Lost("bad_reply", "The server speaks the older HTTP+SSE transport."))
                        return
                    await self.receive(event.data, call)
                    unread = 0
                    if call is not None and call.request.slot and not call.outcome.done():
                        call.request.slot.release()  # That was not the reply, which may be long in coming.
        except httpx2.SSEError:
            raise
        except httpx2.RequestError:
            return  # A stream that broke is treated like one that ended.


def _changed_generation(call: PendingRequest, refusal: Refused) -> bool:
    """A deployment can change what the server speaks while our session is warm."""
    if refusal.code == UNSUPPORTED_PROTOCOL_VERSION:
        return True
    if call.version is None:
        return PROTOCOL_VERSION_META_KEY in refusal.message
    message = refusal.message.lower()
    is_generic = refusal.code in (400, -32000, -32600)
    return is_generic and any(sign in message for sign in ("session id", "protocol version", "not initialized"))
