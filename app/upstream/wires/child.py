"""A child process that cannot outlive this one, and neither can its own children."""

import asyncio
import os
import signal
import subprocess
import threading
from contextlib import suppress

from app.upstream.exchange import Process

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LC_ALL", "TZ")
# Leads the process group, and reads a pipe that only we hold. However we die, the pipe closes and the group is ended.
_WATCHDOG = ("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0")
_GRACE_SECONDS = 1


class Child:
    def __init__(self, process: Process) -> None:
        """Raises `OSError` or `ValueError` if the command cannot be started."""
        self._watchdog = subprocess.Popen(
            _WATCHDOG,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            process_group=0,
        )
        try:
            self.process = subprocess.Popen(
                process.command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={name: os.environ[name] for name in _INHERITED if name in os.environ} | dict(process.env),
                cwd=process.cwd,
                process_group=self._watchdog.pid,
            )
        except BaseException:
            self._kill_group()
            raise
        self._exited = asyncio.Event()
        threading.Thread(target=self._reap, args=[asyncio.get_running_loop()], daemon=True).start()

    async def wait(self) -> None:
        await self._exited.wait()

    async def stop(self) -> None:
        """Call after closing its input, which is a server's cue to leave."""
        try:
            if not await self._exits_soon():
                self._signal(signal.SIGTERM)
                await self._exits_soon()
        finally:
            self._kill_group()
        self.process.kill()  # In case it left the group.
        await self._exits_soon()

    async def _exits_soon(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                await self.wait()
        return self._exited.is_set()

    def _reap(self, loop: asyncio.AbstractEventLoop) -> None:
        self.process.wait()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(self._exited.set)

    def _signal(self, number: int) -> None:
        # The watchdog is not reaped until the very end, so the group's id cannot have passed to a stranger.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, number)

    def _kill_group(self) -> None:
        self._signal(signal.SIGKILL)
        self._watchdog.communicate()
