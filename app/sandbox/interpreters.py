"""Runs each step of a program in a new Monty process, controlled from a thread.

No process is shared between programs or outlives its step, so a waiting program uses nothing but its snapshot.
"""

import os
import signal
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from pydantic_monty import (
    ExternalResult,
    ExternalSettledResult,
    FunctionSnapshot,
    FutureSnapshot,
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    MontyTypingError,
    NameLookupSnapshot,
    ResourceLimits,
    SyncSnapshot,
)

from app.sandbox.json_values import JsonConverter, NotJson
from app.sandbox.programs import (
    SNAPSHOT_LOAD_ERROR,
    CodeLimits,
    EndedProgram,
    HostCall,
    HostCallAnswer,
    PausedProgram,
    PrintedOutput,
    RaiseError,
    StepResult,
)

_STEP_TIMEOUT_SECONDS = 120
"""Wall-clock time. It stops a process that hangs without using CPU."""
_SPARE_SUSPENSIONS = 200

StepFunction = Callable[[MontySession, Callable[[], None]], StepResult]
"""Runs one step, given a session and a function that kills the session's process."""

_MAX_DROPPED_CHARS = 4_000_000
"""A program is killed once it has printed this many characters beyond its output limit."""
_MAX_SNAPSHOT_SHARE = 1 / 8
"""A snapshot's maximum size, as a share of the memory limit. Loading the snapshot must fit in that limit too."""
_MAX_ERROR_CHARS = 4_000
_TIME_LIMIT_ERROR = "TimeoutError: the program was stopped at its time limit."
_TOO_LARGE_ERROR = "MemoryError: the program holds too much data to be saved at a tool call. Keep less in variables."
_TOP_LEVEL_RETURN = "`return` statement outside of a function"


class MontyProcess:
    """The Monty process of one step. `run` blocks in a worker thread, and `kill` may be called from any thread."""

    def __init__(self) -> None:
        self._pid: int | None = None
        self._kill_requested = False

    def run(self, limits: CodeLimits, stubs: str | None, run_step: StepFunction) -> StepResult:
        with (
            Monty(
                min_processes=0,
                max_processes=1,
                request_timeout=_STEP_TIMEOUT_SECONDS,
                execution_clock="cpu" if sys.platform == "linux" else "wall",
            ) as pool,
            pool.checkout(
                limits=_resource_limits(limits),
                type_check=stubs is not None,
                type_check_stubs=stubs,
                type_check_format="concise",
                os_policy={"sleep": "call_host"},
            ) as session,
        ):
            self._pid = session.worker_pid
            try:
                if self._kill_requested:
                    self.kill()
                return run_step(session, self.kill)
            finally:
                self._pid = None

    def kill(self) -> None:
        """Also ends `run`. A thread cannot be cancelled, but this one returns as soon as its process has died."""
        self._kill_requested = True
        pid, self._pid = self._pid, None
        if pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)


def _resource_limits(limits: CodeLimits) -> ResourceLimits:
    return {
        "max_feed_duration_secs": limits.seconds,  # The time used so far is stored in the snapshot.
        "max_memory": limits.memory_mb << 20,
        "max_suspensions": 2 * limits.calls + _SPARE_SUSPENSIONS,
    }


class _StopProgram(Exception):
    """Ends the program, with this message as its error."""


class StepRunner:
    """Runs a program from its start or from a snapshot, until it waits or ends. Every method blocks."""

    def __init__(
        self,
        session: MontySession,
        kill: Callable[[], None],
        limits: CodeLimits,
        functions: Sequence[str],
        paused: PausedProgram | None = None,
    ) -> None:
        self._session, self._limits, self._functions = session, limits, list(functions)
        self._pending = list(paused.pending) if paused else []
        self._calls_made = paused.calls_made if paused else 0
        self._printed = paused.printed if paused else PrintedOutput()
        self._kill = kill
        self._argument_converter = JsonConverter(lenient=False)

    def start(self, code: str) -> StepResult:
        return self._run(lambda: self._check_and_feed(code))

    def resume(self, snapshot: bytes, answers: Mapping[int, HostCallAnswer]) -> StepResult:
        results = {call.future: _to_monty(answers[call.number]) for call in self._pending if call.number in answers}
        self._pending = [call for call in self._pending if call.number not in answers]
        return self._run(lambda: self._load(snapshot).resume(results))

    def _check_and_feed(self, code: str) -> SyncSnapshot:
        try:
            state = self._session.feed_start(code, print_callback=self._on_print)
            # The type checker asks the host about unknown imports.
            while isinstance(state, FunctionSnapshot) and state.is_os_function:
                state = state.resume_not_handled()
            return state
        except MontyTypingError as error:
            # The checker objects to a `return` at the top level, which the interpreter takes as the result.
            if problems := [line for line in error.display().splitlines() if line and _TOP_LEVEL_RETURN not in line]:
                advice = "Correct it, or put `# type: ignore` on a line that is right."
                raise _StopProgram(
                    "\n".join([f"The program failed its type check, so none of it ran. {advice}", *problems])
                ) from None
        return self._session.feed_start(code, print_callback=self._on_print, skip_type_check=True)

    def _load(self, snapshot: bytes) -> FutureSnapshot:
        try:
            state = self._session.load_snapshot(zlib.decompress(snapshot), print_callback=self._on_print)
        except MontyCrashedError:
            raise
        except (MontyError, zlib.error) as error:
            is_too_big = isinstance(error, MontyError) and isinstance(error.exception(), MemoryError)
            raise _StopProgram(_TOO_LARGE_ERROR if is_too_big else SNAPSHOT_LOAD_ERROR) from None
        if not isinstance(state, FutureSnapshot):
            raise _StopProgram(SNAPSHOT_LOAD_ERROR)
        return state

    def _run(self, begin: Callable[[], SyncSnapshot]) -> StepResult:
        try:
            state = begin()
            while not isinstance(state, MontyComplete):
                if isinstance(state, FutureSnapshot):
                    return self._pause(state)
                state = self._resolve_name(state) if isinstance(state, NameLookupSnapshot) else self._handle_call(state)
            return EndedProgram(
                self._printed, JsonConverter(lenient=True).convert(state.output), abandoned=tuple(self._pending)
            )
        except NotJson as error:
            message = f"The program ran to its end, but its result cannot be shown: {error}. Return less."
        except MontyCrashedError as error:
            if not error.timed_out and not self._printed_too_much:
                raise
            message = (
                _TIME_LIMIT_ERROR if error.timed_out else "The program was stopped, because it printed far too much."
            )
        except (MontyRuntimeError, MontySyntaxError) as error:
            message = error.display()
        except (MontyError, _StopProgram) as error:
            message = str(error)
        return EndedProgram(self._printed, error=_truncate(message), abandoned=tuple(self._pending))

    def _resolve_name(self, state: NameLookupSnapshot) -> SyncSnapshot:
        """Resolves a global name that the program has not defined."""
        if state.variable_name not in self._functions:
            return state.resume()

        def host_function() -> None:
            """Never called. Monty uses only its name."""

        host_function.__name__ = state.variable_name
        return state.resume(value=host_function)

    def _handle_call(self, state: FunctionSnapshot) -> SyncSnapshot:
        # OS functions cover files, the environment, sleeping and external imports. All are refused.
        return state.resume_not_handled() if state.is_os_function else state.resume(self._record_call(state))

    def _record_call(self, state: FunctionSnapshot) -> ExternalResult:
        """Checks a call and records it as pending. Returns what the program gets: a future, or an exception."""
        name = state.function_name
        if name not in self._functions:
            return {"exc_type": "NameError", "message": f"name {name!r} is not defined"}
        if state.args:
            return {"exc_type": "TypeError", "message": f"{name}() takes only keyword arguments"}
        try:
            arguments = self._argument_converter.convert(state.kwargs)
        except NotJson as error:
            return {"exc_type": "TypeError", "message": f"the input of {name}() cannot be sent: {error}"}
        if self._calls_made >= self._limits.calls:
            raise _StopProgram(f"The program was stopped at its limit of {self._limits.calls} tool calls.")
        self._calls_made += 1
        self._pending.append(
            HostCall(number=self._calls_made, future=state.call_id, function=name, arguments=arguments)
        )
        return {"future": ...}

    def _pause(self, state: FutureSnapshot) -> PausedProgram:
        awaited = set(state.pending_call_ids)
        if not (pending := [call for call in self._pending if call.future in awaited]):
            raise _StopProgram("The program was stopped, because it waits for something that will never happen.")
        if len(snapshot := state.dump()) > (self._limits.memory_mb << 20) * _MAX_SNAPSHOT_SHARE:
            raise _StopProgram(_TOO_LARGE_ERROR)
        return PausedProgram(
            snapshot=zlib.compress(snapshot, 1),
            functions=self._functions,
            pending=pending,
            calls_made=self._calls_made,
            printed=self._printed,
        )

    def _on_print(self, _: str, text: str) -> None:
        self._printed = self._printed.appended(text, self._limits.output_chars)
        if self._printed_too_much:
            self._kill()  # An exception from here would not stop the program until it next paused.

    @property
    def _printed_too_much(self) -> bool:
        return self._printed.left_out > _MAX_DROPPED_CHARS


def _to_monty(answer: HostCallAnswer) -> ExternalSettledResult:
    if isinstance(answer, RaiseError):
        return {"exc_type": answer.kind, "message": answer.message}
    return {"return_value": answer.value}


def _truncate(text: str) -> str:
    """Cuts out the middle, because a traceback has useful lines at both ends."""
    half = _MAX_ERROR_CHARS // 2
    return text if len(text) <= _MAX_ERROR_CHARS else f"{text[:half]}\n[...]\n{text[-half:]}"
