"""The billing feed.

Ids cannot be its cursor: a record with a low id may commit, or settle, after a reader has passed it. So each
settled record is given the next position here, under one lock, before it is first read. The same transaction
adds it to the rollups, so every record is either in them or in the tail that has no position.
"""

import asyncio
from contextlib import suppress

from sqlalchemy import bindparam, func, update
from sqlmodel import col, select

from app.auth.principal import Principal
from app.core.db.listing import Listing
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.errors import Invalid, Unavailable
from app.core.runtime import Runtime
from app.usage import notices, rollups
from app.usage.amounts import IS_SETTLED, dollars
from app.usage.models import UsageRecord
from app.usage.schemas import UsageFeed, UsageRecordPublic
from app.usage.standing import Spender

_AT_ONCE = 500
_GATHER_SECONDS = 1
_POSITION = col(UsageRecord.position)
_UNFED = rollups.ENTRIES.where(_POSITION.is_(None), IS_SETTLED).order_by(col(UsageRecord.id))


async def read(rt: Runtime, principal: Principal, listing: Listing) -> UsageFeed:
    principal.require("usage")
    cursor = listing.cursor or "0"
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 19):
        raise Invalid("invalid_cursor", "That is not a cursor of this feed. Pass back a `next_cursor`, or none.")
    await catch_up(rt)
    later = select(UsageRecord).where(principal.audits(UsageRecord), *listing.filters(UsageRecord))
    later = later.where(col(UsageRecord.position) > int(cursor)).order_by(_POSITION).limit(listing.limit + 1)
    records = await rt.db.scan(lambda session: session.exec(later).all())
    shown = records[: listing.limit]
    return UsageFeed(
        data=[_show(record) for record in shown],
        next_cursor=str(shown[-1].position) if shown else cursor,
        has_more=len(records) > len(shown),
    )


async def catch_up(rt: Runtime) -> None:
    if await rt.db.read(lambda session: session.execute(_UNFED.limit(1)).first()):
        while await rt.db.write(_take_in, lock=rollups.LOCK) == _AT_ONCE:
            pass


class Intake:
    """Catches up soon after this process has metered something, which keeps the tail of new records short."""

    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._is_due = False

    def nudge(self) -> None:
        if not self._is_due and not self._rt.stopping.is_set():
            self._is_due = True
            self._rt.spawn(self._catch_up_soon())

    async def _catch_up_soon(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        self._is_due = False
        with suppress(Unavailable):  # The workers also catch up each minute.
            await catch_up(self._rt)


def _take_in(tx: Tx) -> int:
    rows = tx.execute(_UNFED.limit(_AT_ONCE)).all()
    if rows:
        first = (tx.scalar(select(func.max(_POSITION))) or 0) + 1
        place = update(table_of(UsageRecord)).where(col(UsageRecord.id) == bindparam("record"))
        tx.execute(place, [{"record": row.id, "position": at} for at, row in enumerate(rows, first)])
        rollups.add(tx, map(rollups.Entry.of, rows))
        notices.review(tx, {Spender(row.user_id, row.team_id) for row in rows})
    return len(rows)


def _show(record: UsageRecord) -> UsageRecordPublic:
    is_model, cost = record.model is not None, record.cost_pico_usd
    return UsageRecordPublic(
        kind="model" if is_model else "tool",
        model_requests=int(is_model),
        tool_calls=int(not is_model),
        cost_usd=None if cost is None else dollars(cost),
        unpriced_requests=int(is_model and cost is None),
        metadata=record.meta,
        **record.model_dump() | {"user": record.user or None},
    )
