"""Connects to the operator's Redis. With none, starts a private server, or else fakeredis in this process."""

import asyncio
import json
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from arq import ArqRedis
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from app.core.errors import SetupError

REDIS_ERRORS = (RedisError, OSError)

# The shell waits on a pipe from us. However we die, the pipe closes and the server is stopped.
_SUPERVISOR_SCRIPT = '"$0" --port 0 --unixsocket "$1/redis" --dir "$1" --save "" & read _; kill $!; wait; rm -rf "$1"'


@dataclass(frozen=True)
class Redis:
    client: ArqRedis
    kind: Literal["shared", "private", "in_process"]


def encode_job(job: dict[str, Any]) -> bytes:
    # arq also encodes its own exceptions, as the result of a job whose worker died.
    return json.dumps(job, default=repr).encode()


@asynccontextmanager
async def open_redis(url: str | None) -> AsyncIterator[Redis]:
    program = shutil.which("valkey-server") or shutil.which("redis-server")
    if url:
        async with _client(
            _create_pool(url.replace("valkey", "redis", 1) if url.startswith("valkey") else url)
        ) as client:
            try:
                await client.ping()
            except REDIS_ERRORS as error:
                raise SetupError(f"DEPUTIZE_REDIS_URL: cannot use that server: {error}") from None
            yield Redis(client, "shared")
    elif program:
        async with _private_server(program) as socket, _client(_create_pool(f"unix://{socket}")) as client:
            yield Redis(client, "private")
    else:
        from fakeredis import FakeAsyncRedis, FakeServer  # Slow to import, and seldom needed.

        async with _client(FakeAsyncRedis(server=FakeServer()).connection_pool) as client:
            yield Redis(client, "in_process")


def _create_pool(url: str) -> ConnectionPool:
    pool: ConnectionPool = ConnectionPool.from_url(url, socket_connect_timeout=2, socket_timeout=5)
    pool.connection_class = type("Connection", (_ClosedSocketRaisesConnectionError, pool.connection_class), {})
    return pool


class _ClosedSocketRaisesConnectionError(AbstractConnection):
    """uvloop raises RuntimeError for a write to a closed socket, which neither redis-py nor we would retry."""

    __slots__ = ()

    async def send_packed_command(self, *arguments: Any, **options: Any) -> None:
        try:
            await super().send_packed_command(*arguments, **options)
        except RuntimeError as error:
            raise RedisConnectionError(str(error)) from error


@asynccontextmanager
async def _client(pool: ConnectionPool) -> AsyncIterator[ArqRedis]:
    try:
        yield ArqRedis(pool, job_serializer=encode_job, job_deserializer=json.loads)
    finally:
        await pool.disconnect()


@asynccontextmanager
async def _private_server(program: str) -> AsyncIterator[Path]:
    folder = tempfile.mkdtemp(prefix="deputize-")
    pipe = asyncio.subprocess.PIPE
    supervisor = await asyncio.create_subprocess_exec(
        "/bin/sh",
        "-c",
        _SUPERVISOR_SCRIPT,
        program,
        folder,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
    )
    assert supervisor.stdout
    try:
        try:
            async with asyncio.timeout(20):
                await supervisor.stdout.readuntil(b"eady to accept connections")
        except (TimeoutError, asyncio.IncompleteReadError):
            raise SetupError(f"{program} did not start. Repair it, or set DEPUTIZE_REDIS_URL.") from None
        yield Path(folder, "redis")
    finally:
        await supervisor.communicate(b"\n")
