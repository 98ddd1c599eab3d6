"""Starts the service for a test: inside the test's own loop, or as a process that can be killed."""

import asyncio
import os
import secrets
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from app.core.deps import BaseServices
from app.core.settings import Settings
from app.main import open_api_process
from tests.support.client import ADMIN_KEY, Client, http_client
from tests.support.databases import new_storage
from tests.support.forking import Process
from tests.support.http import bind_loopback, free_port, serving, url_of
from tests.support.waiting import until

COMMAND = str(Path(sys.executable).with_name("deputize"))


@dataclass
class Running:
    url: str
    admin: Client
    services: BaseServices | None = None
    process: asyncio.subprocess.Process | Process | None = None
    log: Path | None = None

    async def kill(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return await self.process.wait()


class Deployment:
    """One database. Settings are given by name, as in `start(lease_seconds=2)`; `config` is the TOML text."""

    def __init__(self, folder, environ, stack):
        self.folder, self._stack = folder, stack
        self.environ = environ | {
            "DEPUTIZE_ADMIN_KEY": ADMIN_KEY,
            "DEPUTIZE_ALLOW_HOSTS": "127.0.0.1",
            "DEPUTIZE_TEAM_API_HOSTS": "127.0.0.1",
            # The shipped entries are real vendors, which no test may reach.
            "DEPUTIZE_DIRECTORY": os.devnull,
            "DEPUTIZE_RETRY_SECONDS": "0.01",
            "DEPUTIZE_RATE_LIMIT": "0",
            # A shared service outlives each test's vendor, whose port may be another's by then.
            "DEPUTIZE_RECHECK_SECONDS": "86400",
        }

    def variables(self, config=None, **settings):
        if config is not None:
            settings["config"] = self.folder / "deputize.toml"
            settings["config"].write_text(config)
        return self.environ | {f"DEPUTIZE_{name.upper()}": str(value) for name, value in settings.items()}

    async def start(self, *, worker=True, **settings):
        return await self._stack.enter_async_context(self.running(worker=worker, **settings))

    @asynccontextmanager
    async def running(self, *, worker=True, **settings):
        with bind_loopback() as listener:
            url = url_of(listener)
            loaded = Settings.load(self.variables(**{"public_url": url} | settings))
            async with open_api_process(loaded, worker=worker) as service, serving(service.api, listener):
                async with http_client(base_url=url) as http:
                    yield Running(url, _admin(http), services=service.services)
                service.services.begin_stopping()

    async def spawn(self, *arguments, port=None, command=None, **settings):
        """Runs `deputize serve`, or the given arguments, and waits until it is ready. With no `command`, in a fork."""
        port = port or free_port()
        url, log = f"http://127.0.0.1:{port}", self.folder / f"{port}.log"
        arguments = (*(arguments or ["serve"]), f"--port={port}")
        if command:
            process = await self.launch(command, *arguments, log=log, **settings)
        else:
            process = self._stack.enter_context(closing(await self._fork(arguments, log, settings)))
        http = await self._stack.enter_async_context(http_client(base_url=url))

        async def is_ready():
            assert process.returncode is None, log.read_text()
            with suppress(httpx.TransportError):
                return (await http.get("/readyz")).is_success

        await until(is_ready, timeout=90)
        return Running(url, _admin(http), process=process, log=log)

    async def command(self, *arguments, expect=0, **settings):
        """Runs `deputize` in a fork, to its end, and returns what it printed."""
        log = self.folder / f"command-{secrets.token_hex(4)}.log"
        with closing(await self._fork(tuple(map(str, arguments)), log, settings)) as process:
            assert await process.wait() == expect, log.read_text()
        return log.read_text()

    async def _fork(self, arguments, log, settings):
        log.touch()
        return await asyncio.to_thread(Process, arguments, clean_environ() | self.variables(**settings), log)

    async def launch(self, *command, log, **settings):
        """Starts a process with this deployment's settings. It ends with the test at the latest."""
        with log.open("ab") as output:
            process = await asyncio.create_subprocess_exec(
                *command,
                env=clean_environ() | self.variables(**settings),
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )
        self._stack.push_async_callback(_end, process)
        return process


def clean_environ():
    """The machine's variables, less any that would point the service at something real, or slow its start."""
    ours = ("DEPUTIZE_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_", "AZURE_", "PYTHONDONTWRITEBYTECODE")
    return {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(ours) or name.lower().endswith("_proxy"))
    }


def _admin(http):
    return Client(http, {"Authorization": f"Bearer {ADMIN_KEY}"})


async def _end(process):
    if process.returncode is None:
        process.kill()
    await process.wait()


@asynccontextmanager
async def new_deployment(folder, variables=None, *, is_migrated=True):
    async with new_storage(folder / "data", is_migrated=is_migrated) as environ, AsyncExitStack() as stack:
        yield Deployment(folder, environ | (variables or {}), stack)
