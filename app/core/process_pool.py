"""Runs long computations on users' input in child processes, under limits on processor time and memory.

A thread would hold the GIL, and could not be stopped. Children start on first use, and exit when they are idle.
"""

import asyncio
import os
import pickle
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from app.core import process_child
from app.core.errors import Invalid, Unavailable
from app.core.process_child import LENGTH_BYTES
from app.core.settings import Settings

T = TypeVar("T")

_INHERITED_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")
_PIECE_BYTES = 1024 * 1024


class TooComplex(Invalid):
    """The computation was stopped at a limit. `reason` completes a sentence such as "Checking it …"."""

    def __init__(self, reason: str) -> None:
        super().__init__("too_complex", f"The work {reason}. Make the input smaller or simpler.")
        self.reason = reason


class ProcessPool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._free = asyncio.Semaphore(settings.compute_processes)
        self._user_locks: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self._children: set[Process] = set()
        self._idle: list[Process] = []

    async def run(
        self, user_id: str | None, function: Callable[..., T], *arguments: Any, time_setting: str = "compute_seconds"
    ) -> T:
        """Returns or raises as `function(*arguments)` does, or raises TooComplex. It may run twice.

        A user occupies one child at a time, and admins count as one user. The child imports the function's module, so
        keep that light. Arguments and results are pickled on the event loop, so pass large ones as bytes or text.
        """
        seconds = getattr(self._settings, time_setting)
        async with self._user_locks.setdefault(user_id, asyncio.Lock()), self._free:
            request = pickle.dumps((seconds, function, arguments))
            child = self._idle.pop() if self._idle else None
            reply = await self._ask(child, request) if child else None
            # A child that was used before may have just exited, or have spent its memory on earlier work.
            if child is None or (reply is None and child.returncode != -signal.SIGPROF):
                reply = await self._ask(child := await self._start(), request)
        if reply is None:
            raise self._failure(child, time_setting)
        has_returned, outcome = pickle.loads(reply)
        if has_returned:
            return cast(T, outcome)
        raise outcome

    async def aclose(self) -> None:
        self._idle.clear()
        await asyncio.gather(*[self._kill(child) for child in self._children])

    async def _start(self) -> Process:
        # The service's environment holds its keys.
        environ = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        command = (sys.executable, "-P", "-m", process_child.__name__, str(self._settings.compute_memory_bytes))
        try:
            child = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, env=environ, start_new_session=True
            )
        except OSError as error:
            raise _unavailable() from error
        self._children = {each for each in self._children if each.returncode is None} | {child}
        return child

    async def _ask(self, child: Process, request: bytes) -> bytes | None:
        """None if the child has ended."""
        assert child.stdin
        assert child.stdout
        try:
            for start in range(0, len(request), _PIECE_BYTES):
                child.stdin.write(request[start : start + _PIECE_BYTES])
                await child.stdin.drain()
            reply = await child.stdout.readexactly(int.from_bytes(await child.stdout.readexactly(LENGTH_BYTES)))
        except (EOFError, ConnectionError, RuntimeError):  # uvloop raises the last for a pipe that is closed.
            await child.wait()
            return None
        except BaseException:
            await self._kill(child)
            raise
        self._idle.append(child)
        return reply

    async def _kill(self, child: Process) -> None:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()

    def _failure(self, child: Process, time_setting: str) -> Exception:
        if child.returncode == -signal.SIGPROF:
            seconds = getattr(self._settings, time_setting)
            return TooComplex(f"takes too long: over {seconds:g} s of processor time (DEPUTIZE_{time_setting.upper()})")
        # Native code aborts when it is refused memory, and faults when it runs out of stack.
        if child.returncode in (process_child.OUT_OF_MEMORY, -signal.SIGABRT, -signal.SIGSEGV):
            limit = self._settings.compute_memory_bytes
            return TooComplex(f"takes too much memory: over {limit:,} bytes (DEPUTIZE_COMPUTE_MEMORY_BYTES)")
        return _unavailable()


def _unavailable() -> Unavailable:
    return Unavailable("compute_unavailable", "A child process could not start, or was killed. Try again shortly.")
