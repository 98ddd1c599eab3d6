"""Tells providers about the grants that we give up, through an outage too."""

import asyncio
from datetime import timedelta

import structlog
from sqlalchemy import delete
from sqlmodel import col

from app.connections.access import Access, access_of, oauth_options
from app.connections.models import Connection, Revocation
from app.core.db.transaction import Tx
from app.core.errors import DeputizeError
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.upstream.oauth import tokens
from app.upstream.oauth.errors import Outage
from app.upstream.oauth.values import Grant

log = structlog.get_logger()

_ATTEMPT_SECONDS = 10
_FIRST_PAUSE = timedelta(seconds=30)
_PATIENCE = timedelta(days=2)


def owe(tx: Tx, connection: Connection, access: Access, grant: Grant) -> Revocation | None:
    """Commits with the change that drops the grant, so that a crash cannot leave it alive upstream."""
    if grant.provider.revocation_endpoint is None:
        return None
    owed = Revocation(
        id=new_id("rev"), user_id=connection.user_id, server=connection.server, due_at=now() + _FIRST_PAUSE
    )
    tx.rt.sealer.put(owed, "access", access.model_dump_json())
    tx.rt.sealer.put(owed, "grant", grant.model_dump_json())
    tx.add(owed)
    return owed


async def settle(rt: Runtime, owed: Revocation | None) -> None:
    if owed is None:
        return
    try:
        grant = Grant.model_validate_json(rt.sealer.get(owed, "grant"))
        async with asyncio.timeout(_ATTEMPT_SECONDS):
            await tokens.revoke(rt.outbound, oauth_options(rt, owed.server, access_of(rt, owed)), grant)
    except (DeputizeError, TimeoutError) as error:
        again = isinstance(error, Outage | TimeoutError) and now() - owed.created_at < _PATIENCE
        log.warning("grant not revoked", server=owed.server, code=getattr(error, "code", "timeout"), will_retry=again)
        if again:
            return
    await rt.db.write(lambda tx: tx.exec(delete(Revocation).where(col(Revocation.id) == owed.id)), lock=owed.user_id)


def claim(tx: Tx, id: str) -> Revocation | None:
    """Takes one that is due, and puts the next attempt off for as long again as it has waited."""
    owed = tx.get(Revocation, id)
    if owed is None or owed.due_at > now():
        return None
    owed.due_at = now() + max(now() - owed.created_at, _FIRST_PAUSE)
    return owed
