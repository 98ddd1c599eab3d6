"""Connects to the operator's Redis, or else a private server, or else fakeredis, and watches whether it works.

While Redis is down, frozen, loading or read-only, every command fails at once with one of `REDIS_ERRORS`. That includes
the commands in flight and subscriptions, so callers need no deadlines, and may simply try again.
"""

import asyncio
import json
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from time import monotonic
from typing import Any, Literal

import structlog
from arq import ArqRedis
from redis.asyncio import ConnectionPool
from redis.exceptions import BusyLoadingError, OutOfMemoryError, ReadOnlyError, RedisError, ResponseError
from redis.exceptions import TimeoutError as RedisTimeoutError

from app.core.errors import SetupError
from app.core.queue.private_redis import PrivateRedis
from app.core.queue.redis_connections import NO_CLUSTER, SENTINEL_URL, Breaker, create_pool
from app.core.settings import Settings

log = structlog.get_logger()

REDIS_ERRORS = (RedisError, OSError)

# A write that changes nothing. Unlike PING, it is refused by a full server, a replica, a sentinel and a cluster.
_PROBE = ("SUNIONSTORE", "deputize:probe:a", "deputize:probe:b")
_PROBE_SECONDS = 0.5
_QUIET_SECONDS = 10
"""How long Redis must work before its next fault is logged."""
_FAULTS: dict[type[Exception], str] = {
    OutOfMemoryError: "Redis is full. Raise its `maxmemory`.",
    BusyLoadingError: "Redis is loading its data.",
    ReadOnlyError: "Redis is a read-only replica.",
    ResponseError: "Redis refuses writes.",
    RedisTimeoutError: "Redis does not answer in time (DEPUTIZE_REDIS_TIMEOUT_SECONDS).",
    Exception: "Redis cannot be reached.",
}


class Redis:
    def __init__(self, pool: ConnectionPool, kind: Literal["shared", "private", "in_process"]) -> None:
        self.client = ArqRedis(pool, job_serializer=encode_job, job_deserializer=json.loads)
        self.kind = kind
        self.fault: str | None = None
        """Why Redis takes no writes just now, in words that anyone may be shown. None while it works."""


def encode_job(job: dict[str, Any]) -> bytes:
    # arq also encodes its own exceptions, as the result of a job whose worker died.
    return json.dumps(job, default=repr).encode()


def find_program() -> str | None:
    return shutil.which("valkey-server") or shutil.which("redis-server")


@asynccontextmanager
async def open_redis(settings: Settings) -> AsyncIterator[Redis]:
    async with AsyncExitStack() as stack:
        if settings.redis_url:
            url, server = settings.redis_url, None
        elif program := find_program():
            server = PrivateRedis(program)
            stack.push_async_callback(server.stop)
            await server.start()
            url = f"unix://{server.socket}"
        else:
            from fakeredis import FakeAsyncRedis, FakeServer  # Slow to import, and seldom needed.

            pool = FakeAsyncRedis(server=FakeServer()).connection_pool
            stack.push_async_callback(pool.disconnect)
            yield Redis(pool, "in_process")
            return
        try:
            pool = create_pool(url, settings.redis_timeout_seconds, stack)
            breaker = Breaker(pool)
        except (TypeError, ValueError, RedisError) as error:
            raise SetupError(f"DEPUTIZE_REDIS_URL: {str(error).rstrip('.')}.") from None
        stack.push_async_callback(breaker.aclose)
        redis = Redis(pool, "private" if server else "shared")
        monitor = _Monitor(redis, breaker, server, settings.redis_timeout_seconds)
        await monitor.check_at_start()
        stack.push_async_callback(_cancel, asyncio.create_task(monitor.run()))
        yield redis


async def _cancel(task: asyncio.Task[Any]) -> None:
    while task.cancel():  # On Python 3.11, redis-py can swallow a cancellation.
        await asyncio.wait([task], timeout=0.1)


class _Monitor:
    """Probes Redis on a connection of its own.

    No pooled connection is older than that one, so none stays on a demoted primary without the probe finding out.
    """

    def __init__(self, redis: Redis, breaker: Breaker, server: PrivateRedis | None, timeout: float) -> None:
        self._redis, self._breaker, self._server, self._timeout = redis, breaker, server, timeout
        self._connection = breaker.probe_connection
        self._has_logged = False
        self._failed_at = 0.0

    async def check_at_start(self) -> None:
        """Stops the start for what may be a mistake in the URL, and not for a fault that passes."""
        error = await self._probe()
        if isinstance(error, OutOfMemoryError | BusyLoadingError):
            self._redis.fault = _describe(error)
        elif error:
            raise SetupError(f"DEPUTIZE_REDIS_URL: {_explain_refusal(error)}")

    async def run(self) -> None:
        while True:
            was_connected = self._connection.is_connected
            error = await self._probe_with_deadline()
            if error is None:
                self._clear_fault()
            else:
                self._set_fault(error)
                if was_connected and not self._connection.is_connected:
                    continue  # A new connection may lead to the new primary.
                if self._server and not isinstance(error, ResponseError):
                    await self._restart(self._server)
            await asyncio.sleep(_PROBE_SECONDS)

    async def _probe_with_deadline(self) -> Exception | None:
        """Declares a fault at the deadline, and goes on waiting, so that a late answer ends the fault at once."""

        async def declare_fault() -> None:
            for _ in range(10):  # In steps, so that a stall of this process is not blamed on Redis.
                await asyncio.sleep(self._timeout / 10)
            self._set_fault(RedisTimeoutError(f"No answer in {self._timeout:g} s."))

        deadline = asyncio.create_task(declare_fault())
        try:
            return await self._probe()
        finally:
            deadline.cancel()

    async def _probe(self) -> Exception | None:
        try:
            if self._server:
                self._server.socket.stat()  # A cleaner of temporary files may have deleted it.
            await self._connection.send_command(*_PROBE)
            await self._connection.read_response()
        except OutOfMemoryError as error:
            return error
        except Exception as error:  # noqa: BLE001 - If the monitor died, the breaker would stay as it is for ever.
            with suppress(*REDIS_ERRORS):
                await self._connection.disconnect(nowait=True)
            return error
        return None

    def _set_fault(self, error: Exception) -> None:
        self._redis.fault, self._failed_at = _describe(error), monotonic()
        # A full Redis answers at once, and still serves reads and messages.
        self._breaker.set_open(not isinstance(error, OutOfMemoryError))
        if not self._has_logged:
            self._has_logged = True
            log.warning("Redis unavailable; workers find work in SQL", cause=self._redis.fault, error=str(error))

    def _clear_fault(self) -> None:
        self._redis.fault = None
        self._breaker.set_open(False)
        if self._has_logged and monotonic() - self._failed_at > _QUIET_SECONDS:
            self._has_logged = False
            log.info("Redis available again")

    async def _restart(self, server: PrivateRedis) -> None:
        try:
            await server.stop()
            await server.start()
        except (SetupError, OSError) as error:
            log.warning("private Redis not restarted", error=str(error))
            await asyncio.sleep(10 * self._timeout)
        else:
            log.warning("private Redis restarted")


def _describe(error: Exception) -> str:
    return next(text for kind, text in _FAULTS.items() if isinstance(error, kind))


def _explain_refusal(error: Exception) -> str:
    text = str(error).rstrip(".")
    if isinstance(error, ReadOnlyError) or text.startswith("MASTERDOWN"):
        return f"that server is a read-only replica. Name the primary, or its sentinels: {SENTINEL_URL}"
    if text.startswith(("CROSSSLOT", "MOVED", "CLUSTERDOWN")) or "cluster mode" in text:
        return f"{NO_CLUSTER}."
    if text.startswith("unknown command") and "SENTINEL" in text:
        return "that server is not a sentinel. Write the URL as redis://HOST:PORT"
    if text.startswith("unknown command"):
        return f"that server stores no data. If it is a sentinel, write the URL as {SENTINEL_URL}"
    return f"cannot use that server: {text}. Start or repair it, or correct the URL."
