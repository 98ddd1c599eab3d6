"""Ties a repeated request to the call that it already made, until a client has had the outcome."""

import hashlib
import json
from datetime import timedelta

from sqlalchemy import delete, exists, or_
from sqlmodel import col

from app.calls.models import Call
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.ids import now
from app.core.runtime import Runtime
from app.gateway.models import Uncollected
from app.upstream.exchange import Json

_KEPT = timedelta(days=1)
_READ_KEPT = timedelta(minutes=10)
"""What a read found goes stale, and reading again does no harm."""


def fingerprint(user_id: str, connection_id: str, method: str, name: str, arguments: Json) -> str:
    canonical = json.dumps([user_id, connection_id, method, name, arguments], sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def find(session: Session, fingerprint: str) -> str | None:
    """The call's id. The call itself may be a moment from being stored."""
    if (row := session.get(Uncollected, fingerprint)) is None:
        return None
    call = session.get(Call, row.call_id)
    if call and call.finished_at and now() - call.finished_at > (_READ_KEPT if call.read_only else _KEPT):
        return None
    return row.call_id


async def keep(rt: Runtime, user_id: str, fingerprint: str, call_id: str) -> str:
    """Returns the id of the call that stands for this request, which is another's if that came first."""

    def apply(tx: Tx) -> str:
        if earlier := find(tx, fingerprint):
            return earlier
        tx.merge(Uncollected(id=fingerprint, user_id=user_id, call_id=call_id))
        return call_id

    return await rt.db.write(apply, lock=user_id)


async def collect(rt: Runtime, user_id: str, fingerprint: str, call_id: str) -> None:
    mine = delete(Uncollected).where(col(Uncollected.id) == fingerprint, col(Uncollected.call_id) == call_id)
    await rt.db.write(lambda tx: tx.exec(mine), lock=user_id)


async def clear_expired(rt: Runtime) -> None:
    long_ago, ended = now() - _KEPT, col(Call.finished_at)
    wanted = exists().where(col(Call.id) == Uncollected.call_id, or_(ended.is_(None), ended > long_ago))
    stale = delete(Uncollected).where(col(Uncollected.created_at) < long_ago, ~wanted)
    await rt.db.write(lambda tx: tx.exec(stale), lock="gateway_uncollected")
