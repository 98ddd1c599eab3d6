"""Maps a repeated request to the call that it already made, until its client has collected the outcome."""

import hashlib
import json
from datetime import timedelta

from sqlalchemy import delete, exists, or_
from sqlmodel import Session, col, select

from app.calls.access import Access
from app.calls.models import Call
from app.core.db.database import Database
from app.core.db.transaction import Transaction
from app.core.ids import now
from app.core.jsontext import Json
from app.gateway.models import UncollectedCall
from app.gateway.request import McpCaller

_CANONICAL_JSON = json.JSONEncoder(sort_keys=True)
_MAX_CACHED = 100
_RETENTION = timedelta(days=1)
_READ_RETENTION = timedelta(minutes=10)
"""A read's result goes stale, and reading again does no harm."""


def fingerprint(caller: McpCaller, connection_id: str, method: str, name: str, arguments: Json) -> str:
    """Differs for each credential and grant, so that no client gets the outcome of another's call."""
    canonical = _CANONICAL_JSON.encode([caller.user_id, connection_id, method, name, arguments])
    request = hashlib.sha256(canonical.encode()).hexdigest()
    return hashlib.sha256(f"{request} {caller.principal.credential_id}".encode()).hexdigest()


async def may_exist(db: Database, access: Access, fingerprint: str) -> bool:
    """A user's fingerprints are cached with their access, so most requests need no query."""
    if UncollectedCall not in access.derived:
        ids = await db.all(select(UncollectedCall.id).filter_by(user_id=access.user_id).limit(_MAX_CACHED + 1))
        access.derived[UncollectedCall] = set(ids)
    known = access.derived[UncollectedCall]
    return fingerprint in known or len(known) > _MAX_CACHED


def find(session: Session, fingerprint: str) -> str | None:
    """The call's id. The call itself may be a moment from being stored."""
    if (row := session.get(UncollectedCall, fingerprint)) is None:
        return None
    call = session.get(Call, row.call_id)
    if call and call.finished_at and now() - call.finished_at > (_READ_RETENTION if call.read_only else _RETENTION):
        return None
    return row.call_id


async def remember(db: Database, user_id: str, fingerprint: str, call_id: str) -> str:
    """Stores the call under the fingerprint. Returns its id, or that of an earlier call that is already there."""

    def apply(tx: Transaction) -> str:
        if earlier := find(tx, fingerprint):
            return earlier
        tx.merge(UncollectedCall(id=fingerprint, user_id=user_id, call_id=call_id))
        return call_id

    return await db.write_for(user_id, apply)


async def mark_collected(db: Database, user_id: str, fingerprint: str, call_id: str) -> None:
    mine = delete(UncollectedCall).where(
        col(UncollectedCall.id) == fingerprint, col(UncollectedCall.call_id) == call_id
    )
    await db.write_for(user_id, lambda tx: tx.exec(mine))


async def delete_expired(db: Database) -> None:
    long_ago, ended = now() - _RETENTION, col(Call.finished_at)
    wanted = exists().where(col(Call.id) == UncollectedCall.call_id, or_(ended.is_(None), ended > long_ago))
    stale = delete(UncollectedCall).where(col(UncollectedCall.created_at) < long_ago, ~wanted)
    # On the bare connection, so that no cached access is outdated. A fingerprint that stays cached costs one query.
    await db.write(lambda tx: tx.connection().execute(stale), lock="gateway_uncollected")
