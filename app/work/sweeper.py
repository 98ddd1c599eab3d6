"""Finds in SQL whatever a crash or a lost message left behind."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from sqlalchemy import bindparam
from sqlmodel import col, select

from app.core.db.prepared import Prepared
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.ids import now
from app.core.runtime import Runtime
from app.work import leases
from app.work.models import Work
from app.work.presence import Presence, is_alive

_AT_ONCE = 500


async def requeue_stranded(rt: Runtime) -> None:
    """Queues the work whose holder is gone, and the work whose wait has run out."""
    for table in Work.__subclasses__():
        found = await rt.db.read(partial(_stranded, rt.shared(Presence), table))
        await asyncio.gather(*(rt.db.write(partial(_requeue, table, id), lock=user_id) for id, user_id in found))


def _stranded(presence: Presence, table: type[Work], session: Session) -> list[Sequence[str]]:
    queries, values = _queries(table), {"us": presence.id, "now": now()}
    return [
        *(work for work in session.run(queries.ours, values) if not presence.is_working_on(work[0])),
        *(session.run(queries.lapsed, values) if presence.may_take_over else ()),
        *session.run(queries.run_out, values),
    ]


def _requeue(table: type[Work], id: str, tx: Tx) -> None:
    work = tx.get(table, id)
    if work is None:
        return
    abandoned = work.holder is not None and not tx.rt.shared(Presence).holds(tx, work.holder, id)
    if abandoned or (work.parked_on is not None and leases.ran_out(work)):
        leases.queue(tx, work)


async def queued(rt: Runtime, table: type[Work], *, before: datetime, limit: int) -> Sequence[Sequence[str]]:
    """The ids and owners of the work that has waited longest for a worker."""
    return await rt.db.read(lambda session: session.run(_queries(table).oldest, {"before": before, "most": limit}))


class _Queries(NamedTuple):
    ours: Prepared
    lapsed: Prepared
    run_out: Prepared
    oldest: Prepared


@cache
def _queries(table: type[Work]) -> _Queries:
    work, holder, since = select(table.id, table.user_id), col(table.holder), col(table.queued_at)
    return _Queries(
        Prepared(work.where(holder == bindparam("us"))),
        Prepared(work.where(holder.is_not(None), holder != bindparam("us"), ~is_alive(holder)).limit(_AT_ONCE)),
        Prepared(work.where(col(table.parked_until) <= bindparam("now"), col(table.parked_on) > "").limit(_AT_ONCE)),
        Prepared(work.where(since <= bindparam("before")).order_by(since).limit(bindparam("most"))),
    )
