"""What the two HTTP transports share: requests through the guard, redirects, and bounded reading."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import cast

import httpx2

from app.core.outbound import Blocked, ReplyTooLarge
from app.upstream.call import Call
from app.upstream.exchange import Lost, NotSent, Outcome, Target
from app.upstream.wires import statuses
from app.upstream.wires.base import Wire

EVENT_STREAM = "text/event-stream"
DISCONNECTED = Lost("disconnected", "The connection to the server broke before it replied.")

_MOST_REDIRECTS = 5
_SHORT_BODY_BYTES = 64 * 1024
_CONNECT_TIMEOUT = {"connect": 10}
_OURS_TO_SET = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "mcp-session-id")


def credentials(target: Target) -> dict[str, str]:
    return {name.lower(): value.strip() for name, value in target.headers.items() if name.lower() not in _OURS_TO_SET}


def media_type(response: httpx2.Response) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(response: httpx2.Response, limit: int) -> bytes:
    parts, size = [], 0
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            size += len(chunk)
            if size > limit:
                raise ReplyTooLarge(limit)
            parts.append(chunk)
    return b"".join(parts)


class HttpWire(Wire):
    url: httpx2.URL

    async def connect(self) -> Outcome | None:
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
        body: bytes | None = None,
        *,
        call: Call | None = None,
        in_session: bool = False,
    ) -> httpx2.Response | Outcome:
        """A 2xx response, which the caller must close, or what any other ending means."""
        target = call.target if call else self.target
        headers = credentials(target) | {"accept-encoding": "gzip, deflate", **headers}
        # We cap each message ourselves, since a stream may carry any number.
        extensions = {"timeout": _CONNECT_TIMEOUT, "max_reply_bytes": None, "on_send": call.sending if call else None}
        for _ in range(_MOST_REDIRECTS):
            request = httpx2.Request(method, url, headers=headers, content=body, extensions=extensions)
            try:
                response = await self.outbound.transport.handle_async_request(request)
            except Blocked as refusal:
                return NotSent("blocked", refusal.detail)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                return statuses.unreachable(url, str(error))
            except httpx2.TransportError:
                return DISCONNECTED
            status = response.status_code
            if status < 300:
                return response
            if call is not None and status in (307, 308):
                call.sent = False
            said = await short_body(response)
            if status >= 400:
                return statuses.classify(status, response.headers, said, target, in_session=in_session)
            location = statuses.redirect_location(url, response.headers)
            if status not in (307, 308) or location is None or not statuses.same_origin(url, location):
                may_write = call is not None and call.request.method == "tools/call"
                return statuses.unfollowed_redirect(status, url, location, may_write=may_write)
            if url is self.url:
                self.url = location
            url = location
        return NotSent("redirected", "The server redirects in a loop. Check the URL.")

    def events(self, response: httpx2.Response) -> aclosing[AsyncGenerator[httpx2.ServerSentEvent, None]]:
        """Raises `httpx2.SSEError` at an event that is too large."""
        source = httpx2.EventSource(response, max_event_size=self.max_reply_bytes)
        return aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent, None], aiter(source)))


async def short_body(response: httpx2.Response) -> bytes:
    """Reads and closes a response whose status has said what matters. A huge, broken or slow body is done without."""
    async with aclosing(response):
        with suppress(httpx2.RequestError, TimeoutError):
            async with asyncio.timeout(2):
                return await read_body(response, _SHORT_BODY_BYTES)
    return b""
