"""A minimal HTTP client. It must use little CPU, because it shares the machine with what it measures."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any, cast

import httptools

from bench.load import WrongReply


class _ClientProtocol(asyncio.Protocol):
    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._body: list[bytes] = []
        self._reply: asyncio.Future[tuple[int, bytes]] | None = None
        self.used_at = 0.0

    def send_request(self, request: bytes) -> asyncio.Future[tuple[int, bytes]]:
        self._body, self._reply = [], asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self._reply

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionResetError("The server hung up before it answered."))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result((self._parser.get_status_code(), b"".join(self._body)))


def parse(reply: bytes) -> Any:
    """Parses a JSON body. If an MCP server answered with an event stream, parses its last event."""
    try:
        return json.loads(reply if reply.startswith((b"{", b"[")) else reply.rpartition(b"data:")[2])
    except ValueError:
        raise WrongReply(f"A reply is not JSON: {reply[:500]!r}") from None


class BenchClient:
    """Sends requests to one loopback port, with one keep-alive connection for each concurrent request."""

    def __init__(self, port: int, headers: Mapping[str, str] | None = None) -> None:
        self.port, self._headers = port, dict(headers or {})
        self._header_lines = "".join(f"{name}: {value}\r\n" for name, value in self._headers.items())
        self._idle: list[_ClientProtocol] = []

    def with_headers(self, headers: Mapping[str, str]) -> "BenchClient":
        """A client that adds these headers, and shares this one's connections."""
        client = BenchClient(self.port, self._headers | dict(headers))
        client._idle = self._idle
        return client

    def on_port(self, port: int) -> "BenchClient":
        return BenchClient(port, self._headers)

    async def get(self, path: str) -> Any:
        return parse(await self.send("GET", path))

    async def post(self, path: str, body: Any) -> Any:
        return parse(await self.send("POST", path, json.dumps(body).encode()))

    async def send(self, method: str, path: str, body: bytes = b"") -> bytes:
        connection = await self._connection()
        try:
            status, reply = await connection.send_request(self.encode(method, path, body))
        except BaseException:
            connection.transport.abort()
            raise
        connection.used_at = asyncio.get_running_loop().time()
        self._idle.append(connection)
        if not 200 <= status < 300:
            raise WrongReply(f"{method} {path} answered {status}: {reply[:500].decode(errors='replace')}")
        return reply

    def encode(self, method: str, path: str, body: bytes = b"") -> bytes:
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\n{self._header_lines}"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.close()

    async def _connection(self) -> _ClientProtocol:
        loop = asyncio.get_running_loop()
        while self._idle:
            connection = self._idle.pop()
            # The server may be about to close a connection that has been idle for long.
            if not connection.transport.is_closing() and loop.time() - connection.used_at < 1:
                return connection
            connection.transport.close()
        return (await loop.create_connection(_ClientProtocol, "127.0.0.1", self.port))[1]
