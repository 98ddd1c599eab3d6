"""The agent loop. It first settles any unanswered tool calls, so starting, resuming and recovering are one path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from app.agent.budget import Budget, Spent
from app.agent.pairing import OpenCall, unanswered
from app.agent.transcript import AssistantEntry, Entry, ToolEntry


class Model(Protocol):
    async def respond(self, entries: Sequence[Entry]) -> AssistantEntry: ...


class Tools(Protocol):
    async def answer(self, open_call: OpenCall) -> ToolEntry | None:
        """The result, or None while the call waits for a person. Asking again never repeats the call."""


class Journal(Protocol):
    entries: list[Entry]
    spent: Spent

    async def append(self, entry: Entry) -> None: ...


@dataclass(frozen=True)
class Finished:
    answer: AssistantEntry


@dataclass(frozen=True)
class Waiting:
    pass


@dataclass(frozen=True)
class Stopped:
    limit: str


async def run(model: Model, tools: Tools, journal: Journal, budget: Budget) -> Finished | Waiting | Stopped:
    while True:
        for open_call in unanswered(journal.entries):
            result = await tools.answer(open_call)
            if result is None:
                return Waiting()
            await journal.append(result)
        last = journal.entries[-1]
        if isinstance(last, AssistantEntry):
            return Finished(last)
        if limit := budget.used_up(journal.spent):
            return Stopped(limit)
        await journal.append(await model.respond(journal.entries))
