"""Starts the processes to be measured, and reads their CPU time and memory from Linux's /proc."""

import asyncio
import os
import re
import signal
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.client import Client
from bench.load import WrongReply

ROOT = Path(__file__).parents[1]
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")
_START_SECONDS = 180
_PARENT, _TICKS_OF_ENDED_CHILDREN = 1, slice(13, 15)


class CannotRun(Exception):
    """The benchmark is not set up, or a process that it needs has died."""


def _stat(pid: int | str) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


@dataclass(frozen=True)
class Family:
    """Some processes and all their descendants."""

    roots: tuple[int, ...] = ()

    def members(self) -> list[int]:
        children, pids = defaultdict(list), list(self.roots)
        for folder in Path("/proc").glob("[0-9]*") if pids else ():
            with suppress(OSError):
                children[int(_stat(folder.name)[_PARENT])].append(int(folder.name))
        for pid in pids:
            pids += children[pid]
        return pids

    def cpu_seconds(self) -> float:
        total = 0.0
        for pid in self.members():
            with suppress(OSError):
                total += sum(map(int, _stat(pid)[_TICKS_OF_ENDED_CHILDREN])) / os.sysconf("SC_CLK_TCK")
                total += time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.
        return total

    def megabytes(self, *, peak: bool = False) -> float:
        """Resident memory."""
        field, kibibytes = "VmHWM" if peak else "VmRSS", 0
        for pid in self.members():
            with suppress(OSError):
                kibibytes += sum(map(int, re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())))
        return kibibytes * 1024 / 1e6


@dataclass(frozen=True)
class Started:
    process: asyncio.subprocess.Process
    log: Path

    @property
    def family(self) -> Family:
        return Family((self.process.pid,))

    def failure(self, what: str) -> CannotRun:
        return CannotRun(f"{self.log.stem} {what}. Its log ends:\n{self.log.read_text()[-3000:]}")

    async def until_answering(self, client: Client, path: str) -> None:
        give_up = time.monotonic() + _START_SECONDS
        while self.process.returncode is None and time.monotonic() < give_up:
            with suppress(OSError, WrongReply):
                await client.send("GET", path)
                return
            await asyncio.sleep(0.02)
        raise self.failure("did not start")


@asynccontextmanager
async def started(
    command: Sequence[object], log: Path, environ: Mapping[str, str], *, piped: bool = False
) -> AsyncIterator[Started]:
    """Runs in the log's folder, with none of the machine's keys, proxies or `.env`."""
    with log.open("ab") as output:
        process = await asyncio.create_subprocess_exec(
            *map(str, command),
            env={name: os.environ[name] for name in _INHERITED if name in os.environ} | dict(environ),
            cwd=log.parent,
            stdin=asyncio.subprocess.PIPE if piped else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE if piped else output,
            stderr=output,
            limit=2**24,
            start_new_session=True,
        )
    try:
        yield Started(process, log)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
