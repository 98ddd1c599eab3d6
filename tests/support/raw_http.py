"""A client that sends and reads only as much as a test tells it to."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit


def head(method, path, headers=None, length=None):
    fields = {"host": "test"} | (headers or {}) | ({} if length is None else {"content-length": length})
    return "".join([f"{method} {path} HTTP/1.1\r\n", *(f"{n}: {v}\r\n" for n, v in fields.items()), "\r\n"]).encode()


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def code(self):
        problem = json.loads(self.body)
        return problem["error"]["data"]["code"] if "jsonrpc" in problem else problem["code"]


class RawConnection:
    def __init__(self, sock):
        self._socket, self._pending = sock, b""

    async def send(self, data):
        await asyncio.get_running_loop().sock_sendall(self._socket, data)

    async def read_head(self):
        while b"\r\n\r\n" not in self._pending:
            assert await self._receive(), "The server closed the connection with no reply."
        text, _, self._pending = self._pending.partition(b"\r\n\r\n")
        line, *fields = text.decode().split("\r\n")
        return Reply(int(line.split()[1]), dict(field.split(": ", 1) for field in fields), b"")

    async def reply(self):
        reply = await self.read_head()
        length = int(reply.headers.get("content-length", 0))
        while len(self._pending) < length:
            assert await self._receive(), "The server closed the connection in mid-reply."
        reply.body, self._pending = self._pending[:length], self._pending[length:]
        return reply

    async def read_to_end(self):
        with suppress(ConnectionResetError):
            while await self._receive():
                pass
        return self._pending

    async def _receive(self):
        async with asyncio.timeout(60):
            data = await asyncio.get_running_loop().sock_recv(self._socket, 1 << 20)
        self._pending += data
        return data


@asynccontextmanager
async def raw_connection(url, data=b""):
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)  # Or the system would take a large reply whole.
        sock.setblocking(False)
        await asyncio.get_running_loop().sock_connect(sock, ("127.0.0.1", urlsplit(url).port))
        connection = RawConnection(sock)
        await connection.send(data)
        yield connection
