"""Opens a tunnel through an egress proxy, with HTTP CONNECT or SOCKS5.

Nothing that a proxy says is quoted but its status, since its pages may repeat our credentials.
"""

import asyncio
import re
import socket
import ssl
from contextlib import suppress
from typing import Self

from app.core.outbound.proxies import Proxy, authority

_MAX_REPLY_BYTES = 64 * 1024
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_SOCKS_REPLIES = {
    2: "does not allow this destination",
    3: "could not reach the destination's network",
    4: "could not reach or resolve the destination",
    5: "could not reach the destination, which refused the connection",
    6: "could not reach the destination in time",
}

_relays: set[asyncio.Task[None]] = set()


class ProxyFailure(OSError):
    """The proxy carried nothing to the destination."""

    def __init__(self, proxy: Proxy, what: str) -> None:
        super().__init__(f"the egress proxy in {proxy.variable} {what}")

    @classmethod
    def of_credentials(cls, proxy: Proxy, evidence: str = "") -> Self:
        what = "did not accept its user name and password" if proxy.username else "wants a user name and password"
        return cls(proxy, what + evidence)

    @classmethod
    def of_status(cls, proxy: Proxy, status: int) -> Self:
        if status in (401, 407):
            return cls.of_credentials(proxy, f" (HTTP {status})")
        what = "could not reach the destination" if status >= 500 else "does not allow this destination"
        return cls(proxy, f"{what} (HTTP {status})")


async def http_connect(proxy: Proxy, connection: socket.socket, host: str, port: int) -> None:
    """Turns a connection to the proxy into a tunnel. The destination never speaks first, so nothing is read past."""
    loop, target, reply = asyncio.get_running_loop(), authority(host, port).encode(), b""
    with suppress(OSError):
        await loop.sock_sendall(
            connection,
            b"CONNECT %b HTTP/1.1\r\nHost: %b\r\nUser-Agent: Deputize\r\n%b\r\n"
            % (target, target, proxy.authorization),
        )
        while not _END_OF_HEAD.search(reply) and len(reply) < _MAX_REPLY_BYTES:
            if not (data := await loop.sock_recv(connection, 4096)):
                break
            reply += data
    status = _STATUS.match(reply)
    if status and not status[1].startswith(b"2"):
        raise ProxyFailure.of_status(proxy, int(status[1]))
    if not (status and _END_OF_HEAD.search(reply)):
        raise ProxyFailure(proxy, "hung up, or did not answer as an HTTP proxy")


async def socks_connect(proxy: Proxy, host: str, port: int) -> socket.socket:
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio import Proxy as SocksClient

    client = SocksClient(ProxyType.SOCKS5, proxy.host, proxy.port, proxy.username, proxy.password, rdns=True)
    try:
        connection: socket.socket = await client.connect(host, port)
    except OSError:
        raise ProxyFailure(proxy, "could not be reached") from None
    except (ProxyError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or "auth" in str(error).lower():
            raise ProxyFailure.of_credentials(proxy) from None
        what = _SOCKS_REPLIES.get(error.error_code or 0, "refused, or did not answer as a SOCKS5 proxy")
        raise ProxyFailure(proxy, what) from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return connection


async def behind_tls(connection: socket.socket, context: ssl.SSLContext, name: str) -> socket.socket:
    """A plain socket whose bytes travel over TLS on `connection`, for an https:// proxy.

    The destination's own TLS goes inside, and both our HTTP connections and websockets need a socket for that.
    """
    remote = await asyncio.open_connection(sock=connection, ssl=context, server_hostname=name)
    ours, relayed = socket.socketpair()
    ours.setblocking(False)

    async def relay() -> None:
        try:
            local = await asyncio.open_connection(sock=relayed)
            await asyncio.gather(_copy(remote[0], local[1]), _copy(local[0], remote[1]))
        finally:
            remote[1].transport.abort()

    _relays.add(task := asyncio.create_task(relay()))
    task.add_done_callback(_relays.discard)
    return ours


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        # uvloop raises RuntimeError for a write to a closed transport.
        with suppress(OSError, RuntimeError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
    finally:
        writer.close()
