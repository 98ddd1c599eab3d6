"""redis-py's connection pool for a URL, with a circuit breaker in front of it."""

from contextlib import AsyncExitStack
from typing import Any
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

from redis.asyncio import ConnectionPool, Sentinel
from redis.asyncio.connection import AbstractConnection, parse_url
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.exceptions import ConnectionError as RedisConnectionError

SENTINEL_URL = "redis+sentinel://HOST:26379,HOST:26379/PRIMARY_NAME"
NO_CLUSTER = "the job queue cannot use cluster mode. Name a server with cluster mode off"

_SENTINEL_PORT = 26379


def create_pool(url: str, timeout: float, stack: AsyncExitStack) -> ConnectionPool:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower().replace("valkey", "redis")
    # The breaker ends a wait much sooner. These are for one connection that fails while the others work.
    options = {"socket_connect_timeout": 2 * timeout, "socket_timeout": 5 * timeout, "socket_keepalive": True}
    if scheme == "unix":
        del options["socket_keepalive"]
    if scheme.endswith("+sentinel"):
        return _create_sentinel_pool(f"{scheme.removesuffix('+sentinel')}://{rest}", timeout, options, stack)
    if scheme.endswith("+cluster"):
        raise ValueError(NO_CLUSTER)
    if "," in urlsplit(url).netloc.rpartition("@")[2]:
        raise ValueError(f"only sentinels can be listed, as in {SENTINEL_URL}")
    return ConnectionPool.from_url(f"{scheme}://{rest}", **options)


def _create_sentinel_pool(url: str, timeout: float, options: dict[str, Any], stack: AsyncExitStack) -> ConnectionPool:
    parts = urlsplit(url)
    credentials, at, hosts = parts.netloc.rpartition("@")
    name, _, db = parts.path.strip("/").partition("/")
    if not (name and hosts):
        raise ValueError(f"it must name the sentinels and the primary, as in {SENTINEL_URL}")
    options = options | dict(parse_url(f"{parts.scheme}://{credentials}{at}/{db}?{parts.query}"))
    if options.pop("connection_class", None):
        options["ssl"] = True
    sentinel = Sentinel(
        [(host.hostname, host.port or _SENTINEL_PORT) for host in (urlsplit(f"//{each}") for each in hosts.split(","))],
        sentinel_kwargs={
            "username": options.pop("sentinel_username", None),
            "password": options.pop("sentinel_password", None),
            "socket_timeout": timeout,
            **{option: value for option, value in options.items() if option.startswith("ssl")},
        },
    )
    for client in sentinel.sentinels:
        stack.push_async_callback(client.aclose)
    return SentinelConnectionPool(unquote(name), sentinel, **options)


class _Connection(AbstractConnection):
    """Mixed into the pool's own class of connection."""

    __slots__ = ()
    breaker: "Breaker | None" = None

    async def connect(self) -> None:
        """The pool calls this each time that it hands the connection out."""
        self._check_breaker()
        await super().connect()  # type: ignore[no-untyped-call]

    async def send_packed_command(self, *arguments: Any, **options: Any) -> None:
        self._check_breaker()
        try:
            await super().send_packed_command(*arguments, **options)
        except RuntimeError as error:  # uvloop's error for a write to a closed socket.
            raise RedisConnectionError(str(error)) from error

    def abort(self) -> None:
        """Wakes the task that waits on it. `disconnect` would first wait for the server to take what was written."""
        if self._writer and not self._writer.is_closing():
            self._writer.transport.abort()

    def _check_breaker(self) -> None:
        if self.breaker:
            self.breaker.check(self)


class Breaker:
    """While it is open, the pool's connections are closed and every command fails at once."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool, self._is_open = pool, False
        self._connections: WeakSet[_Connection] = WeakSet()
        pool.connection_class = type("Connection", (_Connection, pool.connection_class), {"breaker": self})
        self.probe_connection: _Connection = pool.make_connection()
        """A connection outside the pool, which the breaker lets through."""
        self.probe_connection.breaker = None

    def check(self, connection: _Connection) -> None:
        if self._is_open:
            raise RedisConnectionError("Redis is unavailable.")
        self._connections.add(connection)

    def set_open(self, is_open: bool) -> None:
        self._is_open = is_open
        while is_open and self._connections:
            self._connections.pop().abort()

    async def aclose(self) -> None:
        self.set_open(True)
        self.probe_connection.abort()
        await self.probe_connection.disconnect()
        await self._pool.disconnect()
