"""The httpx2 transport that every guarded client shares."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing

import httpx2

from app.core.jsontext import LARGE_BYTES
from app.core.outbound.guard import Destination, literal_address
from app.core.outbound.http1 import HttpConnection, HttpConnectionPool, ProxyRefused, encode_request
from app.core.outbound.proxies import Proxy, authority
from app.core.outbound.tunnels import ProxyFailure

USER_AGENT = "Deputize"

_NO_REQUEST = httpx2.Request("GET", "/")
"""httpx2 attaches a response's request to its errors, and fails if there is none."""
_HUNG_UP = (httpx2.NetworkError, httpx2.RemoteProtocolError)
_COMPRESSED_STEP = 512
"""Bytes to decompress in one turn of the loop. They can grow a thousandfold."""


class ReplyTooLarge(httpx2.TransportError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The reply is larger than the limit of {limit:,} bytes.")


class RawResponse(httpx2.AsyncByteStream):
    """A response whose body is still to be read. Reading it to the end, or closing it, frees its connection."""

    def __init__(
        self, connection: HttpConnection, timeout: float | None, release: Callable[[HttpConnection], None]
    ) -> None:
        self.status_code = connection.status
        self.forwarder: Proxy | None = None
        """The proxy that was given the request in the clear, and so may have written this response itself."""
        self.raw_headers = raw = connection.headers
        self.headers = {name.decode("latin-1").lower(): value.decode(errors="replace") for name, value in raw}
        if len(self.headers) < len(raw):
            self.headers = dict(httpx2.Headers(raw).items())  # Joins the values of a repeated header.
        self._is_compressed = _is_compressed(self.headers.get("content-encoding", ""))
        self._connection: HttpConnection | None = connection
        self._timeout = timeout
        self._release = release

    def to_httpx(self, request: httpx2.Request = _NO_REQUEST) -> httpx2.Response:
        return httpx2.Response(self.status_code, headers=self.raw_headers, stream=self, request=request)

    def decompressed(self, on_chunk: Callable[[int], Awaitable[None]]) -> httpx2.Response:
        """`on_chunk` is given the size of each chunk, and no more is read until it returns."""
        return _decompressed(self.to_httpx(), on_chunk)

    def capped(self, limit: int | None) -> httpx2.Response:
        """Reading it raises `ReplyTooLarge` past `limit` bytes, once decompressed."""
        return _capped(self.to_httpx(), limit)

    async def read(self, limit: int, *, on_large: Callable[[], Awaitable[None]] | None = None) -> bytes:
        """The whole body, decompressed. Raises `ReplyTooLarge` past `limit` bytes.

        `on_large` is awaited before each further chunk of a large body.
        """
        parts, size = [], 0

        async def count(more: int) -> None:
            nonlocal size
            if (size := size + more) > limit:
                raise ReplyTooLarge(limit)
            if size > LARGE_BYTES and on_large:
                await on_large()

        try:
            if self._is_compressed:
                return await self.decompressed(count).aread()
            while self._connection and (data := await self._connection.read(self._timeout)):
                await count(len(data))
                parts.append(data)
            return b"".join(parts)
        finally:
            await self.aclose()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while self._connection and (data := await self._connection.read(self._timeout)):
                step = _COMPRESSED_STEP if self._is_compressed else len(data)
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


class GuardedTransport(httpx2.AsyncBaseTransport):
    """Closing it does nothing, since it outlives its clients.

    The request extension `max_reply_bytes` replaces the cap on a reply's size, and `None` lifts it.
    """

    def __init__(self, connections: HttpConnectionPool, max_reply_bytes: int | None) -> None:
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
        raw = await self._exchange(destination, encoded, extensions.get("timeout", {}))
        return _capped(raw.to_httpx(request), extensions.get("max_reply_bytes", self._max_reply_bytes))

    async def send(
        self,
        method: str,
        url: httpx2.URL,
        headers: Mapping[str, str],
        body: bytes = b"",
        *,
        connect_timeout: float,
        read_timeout: float | None = None,
        on_send: Callable[[], None] | None = None,
        is_safe: bool = False,
    ) -> RawResponse:
        """A request without httpx2's request and response objects, which would double the cost of an MCP call.

        Header names must be in lower case. `on_send` is called just before the first byte is written.
        `is_safe` says that the request changes nothing, so that it may be repeated as a GET is.
        """
        destination = self.destination_of(url)
        lines = [(b"host", url.netloc)]
        lines += [(name.encode(), value.encode()) for name, value in {"user-agent": USER_AGENT, **headers}.items()]
        if body:
            lines.append((b"content-length", b"%d" % len(body)))
        encoded = encode_request(method, url.raw_path, lines, body)
        timeouts = {"connect": connect_timeout, "read": read_timeout}
        return await self._exchange(destination, encoded, timeouts, on_send, is_safe=is_safe)

    async def _exchange(
        self,
        destination: Destination,
        request: bytes,
        timeouts: Mapping[str, float | None],
        on_send: Callable[[], None] | None = None,
        *,
        is_safe: bool = False,
    ) -> RawResponse:
        if forwarder := self._connections.dialer.forwarding_proxy(destination):
            request = _addressed_to(forwarder, destination, request)
        may_repeat = is_safe or request.startswith((b"GET ", b"HEAD "))
        while True:
            connection = await self._connections.acquire(destination, timeouts.get("connect"), forwarder)
            try:
                if on_send:
                    on_send()
                await connection.exchange(request, timeouts.get("read"))
                if forwarder and _is_proxy_challenge(connection):
                    raise ProxyRefused(str(ProxyFailure.of_status(forwarder, connection.status)))
                response = RawResponse(connection, timeouts.get("read"), self._connections.release)
            except BaseException as error:
                self._connections.release(connection)
                if isinstance(error, _HUNG_UP) and connection.was_closed_while_idle:
                    self._connections.close_idle(destination)  # They have been idle for longer still.
                    if may_repeat:
                        may_repeat = False
                        continue
                raise
            response.forwarder = forwarder
            return response


def _is_proxy_challenge(connection: HttpConnection) -> bool:
    """tinyproxy answers a wrong password with 401, which must not be taken for the server's refusal of a token."""
    is_tinyproxy = any(
        name.lower() == b"server" and value.startswith(b"tinyproxy") for name, value in connection.headers
    )
    return connection.status == 407 or (connection.status == 401 and is_tinyproxy)


def _addressed_to(proxy: Proxy, destination: Destination, request: bytes) -> bytes:
    """The request as an HTTP proxy takes it, with a whole URL."""
    line, _, rest = request.partition(b"\r\n")
    host = authority(str(literal_address(destination.name) or destination.name), destination.port).removesuffix(":80")
    return b"%b\r\n%b%b" % (line.replace(b" ", b" http://" + host.encode(), 1), proxy.authorization, rest)


def _is_compressed(content_encoding: str) -> bool:
    """Refuses nested compression: no cap sees the inner layers, so a few bytes could block the loop for hours."""
    if not content_encoding:
        return False
    layers = sum(coding.strip().lower() not in ("", "identity") for coding in content_encoding.split(","))
    if layers > 1:
        raise httpx2.RemoteProtocolError("the reply is compressed more than once")
    return layers == 1


class _CountedBody(httpx2.AsyncByteStream):
    def __init__(self, encoded: httpx2.Response, on_chunk: Callable[[int], Awaitable[None]]) -> None:
        self._encoded = encoded
        self._on_chunk = on_chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async with aclosing(self._encoded.aiter_bytes()) as chunks:
            async for chunk in chunks:
                await self._on_chunk(len(chunk))
                yield chunk

    async def aclose(self) -> None:
        await self._encoded.aclose()


def _decompressed(response: httpx2.Response, on_chunk: Callable[[int], Awaitable[None]]) -> httpx2.Response:
    """Decompresses here, in bounded steps, because a small body can expand to any size."""
    headers = response.headers.copy()
    if headers.pop("content-encoding", None):
        headers.pop("content-length", None)
    body = _CountedBody(response, on_chunk)
    return httpx2.Response(response.status_code, headers=headers, stream=body, request=response.request)


def _capped(response: httpx2.Response, limit: int | None) -> httpx2.Response:
    if limit is None:
        return response
    size = 0

    async def count(more: int) -> None:
        nonlocal size
        if (size := size + more) > limit:
            raise ReplyTooLarge(limit)

    return _decompressed(response, count)
