"""Streamable HTTP, in both protocol generations."""

import asyncio
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass

import httpx2
from mcp.shared.inbound import (
    NAME_BEARING_METHODS,
    encode_header_value,
    find_invalid_x_mcp_header,
    mcp_param_headers,
    x_mcp_header_map,
)
from mcp_types import PROTOCOL_VERSION_META_KEY
from mcp_types.jsonrpc import UNSUPPORTED_PROTOCOL_VERSION

from app.core.outbound import ReplyTooLarge
from app.upstream.call import Call
from app.upstream.exchange import Challenged, Json, Lost, NotSent, Outcome, Refused, Request, SendAgain
from app.upstream.messages import decode, encode, object_at, too_large
from app.upstream.wires.base import Backoff
from app.upstream.wires.http import DISCONNECTED, EVENT_STREAM, HttpWire, media_type, read_body, short_body

_POST_HEADERS = {"accept": f"application/json, {EVENT_STREAM}", "content-type": "application/json"}
_HANDSHAKE = ("initialize", "server/discover")
_ENDED_EARLY = Lost("disconnected", "The server ended its stream without a reply.")
_MOST_FAILED_RESUMES = 3


@dataclass
class _Position:
    """How far a stream was read, and how long the server asked us to wait before coming back to it."""

    event_id: str | None = None
    retry_seconds: float = 0.5


class StreamableWire(HttpWire):
    name = "http"
    _session_id: str | None = None

    async def deliver(self, call: Call) -> None:
        method = call.request.method
        headers = _POST_HEADERS | (_modern_headers(call.version, call.request) if call.version else self._headers())
        in_session = "mcp-session-id" in headers
        response = await self.fetch("POST", self.url, headers, call.body, call=call, in_session=in_session)
        if not isinstance(response, httpx2.Response):
            changed = method not in _HANDSHAKE and isinstance(response, Refused) and _changed_generation(call, response)
            call.settle(SendAgain("The server now speaks another protocol revision.") if changed else response)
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

    async def post(self, message: Json) -> Outcome | None:
        response = await self.fetch("POST", self.url, _POST_HEADERS | self._headers(), encode(message))
        if not isinstance(response, httpx2.Response):
            return response
        await short_body(response)
        return None

    async def listen(self, *, for_changes: bool) -> None:
        if self._session_id or for_changes:
            # A server may put a call's question on this stream, and drop the question if the stream is not there yet.
            tried = asyncio.Event()
            self.spawn(self._hold_standing_stream(tried))
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await tried.wait()

    async def release(self) -> None:
        if self._session_id:
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    if isinstance(response := await self.fetch("DELETE", self.url, self._headers()), httpx2.Response):
                        await short_body(response)

    def _headers(self) -> dict[str, str]:
        known = {"mcp-protocol-version": self.handshake_version, "mcp-session-id": self._session_id}
        return {name: value for name, value in known.items() if value}

    async def _read_json(self, response: httpx2.Response, call: Call) -> None:
        for message in decode(await read_body(response, self.max_reply_bytes)):
            self.inbox.receive(message, call)
        if not call.outcome.done():
            what = "a web page" if "html" in media_type(response) else f"HTTP {response.status_code} and no MCP reply"
            call.settle(Lost("bad_reply", f"The server answered with {what}."))

    async def _follow_stream(self, response: httpx2.Response, call: Call) -> None:
        """Asks for the rest of a stream that ended early, where the server allows it. That sends nothing again."""
        position, failures = _Position(), 0
        await self._read_stream(response, position, call)
        while position.event_id and not (call.outcome.done() or call.version) and failures < _MOST_FAILED_RESUMES:
            await asyncio.sleep(position.retry_seconds)
            resumed = await self._get_stream(position)
            if isinstance(resumed, httpx2.Response):
                failures = 0
                await self._read_stream(resumed, position, call)
            elif isinstance(resumed, Refused):
                break
            else:
                failures += 1
        call.settle(_ENDED_EARLY)

    async def _hold_standing_stream(self, tried: asyncio.Event) -> None:
        position, backoff = _Position(), Backoff()
        while not self.ended:
            began = time.monotonic()
            response = await self._get_stream(position)
            tried.set()
            if isinstance(response, httpx2.Response):
                try:
                    await self._read_stream(response, position, None)
                except httpx2.SSEError:
                    position.event_id = None
            elif not isinstance(response, Lost | NotSent | Challenged):
                return  # The stream is optional, and this server has none.
            await backoff.wait(time.monotonic() - began, at_least=position.retry_seconds)

    async def _get_stream(self, position: _Position) -> httpx2.Response | Outcome:
        headers = self._headers() | {"accept": EVENT_STREAM}
        if position.event_id:
            headers["last-event-id"] = position.event_id
        response = await self.fetch("GET", self.url, headers)
        if isinstance(response, httpx2.Response) and media_type(response) != EVENT_STREAM:
            await response.aclose()
            return Refused(response.status_code, "The server answered with no stream.")
        return response

    async def _read_stream(self, response: httpx2.Response, position: _Position, call: Call | None) -> None:
        try:
            async with aclosing(response), self.events(response) as events:
                async for event in events:
                    if event.id and event.id.isascii() and event.id.isprintable():
                        position.event_id = event.id.strip()
                    if event.retry is not None:
                        position.retry_seconds = min(max(event.retry, 10), 3_600_000) / 1000
                    if event.event == "endpoint" and call is not None:
                        call.settle(Lost("bad_reply", "The server speaks the older HTTP+SSE transport."))
                        return
                    for message in decode(event.data):
                        self.inbox.receive(message, call)
        except httpx2.SSEError:
            raise
        except httpx2.RequestError:
            return  # A stream that broke is treated like one that ended.


def _modern_headers(version: str, request: Request) -> dict[str, str]:
    headers = {"mcp-protocol-version": version, "mcp-method": request.method}
    if isinstance(name := request.params.get(NAME_BEARING_METHODS.get(request.method, "")), str):
        headers["mcp-name"] = encode_header_value(name)
    mirrored = x_mcp_header_map(request.tool_schema)
    if mirrored and find_invalid_x_mcp_header(request.tool_schema) is None:
        arguments = mcp_param_headers(mirrored, object_at(request.params, "arguments"))
        headers |= {name.lower(): value for name, value in arguments.items()}
    return headers


def _changed_generation(call: Call, refusal: Refused) -> bool:
    """A deployment can change what the server speaks while our session is warm."""
    if refusal.code == UNSUPPORTED_PROTOCOL_VERSION:
        return True
    if call.version is None:
        return PROTOCOL_VERSION_META_KEY in refusal.message
    said = refusal.message.lower()
    is_generic = refusal.code in (400, -32000, -32600)
    return is_generic and any(sign in said for sign in ("session id", "protocol version", "not initialized"))
