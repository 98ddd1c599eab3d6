"""Keeps HTTP connections for reuse.

httpcore2's own pool scans every connection on every request, and MCP holds many streams open. Here only idle
connections are tracked, and busy ones have no shared limit, so a slow server takes nothing from the others.
"""

import asyncio

import httpcore2

from app.core.outbound.dialer import Dialer, why_unreachable
from app.core.outbound.policy import Destination
from app.core.outbound.stream import Stream

# Node and uvicorn hang up after five idle seconds. A write that crosses their goodbye would be left unknown.
_KEEP_ALIVE_SECONDS = 4
_IDLE_PER_DESTINATION = 64


class Connection:
    def __init__(self, destination: Destination, origin: httpcore2.Origin, stream: Stream) -> None:
        self.destination = destination
        self.stream = stream
        self.http = httpcore2.AsyncHTTP11Connection(origin, stream)


class Connections:
    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._idle: dict[Destination, dict[Connection, asyncio.TimerHandle]] = {}
        self._open: set[Connection] = set()

    async def take(self, destination: Destination, origin: httpcore2.Origin, timeout: float | None) -> Connection:
        while idle := self._idle.get(destination):
            connection = next(reversed(idle))
            self._wake(connection)
            if not connection.stream.is_stale():
                return connection
            self._close(connection)
        try:
            async with asyncio.timeout(timeout):
                stream = await Stream.over(await self._dialer.connect(destination), destination)
        except OSError as error:
            failure = httpcore2.ConnectTimeout if isinstance(error, TimeoutError) else httpcore2.ConnectError
            raise failure(why_unreachable(error)) from error
        connection = Connection(destination, origin, stream)
        self._open.add(connection)
        return connection

    def give_back(self, connection: Connection) -> None:
        room = len(self._idle.get(connection.destination, ())) < _IDLE_PER_DESTINATION
        if room and connection in self._open and connection.http.is_idle():
            expiry = asyncio.get_running_loop().call_later(_KEEP_ALIVE_SECONDS, self._close, connection)
            self._idle.setdefault(connection.destination, {})[connection] = expiry
        else:
            self._close(connection)

    async def aclose(self) -> None:
        for connection in list(self._open):
            self._close(connection)
        await asyncio.sleep(0)  # Transports release their sockets on the loop's next turn.

    def _wake(self, connection: Connection) -> None:
        idle = self._idle.get(connection.destination, {})
        if expiry := idle.pop(connection, None):
            expiry.cancel()
            if not idle:
                del self._idle[connection.destination]

    def _close(self, connection: Connection) -> None:
        self._wake(connection)
        self._open.discard(connection)
        connection.stream.close()
