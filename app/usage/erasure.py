"""Anonymizes an erased user's usage. The amounts stay; their name, metadata, and agent and tool names go."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from sqlalchemy import ColumnElement, Update, delete, update

from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.usage import rollups, store
from app.usage.amounts import IS_SETTLED, RECORDS
from app.usage.models import ERASED, Quota, QuotaNotice, UsageRecord
from app.usage.rollups import RollupInput

_BLANK = {"user": ERASED, "agent": None, "tool": None}


class _Scope(NamedTuple):
    """The records to anonymize, and the names that they get."""

    where: ColumnElement[bool]
    is_named: ColumnElement[bool]
    blank: dict[str, str | None]

    @property
    def blanking(self) -> Update:
        return update(table_of(UsageRecord)).values(meta={}, **self.blank)


async def anonymize_user(
    services: CoreServices, user_id: str, *, in_team: str | None = None, batch_size: int = 500
) -> None:
    """Call after the user's runs and calls have ended. Transactions are short, so that no other write waits long.

    With `in_team`, it is only their usage in the team with that id, and the id also takes the place of the team's name.
    """
    scope = _Scope(RECORDS.user_id == user_id, RECORDS.user != ERASED, _BLANK)
    if in_team:
        scope = _Scope(scope.where & (RECORDS.team_id == in_team), RECORDS.team != in_team, _BLANK | {"team": in_team})
    db, locks, since = services.db, [rollups.LOCK], None
    while since := await db.write_for(user_id, partial(_anonymize_batch, scope, since, batch_size), also_lock=locks):
        pass

    def finish(tx: UserTransaction) -> None:
        _anonymize_rest(scope, batch_size, tx)
        for table in () if in_team else (table_of(Quota), table_of(QuotaNotice)):
            tx.connection().execute(delete(table).where(table.c.user_id == user_id))

    await db.write_for(user_id, finish, also_lock=locks)


def _anonymize_rest(scope: _Scope, batch_size: int, tx: UserTransaction) -> None:
    since = None
    while since := _anonymize_batch(scope, since, batch_size, tx):  # Records that were rolled up meanwhile.
        pass
    connection, theirs = tx.connection(), scope.blanking.where(scope.where)
    connection.execute(theirs.where(~IS_SETTLED).values(store.settled("interrupted")))
    connection.execute(theirs.where(scope.is_named))


def _anonymize_batch(scope: _Scope, since: datetime | None, batch_size: int, tx: UserTransaction) -> datetime | None:
    """Blanks the next records that are rolled up, and moves their amounts to nameless rows. Returns how far it got."""
    named = rollups.RECORD_ROWS.where(scope.where, RECORDS.position.is_not(None), scope.is_named)
    later = named.where(RECORDS.created_at >= since) if since else named
    rows = tx.execute(later.order_by(RECORDS.created_at).limit(batch_size)).all()
    if not rows:
        return None
    entries = [RollupInput.of(row) for row in rows]
    rollups.subtract(tx, entries)
    rollups.add(tx, (_anonymized(entry, scope) for entry in entries))
    tx.execute(scope.blanking.where(RECORDS.id.in_([row.id for row in rows])))
    reached: datetime = rows[-1].created_at
    return reached


def _anonymized(entry: RollupInput, scope: _Scope) -> RollupInput:
    pairs = zip(rollups.GROUP_COLUMNS, entry.names, strict=True)
    return entry._replace(names=tuple(scope.blank.get(column, name) for column, name in pairs))
