"""Keeps one user's runs from crowding out another's.

Past the user's share, a queued run is held back: it has no `queued_at`, so no worker or sweeper sees it until one
of that user's runs makes room.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import bindparam, func
from sqlmodel import col, select

from app.core.db.prepared import Prepared
from app.core.db.transaction import Tx
from app.core.errors import RateLimited
from app.work.models import Work

_SHARED_OUT = "runs"


def admit(tx: Tx, table: type[Work], user_id: str) -> None:
    limit = tx.rt.settings.max_queued_runs
    if _count(tx, _queries(table).queued, user_id) >= limit:
        raise RateLimited(
            "queue_full",
            f"This user has {limit:,} runs queued (DEPUTIZE_MAX_QUEUED_RUNS). Let some finish, or cancel them.",
            retry_after=5,
        )


def has_room(tx: Tx, work: Work) -> bool:
    return work.__tablename__ != _SHARED_OUT or _room(tx, work) > 0


def next_in_line(tx: Tx, leaving: Work) -> Sequence[Work]:
    """The held-back runs that may go now, oldest first."""
    if leaving.__tablename__ != _SHARED_OUT:
        return ()
    table, theirs = type(leaving), {"user_id": leaving.user_id}
    held_back = _queries(table).held_back
    if not tx.run(held_back, theirs | {"most": 1}):
        return ()
    return tx.rows(table, held_back, theirs | {"most": max(_room(tx, leaving), 0)})


def _room(tx: Tx, work: Work) -> int:
    return tx.rt.settings.max_running_runs - _count(tx, _queries(type(work)).let_in, work.user_id)


def _count(tx: Tx, counting: Prepared, user_id: str) -> int:
    count: int = tx.run(counting, {"user_id": user_id})[0][0]
    return count


class _Queries(NamedTuple):
    queued: Prepared
    let_in: Prepared
    held_back: Prepared


@cache
def _queries(table: type[Work]) -> _Queries:
    theirs, queued_at = table.user_id == bindparam("user_id"), col(table.queued_at)
    count = select(func.count()).where(theirs)
    held_back = select(table).where(theirs, table.status == "queued", queued_at.is_(None)).order_by(col(table.id))
    return _Queries(
        Prepared(count.where(table.status == "queued")),
        Prepared(count.where(col(table.holder).is_not(None) | queued_at.is_not(None))),
        Prepared(held_back.limit(bindparam("most"))),
    )
