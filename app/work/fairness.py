"""Keeps one user's runs from crowding out another's.

Past the user's share, a queued run is held back: it has no `queued_at`, so no worker or sweeper sees it until one
of that user's runs makes room. Each worker also divides its own slots among users and teams: see worker/pool.py.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Integer, bindparam, case, func, literal, select, update

from app.core.db import precompiled
from app.core.db.row_writes import Condition, Expected
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction, UserTransaction
from app.core.errors import RateLimited
from app.core.ids import now
from app.work import jobs
from app.work.models import Work


@dataclass(frozen=True)
class QueueChange:
    """One of the user's runs was queued, or has made room by waiting or ending."""

    table: type[Work]
    user_id: str


def require_room(tx: UserTransaction, table: type[Work], user_id: str, *, limit: int) -> None:
    [(queued,)] = precompiled.execute(tx, _count_queued(table), {"user": user_id})
    if queued >= limit:
        raise RateLimited(
            "queue_full",
            f"This user has {limit:,} runs queued (DEPUTIZE_MAX_QUEUED_RUNS). Let some finish, or cancel them.",
            retry_after=5,
        )


def has_free_place(table: type[Work], user_id: str, *, running: int, queued: int) -> Expected:
    """The condition under which a run needs no `QueueChange`: its user is below both limits, with none held back."""
    return _has_free_place(table).of(user_id, running=running, queued=queued)


@cache
def _has_free_place(table: type[Work]) -> Condition:
    count = f"SELECT count(*) FROM {table.__tablename__} WHERE user_id = r.user_id AND"
    sql = f"""({count} (holder IS NOT NULL OR queued_at IS NOT NULL)) < r.running
    AND ({count} status IN ('queued', 'running') AND holder IS NULL) < r.queued
    AND ({count} status = 'queued' AND queued_at IS NULL) = 0"""
    return Condition(sql, running=Integer(), queued=Integer())


def admit_queued_runs(limit: int, tx: Transaction, changes: list[QueueChange]) -> None:
    """Gives the workers as many of each user's held-back runs as fit under `limit`, oldest first."""
    for change in dict.fromkeys(changes):
        values = {"owner": change.user_id, "limit": limit, "queued_at": now()}
        for id, team_id in sorted(map(tuple, precompiled.execute(tx, _admit(change.table), values))):
            jobs.notify_workers(tx, change.table, id, change.user_id, team_id)


@cache
def _count_queued(table: type[Work]) -> Any:
    """A run that waits for a provider or a quota counts too. It is `running`, with no holder."""
    work = table_of(table).c
    waits = work.status.in_([literal("queued"), literal("running")]), work.holder.is_(None)
    return select(func.count()).where(work.user_id == bindparam("user"), *waits)


@cache
def _admit(table: type[Work]) -> Any:
    rows = table_of(table)
    admitted, held_back = rows.alias("admitted").c, rows.alias("held_back").c
    room: ColumnElement[int] = bindparam("limit") - func.count()
    free_places = select(case((room > 0, room), else_=0)).where(
        admitted.user_id == bindparam("owner"), admitted.holder.is_not(None) | admitted.queued_at.is_not(None)
    )
    oldest = select(held_back.id).where(
        held_back.user_id == bindparam("owner"), held_back.status == "queued", held_back.queued_at.is_(None)
    )
    chosen = oldest.order_by(held_back.id).limit(free_places.scalar_subquery())
    return update(rows).where(rows.c.id.in_(chosen)).returning(rows.c.id, rows.c.team_id)
