"""The billing feed.

Ids cannot be its cursor: a record with a low id may commit, or settle, after a reader has passed it. So each
settled record is given the next position here, under one lock, before it is first read.
"""

from sqlalchemy import bindparam, func, update
from sqlmodel import col, select

from app.auth.principal import Principal
from app.core.db.listing import Listing
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.errors import Invalid
from app.core.runtime import Runtime
from app.usage import meter
from app.usage.models import UsageRecord
from app.usage.schemas import UsageFeed, UsageRecordPublic

_AT_ONCE = 1000
_POSITION = col(UsageRecord.position)
_UNFED = select(UsageRecord.id).where(_POSITION.is_(None), meter.IS_SETTLED).order_by(col(UsageRecord.id))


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
    if await rt.db.first(_UNFED.limit(1)):
        while await rt.db.write(_number, lock="usage feed") == _AT_ONCE:
            pass


def _number(tx: Tx) -> int:
    ids = tx.exec(_UNFED.limit(_AT_ONCE)).all()
    if ids:
        first = (tx.scalar(select(func.max(_POSITION))) or 0) + 1
        place = update(table_of(UsageRecord)).where(col(UsageRecord.id) == bindparam("record"))
        tx.connection().execute(place, [{"record": id, "position": at} for at, id in enumerate(ids, first)])
    return len(ids)


def _show(record: UsageRecord) -> UsageRecordPublic:
    is_model, cost = record.model is not None, record.cost_pico_usd
    return UsageRecordPublic(
        kind="model" if is_model else "tool",
        model_requests=int(is_model),
        tool_calls=int(not is_model),
        cost_usd=None if cost is None else meter.dollars(cost),
        unpriced_requests=int(is_model and cost is None),
        metadata=record.meta,
        **record.model_dump(),
    )
