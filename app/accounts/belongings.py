"""Ends what a user has going, and deletes their rows from every table that has a `user_id`."""

import asyncio
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from sqlalchemy import Table, delete, select, tuple_
from sqlmodel import col
from sqlmodel import select as select_rows

from app.calls import records
from app.calls.models import Call
from app.connections import revocations
from app.connections import service as connections
from app.connections.models import Connection, Revocation
from app.core.db.migrations import all_tables
from app.core.db.models import Actor
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.runtime import Runtime
from app.runs import lifecycle
from app.runs.models import UNFINISHED_RUN, Run

ROWS_AT_ONCE = 500

_ENDED_AT_ONCE = 20
# The ledger and usage keep their rows and lose the names. A revocation goes once the provider has been told.
_KEPT = ("ledger_", "usage_records", "usage_rollups", "oauth_revocations")
_WHY = "The user was erased."

_Owed = list[Revocation | None]


async def end_all(rt: Runtime, user_id: str, actor: Actor) -> None:
    while (owed := await rt.db.write(partial(_end_some, user_id, actor), lock=user_id)) is not None:
        await _revoke(rt, owed)


async def delete_all(rt: Runtime, user_id: str, actor: Actor) -> None:
    for table in await asyncio.to_thread(_tables):  # The first time, it imports every model.
        while keys := await rt.db.scan(partial(_some_keys, table, user_id)):
            await _revoke(rt, await rt.db.write(partial(_delete, table, keys, user_id, actor), lock=user_id))


@cache
def _tables() -> list[Table]:
    """Each before those that it refers to."""
    tables = reversed(all_tables().sorted_tables)
    return [table for table in tables if "user_id" in table.c and not table.name.startswith(_KEPT)]


def _some_keys(table: Table, user_id: str, session: Session) -> list[tuple[Any, ...]]:
    theirs = select(*table.primary_key).where(table.c.user_id == user_id).limit(ROWS_AT_ONCE)
    return [tuple(row) for row in session.execute(theirs)]


def _delete(table: Table, keys: Sequence[tuple[Any, ...]], user_id: str, actor: Actor, tx: Tx) -> _Owed:
    # Checked under the same lock, so that a latecomer's run or grant is ended properly and never just dropped.
    if (owed := _end_some(user_id, actor, tx)) is not None:
        return owed
    tx.exec(delete(table).where(tuple_(*table.primary_key).in_(keys), table.c.user_id == user_id))
    return []


def _end_some(user_id: str, actor: Actor, tx: Tx) -> _Owed | None:
    """None when nothing was left to end."""
    runs = select_rows(Run).where(Run.user_id == user_id, col(Run.status).in_(UNFINISHED_RUN))
    if found_runs := tx.exec(runs.limit(_ENDED_AT_ONCE)).all():
        for run in found_runs:
            lifecycle.cancel(tx, run, actor, _WHY)
        return []
    calls = select_rows(Call).where(Call.user_id == user_id, col(Call.status).in_(UNFINISHED_RUN))
    if found_calls := tx.exec(calls.limit(_ENDED_AT_ONCE)).all():
        for call in found_calls:
            records.stop(tx, call, _WHY, actor)
        return []
    linked = tx.exec(select_rows(Connection).where(Connection.user_id == user_id).limit(_ENDED_AT_ONCE)).all()
    return [connections.end(tx, connection, actor) for connection in linked] or None


async def _revoke(rt: Runtime, owed: _Owed) -> None:
    await asyncio.gather(*(revocations.settle(rt, each) for each in owed))
