"""Gives each step of a program a new Monty process, driven from a thread.

No process serves two programs or outlives its step, so a program that waits holds nothing but its snapshot.
"""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import structlog
from pydantic_monty import Monty, MontyCrashedError, MontySession, ResourceLimits

from app.sandbox.programs import Answer, CodeLimits, Ended, Paused, Printed, Step
from app.sandbox.stepping import Stepper

log = structlog.get_logger()

_AT_ONCE = 4
_TRIES = 2
_LONGEST_STEP_SECONDS = 120
"""On the wall clock. It stops a process that hangs without computing."""
_SPARE_SUSPENSIONS = 200

_Work = Callable[[MontySession, Callable[[], None]], Step]
"""Takes a session, and a way to kill its process."""


class Interpreters:
    """Monty's own async pool is not used: it dumps snapshots on the event loop, and can abort Python's exit."""

    def __init__(self, _: object = None) -> None:
        self._threads = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="sandbox")

    async def start(self, code: str, stubs: str, functions: Sequence[str], limits: CodeLimits) -> Step:
        """Checks `code` against `stubs`, and runs it until it first waits for one of `functions`."""
        return await self._step(
            limits, stubs, lambda session, kill: Stepper(session, kill, limits, functions).start(code), Printed()
        )

    async def resume(self, paused: Paused, answers: Mapping[int, Answer], limits: CodeLimits) -> Step:
        """`answers` are by call number, and need not cover every pending call."""
        return await self._step(
            limits,
            None,
            lambda session, kill: Stepper(session, kill, limits, paused.functions, paused).resume(
                paused.snapshot, answers
            ),
            paused.printed,
        )

    async def aclose(self) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)

    async def _step(self, limits: CodeLimits, stubs: str | None, work: _Work, printed: Printed) -> Step:
        """A step has no effects, so one whose process was killed from outside can be taken again."""
        for _ in range(_TRIES):
            process = _Process()
            try:
                return await asyncio.wrap_future(self._threads.submit(process.run, limits, stubs, work))
            except MontyCrashedError as error:
                log.warning("interpreter died", exit_status=error.exit_status)
            finally:
                process.kill()
        return Ended(printed, error="The interpreter stopped unexpectedly, and the program with it.")


class _Process:
    def __init__(self) -> None:
        self._pid: int | None = None
        self._is_unwanted = False

    def run(self, limits: CodeLimits, stubs: str | None, work: _Work) -> Step:
        with (
            Monty(
                min_processes=0,
                max_processes=1,
                request_timeout=_LONGEST_STEP_SECONDS,
                execution_clock="cpu" if sys.platform == "linux" else "wall",
            ) as pool,
            pool.checkout(
                limits=_resources(limits),
                type_check=stubs is not None,
                type_check_stubs=stubs,
                type_check_format="concise",
                os_policy={"sleep": "call_host"},
            ) as session,
        ):
            self._pid = session.worker_pid
            try:
                if self._is_unwanted:
                    self.kill()
                return work(session, self.kill)
            finally:
                self._pid = None

    def kill(self) -> None:
        """A thread cannot be cancelled, but it returns as soon as its process is gone."""
        self._is_unwanted = True
        pid, self._pid = self._pid, None
        if pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)


def _resources(limits: CodeLimits) -> ResourceLimits:
    return {
        "max_feed_duration_secs": limits.seconds,  # The time used so far travels in the snapshot.
        "max_memory": limits.memory_mb << 20,
        "max_suspensions": 2 * limits.calls + _SPARE_SUSPENSIONS,
    }
