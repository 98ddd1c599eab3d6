"""A run in the hands of this worker: its transcript, what it has spent, and its fenced writes."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from time import monotonic
from typing import TypeVar

from app.agent.budget import Spent
from app.agent.transcript import AssistantEntry, Entry
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import DeputizeError, Unavailable
from app.core.runtime import Runtime
from app.runs import inbox, transcripts
from app.runs.children import family
from app.runs.models import Conversation, Run
from app.runs.schemas import Plan
from app.work.leases import Lease

T = TypeVar("T")


class OverBudget(Exception):
    """A run above this one has used up a limit that they share."""

    def __init__(self, limit: str) -> None:
        self.limit = limit


class RunJournal:
    def __init__(
        self, rt: Runtime, lease: Lease[Run], run: Run, conversation: Conversation, entries: list[Entry]
    ) -> None:
        self.rt = rt
        self.lease = lease
        self.run = run
        self.conversation = conversation
        """As it was when the shift began."""
        self.plan = Plan.model_validate(run.plan)
        self.entries = entries
        self.first_position = conversation.context_start
        self.spent = Spent(run.turns)
        self.awaited: set[str] = set()
        """The calls and child runs that the loop last found waiting. The run parks only if all still are."""
        self._worked_before = run.seconds_worked
        self._began = monotonic()
        self._riders: list[Callable[[Tx, Run], object]] = []
        self._has_counted = False

    @property
    def seconds_worked(self) -> float:
        return self._worked_before + monotonic() - self._began

    async def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.with_next_write(lambda tx, run: transcripts.append(tx, run, entry))
        # Calls must be on record before they are made. Any other entry is followed by a write at once.
        if isinstance(entry, AssistantEntry) and entry.tool_calls:
            await self.write(lambda tx, run: None)

    async def catch_up(self) -> None:
        if await self.rt.db.read(lambda session: inbox.unread(session, self.run.id)):
            await self.read_inbox()
        budgets = [self.plan.budget, *(ancestor.budget for ancestor in self.plan.ancestors)]
        is_shared = self.run.has_children or self.plan.ancestors
        if (is_shared or not self._has_counted) and any(budget.tokens or budget.cost_usd for budget in budgets):
            if self._riders:
                await self.write(lambda tx, run: None)
            await self.rt.db.read(self._count)

    async def read_inbox(self) -> None:
        self.entries += await self.write(inbox.deliver)

    def forget_before(self, position: int) -> None:
        """From the next write on, this and every later shift of the session holds only the entries from here."""
        del self.entries[: position - self.first_position]
        self.first_position = position
        self.with_next_write(
            lambda tx, run: setattr(tx.get_one(Conversation, run.session_id), "context_start", position)
        )

    def with_next_write(self, change: Callable[[Tx, Run], object]) -> None:
        self._riders.append(change)

    async def write(self, change: Callable[[Tx, Run], T], *, also_lock: Sequence[str] = ()) -> T:
        """Raises LeaseLost, and changes nothing, once the run has been cancelled or given to another worker."""
        riders, self._riders = self._riders, []
        turns, seconds_worked = self.spent.turns, self.seconds_worked

        def fenced(tx: Tx) -> T:
            run = self.lease.check(tx)
            run.turns, run.seconds_worked = turns, seconds_worked
            for rider in riders:
                rider(tx, run)
            return change(tx, run)

        try:
            return await self.rt.db.write(fenced, lock=[self.lease.user_id, *also_lock])
        except Unavailable:
            raise
        except DeputizeError:
            self._riders[:0] = riders  # The change was refused, and they were undone with it.
            raise

    def _count(self, session: Session) -> None:
        ids = [self.run.id, *(ancestor.run_id for ancestor in self.plan.ancestors)]
        used = family.usage_of(session, [session.get_one(Run, id) for id in ids])
        spent = {id: Spent(0, usage.tokens, usage.cost_usd or Decimal(0)) for id, usage in used.items()}
        self.spent.tokens, self.spent.cost_usd = spent[self.run.id].tokens, spent[self.run.id].cost_usd
        self._has_counted = True
        for ancestor in self.plan.ancestors:
            if limit := ancestor.budget.used_up(spent[ancestor.run_id]):
                raise OverBudget(limit)
