"""HTTP/1.1 connections, and the pool that reuses them.

llhttp parses the replies, for much less CPU than httpcore2 and h11 use. httpcore2's pool also scans every connection on
every request, and we hold many streams open. This pool sets no shared limit on busy connections, so a slow server takes
nothing from the others.
"""

import asyncio
import re
import select
from collections.abc import Sequence
from typing import Any

import httptools
import httpx2

from app.core.outbound.dialer import Dialer, describe_connect_error, tls_context
from app.core.outbound.guard import Destination
from app.core.reply_timer import ReplyTimer

Headers = Sequence[tuple[bytes, bytes]]

_NAME = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FORBIDDEN_IN_VALUE = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_MAX_HEADER_BYTES = 100 * 1024
_MAX_UNREAD_BYTES = 256 * 1024
_MAX_IDLE_PER_DESTINATION = 64


def encode_request(method: str, target: bytes, headers: Headers, body: bytes) -> bytes:
    """No error quotes a header, which may be a credential."""
    names, values = [method.encode(), *(name for name, _ in headers)], b"".join(value for _, value in headers)
    if not all(map(_NAME.fullmatch, names)) or _FORBIDDEN_IN_VALUE.search(values + target) or b" " in target:
        raise httpx2.LocalProtocolError("a header holds a character that HTTP forbids")
    return b"\r\n".join([b"%b %b HTTP/1.1" % (names[0], target), *map(b": ".join, headers), b"", body])


class HttpConnection(asyncio.Protocol):
    """Sends one request at a time. The parser calls the `on_` methods."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._parser: Any = None
        self._is_head = False
        self._head_size = 0
        self._chunks: list[bytes] = []
        self._unread = 0
        self._is_complete = True
        self._keep_alive = True
        self._failure: httpx2.TransportError | None = None
        self._waiter: asyncio.Future[None] | None = None

    async def exchange(self, request: bytes, timeout: float | None) -> None:
        """Returns once `status` and `headers` are known."""
        if self._transport.is_closing():
            raise httpx2.WriteError("the connection is closed")
        self.status, self.headers, self._head_size, self._is_complete = 0, [], 0, False
        self._is_head = request.startswith(b"HEAD ")
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # Some servers send a bare LF.
        self._transport.write(request)
        while not self.status:
            await self._wait(timeout)

    async def read(self, timeout: float | None) -> bytes:
        """The body bytes received so far, or empty at the end of the body."""
        while not (self._chunks or self._is_complete):
            await self._wait(timeout)
        if self._unread > _MAX_UNREAD_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()
        data, self._chunks, self._unread = b"".join(self._chunks), [], 0
        return data

    @property
    def is_reusable(self) -> bool:
        is_idle = self._is_complete and self._keep_alive and not self._chunks
        return is_idle and not (self._transport.is_closing() or self._transport.get_write_buffer_size())

    def is_stale(self) -> bool:
        """Whether the server has closed or written to this idle connection, even if the event loop has not seen it."""
        if not self.is_reusable:
            return True
        poll = select.poll()
        poll.register(self._transport.get_extra_info("socket").fileno(), select.POLLIN)
        return bool(poll.poll(0))

    def close(self) -> None:
        # HTTP frames its own messages, so there is no need to wait for the peer's TLS close_notify.
        self._fail(httpx2.ReadError("the connection is closed"))

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        if hasattr(transport, "set_read_buffer_limits"):
            # While paused, TLS goes on reading the socket, and drops what it holds if the server then hangs up.
            transport.set_read_buffer_limits(high=1, low=0)

    def data_received(self, data: bytes) -> None:
        if self._is_complete:
            return self.close()
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self._fail(httpx2.RemoteProtocolError("the reply is not valid HTTP"))
        # Counts all bytes since the last chunk of the body, so trailers are bounded too.
        self._head_size = 0 if self._chunks else self._head_size + len(data)
        if self._head_size > _MAX_HEADER_BYTES and not self._is_complete:
            return self._fail(httpx2.RemoteProtocolError("the reply's headers are too large"))
        if self._unread > _MAX_UNREAD_BYTES:
            self._transport.pause_reading()
        return self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        framing = {b"content-length", b"transfer-encoding"} & {name.lower() for name, _ in self.headers}
        if self.status and not (error or framing or self._failure):
            self._is_complete = True  # Such a body ends with its connection.
        cut_short = httpx2.RemoteProtocolError("the server hung up before its reply was complete")
        self._fail(httpx2.ReadError("the connection broke") if error else cut_short)

    def on_message_begin(self) -> None:
        if self._is_complete:
            raise ValueError("a reply that nobody asked for")
        self.headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self._is_complete = status, self._is_head
            self._keep_alive = self._parser.should_keep_alive() and not self._is_head

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)
        self._unread += len(body)

    def on_message_complete(self) -> None:
        self._is_complete = bool(self.status)

    async def _wait(self, timeout: float | None) -> None:
        if self._failure:
            raise self._failure
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        timer = None if timeout is None else ReplyTimer(timeout, self._time_out)
        try:
            await self._waiter
        finally:
            if timer:
                timer.cancel()

    def _time_out(self) -> None:
        self._fail(httpx2.ReadTimeout("the server stopped answering"))

    def _fail(self, failure: httpx2.TransportError) -> None:
        """Closes the connection. Bytes that were already received can still be read."""
        self._failure, self._parser = self._failure or failure, None
        self._transport.abort()
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class HttpConnectionPool:
    def __init__(self, dialer: Dialer, *, keep_alive_seconds: float) -> None:
        self._dialer = dialer
        self._keep_alive_seconds = keep_alive_seconds
        self._idle: dict[Destination, dict[HttpConnection, asyncio.TimerHandle]] = {}
        self._open: dict[HttpConnection, Destination] = {}

    async def acquire(self, destination: Destination, timeout: float | None) -> HttpConnection:
        while idle := self._idle.get(destination):
            connection = next(reversed(idle))
            self._remove_from_idle(connection)
            if not connection.is_stale():
                return connection
            self._close(connection)
        # The certificate is checked against the name in the URL, whichever address was dialled.
        tls: dict[str, Any] = {"ssl": tls_context(), "server_hostname": destination.name} if destination.secure else {}
        try:
            async with asyncio.timeout(timeout):
                socket = await self._dialer.connect(destination)
                _, connection = await asyncio.get_running_loop().create_connection(HttpConnection, sock=socket, **tls)
        except OSError as error:
            failure = httpx2.ConnectTimeout if isinstance(error, TimeoutError) else httpx2.ConnectError
            raise failure(describe_connect_error(error)) from error
        self._open[connection] = destination
        return connection

    def release(self, connection: HttpConnection) -> None:
        destination = self._open.get(connection)
        if destination and connection.is_reusable and len(self._idle.get(destination, ())) < _MAX_IDLE_PER_DESTINATION:
            expiry = asyncio.get_running_loop().call_later(self._keep_alive_seconds, self._close, connection)
            self._idle.setdefault(destination, {})[connection] = expiry
        else:
            self._close(connection)

    async def aclose(self) -> None:
        for connection in list(self._open):
            self._close(connection)
        await asyncio.sleep(0)  # Transports release their sockets on the loop's next turn.

    def _remove_from_idle(self, connection: HttpConnection) -> None:
        destination = self._open.get(connection)
        if destination and (expiry := self._idle.get(destination, {}).pop(connection, None)):
            expiry.cancel()
            if not self._idle[destination]:
                del self._idle[destination]

    def _close(self, connection: HttpConnection) -> None:
        self._remove_from_idle(connection)
        self._open.pop(connection, None)
        connection.close()
