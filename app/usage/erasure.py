"""Amounts outlive a user's erasure. Their name, their metadata and the names of their agents and tools do not."""

from datetime import datetime
from functools import partial

from sqlalchemy import delete, update

from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.runtime import Runtime
from app.usage import cubes, records, rollups
from app.usage.amounts import IS_SETTLED, RECORDS
from app.usage.models import ERASED, Quota, QuotaNotice, UsageRecord
from app.usage.rollups import Entry

LOCK = rollups.LOCK
"""`erase` takes it. A write that also names it beforehand is never retried for it."""

_BLANK = {"user": ERASED, "agent": None, "tool": None}
_BLANKING = update(table_of(UsageRecord)).values(meta={}, **_BLANK)
_AT_ONCE = 500


async def erase_in_steps(rt: Runtime, user_id: str) -> None:
    """As `erase`, in short transactions, so that a long history holds up no other write."""
    locks, since = [user_id, LOCK], None
    while since := await rt.db.write(partial(_blank_some, user_id, since), lock=locks):
        pass
    await rt.db.write(partial(erase, user_id=user_id), lock=locks)


def erase(tx: Tx, user_id: str) -> None:
    """Needs the user's lock, and comes after the end of their runs and calls."""
    tx.lock(LOCK)
    since = None
    while since := _blank_some(user_id, since, tx):
        pass
    connection, theirs = tx.connection(), _BLANKING.where(RECORDS.user_id == user_id)
    connection.execute(theirs.where(~IS_SETTLED).values(records.settled("interrupted")))
    connection.execute(theirs.where(RECORDS.user != ERASED))
    for table in (table_of(Quota), table_of(QuotaNotice)):
        connection.execute(delete(table).where(table.c.user_id == user_id))


def _blank_some(user_id: str, since: datetime | None, tx: Tx) -> datetime | None:
    """Blanks the next records that are rolled up, and moves their amounts to nameless rows. Returns how far it got."""
    named = rollups.ENTRIES.where(RECORDS.user_id == user_id, RECORDS.position.is_not(None), RECORDS.user != ERASED)
    later = named.where(RECORDS.created_at >= since) if since else named
    rows = tx.connection().execute(later.order_by(RECORDS.created_at).limit(_AT_ONCE)).all()
    if not rows:
        return None
    entries = [Entry.of(row) for row in rows]
    rollups.subtract(tx, entries)
    rollups.add(tx, map(_nameless, entries))
    tx.connection().execute(_BLANKING.where(RECORDS.id.in_([row.id for row in rows])))
    reached: datetime = rows[-1].created_at
    return reached


def _nameless(entry: Entry) -> Entry:
    names = tuple(_BLANK.get(column, name) for column, name in zip(cubes.COLUMNS, entry.names, strict=True))
    return entry._replace(names=names)
