"""Suspends a team, and continues its work when that is undone. The work parks itself: see `TeamSuspended`."""

import asyncio
from collections.abc import Sequence
from functools import partial

from sqlmodel import Session, col, select

from app.auth import teams
from app.auth.models import User
from app.auth.principal import CACHE_SECONDS, Principal
from app.calls.models import Call
from app.core.db.columns import DatabaseClock
from app.core.db.database import Database
from app.core.db.models import Holder
from app.core.db.sizes import without_large_columns
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.runs.models import Run
from app.work import leases
from app.work.models import Work

_BATCH_SIZE = 200


async def change(services: CoreServices, principal: Principal, name: str, *, is_suspended: bool) -> None:
    """Returns when no replica lets a suspended team in, even one that the bus did not reach."""
    db = services.db
    await teams.set_suspended(db, principal, name, is_suspended=is_suspended)
    if not is_suspended:
        await resume_work(db)
    elif await db.first(
        select(Holder.id).where(Holder.id != services.heartbeat.id, Holder.expires_at > DatabaseClock())
    ):
        await asyncio.sleep(CACHE_SECONDS)


async def resume_work(db: Database) -> None:
    """Queues the work that was parked for a suspension which is over, or whose user has left the team."""
    for table in (Call, Run):
        while found := await db.scan(partial(_resumable, table)):
            await asyncio.gather(*(db.write_for(user_id, partial(_queue, table, id)) for id, user_id in found))


def _resumable(table: type[Work], session: Session) -> Sequence[tuple[str, str]]:
    parked = select(table.id, table.user_id).join(User, col(User.id) == table.user_id)
    resumable = parked.where(table.parked_on == leases.TEAM_SUSPENDED, User.team_status == "active")
    return session.exec(resumable.order_by(col(table.id)).limit(_BATCH_SIZE)).all()


def _queue(table: type[Work], id: str, tx: UserTransaction) -> None:
    work = tx.get(table, id, options=without_large_columns(table))
    if work and work.parked_on == leases.TEAM_SUSPENDED:
        leases.queue(tx, work)
