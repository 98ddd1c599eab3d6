"""Keeps HTTP connections for reuse.

httpcore2's own pool scans every connection on every request, and we hold many streams open. Here only idle
connections are tracked, and busy ones have no shared limit, so a slow server takes nothing from the others.
"""

import asyncio
from typing import Any

import httpx2

from app.core.outbound.dialer import Dialer, tls_context, why_unreachable
from app.core.outbound.http1 import Connection
from app.core.outbound.policy import Destination

_IDLE_PER_DESTINATION = 64


class Connections:
    def __init__(self, dialer: Dialer, *, keep_alive_seconds: float) -> None:
        self._dialer = dialer
        self._keep_alive_seconds = keep_alive_seconds
        self._idle: dict[Destination, dict[Connection, asyncio.TimerHandle]] = {}
        self._open: dict[Connection, Destination] = {}

    async def take(self, destination: Destination, timeout: float | None) -> Connection:
        while idle := self._idle.get(destination):
            connection = next(reversed(idle))
            self._wake(connection)
            if not connection.is_stale():
                return connection
            self._close(connection)
        # The certificate is checked against the name in the URL, whichever address was dialled.
        tls: dict[str, Any] = {"ssl": tls_context(), "server_hostname": destination.name} if destination.secure else {}
        try:
            async with asyncio.timeout(timeout):
                socket = await self._dialer.connect(destination)
                _, connection = await asyncio.get_running_loop().create_connection(Connection, sock=socket, **tls)
        except OSError as error:
            failure = httpx2.ConnectTimeout if isinstance(error, TimeoutError) else httpx2.ConnectError
            raise failure(why_unreachable(error)) from error
        self._open[connection] = destination
        return connection

    def give_back(self, connection: Connection) -> None:
        destination = self._open.get(connection)
        if destination and connection.is_reusable and len(self._idle.get(destination, ())) < _IDLE_PER_DESTINATION:
            expiry = asyncio.get_running_loop().call_later(self._keep_alive_seconds, self._close, connection)
            self._idle.setdefault(destination, {})[connection] = expiry
        else:
            self._close(connection)

    async def aclose(self) -> None:
        for connection in list(self._open):
            self._close(connection)
        await asyncio.sleep(0)  # Transports release their sockets on the loop's next turn.

    def _wake(self, connection: Connection) -> None:
        destination = self._open.get(connection)
        if destination and (expiry := self._idle.get(destination, {}).pop(connection, None)):
            expiry.cancel()
            if not self._idle[destination]:
                del self._idle[destination]

    def _close(self, connection: Connection) -> None:
        self._wake(connection)
        self._open.pop(connection, None)
        connection.close()
