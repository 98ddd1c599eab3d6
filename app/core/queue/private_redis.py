"""The Redis server that a process starts for itself when the operator names none. It stores nothing on disk."""

import asyncio
import os
import secrets
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from app.core.errors import SetupError

_START_SECONDS = 20
# The shell waits on a pipe from us. However we die, the pipe closes and the server is killed, even if it is frozen.
_SUPERVISOR_SCRIPT = """
"$0" --port 0 --unixsocket "$1/redis" --dir "$1" --save "" &
exec >/dev/null
read _; kill -9 $!; wait; rm -rf "$1"
"""


class PrivateRedis:
    def __init__(self, program: str) -> None:
        self._program = program
        self.socket = Path(tempfile.gettempdir(), f"deputize-{secrets.token_hex(4)}", "redis")
        self._supervisor: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        self.socket.parent.mkdir(mode=0o700)
        self._supervisor = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _SUPERVISOR_SCRIPT, self._program, self.socket.parent),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._supervisor.stdout
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self._supervisor.stdout.readuntil(b"eady to accept connections")
        except (TimeoutError, asyncio.IncompleteReadError):
            raise SetupError(f"{self._program} did not start. Repair it, or set DEPUTIZE_REDIS_URL.") from None

    async def stop(self) -> None:
        if (supervisor := self._supervisor) is None:
            return
        assert supervisor.stdin
        supervisor.stdin.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await supervisor.wait()
        if supervisor.returncode != 0:  # The shell was itself killed or frozen.
            with suppress(ProcessLookupError):
                os.killpg(supervisor.pid, signal.SIGKILL)
            shutil.rmtree(self.socket.parent, ignore_errors=True)
        await supervisor.communicate()
        self._supervisor = None
