"""Starts and stops the server and worker processes, and runs migrations."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

from app.api.application import create_probes
from app.api.deps import Services
from app.api.server import serving
from app.cli.inputs import misspelt_settings
from app.cli.listening import bind, url_of
from app.cli.local_writer import serving_local_commands
from app.cli.output import show_stderr
from app.connections.deps import ConnectionServices
from app.core import file_limit
from app.core.garbage_collection import postponing_full_collections, release_startup_memory
from app.core.logs import configure_logging
from app.core.settings import Settings, read_environment
from app.main import ApiProcess, open_api_process, open_process, open_storage

_QUEUES = {
    "shared": "arq on the Redis in DEPUTIZE_REDIS_URL",
    "private": "arq on a private Redis",
    "in_process": "arq on fakeredis, inside this process (no valkey-server or redis-server on PATH)",
}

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
    with bind(host, port) as listener:
        await serve_on(listener, load_settings(read_environment(), listener), _next_step, worker=worker)


async def serve_supervised(listener_file: int, link_file: int, *, worker: bool) -> None:
    """One of the processes that `supervisor.py` starts."""
    with socket.socket(fileno=listener_file) as listener, socket.socket(fileno=link_file) as link:
        for each in (listener, link):
            each.set_inheritable(False)
        settings = load_settings(read_environment(), listener)
        await serve_on(listener, settings, _next_step, worker=worker, supervisor=link)


async def _next_step(_: ApiProcess) -> list[str]:
    return ["Next, connect an MCP server from another terminal:", "  deputize connect NAME URL"]


async def serve_on(
    listener: socket.socket,
    settings: Settings,
    welcome: Welcome,
    *,
    worker: bool = True,
    prepare: Callable[[Services], None] | None = None,
    supervisor: socket.socket | None = None,
) -> None:
    stop = _stop_event()
    file_limit.raise_soft_limit()
    async with open_api_process(settings, worker=worker, prepare=prepare) as process, AsyncExitStack() as stack:
        services = process.services
        if not settings.on_postgres:
            await stack.enter_async_context(serving_local_commands(services, url_of(listener)))
        lines = [f"Deputize is running at {settings.public_url}", *_describe(services, alone=worker), ""]
        if process.first_key:
            lines += ["Your admin key, shown only this once:", f"  {process.first_key}", ""]
        release_startup_memory()
        print("\n".join(lines + await welcome(process)), flush=True)
        if supervisor:
            stack.callback(services.tasks.spawn(_stop_with(supervisor, stop)).cancel)
        async with serving(process.api, listener, settings):
            with postponing_full_collections(lambda: services.streams.count):
                await stop.wait()
            await stack.aclose()  # Another process takes over the commands while this one finishes its requests.
            services.begin_stopping()


async def _stop_with(supervisor: socket.socket, stop: asyncio.Event) -> None:
    """Says that this process is ready, and stops it if the supervisor is killed."""
    supervisor.setblocking(False)
    with suppress(OSError):
        supervisor.send(b".")
        await asyncio.get_running_loop().sock_recv(supervisor, 1)
    stop.set()


async def run_worker(host: str, port: int | None) -> None:
    stop = _stop_event()
    file_limit.raise_soft_limit()
    async with AsyncExitStack() as stack:
        listener = None if port is None else stack.enter_context(bind(host, port))
        services = await stack.enter_async_context(open_process(load_settings(read_environment()), worker=True))
        if listener:
            await stack.enter_async_context(serving(create_probes(services), listener, services.settings))
        release_startup_memory()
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
