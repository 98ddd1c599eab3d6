"""The agent loop: answer the open tool calls, ask the model, and repeat.

It reads its state from the transcript alone, so starting, resuming and recovering from a crash are the same code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from app.agent.budget import Budget, Spent
from app.agent.transcript import AssistantEntry, ToolEntry, TranscriptEntry
from app.agent.turns import IncompleteCause, OpenCall, final_turn, latest_incomplete_turns, next_batch, unanswered_calls

MAX_INCOMPLETE_TURNS = 3
"""How many may come in a row. Each can cost a whole `max_tokens`, and its tool calls are not run."""


class Model(Protocol):
    async def respond(self) -> AssistantEntry:
        """Sends the transcript to the model, and returns its next turn."""


class Tools(Protocol):
    async def answer(self, batch: Sequence[OpenCall]) -> Sequence[ToolEntry | None]:
        """Each call's result, or None while it waits. Asking again never repeats a call."""

    def runs_together(self, name: str) -> bool:
        """Whether calls to this tool may run in parallel, as reads do."""

    def ends_turn(self, name: str) -> bool:
        """Whether a successful call to this tool finishes the run."""


class Journal(Protocol):
    """The run's transcript and spending."""

    entries: list[TranscriptEntry]
    first_position: int
    """Where `entries` starts in the stored transcript."""
    spent: Spent

    async def append(self, entry: TranscriptEntry) -> None: ...

    async def refresh(self) -> None:
        """Counts what sub-agents have spent. It or `Model.respond` appends the messages that came meanwhile."""


@dataclass(frozen=True)
class Finished:
    answer: AssistantEntry


@dataclass(frozen=True)
class Waiting:
    """A tool call has no result yet, such as one that needs approval."""


@dataclass(frozen=True)
class BudgetExhausted:
    limit: str


@dataclass(frozen=True)
class TooManyIncompleteTurns:
    cause: IncompleteCause


LoopOutcome = Finished | Waiting | BudgetExhausted | TooManyIncompleteTurns


async def run(model: Model, tools: Tools, journal: Journal, budget: Budget) -> LoopOutcome:
    while True:
        while open_calls := unanswered_calls(journal.entries, first_position=journal.first_position):
            for result in await tools.answer(next_batch(open_calls, tools.runs_together)):
                if result is None:
                    return Waiting()
                await journal.append(result)
        if answer := final_turn(journal.entries, tools.ends_turn):
            return Finished(answer)
        await journal.refresh()
        if len(causes := latest_incomplete_turns(journal.entries)) >= MAX_INCOMPLETE_TURNS:
            return TooManyIncompleteTurns(causes[0])
        if limit := budget.used_up(journal.spent):
            return BudgetExhausted(limit)
        await journal.append(await model.respond())
