"""Starts what the benchmarks run against: the fake servers, PostgreSQL and Redis, and Deputize on a new database."""

import asyncio
import base64
import os
import secrets
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import asyncpg
from redis.asyncio import Redis

from bench.client import BenchClient
from bench.processes import ROOT, ProcessTree, start_process
from tests.support.http import free_port
from tests.support.servers import Servers, own_servers

SQLITE, POSTGRES = "SQLite", "PostgreSQL"
_COMMAND = Path(sys.executable).with_name("deputize")
_ADMIN_KEY = secrets.token_urlsafe(24)


class _DurableServers(Servers):
    """A temporary PostgreSQL and Redis. Unlike the tests' PostgreSQL, this one keeps its defaults and syncs commits."""

    async def start_postgres(self) -> None:
        options = f"-p {self._postgres_port} -h 127.0.0.1 -k {self._folder}"
        await self._as_owner("pg_ctl", "start", "--wait", "--log=postgres.log", f"--options={options}")

    @property
    def processes(self) -> ProcessTree:
        return ProcessTree((int((self._folder / "data/postmaster.pid").read_text().split()[0]), self._redis.pid))

    @asynccontextmanager
    async def new_database(self) -> AsyncIterator[str]:
        """Creates a database, yields its URL, and drops it afterwards."""
        name = f"bench_{secrets.token_hex(4)}"
        await self._execute(f"CREATE DATABASE {name}")
        try:
            yield f"{self.postgres_url.rpartition('/')[0]}/{name}"
        finally:
            await self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    async def version(self) -> str:
        return str(await self._execute("SHOW server_version")).split()[0]

    async def redis_commands(self) -> int:
        async with Redis.from_url(self.redis_url) as redis:
            return int((await redis.info("stats"))["total_commands_processed"])

    async def _execute(self, statement: str) -> object:
        connection = await asyncpg.connect(self.postgres_url)
        try:
            return await connection.fetchval(statement)
        finally:
            await connection.close()


@dataclass(frozen=True)
class BenchOptions:
    databases: tuple[str, ...] = (SQLITE, POSTGRES)
    peers: tuple[str, ...] = ("fastmcp", "langgraph")
    users: tuple[int, ...] = (1, 16)
    seconds: float = 1.5
    windows: int = 5
    scale: float = 1
    wrap: str = ""


@dataclass(frozen=True)
class ServiceStorage:
    """The data folder and the database of one Deputize deployment. They outlast a restart of the service."""

    kind: str
    folder: Path
    environ: dict[str, str]
    servers: ProcessTree
    admin: BenchClient
    """A client with the admin key. Every service that is started on this storage listens on its port."""


@dataclass(frozen=True)
class RunningService:
    storage: ServiceStorage
    processes: ProcessTree
    """The service's processes, including its private Redis if it has one."""
    seconds_to_ready: float
    mcp_url: str

    async def new_user(self, name: str, *, team: str | None = None) -> BenchClient:
        """Creates a user with a key, a connection with a sealed token, and a rule that allows the write tool `echo`."""
        acting = self.storage.admin.with_headers({"Deputize-User": name} | ({"Deputize-Team": team} if team else {}))
        auth = {"type": "bearer", "token": secrets.token_hex(16)}
        connection = await acting.post("/v1/connections", {"name": "trivial", "url": self.mcp_url, "auth": auth})
        await acting.get(f"/v1/connections/{connection['id']}/tools")
        await acting.post("/v1/policies", {"tool": "trivial.echo", "effect": "allow"})
        key = await acting.post("/v1/keys", {"scopes": ["tools", "runs", "usage", "approvals"]})
        return self.storage.admin.with_headers({"Authorization": f"Bearer {key['key']}"})

    async def new_users(self, count: int) -> list[BenchClient]:
        return [await self.new_user(f"user-{index}", team=f"team-{index % 4}") for index in range(count)]


@dataclass(frozen=True)
class Testbed:
    """What all benchmarks share: the options, the fake servers and PostgreSQL. It starts Deputize on request."""

    options: BenchOptions
    folder: Path
    fake_servers: BenchClient
    postgres: _DurableServers | None

    @property
    def mcp_url(self) -> str:
        return f"http://127.0.0.1:{self.fake_servers.port}/mcp"

    @property
    def model_url(self) -> str:
        return f"http://127.0.0.1:{self.fake_servers.port}/v1"

    def scaled(self, count: int) -> int:
        return max(round(count * self.options.scale), 1)

    async def request_count(self, name: str) -> int:
        """How many requests the fake servers have received for an MCP method or a model script."""
        return int((await self.fake_servers.get("/counts")).get(name, 0))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @asynccontextmanager
    async def new_storage(self, kind: str) -> AsyncIterator[ServiceStorage]:
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=self.folder))
            admin = stack.enter_context(closing(BenchClient(free_port(), {"Authorization": f"Bearer {_ADMIN_KEY}"})))
            environ, servers = {"DEPUTIZE_DATA_DIR": folder}, ProcessTree()
            if self.postgres and kind == POSTGRES:
                servers = self.postgres.processes
                environ |= {
                    "DEPUTIZE_DATABASE_URL": await stack.enter_async_context(self.postgres.new_database()),
                    "DEPUTIZE_REDIS_URL": self.postgres.redis_url,
                    "DEPUTIZE_ENCRYPTION_KEYS": base64.b64encode(secrets.token_bytes(32)).decode(),
                }
            yield ServiceStorage(kind, Path(folder), environ, servers, admin)

    @asynccontextmanager
    async def start_service(self, storage: ServiceStorage) -> AsyncIterator[RunningService]:
        environ = storage.environ | {
            "DEPUTIZE_ADMIN_KEY": _ADMIN_KEY,
            "DEPUTIZE_ALLOW_HOSTS": f"127.0.0.1:{self.fake_servers.port}",
            "DEPUTIZE_DEFAULT_MODEL": "openai-chat:gpt-4o-mini",
            "DEPUTIZE_RATE_LIMIT": "100000000",  # The limiter still runs, but never refuses a request.
            "OPENAI_BASE_URL": self.model_url,
        }
        admin, began = storage.admin, time.perf_counter()
        command = [*shlex.split(self.options.wrap), _COMMAND, "serve", f"--port={admin.port}"]
        async with start_process(command, storage.folder / "deputize.log", environ) as service:
            await service.wait_until_ready(admin, "/readyz")
            seconds = time.perf_counter() - began
            # The CPU and memory of the --wrap command itself are not counted.
            processes = ProcessTree(tuple(service.processes.pids()[1:2])) if self.options.wrap else service.processes
            log_progress(f"Deputize on {storage.kind} is process {processes.roots[0]}, on port {admin.port}")
            yield RunningService(storage, processes, seconds, self.mcp_url)
            admin.close()
            # Stop only the service, so that a profiler wrapped around it has time to write its file.
            os.kill(processes.roots[0], signal.SIGTERM)
            await asyncio.wait_for(service.process.wait(), 60)

    @asynccontextmanager
    async def new_service(self, kind: str) -> AsyncIterator[RunningService]:
        async with self.new_storage(kind) as storage, self.start_service(storage) as service:
            yield service


def log_progress(line: str) -> None:
    """Prints to standard error, because standard output is for the tables."""
    print(f"  {line}", file=sys.stderr, flush=True)


@asynccontextmanager
async def open_testbed(options: BenchOptions) -> AsyncIterator[Testbed]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="deputize-bench-")))
        fake_servers = stack.enter_context(closing(BenchClient(free_port())))
        command, environ = [sys.executable, "-m", "bench.fake_servers", fake_servers.port], {"PYTHONPATH": str(ROOT)}
        process = await stack.enter_async_context(start_process(command, folder / "fake_servers.log", environ))
        await process.wait_until_ready(fake_servers, "/counts")
        postgres = None
        if POSTGRES in options.databases:
            postgres = await stack.enter_async_context(own_servers(_DurableServers))
        yield Testbed(options, folder, fake_servers, postgres)
