"""Executes one `run_code` call until its program ends or a person must decide.

A snapshot commits with its pending calls before any of them is sent, and stays until the next one commits. Each call
is stored under its number, so resuming a snapshot twice finds the stored outcomes and sends nothing again. Whatever
the program did after its last snapshot had no effect, and may be done differently.
"""

import asyncio
import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from sqlalchemy import func
from sqlmodel import Session, col, select

from app.agent.results import full_text
from app.calls.built_in import BuiltInOutcome, Done, Suspended
from app.calls.context import CallContext
from app.calls.models import Call, CallData
from app.core import jsontext
from app.core.errors import Unavailable
from app.core.process_pool import ProcessPool
from app.core.settings import MIB
from app.core.shares import Tenant
from app.core.tasks import gather_or_cancel
from app.runs.execution import RunExecution
from app.sandbox import programs
from app.wrappers.definitions import ToolDefinition
from app.wrappers.embedded.results import decode
from app.wrappers.stubs import Stubs, stubs

_MAX_UNEXPECTED_CALLS = 10
_MAX_BUFFERED_CHARS = 8_000_000
"""Once results total this much, other calls wait until the program, whose memory is limited, has received them."""
_MAX_ERROR_CHARS = 2_000
_MAX_NOTE_CHARS = 500
_MAX_IMAGES = 8


class ToolFunctions:
    def __init__(self, processes: ProcessPool, user_id: str, tools: Mapping[str, ToolDefinition]) -> None:
        """`tools` is by alias."""
        self._processes, self._user_id, self._tools = processes, user_id, tools
        self.names = _python_names(tools)
        """By alias."""
        self.aliases = {name: alias for alias, name in self.names.items()}

    async def stubs(self, aliases: Iterable[str]) -> Stubs:
        chosen = [(self.names[alias], self._tools[alias]) for alias in aliases]
        tools = [ToolDefinition(name, it.description, it.input_schema, it.output_schema) for name, it in chosen]
        return await self._processes.run(self._user_id, stubs, tools) if tools else Stubs({})

    async def signatures(self, aliases: Iterable[str]) -> str:
        return "\n\n".join(stub.text for stub in (await self.stubs(aliases)).functions.values())

    async def named_in(self, code: str) -> Stubs:
        """Only these are declared to the type checker, so that thousands of other tools cost a program nothing."""
        words = set(re.findall(r"\w+", code))
        return await self.stubs(alias for alias, name in self.names.items() if name in words)


def _python_names(aliases: Iterable[str]) -> dict[str, str]:
    """An alias that Python allows stays as it is. The others get underscores until they are unique."""
    names = {alias: alias for alias in aliases if _is_free(alias)}
    taken = set(names)
    for alias in sorted(set(aliases) - taken):
        name = alias.replace("-", "_")
        while name in taken or not _is_free(name):
            name += "_"
        names[alias] = name
        taken.add(name)
    return names


def _is_free(name: str) -> bool:
    return "-" not in name and not keyword.iskeyword(name) and not hasattr(builtins, name)


@dataclass(frozen=True)
class _CallHistory:
    calls: int
    writes: Counter[str]
    """Those that succeeded, by tool."""
    unexpected: int
    """Calls that may have run, or that ran with arguments that an approver changed."""
    first_unexpected: Sequence[Call]


def _history_of(session: Session, program: CallData) -> _CallHistory:
    of_program = (col(Call.run_id) == program.run_id) & (col(Call.parent_call_id) == program.id)
    is_unexpected = of_program & ((col(Call.status) == "unknown") | (col(Call.edited) & (col(Call.attempts) > 0)))
    calls = session.exec(select(Call.tool, Call.status, Call.read_only).where(of_program).order_by(col(Call.id))).all()
    return _CallHistory(
        len(calls),
        Counter(tool for tool, status, read_only in calls if status == "succeeded" and not read_only),
        session.exec(select(func.count()).where(is_unexpected)).one(),
        session.exec(select(Call).where(is_unexpected).order_by(col(Call.id)).limit(_MAX_UNEXPECTED_CALLS)).all(),
    )


class _Binding(BaseModel):
    alias: str
    renamed: dict[str, str]
    """From a parameter's Python name to the server's, where they differ."""


class _ProgramSnapshot(BaseModel):
    """A stored format. The bindings are kept so that a name means the same tool however long the program waits."""

    bindings: dict[str, _Binding]
    paused: programs.PausedProgram


class Program:
    def __init__(self, execution: RunExecution, functions: ToolFunctions, context: CallContext) -> None:
        self._execution, self._functions, self._context = execution, functions, context
        self._limits = execution.journal.plan.code_limits
        self._interpreters = execution.services.sandbox
        self._tenant = Tenant(context.call.user_id, context.call.team_id)
        self._bindings: dict[str, _Binding] = {}

    async def run(self) -> BuiltInOutcome:
        step = await self._recover() or await self._save(await self._start())
        while isinstance(step, programs.PausedProgram):
            if not (answers := await self._make_calls(step.pending)):
                return Suspended()
            step = await self._save(await self._interpreters.resume(step, answers, self._limits, self._tenant))
        return await asyncio.to_thread(_program_result, step, await self._history(), self._limits.output_chars)

    async def _recover(self) -> programs.StepResult | None:
        """Loads the last snapshot. Returns None only for a program that has never made a call."""
        lost = programs.EndedProgram(programs.PrintedOutput(), error=programs.SNAPSHOT_LOAD_ERROR)
        if not self._context.call.state:
            return lost if (await self._history()).calls else None
        try:
            saved = await asyncio.to_thread(lambda: _ProgramSnapshot.model_validate_json(self._context.state or ""))
        except ValueError:
            return lost
        except Unavailable as error:
            if error.code != "secret_damaged":
                raise  # The operator can still supply a missing key.
            return lost
        self._bindings = saved.bindings
        return saved.paused

    async def _start(self) -> programs.StepResult:
        code = self._context.call.arguments["code"]
        stubs = await self._functions.named_in(code)
        for name, stub in stubs.functions.items():
            renamed = {ours: theirs for ours, theirs in stub.parameters.items() if ours != theirs}
            self._bindings[name] = _Binding(alias=self._functions.aliases[stub.tool], renamed=renamed)
        return await self._interpreters.start(code, stubs.text, list(self._bindings), self._limits, self._tenant)

    async def _save(self, step: programs.StepResult) -> programs.StepResult:
        if isinstance(step, programs.PausedProgram):
            saved = _ProgramSnapshot(bindings=self._bindings, paused=step)
            await self._context.save_state(await asyncio.to_thread(saved.model_dump_json))
        return step

    async def _make_calls(self, pending: Sequence[programs.HostCall]) -> dict[int, programs.HostCallAnswer]:
        """The answers of the calls that have ended, by number. Reads run together, and writes in order."""
        tools = self._execution.tools
        reads, writes = asyncio.Semaphore(self._execution.journal.plan.max_parallel_calls), asyncio.Lock()
        answers: dict[int, programs.HostCallAnswer] = {}
        sizes: list[int] = []

        async def make(asked: programs.HostCall) -> None:
            binding = self._bindings[asked.function]
            arguments = {binding.renamed.get(name, name): value for name, value in asked.arguments.items()}
            async with reads if tools.runs_together(binding.alias) else writes:
                if sum(sizes) > _MAX_BUFFERED_CHARS:
                    return
                call = await tools.nested(self._context.call, str(asked.number), binding.alias, arguments)
                if call.finished_at is not None:
                    answers[asked.number], size = await asyncio.to_thread(_answer_and_size, call, self._limits)
                    sizes.append(size)

        await gather_or_cancel(map(make, pending))
        return answers

    async def _history(self) -> _CallHistory:
        call = self._context.call
        return await self._execution.services.db.scan(
            lambda session: _history_of(session, call), for_call_of=call.user_id
        )


def _answer_and_size(call: CallData, limits: programs.CodeLimits) -> tuple[programs.HostCallAnswer, int]:
    return _answer_for(call, limits.memory_mb * MIB // 8), len(jsontext.encode(call.result))


def _answer_for(call: CallData, max_bytes: int) -> programs.HostCallAnswer:
    if call.status == "succeeded":
        if not isinstance(value := decode(call.result or {}), jsontext.LargeJson):
            return programs.ReturnValue(jsontext.clean(value))
        if len(value.text) <= max_bytes:
            return programs.ReturnValue(jsontext.loads_in_thread(value.text))
        too_large = (
            f"{call.tool} ran, but its structured content is over {max_bytes:,} bytes, an eighth of `memory_mb`."
        )
        return programs.RaiseError("MemoryError", too_large)
    why = full_text(call.result) if call.result is not None else (call.error or {})["detail"]
    message = f"{call.tool}: {why[:_MAX_ERROR_CHARS]}"
    if call.status == "denied":
        return programs.RaiseError("PermissionError", message)
    # Not a RuntimeError, so that code which retries failures does not repeat a write that may have run.
    return programs.RaiseError("TimeoutError" if call.status == "unknown" else "RuntimeError", message)


def _program_result(ended: programs.EndedProgram, history: _CallHistory, limit: int) -> Done:
    value, images = _without_images(ended.value)
    shown = "" if value is None else value if isinstance(value, str) else jsontext.dumps(value)
    parts = [
        _cut(ended.printed.text.removesuffix("\n"), ended.printed.left_out),
        ended.error or _cut(shown[:limit], len(shown) - limit),
    ]
    if not any(parts) and not images:
        parts = ["The program ended. It printed nothing and returned nothing."]
    text = "\n".join(filter(None, [*parts, *(f"[{note}]" for note in _notes(ended, history))]))
    content = [*([{"type": "text", "text": text}] if text else []), *images]
    return Done({"content": content} | ({"isError": True} if ended.error else {}))


def _cut(kept: str, left_out: int) -> str:
    return f"{kept}\n[{left_out:,} more characters were left out. Filter in the program.]" if left_out > 0 else kept


def _without_images(value: Any) -> tuple[Any, list[dict[str, Any]]]:
    """A tool's image that the program returns, alone or in a list, is shown to the model as an image."""
    items = value if isinstance(value, list) else [value]
    if not (images := [item for item in items if _is_image(item)]):
        return value, []
    rest = [item for item in items if not _is_image(item)]
    if len(images) > _MAX_IMAGES:
        rest.append(f"Only the first {_MAX_IMAGES} images are shown.")
    return rest or None, images[:_MAX_IMAGES]


def _is_image(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "image" and isinstance(value.get("data"), str)


def _notes(ended: programs.EndedProgram, history: _CallHistory) -> Iterator[str]:
    """What the model must be told even if the program did not print it."""
    yield from (_describe_unexpected(call)[:_MAX_NOTE_CHARS] for call in history.first_unexpected)
    if more := history.unexpected - len(history.first_unexpected):
        yield f"{more} more calls were edited, or may have run."
    if ended.error and history.writes:
        made = ", ".join(f"{tool} ({count})" for tool, count in history.writes.items())
        yield f"These calls had already succeeded, and stand. Do not repeat them: {made}."
    if ended.abandoned:
        names = ", ".join(dict.fromkeys(call.function for call in ended.abandoned))
        yield f"The program ended before {len(ended.abandoned)} of its calls were made: {names}."


def _describe_unexpected(call: CallData) -> str:
    if call.status == "unknown":
        return f"A call of {call.tool} got no reply and may have run. Its arguments: {jsontext.dumps(call.arguments)}"
    return f"The person who approved {call.tool} changed its arguments to: {jsontext.dumps(call.arguments)}"
