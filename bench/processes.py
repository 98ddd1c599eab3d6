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

from bench.client import BenchClient
from bench.load import WrongReply

ROOT = Path(__file__).parents[1]
_INHERITED_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR")
_START_TIMEOUT_SECONDS = 180
_STAT_PARENT_PID, _STAT_CHILD_TICKS = 1, slice(13, 15)


class CannotRun(Exception):
    """The benchmark is not set up, or a process that it needs has died."""


def _stat(pid: int | str) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


@dataclass(frozen=True)
class ProcessTree:
    """The processes in `roots`, and all their descendants."""

    roots: tuple[int, ...] = ()

    def pids(self) -> list[int]:
        children, pids = defaultdict(list), list(self.roots)
        for folder in Path("/proc").glob("[0-9]*") if pids else ():
            with suppress(OSError):
                children[int(_stat(folder.name)[_STAT_PARENT_PID])].append(int(folder.name))
        for pid in pids:
            pids += children[pid]
        return pids

    def cpu_seconds(self, pids: Sequence[int] = ()) -> float:
        """Finding the processes takes milliseconds, so pass `pids` to time something short."""
        total = 0.0
        for pid in pids or self.pids():
            with suppress(OSError):
                total += sum(map(int, _stat(pid)[_STAT_CHILD_TICKS])) / os.sysconf("SC_CLK_TCK")
                total += time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.
        return total

    def megabytes(self, *, peak: bool = False) -> float:
        """Resident memory."""
        field, kibibytes = "VmHWM" if peak else "VmRSS", 0
        for pid in self.pids():
            with suppress(OSError):
                kibibytes += sum(map(int, re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())))
        return kibibytes * 1024 / 1e6


@dataclass(frozen=True)
class ChildProcess:
    """A process that `start_process` started, and its log file."""

    process: asyncio.subprocess.Process
    log: Path

    @property
    def processes(self) -> ProcessTree:
        return ProcessTree((self.process.pid,))

    def failure(self, what: str) -> CannotRun:
        return CannotRun(f"{self.log.stem} {what}. Its log ends:\n{self.log.read_text()[-3000:]}")

    async def wait_until_ready(self, client: BenchClient, path: str) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while self.process.returncode is None and time.monotonic() < deadline:
            with suppress(OSError, WrongReply):
                await client.send("GET", path)
                return
            await asyncio.sleep(0.02)
        raise self.failure("did not start")


@asynccontextmanager
async def start_process(
    command: Sequence[object], log: Path, environ: Mapping[str, str], *, piped: bool = False
) -> AsyncIterator[ChildProcess]:
    """Runs a command in the log's folder, without the machine's API keys, proxies or `.env`. Kills it on exit."""
    with log.open("ab") as output:
        process = await asyncio.create_subprocess_exec(
            *map(str, command),
            env={name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ} | dict(environ),
            cwd=log.parent,
            stdin=asyncio.subprocess.PIPE if piped else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE if piped else output,
            stderr=output,
            limit=2**24,
            start_new_session=True,
        )
    try:
        yield ChildProcess(process, log)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
