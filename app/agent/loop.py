"""The agent loop. It first settles any unanswered tool calls, so starting, resuming and recovering are one path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from app.agent.budget import Budget, Spent
from app.agent.pairing import OpenCall, final_turn, next_batch, unanswered
from app.agent.transcript import AssistantEntry, Entry, ToolEntry


class Model(Protocol):
    async def respond(self) -> AssistantEntry:
        """The next turn of the journal's transcript."""


class Tools(Protocol):
    async def answer(self, batch: Sequence[OpenCall]) -> Sequence[ToolEntry | None]:
        """Each call's result, or None while it waits. Asking again never repeats a call."""

    def runs_together(self, name: str) -> bool: ...

    def ends_turn(self, name: str) -> bool: ...


class Journal(Protocol):
    entries: list[Entry]
    first_position: int
    """Where `entries` starts in the stored transcript."""
    spent: Spent

    async def append(self, entry: Entry) -> None: ...

    async def catch_up(self) -> None:
        """Appends the messages that came while the run was busy, and counts what its sub-agents have spent."""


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
        while open_calls := unanswered(journal.entries, first_position=journal.first_position):
            for result in await tools.answer(next_batch(open_calls, tools.runs_together)):
                if result is None:
                    return Waiting()
                await journal.append(result)
        if answer := final_turn(journal.entries, tools.ends_turn):
            return Finished(answer)
        await journal.catch_up()
        if limit := budget.used_up(journal.spent):
            return Stopped(limit)
        await journal.append(await model.respond())
