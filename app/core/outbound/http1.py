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
from app.core.outbound.proxies import Proxy
from app.core.outbound.tunnels import ProxyFailure
from app.core.reply_timer import ReplyTimer

Headers = Sequence[tuple[bytes, bytes]]

_NAME = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FORBIDDEN_IN_VALUE = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_MAX_HEADER_BYTES = 100 * 1024
_MAX_UNREAD_BYTES = 256 * 1024
_MAX_IDLE_PER_DESTINATION = 64
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_INTERIM_STATUS = re.compile(rb"HTTP/1\.\d 1\d\d")


class ProxyRefused(httpx2.ConnectError):
    """The egress proxy carried nothing to the destination."""


def encode_request(method: str, target: bytes, headers: Headers, body: bytes) -> bytes:
    """No error quotes a header, which may be a credential."""
    names, values = zip((method.encode(), target), *headers, strict=True)
    has_valid_names = all(names) and _NAME.fullmatch(b"".join(names))
    if not has_valid_names or _FORBIDDEN_IN_VALUE.search(b"".join(values)) or b" " in target:
        raise httpx2.LocalProtocolError("a header holds a character that HTTP forbids")
    return b"\r\n".join([b"%b %b HTTP/1.1" % (names[0], target), *map(b": ".join, headers), b"", body])


def _repair_head(head: bytes) -> bytes:
    """Rewrites what llhttp refuses and other clients read. Lengths that disagree are left, to be refused again."""
    status, *lines = re.split(rb"\r?\n", re.sub(rb"\r?\n[ \t]+", b" ", head))
    fields = [(name.strip().lower(), value) for name, _, value in (line.partition(b":") for line in lines)]
    kept = [(name, _FORBIDDEN_IN_VALUE.sub(b" ", value)) for name, value in fields if _NAME.fullmatch(name)]
    framing = (b"transfer-encoding", b"content-length")
    codings, lengths = (
        dict.fromkeys(part.strip().lower() for name, value in kept if name == wanted for part in value.split(b","))
        for wanted in framing
    )
    kept = [(name, value) for name, value in kept if name not in framing]
    kept += [(framing[0], each) for each in codings] or [(framing[1], each) for each in lengths]
    # The connection is not used again, since the server may have meant the reply to end elsewhere.
    return b"\r\n".join([status, *map(b": ".join, kept), b"connection: close", b"", b""])


class HttpConnection(asyncio.Protocol):
    """Sends one request at a time. The parser calls the `on_` methods."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.is_reused = False
        self._parser: Any = None
        self._head = b""
        """What has come before the status is known, to be parsed again if it needs repair."""
        self._needs_repair = False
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
        self.status, self.headers, self._head, self._head_size, self._is_complete = 0, [], b"", 0, False
        if self._transport.is_closing():
            raise httpx2.WriteError("the connection is closed")
        self._is_head = request.startswith(b"HEAD ")
        self._start_parser()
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

    @property
    def was_closed_while_idle(self) -> bool:
        """Whether it looks so: it had been used before, and this request got not one byte."""
        return self.is_reused and not (self.status or self._head)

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
            self._parse(data)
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

    def _start_parser(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        # Some servers send a bare LF, or pad a chunk's size.
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True)

    def _parse(self, data: bytes) -> None:
        if not self.status:
            self._head += data
        if not self._needs_repair:
            try:
                self._parser.feed_data(data)
            except httptools.HttpParserError:
                if self.status or not self._head.startswith(b"HTTP/1."):
                    raise
                self._needs_repair = True
        while self._needs_repair and (end := _END_OF_HEAD.search(self._head, 0, _MAX_HEADER_BYTES)):
            head, rest = self._head[: end.start()], self._head[end.end() :]
            if _INTERIM_STATUS.match(head):
                self._head = rest
            else:
                self._needs_repair = False
                self._start_parser()
                self._parser.feed_data(_repair_head(head) + rest)
        if self.status:
            self._head = b""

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
        self.dialer = dialer
        self._keep_alive_seconds = keep_alive_seconds
        self._idle: dict[Destination, dict[HttpConnection, asyncio.TimerHandle]] = {}
        self._open: dict[HttpConnection, Destination | None] = {}
        """Each connection, and the destination that it may be used for again."""

    async def acquire(
        self, destination: Destination, timeout: float | None, forwarder: Proxy | None = None
    ) -> HttpConnection:
        while idle := self._idle.get(destination):
            connection = next(reversed(idle))
            self._remove_from_idle(connection)
            if not connection.is_stale():
                connection.is_reused = True
                return connection
            self._close(connection)
        # The certificate is checked against the name in the URL, whichever address was dialled.
        tls: dict[str, Any] = {"ssl": tls_context(), "server_hostname": destination.name} if destination.secure else {}
        try:
            async with asyncio.timeout(timeout):
                dialer = self.dialer
                socket = await (dialer.connect_to_proxy(forwarder) if forwarder else dialer.connect(destination))
                _, connection = await asyncio.get_running_loop().create_connection(HttpConnection, sock=socket, **tls)
        except ProxyFailure as error:
            raise ProxyRefused(str(error)) from None
        except OSError as error:
            failure = httpx2.ConnectTimeout if isinstance(error, TimeoutError) else httpx2.ConnectError
            raise failure(describe_connect_error(error)) from error
        # Some proxies close after each reply without saying so, and a write sent just then would end as `unknown`.
        self._open[connection] = None if forwarder else destination
        return connection

    def release(self, connection: HttpConnection) -> None:
        destination = self._open.get(connection)
        if destination and connection.is_reusable and len(self._idle.get(destination, ())) < _MAX_IDLE_PER_DESTINATION:
            expiry = asyncio.get_running_loop().call_later(self._keep_alive_seconds, self._close, connection)
            self._idle.setdefault(destination, {})[connection] = expiry
        else:
            self._close(connection)

    def close_idle(self, destination: Destination) -> None:
        for connection in list(self._idle.get(destination, ())):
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
