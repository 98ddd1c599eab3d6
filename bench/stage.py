"""What every row starts from: the options, the stubs, and our service on a new database."""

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

from bench.client import Client
from bench.postgres import DurableServers
from bench.processes import ROOT, Family, started
from tests.support.http import free_port
from tests.support.servers import own_servers

SQLITE, POSTGRES = "SQLite", "PostgreSQL"
_COMMAND = Path(sys.executable).with_name("deputize")
_ADMIN_KEY = secrets.token_urlsafe(24)


@dataclass(frozen=True)
class Options:
    databases: tuple[str, ...] = (SQLITE, POSTGRES)
    peers: tuple[str, ...] = ("fastmcp", "langgraph")
    users: tuple[int, ...] = (1, 16)
    seconds: float = 1.5
    windows: int = 5
    scale: float = 1
    wrap: str = ""


@dataclass(frozen=True)
class Storage:
    kind: str
    folder: Path
    environ: dict[str, str]
    servers: Family
    admin: Client
    """Its port is that of every service started on this storage."""


@dataclass(frozen=True)
class Service:
    storage: Storage
    family: Family
    """With its private Redis, if it has one."""
    seconds_to_ready: float
    mcp_url: str

    async def new_user(self, name: str, *, team: str | None = None) -> Client:
        """One who holds a key, a connection with a sealed token, and a rule that allows `echo`, which is a write."""
        acting = self.storage.admin.with_headers({"Deputize-User": name} | ({"Deputize-Team": team} if team else {}))
        auth = {"type": "bearer", "token": secrets.token_hex(16)}
        connection = await acting.post("/v1/connections", {"name": "trivial", "url": self.mcp_url, "auth": auth})
        await acting.get(f"/v1/connections/{connection['id']}/tools")
        await acting.post("/v1/policies", {"tool": "trivial.echo", "effect": "allow"})
        key = await acting.post("/v1/keys", {"scopes": ["tools", "runs", "usage", "approvals"]})
        return self.storage.admin.with_headers({"Authorization": f"Bearer {key['key']}"})

    async def new_users(self, count: int) -> list[Client]:
        return [await self.new_user(f"user-{index}", team=f"team-{index % 4}") for index in range(count)]


@dataclass(frozen=True)
class Stage:
    options: Options
    folder: Path
    stubs: Client
    postgres: DurableServers | None

    @property
    def mcp_url(self) -> str:
        return f"http://127.0.0.1:{self.stubs.port}/mcp"

    @property
    def model_url(self) -> str:
        return f"http://127.0.0.1:{self.stubs.port}/v1"

    def scaled(self, count: int) -> int:
        return max(round(count * self.options.scale), 1)

    async def count(self, name: str) -> int:
        """How many requests of an MCP method or a model script the stubs have had."""
        return int((await self.stubs.get("/counts")).get(name, 0))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @asynccontextmanager
    async def storage(self, kind: str) -> AsyncIterator[Storage]:
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=self.folder))
            admin = stack.enter_context(closing(Client(free_port(), {"Authorization": f"Bearer {_ADMIN_KEY}"})))
            environ, servers = {"DEPUTIZE_DATA_DIR": folder}, Family()
            if self.postgres and kind == POSTGRES:
                servers = self.postgres.family
                environ |= {
                    "DEPUTIZE_DATABASE_URL": await stack.enter_async_context(self.postgres.new_database()),
                    "DEPUTIZE_REDIS_URL": self.postgres.redis_url,
                    "DEPUTIZE_ENCRYPTION_KEYS": base64.b64encode(secrets.token_bytes(32)).decode(),
                }
            yield Storage(kind, Path(folder), environ, servers, admin)

    @asynccontextmanager
    async def service_on(self, storage: Storage) -> AsyncIterator[Service]:
        environ = storage.environ | {
            "DEPUTIZE_ADMIN_KEY": _ADMIN_KEY,
            "DEPUTIZE_ALLOW_HOSTS": f"127.0.0.1:{self.stubs.port}",
            "DEPUTIZE_DEFAULT_MODEL": "openai-chat:gpt-4o-mini",
            "DEPUTIZE_RATE_LIMIT": "100000000",  # Still counted, but one user may go past 100 requests a second.
            "OPENAI_BASE_URL": self.model_url,
        }
        admin, began = storage.admin, time.perf_counter()
        command = [*shlex.split(self.options.wrap), _COMMAND, "serve", f"--port={admin.port}"]
        async with started(command, storage.folder / "deputize.log", environ) as service:
            await service.until_answering(admin, "/readyz")
            seconds = time.perf_counter() - began
            # A wrapper's own CPU and memory are not the service's.
            family = Family(tuple(service.family.members()[1:2])) if self.options.wrap else service.family
            say(f"Deputize on {storage.kind} is process {family.roots[0]}, on port {admin.port}")
            yield Service(storage, family, seconds, self.mcp_url)
            admin.close()
            # The service goes first, so that a profiler around it has time to write its file.
            os.kill(family.roots[0], signal.SIGTERM)
            await asyncio.wait_for(service.process.wait(), 60)

    @asynccontextmanager
    async def service(self, kind: str) -> AsyncIterator[Service]:
        async with self.storage(kind) as storage, self.service_on(storage) as service:
            yield service


def say(line: str) -> None:
    """Progress goes to standard error, which leaves standard output to the tables."""
    print(f"  {line}", file=sys.stderr, flush=True)


@asynccontextmanager
async def open_stage(options: Options) -> AsyncIterator[Stage]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="deputize-bench-")))
        stubs = stack.enter_context(closing(Client(free_port())))
        command, environ = [sys.executable, "-m", "bench.stubs", stubs.port], {"PYTHONPATH": str(ROOT)}
        process = await stack.enter_async_context(started(command, folder / "stubs.log", environ))
        await process.until_answering(stubs, "/counts")
        postgres = None
        if POSTGRES in options.databases:
            postgres = await stack.enter_async_context(own_servers(DurableServers))
        yield Stage(options, folder, stubs, postgres)
