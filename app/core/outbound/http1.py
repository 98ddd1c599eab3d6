"""One HTTP/1.1 connection. llhttp reads the replies, for much less than httpcore2 and h11 cost."""

import asyncio
import re
import select
from collections.abc import Sequence
from typing import Any

import httptools
import httpx2

Headers = Sequence[tuple[bytes, bytes]]

_NAME = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FORBIDDEN_IN_VALUE = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_LARGEST_HEAD = 100 * 1024
_MOST_UNREAD = 256 * 1024


def encode_request(method: str, target: bytes, headers: Headers, body: bytes) -> bytes:
    """No error quotes a header, which may be a credential."""
    names, values = [method.encode(), *(name for name, _ in headers)], b"".join(value for _, value in headers)
    if not all(map(_NAME.fullmatch, names)) or _FORBIDDEN_IN_VALUE.search(values + target) or b" " in target:
        raise httpx2.LocalProtocolError("a header holds a character that HTTP forbids")
    return b"\r\n".join([b"%b %b HTTP/1.1" % (names[0], target), *map(b": ".join, headers), b"", body])


class Connection(asyncio.Protocol):
    """Carries one exchange at a time. The `on_` methods are the parser's."""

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
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # Small servers end lines so.
        self._transport.write(request)
        while not self.status:
            await self._wait(timeout)

    async def read(self, timeout: float | None) -> bytes:
        """What has come of the body. Empty at its end."""
        while not (self._chunks or self._is_complete):
            await self._wait(timeout)
        if self._unread > _MOST_UNREAD and not self._transport.is_closing():
            self._transport.resume_reading()
        data, self._chunks, self._unread = b"".join(self._chunks), [], 0
        return data

    @property
    def is_reusable(self) -> bool:
        is_settled = self._is_complete and self._keep_alive and not self._chunks
        return is_settled and not (self._transport.is_closing() or self._transport.get_write_buffer_size())

    def is_stale(self) -> bool:
        """Whether the server has hung up or spoken on this idle connection, even if the loop has yet to notice."""
        if not self.is_reusable:
            return True
        poll = select.poll()
        poll.register(self._transport.get_extra_info("socket").fileno(), select.POLLIN)
        return bool(poll.poll(0))

    def close(self) -> None:
        # HTTP frames its own messages, so there is no need to wait for the peer's TLS goodbye.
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
        # Counts all that has come since the last piece of a body, so trailers are bounded too.
        self._head_size = 0 if self._chunks else self._head_size + len(data)
        if self._head_size > _LARGEST_HEAD and not self._is_complete:
            return self._fail(httpx2.RemoteProtocolError("the reply's headers are too large"))
        if self._unread > _MOST_UNREAD:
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
        timer = None if timeout is None else loop.call_later(timeout, self._time_out)
        try:
            await self._waiter
        finally:
            if timer:
                timer.cancel()

    def _time_out(self) -> None:
        self._fail(httpx2.ReadTimeout("the server stopped answering"))

    def _fail(self, failure: httpx2.TransportError) -> None:
        """What has already come can still be read."""
        self._failure, self._parser = self._failure or failure, None
        self._transport.abort()
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
