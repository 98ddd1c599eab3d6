"""`deputize serve --processes N`: starts the processes on one socket, replaces any that ends, and stops them all."""

import asyncio
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from subprocess import DEVNULL

from prometheus_client import multiprocess

from app.cli.listening import bind
from app.cli.output import show_stderr
from app.core.errors import SetupError
from app.core.metrics import MULTIPROCESS_FOLDER
from app.core.settings import Settings, read_environment

_RESTART_SECONDS = 1


async def supervise(host: str, port: int, count: int, options: Sequence[str]) -> int:
    """Returns the exit status."""
    settings = Settings.load(read_environment())
    if not (settings.on_postgres and settings.redis_url):
        raise SetupError(
            "--processes needs PostgreSQL in DEPUTIZE_DATABASE_URL, and Redis in DEPUTIZE_REDIS_URL. "
            "`deputize move-database` copies a one-machine database to PostgreSQL."
        )
    with bind(host, port) as listener, tempfile.TemporaryDirectory(prefix="deputize-metrics-") as metrics_folder:
        supervisor = _Supervisor(listener, options, metrics_folder)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, supervisor.stop)
        # The first starts alone, so that a migration, a mistake in the settings and the first key are seen once.
        first, is_ready = await supervisor.start(is_first=True)
        if not is_ready:
            return abs(await first.wait())
        print(f"\nStarting {count - 1} more, for {count} processes in all.", flush=True)
        statuses = await asyncio.gather(*map(supervisor.keep_running, [first, *[None] * (count - 1)]))
        return max(statuses)


class _Supervisor:
    def __init__(self, listener: socket.socket, options: Sequence[str], metrics_folder: str) -> None:
        self._listener, self._options, self._metrics_folder = listener, options, metrics_folder
        self._links: dict[asyncio.subprocess.Process, socket.socket] = {}
        """A process writes to its link once it is ready, and stops if the link closes."""
        self._is_stopping = False

    def stop(self) -> None:
        """A second signal is passed on too, which makes the processes exit at once."""
        self._is_stopping = True
        self._listener.close()
        for process in self._links:
            with suppress(ProcessLookupError):
                process.terminate()

    async def start(self, *, is_first: bool = False) -> tuple[asyncio.subprocess.Process, bool]:
        """Waits until the process is ready or has ended, and says which."""
        link, theirs = socket.socketpair()
        with theirs, self._listener.dup() as listener:
            files = listener.fileno(), theirs.fileno()
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "app.cli", "serve", *self._options, "--supervised", *map(str, files)),
                env=os.environ | {MULTIPROCESS_FOLDER: self._metrics_folder},
                stdin=DEVNULL,
                stdout=None if is_first else DEVNULL,
                pass_fds=files,
                start_new_session=True,  # Or Ctrl-C would reach it twice: from the terminal, and from here.
            )
        self._links[process] = link
        if self._is_stopping:
            process.terminate()
        link.setblocking(False)
        return process, bool(await asyncio.get_running_loop().sock_recv(link, 1))

    async def keep_running(self, process: asyncio.subprocess.Process | None) -> int:
        while process or not self._is_stopping:
            process = process or (await self.start())[0]
            status = await process.wait()
            self._links.pop(process).close()
            multiprocess.mark_process_dead(process.pid, self._metrics_folder)  # type: ignore[no-untyped-call]
            if self._is_stopping:
                return max(status, 0)  # One that is still starting is ended by the signal itself.
            show_stderr(f"Process {process.pid} ended with status {status}. Starting another.", "warn")
            process = None
            await asyncio.sleep(_RESTART_SECONDS)
        return 0
