"""The billing feed.

Ids cannot be its cursor: a record with a low id may commit, or settle, after a reader has passed it. So each
settled record is given the next position here, under one lock, before it is first read. The same transaction
adds it to the rollups, so every record is either in them or in the tail that has no position.

A restored database gives out positions again, so a cursor is `POSITION-BATCH`: it also names the transaction that gave
its record that position. If we have the same, the reader's history is ours up to there. A batch is `RESTORE-RANDOM`.
"""

import asyncio
import re
import secrets
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sqlalchemy import BigInteger, bindparam, func, update
from sqlmodel import Session, col, select

from app.auth import teams
from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, per_row
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Invalid, Unavailable
from app.core.queue.redis import REDIS_ERRORS, Redis
from app.usage import quotas, rollups
from app.usage.amounts import IS_SETTLED, RECORDS, dollars
from app.usage.models import REPORTED, UsageRecord
from app.usage.quotas import Spender
from app.usage.schemas import UsageFeed, UsageRecordPublic
from app.work import restores
from app.work.models import Restore

METERED = "metered"
_BATCH_SIZE = 500
_CATCH_UP_DELAY_SECONDS = 1
_START = "0"
_CURSOR = re.compile(r"(?P<position>\d{1,18})(-(?P<batch>(?P<restore>\d{1,18})-[0-9a-f]{8}))?", re.ASCII)
_POSITION = col(UsageRecord.position)
_WITHOUT_POSITION = select(RECORDS.id).where(_POSITION.is_(None), IS_SETTLED).order_by(RECORDS.id)
_ANY_WITHOUT_POSITION = _WITHOUT_POSITION.limit(1)
_LAST_POSITION = select(func.max(_POSITION))
_NEXT = _WITHOUT_POSITION.limit(_BATCH_SIZE).subquery()
_NUMBERED = select(_NEXT.c.id, func.row_number().over(order_by=_NEXT.c.id).label("number")).subquery()
_ASSIGN_POSITIONS = (
    update(table_of(UsageRecord))
    .where(RECORDS.id == _NUMBERED.c.id)
    .values(position=bindparam("last", type_=BigInteger) + _NUMBERED.c.number)
)
_SUMS_BETWEEN = rollups.SUMS_BY_MINUTE.where(_POSITION.between(bindparam("first"), bindparam("last")))


async def read(db: Database, principal: Principal, list_query: ListQuery) -> UsageFeed:
    principal.require("usage")
    if not (cursor := _CURSOR.fullmatch(list_query.cursor or _START)):
        raise Invalid("invalid_cursor", "That is not a cursor of this feed. Pass back a `next_cursor`, or none.")
    await catch_up(db)
    await db.read(partial(_require_known_cursor, cursor))
    where = [principal.audits(UsageRecord), *replace(list_query, team=None).filters(UsageRecord)]
    where.append(int(cursor["position"]) < _POSITION)
    if (team := list_query.team) is not None:
        where.append(RECORDS.team_id.in_(await db.read(lambda session: teams.ids_named(session, team))))
    view = View(UsageRecord, per_row(lambda record: (show(record), _cursor_after(record))))
    found = await view.read(db, list_query, *where, key=_POSITION, ascending=True)
    return UsageFeed(
        data=[shown for shown, _ in found.items],
        next_cursor=found.items[-1][1] if found.items else cursor[0],
        has_more=found.next_size is not None,
    )


def last_position(session: Session) -> int:
    return session.scalar(_LAST_POSITION) or 0


def _cursor_after(record: UsageRecord) -> str:
    return f"{record.position}-{record.feed_batch}" if record.feed_batch else str(record.position)


def _require_known_cursor(cursor: re.Match[str], session: Session) -> None:
    position = int(cursor["position"])
    record = session.exec(select(UsageRecord).filter_by(position=position)).first()
    if position and (record is None or record.feed_batch != cursor["batch"]):
        raise Conflict(
            "cursor_lost",
            "This database never gave out that cursor, which happens when it is restored from a backup. "
            "Go on from this reply's `next_cursor`, and skip the records whose ids you already have.",
            next_cursor=_last_shared_cursor(session, position, int(cursor["restore"] or 0)),
        )


def _last_shared_cursor(session: Session, position: int, given_after_restore: int) -> str:
    """The last cursor that the reader's history shares with ours: that of our next restore, or else the start."""
    previous = 0
    for restore in session.exec(select(Restore).order_by(col(Restore.created_at))):
        if previous == given_after_restore and restore.feed_position < position:
            shared = session.exec(select(UsageRecord).filter_by(position=restore.feed_position)).first()
            return _cursor_after(shared) if shared else _START
        previous = restores.milliseconds(restore.created_at)
    return _START


async def catch_up(db: Database) -> None:
    if await db.read(lambda session: session.execute(_ANY_WITHOUT_POSITION).first()):
        while await db.write(_assign_positions, lock=rollups.LOCK) == _BATCH_SIZE:
            pass


class CatchUpTimer:
    """Catches up soon after something is metered, which keeps the tail of new records short.

    Each second, the first process that has metered something does it for all, so none waits for another's lock.
    """

    def __init__(self, services: CoreServices, redis: Redis) -> None:
        self._services, self._redis = services, redis
        self._is_due = self._is_running = False

    def schedule(self, _: object) -> None:
        self._is_due = True
        if not self._is_running and not self._services.tasks.stopping.is_set():
            self._is_running = True
            self._services.tasks.spawn(self._catch_up_while_due())

    async def _catch_up_while_due(self) -> None:
        try:
            while self._is_due:
                self._is_due = False
                is_ours = await self._take_this_second()
                await asyncio.sleep(_CATCH_UP_DELAY_SECONDS)
                if is_ours:
                    self._is_due = False
                    with suppress(Unavailable):  # The workers also catch up each minute.
                        await catch_up(self._services.db)
        finally:
            self._is_running = False

    async def _take_this_second(self) -> bool:
        """Whoever holds the key catches up after it has expired, and so finds all that was metered until then."""
        if self._redis.kind == "shared":
            with suppress(*REDIS_ERRORS):
                key = f"{self._services.namespace}:catching_up"
                return bool(await self._redis.client.set(key, b"", nx=True, ex=_CATCH_UP_DELAY_SECONDS))
        return True


def _assign_positions(tx: Transaction) -> int:
    last, batch = last_position(tx), f"{restores.milliseconds(restores.latest(tx))}-{secrets.token_hex(4)}"
    if count := tx.connection().execute(_ASSIGN_POSITIONS, {"last": last, "feed_batch": batch}).rowcount:
        rows = tx.execute(_SUMS_BETWEEN, {"first": last + 1, "last": last + count}).all()
        rollups.add(tx, map(rollups.RollupInput.of, rows))
        quotas.notify_spenders(tx, {Spender(row.user_id, row.team_id) for row in rows})
    return count


def show(record: UsageRecord) -> UsageRecordPublic:
    is_model, cost = record.model is not None, record.cost_pico_usd
    return UsageRecordPublic(
        kind="reported" if record.outcome == REPORTED else "model" if is_model else "tool",
        model_requests=int(is_model),
        tool_calls=int(not is_model),
        cost_usd=None if cost is None else dollars(cost),
        unpriced_requests=int(is_model and cost is None),
        metadata=record.meta,
        **record.model_dump() | {"user": record.user or None},
    )
