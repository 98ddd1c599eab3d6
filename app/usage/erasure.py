"""Anonymizes an erased user's usage. The amounts stay; their name, metadata, and agent and tool names go."""

from datetime import datetime
from functools import partial

from sqlalchemy import delete, update

from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.usage import rollups, store
from app.usage.amounts import IS_SETTLED, RECORDS
from app.usage.models import ERASED, Quota, QuotaNotice, UsageRecord
from app.usage.rollups import RollupInput

_BLANK = {"user": ERASED, "agent": None, "tool": None}
_BLANKING = update(table_of(UsageRecord)).values(meta={}, **_BLANK)


async def anonymize_user(services: CoreServices, user_id: str, *, batch_size: int = 500) -> None:
    """Call after the user's runs and calls have ended. Transactions are short, so that no other write waits long."""
    db, locks, since = services.db, [rollups.LOCK], None
    while since := await db.write_for(user_id, partial(_anonymize_batch, user_id, since, batch_size), also_lock=locks):
        pass
    await db.write_for(user_id, partial(_finish, user_id, batch_size), also_lock=locks)


def _finish(user_id: str, batch_size: int, tx: UserTransaction) -> None:
    since = None
    while since := _anonymize_batch(user_id, since, batch_size, tx):  # Records that were rolled up meanwhile.
        pass
    connection, theirs = tx.connection(), _BLANKING.where(RECORDS.user_id == user_id)
    connection.execute(theirs.where(~IS_SETTLED).values(store.settled("interrupted")))
    connection.execute(theirs.where(RECORDS.user != ERASED))
    for table in (table_of(Quota), table_of(QuotaNotice)):
        connection.execute(delete(table).where(table.c.user_id == user_id))


def _anonymize_batch(user_id: str, since: datetime | None, batch_size: int, tx: UserTransaction) -> datetime | None:
    """Blanks the next records that are rolled up, and moves their amounts to nameless rows. Returns how far it got."""
    named = rollups.RECORD_ROWS.where(RECORDS.user_id == user_id, RECORDS.position.is_not(None), RECORDS.user != ERASED)
    later = named.where(RECORDS.created_at >= since) if since else named
    rows = tx.execute(later.order_by(RECORDS.created_at).limit(batch_size)).all()
    if not rows:
        return None
    entries = [RollupInput.of(row) for row in rows]
    rollups.subtract(tx, entries)
    rollups.add(tx, map(_anonymized, entries))
    tx.execute(_BLANKING.where(RECORDS.id.in_([row.id for row in rows])))
    reached: datetime = rows[-1].created_at
    return reached


def _anonymized(entry: RollupInput) -> RollupInput:
    names = tuple(_BLANK.get(column, name) for column, name in zip(rollups.GROUP_COLUMNS, entry.names, strict=True))
    return entry._replace(names=names)
