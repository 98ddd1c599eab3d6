"""Starts and stops the server and worker processes, and runs migrations."""

import asyncio
import errno
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from app.api.application import create_probes
from app.api.deps import Services
from app.auth import credentials, keys
from app.auth.schemas import KeyCreate
from app.cli import local
from app.cli.inputs import misspelt_settings
from app.cli.output import show_stderr
from app.connections.deps import ConnectionServices
from app.core.db.models import SYSTEM
from app.core.deps import CoreServices
from app.core.errors import SetupError
from app.core.keyring import write_private
from app.core.logs import configure_logging
from app.core.settings import Settings, read_environment
from app.main import ApiProcess, open_api_process, open_process, open_storage

_QUEUES = {
    "shared": "arq on the Redis in DEPUTIZE_REDIS_URL",
    "private": "arq on a private Redis",
    "in_process": "arq on fakeredis, inside this process (no valkey-server or redis-server on PATH)",
}
_LOCAL_USER = "me"

Welcome = Callable[[ApiProcess], Coroutine[Any, Any, list[str]]]
"""Returns the last lines of the start-up message."""


def load_settings(environ: Mapping[str, str], listener: socket.socket | None = None) -> Settings:
    if listener and not environ.get("DEPUTIZE_PUBLIC_URL", "").strip():
        environ = {**environ, "DEPUTIZE_PUBLIC_URL": url_of(listener)}
    for warning in misspelt_settings(environ):
        show_stderr(warning, "warn")
    settings = Settings.load(environ)
    configure_logging(settings.log_level)
    return settings


async def serve(host: str, port: int, *, worker: bool) -> None:
    async def welcome(_: ApiProcess) -> list[str]:
        return ["Next, connect an MCP server from another terminal:", "  deputize connect NAME URL"]

    with bind(host, port) as listener:
        await serve_on(listener, load_settings(read_environment(), listener), welcome, worker=worker)


async def serve_on(
    listener: socket.socket,
    settings: Settings,
    welcome: Welcome,
    *,
    worker: bool = True,
    prepare: Callable[[Services], None] | None = None,
) -> None:
    stop = _stop_event()
    async with open_api_process(settings, worker=worker, prepare=prepare) as process:
        services = process.services
        if not settings.on_postgres:
            await _write_local_file(services, url_of(listener))
        lines = [f"Deputize is running at {settings.public_url}", *_describe(services, alone=worker), ""]
        if process.first_key:
            lines += ["Your admin key, shown only this once:", f"  {process.first_key}", ""]
        print("\n".join(lines + await welcome(process)), flush=True)
        proxies = [str(network) for network in settings.trusted_proxies]
        trust = {"proxy_headers": bool(proxies), "forwarded_allow_ips": proxies}
        async with serving(process.api, listener, ws_max_size=settings.max_body_bytes, **trust):
            await stop.wait()
            services.begin_stopping()


async def run_worker(host: str, port: int | None) -> None:
    stop = _stop_event()
    async with AsyncExitStack() as stack:
        listener = None if port is None else stack.enter_context(bind(host, port))
        services = await stack.enter_async_context(open_process(load_settings(read_environment()), worker=True))
        if listener:
            await stack.enter_async_context(serving(create_probes(services), listener))
        print("\n".join(["The Deputize worker is running", *_describe(services, alone=False)]), flush=True)
        await stop.wait()


async def migrate() -> None:
    async with open_storage(load_settings(read_environment())):
        print("The database is up to date.")


def _describe(services: ConnectionServices, *, alone: bool) -> list[str]:
    settings = services.settings
    database = "PostgreSQL" if settings.on_postgres else f"SQLite, {settings.database_url or f'in {settings.data_dir}'}"
    lines = [f"  Database  {database}", f"  Queue     {_QUEUES[services.redis.kind]}"]
    if not alone and services.redis.kind != "shared":
        lines.append("            Without DEPUTIZE_REDIS_URL, other processes see work a second late and no live text.")
    return lines


async def _write_local_file(services: CoreServices, url: str) -> None:
    """Saves the address and a dedicated key for local commands. Like the encryption keys, only the owner reads it."""
    before = local.read(services.settings.data_dir)
    live = await services.db.read(lambda session: credentials.find_live(session, before.key)) if before else None
    if before and live:
        key = before.key
    else:
        key = (await keys.create_service_key(services.db, KeyCreate(name="this machine's terminal"), SYSTEM)).key
    write_private(
        services.settings.data_dir / local.FILE, local.LocalService(url, key, _LOCAL_USER, os.getpid()).to_json()
    )


def _stop_event() -> asyncio.Event:
    """An event set by the first SIGINT or SIGTERM. A second one exits at once, which also loses no work."""
    stop = asyncio.Event()

    def handle(number: int) -> None:
        if stop.is_set():
            os._exit(128 + number)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, handle, number)
    return stop


def bind(host: str, port: int) -> socket.socket:
    """Called before anything else starts, so that a port in use fails at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what is listening there, or pass another --port.") from None
        raise SetupError(f"Cannot listen on {host}:{port} ({error.strerror}). Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _UvicornServer(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leaves signals to `_stop_event`, since a worker and several servers must stop in order."""
        return nullcontext()


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket, **options: Any) -> AsyncIterator[None]:
    defaults: dict[str, Any] = {
        "lifespan": "off",
        "proxy_headers": False,
        "timeout_graceful_shutdown": 10,
        "timeout_keep_alive": 75,
    }
    config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, **defaults | options)
    server = _UvicornServer(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task
