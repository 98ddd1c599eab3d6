"""Shares the sandbox's threads among users. Monty takes 3 MB, so it is imported when the first program runs."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import structlog

from app.core.shares import Shares, Tenant
from app.sandbox.programs import CodeLimits, EndedProgram, HostCallAnswer, PausedProgram, PrintedOutput, StepResult

if TYPE_CHECKING:
    from pydantic_monty import MontySession

    from app.sandbox.interpreters import StepFunction

log = structlog.get_logger()

_MAX_CONCURRENT_STEPS = 4
_MAX_ATTEMPTS = 2


class Sandbox:
    """Runs programs one step at a time, on a pool of threads that users and teams share.

    Monty's own async pool is not used, because it dumps snapshots on the event loop and can abort Python's exit.
    """

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MAX_CONCURRENT_STEPS, thread_name_prefix="sandbox")
        self._slots = Shares(_MAX_CONCURRENT_STEPS)

    async def start(
        self, code: str, stubs: str, functions: Sequence[str], limits: CodeLimits, tenant: Tenant
    ) -> StepResult:
        """Type-checks `code` against `stubs`, and runs it until it ends or first waits for one of `functions`."""
        from app.sandbox.interpreters import StepRunner

        def run_step(session: "MontySession", kill: Callable[[], None]) -> StepResult:
            return StepRunner(session, kill, limits, functions).start(code)

        return await self._step(limits, stubs, run_step, PrintedOutput(), tenant)

    async def resume(
        self, paused: PausedProgram, answers: Mapping[int, HostCallAnswer], limits: CodeLimits, tenant: Tenant
    ) -> StepResult:
        """Runs the next step. `answers` is keyed by call number, and need not cover every pending call."""
        from app.sandbox.interpreters import StepRunner

        def run_step(session: "MontySession", kill: Callable[[], None]) -> StepResult:
            return StepRunner(session, kill, limits, paused.functions, paused).resume(paused.snapshot, answers)

        return await self._step(limits, None, run_step, paused.printed, tenant)

    async def aclose(self) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)

    async def _step(
        self, limits: CodeLimits, stubs: str | None, run_step: "StepFunction", printed: PrintedOutput, tenant: Tenant
    ) -> StepResult:
        """Retries if the process is killed from outside, which is safe because a step has no side effects."""
        from pydantic_monty import MontyCrashedError

        from app.sandbox.interpreters import MontyProcess

        for _ in range(_MAX_ATTEMPTS):
            process = MontyProcess()
            await self._slots.acquire(tenant)
            try:
                return await asyncio.wrap_future(self._threads.submit(process.run, limits, stubs, run_step))
            except MontyCrashedError as error:
                log.warning("interpreter died", exit_status=error.exit_status)
            finally:
                process.kill()
                self._slots.release(tenant)
        return EndedProgram(printed, error="The interpreter stopped unexpectedly, and the program with it.")
