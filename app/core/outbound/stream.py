"""A checked socket, in the shape that httpcore2 reads and writes."""

import asyncio
import select
import socket
from typing import Any

import httpcore2

from app.core.outbound.dialer import tls_context
from app.core.outbound.policy import Destination


class _Reader(asyncio.StreamReader):
    unread = 0

    def feed_data(self, data: Any) -> None:
        self.unread += len(data)
        super().feed_data(data)

    async def read(self, n: int = -1) -> bytes:
        data = await super().read(n)
        self.unread -= len(data)
        return data


class Stream(httpcore2.AsyncNetworkStream):
    def __init__(self, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, connection: socket.socket, destination: Destination) -> "Stream":
        """The certificate is checked against the name in the URL, whichever address was dialled."""
        tls: dict[str, Any] = {"ssl": tls_context(), "server_hostname": destination.name} if destination.secure else {}
        loop, reader = asyncio.get_running_loop(), _Reader()
        transport, protocol = await loop.create_connection(
            lambda: asyncio.StreamReaderProtocol(reader), sock=connection, **tls
        )
        return cls(reader, asyncio.StreamWriter(transport, protocol, reader, loop))

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            async with asyncio.timeout(timeout):
                return await self._reader.read(max_bytes)
        except TimeoutError as error:
            raise httpcore2.ReadTimeout("the server stopped answering") from error
        except OSError as error:
            raise httpcore2.ReadError("the connection broke") from error

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if not buffer:
            return
        if self._writer.is_closing():
            raise httpcore2.WriteError("the connection is closed")
        try:
            self._writer.write(buffer)
            async with asyncio.timeout(timeout):
                await self._writer.drain()
        except TimeoutError as error:
            raise httpcore2.WriteTimeout("the server stopped reading") from error
        except OSError as error:
            raise httpcore2.WriteError("the connection broke") from error

    def close(self) -> None:
        # HTTP frames its own messages, so there is no need to wait for the peer's TLS goodbye.
        self._writer.transport.abort()

    async def aclose(self) -> None:
        self.close()

    def is_stale(self) -> bool:
        """Whether the server has hung up or spoken on this idle connection, even if the loop has yet to notice."""
        if self._writer.is_closing() or self._reader.at_eof() or self._reader.unread:
            return True
        poll = select.poll()
        poll.register(self._writer.get_extra_info("socket").fileno(), select.POLLIN)
        return bool(poll.poll(0))
