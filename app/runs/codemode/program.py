"""Carries out one `run_code` call, or as much of it as can be done before a person must decide.

A snapshot commits with its pending calls before any of them is sent, and stays until the next one commits. A call's
number is its key on the road, so going on from a snapshot a second time finds the stored outcomes and sends nothing
again. Whatever the program did after its last snapshot had no effect, and may be done differently.
"""

import asyncio
from collections.abc import Sequence

from pydantic import BaseModel

from app.calls.built_in import Outcome, Suspended
from app.calls.errand import Errand
from app.calls.models import Call
from app.core import jsontext
from app.core.errors import Unavailable
from app.runs.codemode.functions import Functions
from app.runs.codemode.history import History, history_of
from app.runs.codemode.outcomes import answer_for, report
from app.runs.harness import Harness
from app.sandbox.interpreters import Interpreters
from app.sandbox.programs import Answer, Ended, HostCall, Paused, Printed, Step
from app.sandbox.stepping import UNLOADABLE

_MOST_CHARS_IN_HAND = 8_000_000
"""Past this much in results, the other calls wait until the program, whose memory is limited, has taken them."""


class _Binding(BaseModel):
    alias: str
    renamed: dict[str, str]
    """From a parameter's Python name to the server's, where they differ."""


class _Saved(BaseModel):
    """A stored format. The bindings are kept so that a name means the same tool however long the program waits."""

    bindings: dict[str, _Binding]
    paused: Paused


class Program:
    def __init__(self, harness: Harness, functions: Functions, errand: Errand) -> None:
        self._harness, self._functions, self._errand = harness, functions, errand
        self._limits = harness.journal.plan.code_limits
        self._interpreters = harness.rt.shared(Interpreters)
        self._bindings: dict[str, _Binding] = {}

    async def run(self) -> Outcome:
        step = await self._recover() or await self._save(await self._start())
        while isinstance(step, Paused):
            if not (answers := await self._make(step.pending)):
                return Suspended()
            step = await self._save(await self._interpreters.resume(step, answers, self._limits))
        return await asyncio.to_thread(report, step, await self._history(), self._limits.output_chars)

    async def _recover(self) -> Step | None:
        """None only for a program that has never made a call."""
        lost = Ended(Printed(), error=UNLOADABLE)
        if not self._errand.call.state:
            return lost if (await self._history()).calls else None
        try:
            saved = await asyncio.to_thread(lambda: _Saved.model_validate_json(self._errand.state or ""))
        except ValueError:
            return lost
        except Unavailable as error:
            if error.code != "secret_damaged":
                raise  # The operator can still supply a missing key.
            return lost
        self._bindings = saved.bindings
        return saved.paused

    async def _start(self) -> Step:
        code = self._errand.call.arguments["code"]
        stubs = await asyncio.to_thread(self._functions.named_in, code)
        for name, stub in stubs.functions.items():
            renamed = {ours: theirs for ours, theirs in stub.parameters.items() if ours != theirs}
            self._bindings[name] = _Binding(alias=self._functions.aliases[stub.tool], renamed=renamed)
        return await self._interpreters.start(code, stubs.text, list(self._bindings), self._limits)

    async def _save(self, step: Step) -> Step:
        if isinstance(step, Paused):
            saved = _Saved(bindings=self._bindings, paused=step)
            await self._errand.save_state(await asyncio.to_thread(saved.model_dump_json))
        return step

    async def _make(self, pending: Sequence[HostCall]) -> dict[int, Answer]:
        """For the calls that have ended, by number. Reads go together, and writes one at a time, in order."""
        tools = self._harness.tools
        reads, writes = asyncio.Semaphore(self._harness.journal.plan.max_parallel_calls), asyncio.Lock()
        answers: dict[int, Answer] = {}
        sizes: list[int] = []

        async def make(asked: HostCall) -> None:
            binding = self._bindings[asked.function]
            arguments = {binding.renamed.get(name, name): value for name, value in asked.arguments.items()}
            async with reads if tools.runs_together(binding.alias) else writes:
                if sum(sizes) > _MOST_CHARS_IN_HAND:
                    return
                call = await tools.nested(self._errand.call, str(asked.number), binding.alias, arguments)
                if call.finished_at is not None:
                    answers[asked.number], size = await asyncio.to_thread(_weighed_answer, call)
                    sizes.append(size)

        try:
            async with asyncio.TaskGroup() as group:
                for asked in pending:
                    group.create_task(make(asked))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return answers

    async def _history(self) -> History:
        return await self._harness.rt.db.scan(lambda session: history_of(session, self._errand.call))


def _weighed_answer(call: Call) -> tuple[Answer, int]:
    return answer_for(call), len(jsontext.dumps(call.result))
