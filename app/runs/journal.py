"""The state of one run while this worker executes it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from sqlmodel import Session

from app.agent.budget import Spent
from app.agent.transcript import AssistantEntry, TranscriptEntry
from app.agent.turns import latest_incomplete_turns
from app.calls.store import access_is_current
from app.core.db.errors import Unwritable
from app.core.db.row_writes import Expected
from app.core.db.transaction import Changes, UserTransaction
from app.core.errors import DeputizeError, Unavailable
from app.runs import lifecycle, run_tree, store, transcripts
from app.runs.deps import RunServices
from app.runs.event_schemas import RunFinished
from app.runs.models import Conversation, ConversationData, Run, RunData
from app.runs.schemas import Plan
from app.usage.meter import Charge
from app.work import fairness
from app.work.conditional_writes import ConditionalWrite
from app.work.leases import WorkLease

T = TypeVar("T")


class OverBudget(Exception):
    """An ancestor of this run has used up a budget that its sub-agents share."""

    def __init__(self, limit: str) -> None:
        self.limit = limit


class MessagesArrived(Exception):
    """The prompt lacks messages that are now in the transcript. It has not been sent."""


@dataclass
class _Pending:
    """The changes that wait for the journal's next write."""

    changes: list[Callable[[Any], object]] = field(default_factory=list)
    needs_transaction: bool = False
    state_changed: bool = False
    length: int | None = None
    """The transcript's length once these changes are stored. None if they add no entry."""
    charges: list[Charge] = field(default_factory=list)

    def put_before(self, earlier: "_Pending") -> None:
        self.changes[:0] = earlier.changes
        self.charges += earlier.charges
        self.needs_transaction |= earlier.needs_transaction
        self.state_changed |= earlier.state_changed
        self.length = self.length or earlier.length


class RunJournal:
    """Holds a run's transcript and usage in memory, and makes its writes under its lease."""

    def __init__(
        self,
        services: RunServices,
        lease: WorkLease[Run],
        run: RunData,
        conversation: ConversationData,
        entries: list[TranscriptEntry],
        *,
        is_new: bool = False,
    ) -> None:
        self.services = services
        self.lease = lease
        self.run = run
        self.conversation = conversation
        """As it was when this execution began."""
        self.plan = Plan.model_validate(run.plan)
        self.entries = entries
        self.first_position = conversation.context_start
        self.state = dict(conversation.state)
        """The session's stored state. Each feature keeps its own key."""
        self.spent = Spent(run.turns)
        self.awaited: set[str] = set()
        """The calls and child runs that the loop last found waiting. The run parks only if all still are."""
        self.is_suspended = False
        """Whether a call has found the team suspended. The run then parks on the team, and not on its calls."""
        self.partial_turn: AssistantEntry | None = None
        """The text of a turn that was interrupted. It is stored if the run ends there."""
        self.has_taken_turn = False
        """Whether the model has replied in this execution. If so, a new tool call cannot already have a row."""
        self._is_new = is_new
        """Whether the run skipped the queue, so that no message can have waited for it."""
        self._assumes_no_unread = False
        """Whether `refresh` skipped its look-up of unread messages, and nothing has checked for them since."""
        self._worked_before = run.seconds_worked
        self._began = monotonic()
        self._pending = _Pending()
        self._conditional_write: asyncio.Future[bool] | None = None
        self._has_counted_usage = False

    @property
    def seconds_worked(self) -> float:
        return self._worked_before + monotonic() - self._began

    async def append(self, entry: TranscriptEntry) -> None:
        position = self.first_position + len(self.entries)
        self.entries.append(entry)
        self.stage(partial(transcripts.add_at, self.run, position, entry))
        self._pending.length = position + 1
        self.has_taken_turn |= isinstance(entry, AssistantEntry)
        # The turn must be stored before its calls are made. Any other entry is followed by a write at once.
        if isinstance(entry, AssistantEntry) and entry.tool_calls:
            await self.flush()

    async def refresh(self) -> None:
        """Before a turn: takes in unread messages, and recounts usage that other runs may have added to.

        Messages are likely only after a wait, or with sub-agents. Otherwise this skips the look-up, and `try_open_turn`
        checks for them in a statement that is sent anyway.
        """
        may_have_unread = self.run.has_children or not (self._is_new or self.has_taken_turn)
        # A message resets the count of incomplete turns, which can end the run before any request.
        self._assumes_no_unread = not (may_have_unread or latest_incomplete_turns(self.entries))
        if not self._assumes_no_unread:
            await self._deliver_messages()
        budgets = [self.plan.budget, *(ancestor.budget for ancestor in self.plan.ancestors)]
        is_shared = self.run.has_children or self.plan.ancestors
        if (is_shared or not self._has_counted_usage) and any(budget.tokens or budget.cost_usd for budget in budgets):
            if self._pending.changes:
                await self.flush()
            await self.services.db.read(self._count_usage)

    async def try_open_turn(self, change: Callable[[Changes], object], *expected: Expected) -> bool:
        """As `try_conditional_write`, for the write before a turn's request. If it fails, call `require_all_read`."""
        unread = [store.has_no_unread(self.run)] if self._assumes_no_unread else []
        is_stored = await self.try_conditional_write(change, *expected, *unread)
        self._assumes_no_unread &= not is_stored
        return is_stored

    async def require_all_read(self) -> None:
        """Raises `MessagesArrived` if `refresh` was wrong to assume that there were none."""
        if self._assumes_no_unread:
            self._assumes_no_unread = False
            if await self._deliver_messages():
                raise MessagesArrived

    async def _deliver_messages(self) -> bool:
        if has_unread := await self.services.db.read(lambda session: store.has_unread(session, self.run.id)):
            self.entries += await self.write_run(transcripts.deliver_messages)
        return has_unread

    def forget_before(self, position: int) -> None:
        """Drops the entries before `position`. After the next write, later runs of the session skip them too."""
        del self.entries[: position - self.first_position]
        self.first_position = position
        self.with_next_write(
            lambda tx: setattr(tx.get_one(Conversation, self.run.session_id), "context_start", position)
        )

    def with_next_write(self, change: Callable[[UserTransaction], object]) -> None:
        """Adds a change to the next write, which must then be a transaction."""
        self._pending.changes.append(change)
        self._pending.needs_transaction = True

    def stage(self, change: Callable[[Changes], object], *charges: Charge) -> None:
        """As `with_next_write`, for a change that needs no query. A write of only such changes is one statement.

        `charges` are those of the model requests that it settles.
        """
        self._pending.changes.append(change)
        self._pending.charges += charges

    def set_state(self, key: str, value: Any) -> None:
        """It is stored with the next write."""
        self.state = self.state | {key: value}
        self._pending.state_changed = True

    async def write_run(self, change: Callable[[UserTransaction, RunData], T]) -> T:
        """As `write`, for a change that needs the run's row."""

        def edit(tx: UserTransaction) -> T:
            run = store.load_run(tx, self.lease.id)
            assert run is not None  # The write has checked the lease.
            with store.editing(tx, run):
                return change(tx, run)

        return await self.write(edit)

    async def flush(self) -> None:
        """Stores the pending changes now."""
        if not await self.try_conditional_write(lambda changes: None):
            await self.write(lambda tx: None)

    async def try_conditional_write(self, change: Callable[[Changes], object], *expected: Expected) -> bool:
        """Returns false, with nothing stored, if a pending change needs a transaction, or a condition does not hold."""
        await self._finish_conditional_write()
        if self._pending.needs_transaction:
            return False
        changes = Changes([self.lease.user_id])
        store.stage_progress(changes, self.lease, turns=self.spent.turns, seconds_worked=self.seconds_worked)
        self._apply(self._pending, changes)
        change(changes)
        return await self._write_conditionally(changes, expected)

    async def try_complete(self, output: Any) -> bool:
        """Ends the run in one statement. Returns false, with nothing stored, if that takes a transaction."""
        await self._finish_conditional_write()
        services, user_id = self.services, self.lease.user_id
        access = await services.access_cache.recent(user_id)
        is_in_tree = self.run.parent_run_id or self.run.has_children
        may_have_webhook = RunFinished.type in access.webhook_types or access.team_id != self.run.team_id
        if self._pending.needs_transaction or is_in_tree or may_have_webhook:
            return False
        if (stored := await services.db.read(partial(run_tree.load_with_totals, self.lease.id))) is None:
            return False
        run, usage, warnings = stored
        run.turns, run.seconds_worked, changes = self.spent.turns, self.seconds_worked, Changes([user_id])
        for change in self._pending.changes:
            change(changes)
        usage = run_tree.total([usage, *(charge.usage for charge in self._pending.charges)])
        lifecycle.complete_alone(run, output, usage, warnings, changes)
        store.stage_end(changes, run, self.state, length=self.first_position + len(self.entries))
        limits = {"running": services.settings.max_running_runs, "queued": services.settings.max_queued_runs}
        expected = [
            access_is_current(user_id, access.versions),
            store.has_no_unread(run),
            fairness.has_free_place(Run, user_id, **limits),
        ]
        return await self._write_conditionally(changes, expected)

    async def _write_conditionally(self, changes: Changes, expected: Sequence[Expected]) -> bool:
        """`changes` must already include the pending changes. If nothing is stored, they become pending again."""
        lease, pending, self._pending = self.lease, self._pending, _Pending()

        def take_back_unless_stored(stored: asyncio.Future[bool]) -> None:
            self._conditional_write, error = None, stored.exception()
            if isinstance(error, Unwritable) or not (error or stored.result()):
                self._pending.put_before(pending)

        write = ConditionalWrite(lease.user_id, lease.id, changes, [lease.is_held, *expected])
        self._conditional_write = asyncio.ensure_future(self.services.conditional_writer.write(write))
        self._conditional_write.add_done_callback(take_back_unless_stored)
        return await asyncio.shield(self._conditional_write)

    async def _finish_conditional_write(self) -> None:
        """Waits for a write whose caller was cancelled. The next may use another queue, and must not overtake it."""
        while self._conditional_write:
            await asyncio.wait([self._conditional_write])

    def _apply(self, pending: _Pending, changes: Changes) -> None:
        for change in pending.changes:
            change(changes)
        if pending.state_changed or pending.length:
            store.save_session(changes, self.run, self.state, length=pending.length)

    async def write(self, change: Callable[[UserTransaction], T], *, also_lock: Sequence[str] = ()) -> T:
        """Stores the pending changes and `change` in one transaction.

        Raises LeaseLost, and changes nothing, once the run has been cancelled or given to another worker.
        """
        await self._finish_conditional_write()
        pending, self._pending = self._pending, _Pending()
        turns, seconds_worked = self.spent.turns, self.seconds_worked

        def fenced(tx: UserTransaction) -> T:
            store.save_progress(tx, self.lease, turns=turns, seconds_worked=seconds_worked)
            self._apply(pending, tx)
            return change(tx)

        try:
            return await self.services.db.write_for(self.lease.user_id, fenced, also_lock=also_lock)
        except Unwritable:
            self._pending.put_before(pending)  # For `store_pending`.
            raise
        except Unavailable:
            raise
        except DeputizeError:
            self._pending.put_before(pending)  # The change was refused, and they were undone with it.
            raise

    async def store_pending(self) -> None:
        """Waits for the database to take writes again, so that a model's reply need not be asked for twice."""
        worked = self.seconds_worked

        async def attempt() -> None:
            self._worked_before, self._began = worked, monotonic()  # The wait does not count against the budget.
            await self.flush()

        if self._pending.changes:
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
