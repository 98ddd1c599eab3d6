"""The state of one run while this worker executes it."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from time import monotonic
from typing import TypeVar

from sqlmodel import Session

from app.agent.budget import Spent
from app.agent.transcript import AssistantEntry, TranscriptEntry
from app.core.db.errors import Unwritable
from app.core.db.transaction import UserTransaction
from app.core.errors import DeputizeError, Unavailable
from app.runs import run_tree, store, transcripts
from app.runs.deps import RunServices
from app.runs.models import Conversation, ConversationData, Run, RunData
from app.runs.schemas import Plan
from app.work.leases import WorkLease

T = TypeVar("T")


class OverBudget(Exception):
    """An ancestor of this run has used up a budget that its sub-agents share."""

    def __init__(self, limit: str) -> None:
        self.limit = limit


class RunJournal:
    """Holds a run's transcript and usage in memory, and makes its writes under its lease."""

    def __init__(
        self,
        services: RunServices,
        lease: WorkLease[Run],
        run: RunData,
        conversation: ConversationData,
        entries: list[TranscriptEntry],
    ) -> None:
        self.services = services
        self.lease = lease
        self.run = run
        self.conversation = conversation
        """As it was when this execution began."""
        self.plan = Plan.model_validate(run.plan)
        self.entries = entries
        self.first_position = conversation.context_start
        self.spent = Spent(run.turns)
        self.awaited: set[str] = set()
        """The calls and child runs that the loop last found waiting. The run parks only if all still are."""
        self.is_suspended = False
        """Whether a call has found the team suspended, so that the run parks instead."""
        self.partial_turn: AssistantEntry | None = None
        """The text of a turn that was interrupted. It is stored if the run ends there."""
        self.has_taken_turn = False
        """Whether the model has replied in this execution. If so, a new tool call cannot already have a row."""
        self._worked_before = run.seconds_worked
        self._began = monotonic()
        self._pending_writes: list[Callable[[UserTransaction], object]] = []
        self._has_counted_usage = False

    @property
    def seconds_worked(self) -> float:
        return self._worked_before + monotonic() - self._began

    async def append(self, entry: TranscriptEntry) -> None:
        self.entries.append(entry)
        self.with_next_write(lambda tx: transcripts.append(tx, self.run, entry))
        self.has_taken_turn |= isinstance(entry, AssistantEntry)
        # The turn must be stored before its calls are made. Any other entry is followed by a write at once.
        if isinstance(entry, AssistantEntry) and entry.tool_calls:
            await self.flush()

    async def refresh(self) -> None:
        """Before a turn: takes in unread messages, and recounts usage that other runs may have added to."""
        if await self.services.db.read(lambda session: store.has_unread(session, self.run.id)):
            self.entries += await self.write_run(transcripts.deliver_messages)
        budgets = [self.plan.budget, *(ancestor.budget for ancestor in self.plan.ancestors)]
        is_shared = self.run.has_children or self.plan.ancestors
        if (is_shared or not self._has_counted_usage) and any(budget.tokens or budget.cost_usd for budget in budgets):
            if self._pending_writes:
                await self.flush()
            await self.services.db.read(self._count_usage)

    def forget_before(self, position: int) -> None:
        """Drops the entries before `position`. After the next write, later runs of the session skip them too."""
        del self.entries[: position - self.first_position]
        self.first_position = position
        self.with_next_write(
            lambda tx: setattr(tx.get_one(Conversation, self.run.session_id), "context_start", position)
        )

    def with_next_write(self, change: Callable[[UserTransaction], object]) -> None:
        self._pending_writes.append(change)

    async def write_run(self, change: Callable[[UserTransaction, RunData], T]) -> T:
        """As `write`, for a change that needs the run's row."""

        def edit(tx: UserTransaction) -> T:
            run = store.load_run(tx, self.lease.id)
            assert run is not None  # The write has checked the lease.
            with store.editing(tx, run):
                return change(tx, run)

        return await self.write(edit)

    async def flush(self) -> None:
        await self.write(lambda tx: None)

    async def write(self, change: Callable[[UserTransaction], T], *, also_lock: Sequence[str] = ()) -> T:
        """Raises LeaseLost, and changes nothing, once the run has been cancelled or given to another worker."""
        pending, self._pending_writes = self._pending_writes, []
        turns, seconds_worked = self.spent.turns, self.seconds_worked

        def fenced(tx: UserTransaction) -> T:
            store.save_progress(tx, self.lease, turns=turns, seconds_worked=seconds_worked)
            for pending_write in pending:
                pending_write(tx)
            return change(tx)

        try:
            return await self.services.db.write_for(self.lease.user_id, fenced, also_lock=also_lock)
        except Unwritable:
            self._pending_writes[:0] = pending  # For `store_pending`.
            raise
        except Unavailable:
            raise
        except DeputizeError:
            self._pending_writes[:0] = pending  # The change was refused, and they were undone with it.
            raise

    async def store_pending(self) -> None:
        """Waits for the database to take writes again, so that a model's reply need not be asked for twice."""
        worked = self.seconds_worked

        async def attempt() -> None:
            self._worked_before, self._began = worked, monotonic()  # The wait does not count against the budget.
            await self.flush()

        if self._pending_writes:
            await self.services.tasks.retry_until_stored(
                attempt, what=f"the last turn of {self.run.id}", retry_on=(Unwritable,)
            )

    def _count_usage(self, session: Session) -> None:
        ids = [self.run.id, *(ancestor.run_id for ancestor in self.plan.ancestors)]
        used = run_tree.usage_of(session, [session.get_one(Run, id) for id in ids])
        spent = {id: Spent(0, usage.tokens, usage.cost_usd or Decimal(0)) for id, usage in used.items()}
        self.spent.tokens, self.spent.cost_usd = spent[self.run.id].tokens, spent[self.run.id].cost_usd
        self._has_counted_usage = True
        for ancestor in self.plan.ancestors:
            if limit := ancestor.budget.used_up(spent[ancestor.run_id]):
                raise OverBudget(limit)
