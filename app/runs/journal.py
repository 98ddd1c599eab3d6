"""A run in the hands of this worker: its transcript, what it has spent, and its fenced writes."""

from collections.abc import Callable
from decimal import Decimal
from time import monotonic
from typing import TypeVar

from app.agent.budget import Spent
from app.agent.transcript import AssistantEntry, Entry
from app.core.db.transaction import Tx
from app.core.runtime import Runtime
from app.runs import transcripts
from app.runs.models import Run
from app.runs.schemas import Plan
from app.usage.schemas import Usage
from app.work.leases import Lease

T = TypeVar("T")


class RunJournal:
    def __init__(self, rt: Runtime, lease: Lease[Run], run: Run, entries: list[Entry], usage: Usage) -> None:
        self.rt = rt
        self.lease = lease
        self.run = run
        self.plan = Plan.model_validate(run.plan)
        self.entries = entries
        self.spent = Spent(run.turns, usage.tokens, usage.cost_usd or Decimal(0))
        self._worked_before = run.seconds_worked
        self._began = monotonic()
        self._riders: list[Callable[[Tx, Run], object]] = []

    @property
    def seconds_worked(self) -> float:
        return self._worked_before + monotonic() - self._began

    async def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.with_next_write(lambda tx, run: transcripts.append(tx, run, entry))
        # Calls must be on record before they are made. Any other entry is followed by a write at once.
        if isinstance(entry, AssistantEntry) and entry.tool_calls:
            await self.write(lambda tx, run: None)

    def with_next_write(self, change: Callable[[Tx, Run], object]) -> None:
        self._riders.append(change)

    async def write(self, change: Callable[[Tx, Run], T]) -> T:
        """Raises LeaseLost, and changes nothing, once the run has been cancelled or given to another worker."""
        riders, self._riders = self._riders, []
        turns, seconds_worked = self.spent.turns, self.seconds_worked

        def fenced(tx: Tx) -> T:
            run = self.lease.check(tx)
            run.turns, run.seconds_worked = turns, seconds_worked
            for rider in riders:
                rider(tx, run)
            return change(tx, run)

        return await self.rt.db.write(fenced, lock=self.lease.user_id)
