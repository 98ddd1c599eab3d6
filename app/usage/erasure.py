"""Amounts outlive a user's erasure. Their name, their metadata and the names of their agents and tools do not."""

from sqlalchemy import delete, update

from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.usage import cubes, records, rollups
from app.usage.amounts import IS_SETTLED, RECORDS
from app.usage.models import ERASED, Quota, QuotaNotice, UsageRecord
from app.usage.rollups import Entry

LOCK = rollups.LOCK
"""`erase` takes it. A write that also names it beforehand is never retried for it."""

_BLANK = {"user": ERASED, "agent": None, "tool": None}
_AT_ONCE = 5000


def erase(tx: Tx, user_id: str) -> None:
    """Needs the user's lock, and comes after the end of their runs and calls."""
    tx.lock(LOCK)
    connection, theirs = tx.connection(), RECORDS.user_id == user_id
    blank = update(table_of(UsageRecord)).values(meta={}, **_BLANK)
    rolled = rollups.ENTRIES.where(theirs, RECORDS.position.is_not(None), RECORDS.user != ERASED)
    page = rolled.order_by(RECORDS.created_at).limit(_AT_ONCE)
    rows = connection.execute(page).all()
    while rows:
        entries = [Entry.of(row) for row in rows]
        rollups.subtract(tx, entries)
        rollups.add(tx, map(_nameless, entries))
        connection.execute(blank.where(RECORDS.id.in_([row.id for row in rows])))
        rows = connection.execute(page.where(RECORDS.created_at >= rows[-1].created_at)).all()
    connection.execute(blank.where(theirs, ~IS_SETTLED).values(records.settled("interrupted")))
    connection.execute(blank.where(theirs, RECORDS.user != ERASED))
    for table in (table_of(Quota), table_of(QuotaNotice)):
        connection.execute(delete(table).where(table.c.user_id == user_id))


def _nameless(entry: Entry) -> Entry:
    names = tuple(_BLANK.get(column, name) for column, name in zip(cubes.COLUMNS, entry.names, strict=True))
    return entry._replace(names=names)
