"""The long-running commands: how each starts, what it says, and how it stops."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AsyncExitStack
from socket import socket
from typing import Any

import uvloop

from app.api.application import create_probes
from app.auth import credentials, keys
from app.auth.schemas import KeyCreate
from app.cli import local, misspelt
from app.cli.listening import bind, serving, url_of
from app.cli.output import tell
from app.core.db.models import SYSTEM
from app.core.keyring import write_private
from app.core.logs import configure_logging
from app.core.runtime import Runtime, open_storage
from app.core.settings import Settings, read_environment
from app.main import Service, open_process, open_service

_QUEUES = {
    "shared": "arq on the Redis in DEPUTIZE_REDIS_URL",
    "private": "arq on a private Redis",
    "in_process": "arq on fakeredis, inside this process (no valkey-server or redis-server on PATH)",
}
_LOCAL_USER = "me"

Welcome = Callable[[Service], Coroutine[Any, Any, list[str]]]


def run(main: Coroutine[Any, Any, None]) -> None:
    uvloop.run(main)


def load_settings(environ: Mapping[str, str], listener: socket | None = None) -> Settings:
    if listener and not environ.get("DEPUTIZE_PUBLIC_URL", "").strip():
        environ = {**environ, "DEPUTIZE_PUBLIC_URL": url_of(listener)}
    for warning in misspelt.warnings(environ):
        tell(warning, "warn")
    settings = Settings.load(environ)
    configure_logging(settings.log_level)
    return settings


async def serve(host: str, port: int, *, worker: bool) -> None:
    async def welcome(_: Service) -> list[str]:
        return ["Next, connect an MCP server from another terminal:", "  deputize connect NAME URL"]

    with bind(host, port) as listener:
        await serve_on(listener, load_settings(read_environment(), listener), welcome, worker=worker)


async def serve_on(
    listener: socket,
    settings: Settings,
    welcome: Welcome,
    *,
    worker: bool = True,
    prepare: Callable[[Runtime], None] | None = None,
) -> None:
    stop = _on_signal()
    async with open_service(settings, worker=worker, prepare=prepare) as service:
        rt = service.rt
        if not settings.on_postgres:
            await _leave_address(rt, url_of(listener))
        lines = [f"Deputize is running at {settings.public_url}", *_describe(rt, alone=worker), ""]
        if service.first_key:
            lines += ["Your admin key, shown only this once:", f"  {service.first_key}", ""]
        print("\n".join(lines + await welcome(service)), flush=True)
        proxies = [str(network) for network in settings.trusted_proxies]
        trust = {"proxy_headers": bool(proxies), "forwarded_allow_ips": proxies}
        async with serving(service.api, listener, ws_max_size=settings.max_body_bytes, **trust):
            await stop.wait()
            rt.begin_stopping()


async def work(host: str, port: int | None) -> None:
    stop = _on_signal()
    async with AsyncExitStack() as stack:
        listener = None if port is None else stack.enter_context(bind(host, port))
        rt = await stack.enter_async_context(open_process(load_settings(read_environment()), worker=True))
        if listener:
            await stack.enter_async_context(serving(create_probes(rt), listener))
        print("\n".join(["The Deputize worker is running", *_describe(rt, alone=False)]), flush=True)
        await stop.wait()


async def migrate() -> None:
    async with open_storage(load_settings(read_environment())):
        print("The database is up to date.")


def _describe(rt: Runtime, *, alone: bool) -> list[str]:
    settings = rt.settings
    database = "PostgreSQL" if settings.on_postgres else f"SQLite, {settings.database_url or f'in {settings.data_dir}'}"
    lines = [f"  Database  {database}", f"  Queue     {_QUEUES[rt.redis.kind]}"]
    if not alone and rt.redis.kind != "shared":
        lines.append("            Without DEPUTIZE_REDIS_URL, other processes see work a second late and no live text.")
    return lines


async def _leave_address(rt: Runtime, url: str) -> None:
    """The key is a separate one, and is as private as the encryption keys beside it."""
    before = local.read(rt.settings.data_dir)
    live = await rt.db.read(lambda session: credentials.find_live(session, before.key)) if before else None
    if before and live:
        key = before.key
    else:
        key = (await keys.create_service_key(rt, KeyCreate(name="this machine's terminal"), SYSTEM)).key
    write_private(rt.settings.data_dir / local.FILE, local.LocalService(url, key, _LOCAL_USER, os.getpid()).to_json())


def _on_signal() -> asyncio.Event:
    """The first signal asks for a clean stop. A second ends the process at once, which loses nothing either."""
    stop = asyncio.Event()

    def handle(number: int) -> None:
        if stop.is_set():
            os._exit(128 + number)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, handle, number)
    return stop
