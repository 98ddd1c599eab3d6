"""Parks a run whose model request must wait, for a provider, its team or a quota's holds, and wakes the last kind.

Such a run stays `running`, since clients take every other unfinished status but `queued` for a wait that they must end.
"""

import asyncio
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial

from sqlmodel import Session, col, select

from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Unavailable
from app.core.queue.bus import Message
from app.runs.models import Run, RunData
from app.runs.schemas import Delay
from app.usage import quotas
from app.usage.quotas import Spender
from app.usage.schemas import BilledTo
from app.work import leases

PROVIDER = "provider"
"""The key of a run that waits for a provider. Only its deadline wakes it."""

_QUOTA = "quota"
_PARKED_ON = col(Run.parked_on)
# A range, unlike LIKE, uses the index under any collation.
_QUOTA_KEYS = select(_PARKED_ON).where(_PARKED_ON.between(_QUOTA, "quotb")).distinct()
_BATCH_SIZE = 100
_ROUND_SECONDS = 0.05
"""Time for the runs that were woken to take their holds, so that the same room is not given out again."""


class StoredDelay(Delay):
    """A stored format. It stays on the run until a model answers."""

    busy_since: datetime | None = None
    pauses: int = 0
    hold: dict[str, Decimal] = {}
    """By a quota's metric, what the request that waits would hold."""
    billed_to: BilledTo = "deployment"


class Delayed(Exception):
    """Ends the execution, and has the run parked on `key`."""

    def __init__(self, key: str, delay: StoredDelay) -> None:
        self.key, self.delay = key, delay


def for_suspended_team() -> Delayed:
    detail = "The run's team is suspended. It goes on when that is undone."
    return Delayed(leases.TEAM_SUSPENDED, StoredDelay(code="team_disabled", detail=detail, until=None))


def quota_key(payer_id: str) -> str:
    return f"{_QUOTA}_{payer_id}"


def park(delayed: Delayed, tx: UserTransaction, run: RunData) -> None:
    run.delay = delayed.delay.model_dump(mode="json")
    leases.park(tx, run, "running", on=delayed.key, until=delayed.delay.until)
    if delayed.key.startswith(_QUOTA):
        quotas.announce_room(tx, run.owner)  # A hold may have ended since the request was refused.


def current(run: RunData) -> Delay | None:
    return Delay.model_validate(run.delay) if run.delay and run.parked_on and run.status == "running" else None


class QuotaWaker:
    """Wakes as many of the runs that wait on a quota's holds as there is room for, oldest first.

    It acts in the process that ended a hold or changed a quota. A periodic `check_all` finds what has no event: the
    death of a holder, and the end of a period.
    """

    def __init__(self, services: CoreServices) -> None:
        self._services = services
        self._keys: set[str] = set()
        self._is_checking = False

    def on_room(self, message: Message) -> None:
        if "payers" in message:
            self._check_soon(set(map(quota_key, message["payers"])))
        else:
            self._services.tasks.spawn(self.check_all())

    async def check_all(self) -> None:
        self._check_soon(set(filter(None, await self._services.db.all(_QUOTA_KEYS))))

    def _check_soon(self, keys: set[str]) -> None:
        self._keys |= keys
        if self._keys and not self._is_checking and not self._services.tasks.stopping.is_set():
            self._is_checking = True
            self._services.tasks.spawn(self._check())

    async def _check(self) -> None:
        try:
            while self._keys:
                keys, self._keys = self._keys, set()
                for key in keys:
                    with suppress(Unavailable):  # The other keys go on, and `check_all` finds this one again.
                        await self._wake_those_that_fit(key)
                    await asyncio.sleep(0)  # On SQLite, a read does not yield.
                await asyncio.sleep(_ROUND_SECONDS)
        finally:
            self._is_checking = False

    async def _wake_those_that_fit(self, key: str) -> None:
        db = self._services.db
        runs = await db.read(partial(_runs_that_fit, key))
        await asyncio.gather(*(db.write_for(user_id, partial(_wake, id, key)) for id, user_id in runs))
        if len(runs) == _BATCH_SIZE:
            self._keys.add(key)


def _runs_that_fit(key: str, session: Session) -> list[tuple[str, str]]:
    """Their ids and users. When a quota is used up, that is all of them, so that they end."""
    parked = select(Run.id, Run.user_id, Run.team_id, Run.delay).where(Run.parked_on == key)
    if not (waiting := session.exec(parked.order_by(col(Run.id)).limit(_BATCH_SIZE)).all()):
        return []
    statuses = [
        quotas.measure(session, quota, payer)
        for quota, payer in quotas.of_spender(session, Spender(waiting[0][1], waiting[0][2]))
        if quota.metric != "tool_calls" and quota_key(payer.id) == key
    ]
    free = {status.quota.id: status.limit - status.used - status.held for status in statuses}
    chosen = []
    for id, user_id, _, stored in waiting:
        delay = StoredDelay.model_validate(stored)
        its = [status for status in statuses if quotas.counts(status.quota, delay.billed_to)]
        if any(status.is_reached for status in its):
            chosen.append((id, user_id))
        elif all(free[status.quota.id] > 0 for status in its):
            chosen.append((id, user_id))
            for status in its:
                free[status.quota.id] -= delay.hold[status.quota.metric]
    return chosen


def _wake(id: str, key: str, tx: UserTransaction) -> None:
    if (run := tx.get(Run, id)) and run.parked_on == key:
        leases.queue(tx, run)
