"""A call in the hands of this process."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from app.calls.models import Call
from app.core.db.transaction import Tx
from app.core.runtime import Runtime
from app.work.leases import Lease, LeaseLost


@dataclass
class Errand:
    rt: Runtime
    call: Call
    """As last committed. A new call is first stored with its first change, which saves it a commit."""
    stored: bool
    run: Lease[Any] | None = None
    on_progress: Callable[[dict[str, Any]], None] | None = None
    asked_for_input: asyncio.Event = field(default_factory=asyncio.Event)
    turned_away: int = 0
    refreshed: bool = False
    seconds_spent: float = 0

    async def change(self, apply: Callable[[Tx, Call], object]) -> None:
        """Commits a change to the call, unless the call or its run has passed to someone else."""

        def fenced(tx: Tx) -> Call:
            if self.run:
                self.run.check(tx)
            call = tx.get(Call, self.call.id)
            if call is None and not self.stored:
                tx.add(call := Call(**self.call.model_dump()))
            elif call is None or not self.stored or call.epoch != self.call.epoch:
                raise LeaseLost(self.call.id)
            apply(tx, call)
            return call

        self.call = await self.rt.db.write(fenced, lock=self.call.user_id)
        self.stored = True
