"""Keeps one user's runs from crowding out another's.

Past the user's share, a queued run is held back: it has no `queued_at`, so no worker or sweeper sees it until one
of that user's runs makes room.
"""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, func
from sqlmodel import col, select

from app.core.db.transaction import Tx
from app.core.errors import RateLimited
from app.work.models import Work

_SHARED_OUT = "runs"


def admit(tx: Tx, table: type[Work], user_id: str) -> None:
    limit = tx.rt.settings.max_queued_runs
    if _count(tx, table, user_id, col(table.status) == "queued") >= limit:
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
    table = type(leaving)
    held = select(table).where(
        table.user_id == leaving.user_id, table.status == "queued", col(table.queued_at).is_(None)
    )
    held = held.order_by(col(table.id))
    if tx.exec(held.limit(1)).first() is None:
        return ()
    return tx.exec(held.limit(max(_room(tx, leaving), 0))).all()


def _room(tx: Tx, work: Work) -> int:
    table = type(work)
    let_in = col(table.holder).is_not(None) | col(table.queued_at).is_not(None)
    return tx.rt.settings.max_running_runs - _count(tx, table, work.user_id, let_in)


def _count(tx: Tx, table: type[Work], user_id: str, condition: ColumnElement[bool]) -> int:
    return tx.exec(select(func.count()).where(table.user_id == user_id, condition)).one()
