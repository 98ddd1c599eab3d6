"""A call in the hands of this process."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from app.calls.built_in import BuiltIn
from app.calls.clearance import Clearance
from app.calls.models import Call
from app.core import tracing
from app.core.db.stored import copy_of
from app.core.db.transaction import Tx
from app.core.runtime import Runtime
from app.usage import quotas
from app.work.leases import Lease, LeaseLost


@dataclass
class Errand:
    rt: Runtime
    call: Call
    """As last committed. A new call is first stored with its first change, which saves it a commit."""
    stored: bool
    run: Lease[Any] | None = None
    on_progress: Callable[[dict[str, Any]], None] | None = None
    built_in: BuiltIn | None = None
    timeout: float | None = None
    """The run's own limit for this tool. It can only shorten the operator's."""
    presumed: Clearance | None = None
    """Saves a new call, whose arguments have been checked against its tool, the first survey."""
    is_withdrawn: Callable[[], bool] = lambda: False
    """A new call has no row to cancel until it is claimed, so its caller is asked then."""
    suspended: bool = False
    is_seen_through: bool = False
    """Whether its task is one that nothing cancels."""
    on_held_question: Callable[[], object] | None = None
    turned_away: int = 0
    refreshed: bool = False
    seconds_spent: float = 0

    @property
    def state(self) -> str | None:
        """What a built-in tool last saved. It is sealed, and erased when the call ends."""
        return self.rt.sealer.get(self.call, "state") if self.call.state else None

    def span(self) -> AbstractContextManager[object]:
        about = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self.call.tool,
            "gen_ai.tool.call.id": self.call.id,
        }
        return tracing.span(f"execute_tool {self.call.tool}", about)

    async def save_state(self, state: str) -> None:
        await self.change(lambda tx, call: tx.rt.sealer.put(call, "state", state))

    async def change(self, apply: Callable[[Tx, Call], object]) -> None:
        """Commits a change to the call, unless the call or its run has passed to someone else."""

        def fenced(tx: Tx) -> Call:
            if self.run:
                self.run.check(tx)
            call = tx.get(Call, self.call.id)
            if call is None and not self.stored:
                tx.add(call := copy_of(self.call))
            elif call is None or not self.stored or call.epoch != self.call.epoch:
                raise LeaseLost(self.call.id)
            apply(tx, call)
            return call

        shared = () if self.call.attempts else quotas.locks(self.rt, self.call.owner)
        self.call = await self.rt.db.write(fenced, lock=[self.call.user_id, *shared])
        self.stored = True
