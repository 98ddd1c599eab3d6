"""The httpx2 transport that every guarded client shares."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing

import httpx2

from app.core.outbound.connections import Connections
from app.core.outbound.http1 import Connection, encode_request
from app.core.outbound.policy import Destination

USER_AGENT = "Deputize"

_PACKED_STEP = 512
"""Bytes to unpack in one turn of the loop. They can grow a thousandfold."""


class ReplyTooLarge(httpx2.TransportError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The reply is larger than the limit of {limit:,} bytes.")


class GuardedTransport(httpx2.AsyncBaseTransport):
    """Closing it does nothing, since it outlives its clients. It reads two request extensions of our own:

    - `on_send` is called once a connection is ready, just before the first byte is written.
    - `max_reply_bytes` replaces the cap. `None` lifts it, for a reader that caps each event of a stream.
    """

    def __init__(self, connections: Connections, max_reply_bytes: int | None) -> None:
        self._connections = connections
        self._max_reply_bytes = max_reply_bytes

    def destination_of(self, url: httpx2.URL) -> Destination:
        return Destination.of(url)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        destination, extensions = self.destination_of(request.url), request.extensions
        if request.headers.get("user-agent", "python-httpx").startswith("python-httpx"):
            request.headers["user-agent"] = USER_AGENT
        body = await request.aread()
        if request.headers.pop("transfer-encoding", None) or body:
            request.headers["content-length"] = str(len(body))
        encoded = encode_request(request.method, request.url.raw_path, request.headers.raw, body)
        timeouts = extensions.get("timeout", {})
        connection = await self._connections.take(destination, timeouts.get("connect"))
        try:
            if on_send := extensions.get("on_send"):
                on_send()
            await connection.exchange(encoded, timeouts.get("read"))
            headers = httpx2.Headers(connection.headers)
            is_packed = _is_packed(headers)
        except BaseException:
            self._connections.give_back(connection)
            raise
        stream = _Body(connection, timeouts.get("read"), self._connections.give_back, is_packed=is_packed)
        response = httpx2.Response(connection.status, headers=headers, stream=stream, request=request)
        return _capped(response, extensions.get("max_reply_bytes", self._max_reply_bytes))


def _is_packed(headers: httpx2.Headers) -> bool:
    """Layers multiply, and no cap sees the inner ones, so a few bytes could hold the loop for hours."""
    codings = headers.get_list("content-encoding", split_commas=True)
    layers = sum(coding.lower() not in ("", "identity") for coding in codings)
    if layers > 1:
        raise httpx2.RemoteProtocolError("the reply is compressed more than once")
    return layers == 1


class _Body(httpx2.AsyncByteStream):
    def __init__(
        self, connection: Connection, timeout: float | None, release: Callable[[Connection], None], *, is_packed: bool
    ) -> None:
        self._connection: Connection | None = connection
        self._timeout = timeout
        self._release = release
        self._is_packed = is_packed

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while self._connection and (data := await self._connection.read(self._timeout)):
                step = _PACKED_STEP if self._is_packed else len(data)
                for start in range(0, len(data), step):
                    if start:
                        await asyncio.sleep(0)
                    yield data[start : start + step]
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            self._release(connection)


class _CappedBody(httpx2.AsyncByteStream):
    def __init__(self, encoded: httpx2.Response, limit: int) -> None:
        self._encoded = encoded
        self._limit = limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(self._encoded.aiter_bytes()) as chunks:
            async for chunk in chunks:
                size += len(chunk)
                if size > self._limit:
                    raise ReplyTooLarge(self._limit)
                yield chunk

    async def aclose(self) -> None:
        await self._encoded.aclose()


def _capped(response: httpx2.Response, limit: int | None) -> httpx2.Response:
    """Decompresses here, in bounded steps, because a small body can unpack to any size."""
    if limit is None:
        return response
    headers = response.headers.copy()
    if headers.pop("content-encoding", None):
        headers.pop("content-length", None)
    body = _CappedBody(response, limit)
    return httpx2.Response(response.status_code, headers=headers, stream=body, request=response.request)
