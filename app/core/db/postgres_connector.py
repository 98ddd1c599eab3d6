"""Opens connections to PostgreSQL, directly or through a pooler such as PgBouncer."""

import asyncio
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement

from app.core.db import postgres_url

_CLOSE_SECONDS = 1
# As the server spells it. With asyncpg's own spelling, PgBouncer sends a SET before every transaction.
_ENCODING = {"client_encoding": "UTF8"}
# By libpq's names. The defaults keep an idle connection open through a NAT, and notice a host that has vanished.
_TCP_OPTIONS = {
    "keepalives_idle": ("TCP_KEEPIDLE", 30),
    "keepalives_interval": ("TCP_KEEPINTVL", 5),
    "keepalives_count": ("TCP_KEEPCNT", 3),
    "tcp_user_timeout": ("TCP_USER_TIMEOUT", 0),
}


class DirectConnection(asyncpg.Connection):
    def __init__(self, protocol: Any, transport: Any, *arguments: Any) -> None:
        super().__init__(protocol, transport, *arguments)
        self.socket = transport.get_extra_info("socket")

    async def close(self, *, timeout: float | None = None) -> None:
        """A frozen server never says goodbye. After any failure, asyncpg drops the socket."""
        with suppress(OSError, asyncpg.PostgresError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await super().close()


class PooledConnection(DirectConnection):
    """Each transaction may reach another session, so statements have no names, and their text is sent every time."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._described: dict[str, PreparedStatement[Any]] = {}

    async def fetch(self, query: str, *arguments: object) -> list[Any]:  # type: ignore[override]
        """Remembers the statement's types, which saves a round trip. It is for a few fixed statements."""
        if query not in self._described:
            self._described[query] = await self.prepare(query)
        return await self._described[query].fetch(*arguments)


class Connector:
    def __init__(self, url: str, *, timeout: float) -> None:
        self._url = postgres_url.parse(url)
        self._dsns = self._url.dsns
        # A host that is silent must leave time for the others.
        self._timeout = self._url.connect_timeout or timeout / len(self._dsns)
        self._is_pooled = self._url.names_pooler
        self._connections: WeakSet[DirectConnection] = WeakSet()
        self.has_connected = False

    async def connect(self, session_settings: Mapping[str, int | str] | None = None) -> DirectConnection:
        """Tries each host, the last good one first. A pooler's sessions are shared, so they get no settings."""
        for dsn in self._dsns:
            try:
                async with asyncio.timeout(self._timeout):
                    connection = await self._connect_to(dsn, session_settings or {})
            except TimeoutError:
                failure: Exception = TimeoutError(f"the server did not answer in {self._timeout:g} s")
            except ssl.SSLCertVerificationError as error:
                failure = ConnectionError(self._explain(error))
            except asyncpg.TargetServerAttributeNotMatched:
                failure = ConnectionError("no host is the primary, or fits `target_session_attrs`")
            except (OSError, asyncpg.CannotConnectNowError) as error:
                failure = error
            else:
                self._dsns = sorted(self._dsns, key=dsn.__ne__)
                self._connections.add(connection)
                self.has_connected = True
                return connection
        raise failure

    def drop_connections(self) -> None:
        """Whatever waits on one fails at once."""
        for connection in list(self._connections):
            connection.terminate()

    async def aclose(self) -> None:
        await asyncio.gather(*(connection.close() for connection in list(self._connections)))

    async def _connect_to(self, dsn: str, session_settings: Mapping[str, int | str]) -> DirectConnection:
        is_pooled = self._is_pooled
        options: Any = {"connection_class": PooledConnection, "statement_cache_size": 0} if is_pooled else {}
        connection: DirectConnection = await asyncpg.connect(
            dsn, timeout=self._timeout, server_settings=_ENCODING, **{"connection_class": DirectConnection} | options
        )
        try:
            self._keep_alive(connection.socket)
            if self._url.names_pooler:
                return connection
            # A pooler makes up the process id that it gives to a client.
            changes = ", ".join(f"set_config('{name}', '{value}', false)" for name, value in session_settings.items())
            status = await connection.execute(
                f"SELECT {changes} WHERE pg_backend_pid() = {connection.get_server_pid()}"
            )
        except BaseException:
            connection.terminate()
            raise
        self._is_pooled = status == "SELECT 0"
        if self._is_pooled and not is_pooled:
            await connection.close()
            return await self._connect_to(dsn, session_settings)
        return connection

    def _keep_alive(self, link: socket.socket) -> None:
        if link.family == socket.AF_UNIX:
            return
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, self._url.keepalive.get("keepalives", 1))
        for name, (option, default) in _TCP_OPTIONS.items():
            if hasattr(socket, option):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), self._url.keepalive.get(name) or default)

    def _explain(self, error: ssl.SSLCertVerificationError) -> str:
        reason = (
            " Our driver has no channel binding, so `channel_binding=require` checks the certificate in its place."
            if self._url.replaces_channel_binding
            else ""
        )
        return (
            f"its certificate is not trusted ({error.verify_message}).{reason} "
            "Use the host name that the certificate has, and give its authority's file as `sslrootcert`."
        )
