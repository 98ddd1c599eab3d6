"""The state of one tool call while this process executes it, and the two ways to store a change to it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from sqlmodel import Session

from app.calls import store
from app.calls.access import Versions
from app.calls.deps import CallServices
from app.calls.models import Call, CallData, DetachedCall
from app.calls.schemas import RunRequestSummary
from app.core import tracing
from app.core.db.transaction import Changes, UserTransaction
from app.dataflow.store import SessionFlow
from app.work.conditional_writes import ConditionalWrite
from app.work.leases import LeaseLost, WorkLease


@dataclass
class Requester:
    """Callbacks into the request that made a call outside a run."""

    on_progress: Callable[[dict[str, Any]], None] | None = None
    reply_early: Callable[[], object] = lambda: None
    """Lets the request return before the call ends: at a server's question, or at the claim with `stops_at_claim`."""
    has_cancelled: Callable[[], bool] = lambda: False
    """Whether the client has cancelled. It is checked at the claim, since until then a new call has no row."""
    stops_at_claim: bool = False
    """Whether the request returns once the call is claimed, as for a client that asked for a task."""


@dataclass
class CallContext:
    services: CallServices
    call: CallData
    """As last committed. A new call is first stored together with its first change."""
    is_stored: bool
    run_lease: WorkLease[Any] | None = None
    """Set for a run's call, which has no lease of its own."""
    timeout: float | None = None
    """The run's own limit for this tool. It can only shorten the operator's."""
    requester: Requester = field(default_factory=Requester)
    checked_against: str | None = None
    """The digest of the tool whose schema the arguments are known to fit."""
    on_held_for_input: Callable[[UserTransaction], object] = lambda tx: None
    """Runs in the write that stores the question of a server which keeps a run's call open."""
    read_request: Callable[[Session], RunRequestSummary] | None = None
    """Reads what was asked of the call's run. It runs only when a person must decide."""
    session_flow: SessionFlow | None = None
    """Set for a run's call."""

    @property
    def state(self) -> str | None:
        """What a built-in tool last saved. It is sealed, and erased when the call ends."""
        return self.services.sealer.get(self.call, "state") if self.call.state else None

    async def save_state(self, state: str) -> None:
        await self.update(lambda tx, call: self.services.sealer.put(call, "state", state))

    def span(self) -> AbstractContextManager[object]:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self.call.tool,
            "gen_ai.tool.call.id": self.call.id,
        }
        return tracing.span(f"execute_tool {self.call.tool}", attributes)

    async def update(self, apply: Callable[[UserTransaction, Call], object], *, also_lock: Sequence[str] = ()) -> None:
        """Changes the call in a transaction. Raises LeaseLost if the call or its run has passed to someone else."""

        def fenced(tx: UserTransaction) -> Call:
            if self.run_lease:
                self.run_lease.fence(tx)
            call = tx.get(Call, self.call.id)
            if call is None and not self.is_stored:
                tx.add(call := Call(**self.call.column_values))
            elif call is None or not self.is_stored or call.epoch != self.call.epoch:
                raise LeaseLost(self.call.id)
            apply(tx, call)
            return call

        self.call = await self.services.db.write_for(self.call.user_id, fenced, also_lock=also_lock)
        self.is_stored = True

    async def try_conditional_write(
        self, apply: Callable[[Changes, CallData], object], *, authorized_at: Versions | None = None
    ) -> bool:
        """Stores a change that needs no query, in a statement that it shares with other calls.

        Returns false, with nothing stored, if the call, its run or the versions are not as this process knows them.
        """
        call, changes = DetachedCall.of(self.call.column_values), Changes([self.call.user_id])
        apply(changes, call)
        expected = [store.save(changes, call, stored_epoch=self.call.epoch if self.is_stored else None)]
        write = ConditionalWrite(call.user_id, call.id, changes, expected)
        if self.run_lease:
            expected.append(self.run_lease.is_held)
        if authorized_at:
            credentials = {"credential_id": call.credential_id, "key_id": call.key_id}
            expected.append(store.access_is_current(call.user_id, authorized_at, **credentials))
            write.is_cancelled = self.requester.has_cancelled
        if not await self.services.conditional_writer.write(write):
            return False
        self.call, self.is_stored = call, True
        return True
