"""The sweeper: finds in SQL the work and locks that a crash, a frozen process or a lost message left behind."""

import asyncio
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import Executable, Select, bindparam, func, literal_column, text, union_all
from sqlmodel import Session, col, select

from app.core.db import precompiled
from app.core.db.database import Database
from app.core.db.models import SYSTEM
from app.core.db.sizes import without_large_columns
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.ids import now
from app.core.lease import Heartbeat, is_alive
from app.work import leases
from app.work.models import Work

_BATCH_SIZE = 500
# Each of our transactions begins by writing to last_commits, which tells them from anyone else's.
_END_STALLED = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = current_user "
    "AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => :seconds) AND pid IN "
    "(SELECT pid FROM pg_locks WHERE relation = 'last_commits'::regclass AND mode = 'RowExclusiveLock')"
)


async def requeue_stranded(services: CoreServices, tables: Sequence[type[Work]]) -> None:
    """Queues the work whose holder is gone, and the work whose wait has timed out."""
    db = services.db
    lowest = await db.polls.lowest(*(column for table in tables for column in (table.holder, table.parked_until)))
    found = [
        (table, id, user_id)
        for table, holder, parked_until in zip(tables, lowest[::2], lowest[1::2], strict=True)
        if holder is not None or (parked_until is not None and parked_until <= now())
        for id, user_id in await db.read(partial(_stranded, services.heartbeat, table))
    ]
    # All together, so that a write which waits for one user's lock does not keep the next table from being swept.
    await asyncio.gather(
        *(db.write_for(user_id, partial(_requeue, services, table, id)) for table, id, user_id in found)
    )


def _stranded(heartbeat: Heartbeat, table: type[Work], session: Session) -> list[Sequence[str]]:
    found = precompiled.execute(session, _queries(table).stranded, {"us": heartbeat.id, "now": now()})
    return [
        (id, user_id)
        for id, user_id, why in found
        if why == "timed_out" or (heartbeat.may_take_over if why == "lapsed" else not heartbeat.is_working_on(id))
    ]


def _requeue(services: CoreServices, table: type[Work], id: str, tx: UserTransaction) -> None:
    work = tx.get(table, id, options=without_large_columns(table))
    if work is None:
        return
    abandoned = work.holder is not None and not services.heartbeat.holds(tx, work.holder, id)
    if was_woken := work.parked_on == leases.WOKEN:
        work.parked_until = None  # It only told the sweeper to look. The wait did not time out.
    if abandoned or was_woken or (work.parked_on is not None and leases.has_timed_out(work)):
        leases.queue(tx, work)


async def queued(
    db: Database, table: type[Work], *, before: datetime, limit: int, skip: Collection[str] = ()
) -> Sequence[Sequence[Any]]:
    """The id, user id and team id of the work that has waited longest for a worker, less that of the ids in `skip`."""
    oldest, values = _queries(table).oldest, {"before": before, "limit": limit}
    if not skip:
        return await db.read(lambda session: precompiled.execute(session, oldest, values))
    others = oldest.where(col(table.user_id).not_in(skip), func.coalesce(table.team_id, "").not_in(skip))
    # A scan, since it reads past all that is skipped. Calls wait for it, so it must not wait behind reports.
    return await db.scan(lambda session: session.execute(others, values).all(), for_call_of=SYSTEM.id)


class _Queries(NamedTuple):
    stranded: Executable
    """One statement, since a process runs it every second while any work is held."""
    oldest: Select[Any]


@cache
def _queries(table: type[Work]) -> _Queries:
    work, holder, since = select(table.id, table.user_id), col(table.holder), col(table.queued_at)
    # The function keeps planners off the index of `parked_on`, which would have them read all that is parked.
    timed_out = work.where(col(table.parked_until) <= bindparam("now"), func.length(table.parked_on) > 0)
    users_in_turn = func.row_number().over(partition_by=col(table.user_id), order_by=col(table.parked_until))
    oldest = work.add_columns(col(table.team_id)).where(since <= bindparam("before")).order_by(since)
    parts = {
        "ours": work.where(holder == bindparam("us")),
        "lapsed": work.where(holder.is_not(None), holder != bindparam("us"), ~is_alive(holder)).limit(_BATCH_SIZE),
        "timed_out": timed_out.order_by(users_in_turn).limit(_BATCH_SIZE),
    }
    labelled = (part.add_columns(literal_column(f"'{why}'").label("why")).subquery() for why, part in parts.items())
    return _Queries(union_all(*(part.select() for part in labelled)), oldest.limit(bindparam("limit")))


async def end_frozen_transactions(services: CoreServices) -> None:
    """Ends the PostgreSQL transactions of frozen processes, which would keep their users' locks for ever.

    The database itself ends an idle transaction, but one that froze between preparing a statement and running it
    counts as active.
    """
    if not services.settings.on_postgres:
        return
    stalled_for = {"seconds": services.settings.lease_seconds}
    # Not a scan, since writes wait for this, and it would wait behind reports.
    await services.db.read(lambda session: session.connection().execute(_END_STALLED, stalled_for).all())
