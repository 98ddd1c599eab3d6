"""Takes a program from its start, or from a snapshot, to its next wait or its end. All of this blocks."""

import zlib
from collections.abc import Callable, Mapping, Sequence

from pydantic_monty import (
    ExternalResult,
    ExternalSettledResult,
    FunctionSnapshot,
    FutureSnapshot,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    MontyTypingError,
    NameLookupSnapshot,
    SyncSnapshot,
)

from app.sandbox.programs import Answer, CodeLimits, Ended, HostCall, Paused, Printed, Raise, Step
from app.sandbox.values import Converter, NotJson

UNLOADABLE = "The program's saved state could not be loaded, so it was stopped. It was not started again."

_MOST_LEFT_OUT = 4_000_000
"""Characters. Printing past the limit on output is forgiven up to here."""
_SNAPSHOT_SHARE = 1 / 8
"""Of the limit on memory, within which a snapshot must also be read and unpacked."""
_LONGEST_ERROR = 4_000
_OUT_OF_TIME = "TimeoutError: the program was stopped at its time limit."
_TOO_MUCH_DATA = "MemoryError: the program holds too much data to be saved at a tool call. Keep less in variables."
_TOP_LEVEL_RETURN = "`return` statement outside of a function"


class _Stopped(Exception):
    pass


class Stepper:
    def __init__(
        self,
        session: MontySession,
        kill: Callable[[], None],
        limits: CodeLimits,
        functions: Sequence[str],
        before: Paused | None = None,
    ) -> None:
        self._session, self._limits, self._functions = session, limits, list(functions)
        self._pending = list(before.pending) if before else []
        self._calls_made = before.calls_made if before else 0
        self._printed = before.printed if before else Printed()
        self._kill = kill
        self._arguments = Converter(lenient=False)

    def start(self, code: str) -> Step:
        return self._drive(lambda: self._check_and_feed(code))

    def resume(self, snapshot: bytes, answers: Mapping[int, Answer]) -> Step:
        settled = {call.future: _settled(answers[call.number]) for call in self._pending if call.number in answers}
        self._pending = [call for call in self._pending if call.number not in answers]
        return self._drive(lambda: self._load(snapshot).resume(settled))

    def _check_and_feed(self, code: str) -> SyncSnapshot:
        try:
            at = self._session.feed_start(code, print_callback=self._on_print)
            while isinstance(at, FunctionSnapshot) and at.is_os_function:  # The checker asks about unknown imports.
                at = at.resume_not_handled()
            return at
        except MontyTypingError as error:
            # The checker objects to a `return` at the top level, which the interpreter takes as the result.
            if faults := [line for line in error.display().splitlines() if line and _TOP_LEVEL_RETURN not in line]:
                advice = "Correct it, or put `# type: ignore` on a line that is right."
                raise _Stopped(
                    "\n".join([f"The program failed its type check, so none of it ran. {advice}", *faults])
                ) from None
        return self._session.feed_start(code, print_callback=self._on_print, skip_type_check=True)

    def _load(self, snapshot: bytes) -> FutureSnapshot:
        try:
            at = self._session.load_snapshot(zlib.decompress(snapshot), print_callback=self._on_print)
        except MontyCrashedError:
            raise
        except (MontyError, zlib.error) as error:
            is_too_big = isinstance(error, MontyError) and isinstance(error.exception(), MemoryError)
            raise _Stopped(_TOO_MUCH_DATA if is_too_big else UNLOADABLE) from None
        if not isinstance(at, FutureSnapshot):
            raise _Stopped(UNLOADABLE)
        return at

    def _drive(self, begin: Callable[[], SyncSnapshot]) -> Step:
        try:
            at = begin()
            while not isinstance(at, MontyComplete):
                if isinstance(at, FutureSnapshot):
                    return self._pause(at)
                at = self._look_up(at) if isinstance(at, NameLookupSnapshot) else self._call(at)
            return Ended(self._printed, Converter(lenient=True).convert(at.output), abandoned=tuple(self._pending))
        except NotJson as error:
            why = f"The program ran to its end, but its result cannot be shown: {error}. Return less."
        except MontyCrashedError as error:
            if not error.timed_out and not self._has_flooded:
                raise
            why = _OUT_OF_TIME if error.timed_out else "The program was stopped, because it printed far too much."
        except (MontyRuntimeError, MontySyntaxError) as error:
            why = error.display()
        except (MontyError, _Stopped) as error:
            why = str(error)
        return Ended(self._printed, error=_shortened(why), abandoned=tuple(self._pending))

    def _look_up(self, at: NameLookupSnapshot) -> SyncSnapshot:
        if at.variable_name not in self._functions:
            return at.resume()

        def host_function() -> None:
            """Only its name crosses into the interpreter."""

        host_function.__name__ = at.variable_name
        return at.resume(value=host_function)

    def _call(self, at: FunctionSnapshot) -> SyncSnapshot:
        # Files, the environment, sleeping and imports from outside all come here, and are all refused.
        return at.resume_not_handled() if at.is_os_function else at.resume(self._admit(at))

    def _admit(self, at: FunctionSnapshot) -> ExternalResult:
        name = at.function_name
        if name not in self._functions:
            return {"exc_type": "NameError", "message": f"name {name!r} is not defined"}
        if at.args:
            return {"exc_type": "TypeError", "message": f"{name}() takes only keyword arguments"}
        try:
            arguments = self._arguments.convert(at.kwargs)
        except NotJson as error:
            return {"exc_type": "TypeError", "message": f"the input of {name}() cannot be sent: {error}"}
        if self._calls_made >= self._limits.calls:
            raise _Stopped(f"The program was stopped at its limit of {self._limits.calls} tool calls.")
        self._calls_made += 1
        self._pending.append(HostCall(number=self._calls_made, future=at.call_id, function=name, arguments=arguments))
        return {"future": ...}

    def _pause(self, at: FutureSnapshot) -> Paused:
        awaited = set(at.pending_call_ids)
        if not (pending := [call for call in self._pending if call.future in awaited]):
            raise _Stopped("The program was stopped, because it waits for something that will never happen.")
        if len(snapshot := at.dump()) > (self._limits.memory_mb << 20) * _SNAPSHOT_SHARE:
            raise _Stopped(_TOO_MUCH_DATA)
        return Paused(
            snapshot=zlib.compress(snapshot, 1),
            functions=self._functions,
            pending=pending,
            calls_made=self._calls_made,
            printed=self._printed,
        )

    def _on_print(self, _: str, text: str) -> None:
        self._printed = self._printed.plus(text, self._limits.output_chars)
        if self._has_flooded:
            self._kill()  # An exception from here would not be noticed until the program next paused.

    @property
    def _has_flooded(self) -> bool:
        return self._printed.left_out > _MOST_LEFT_OUT


def _settled(answer: Answer) -> ExternalSettledResult:
    if isinstance(answer, Raise):
        return {"exc_type": answer.kind, "message": answer.message}
    return {"return_value": answer.value}


def _shortened(text: str) -> str:
    """A traceback has its first line at one end and its cause at the other."""
    half = _LONGEST_ERROR // 2
    return text if len(text) <= _LONGEST_ERROR else f"{text[:half]}\n[...]\n{text[-half:]}"
