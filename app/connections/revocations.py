"""Revokes discarded grants at their providers, and retries after an outage."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import structlog
from sqlalchemy import delete
from sqlmodel import col

from app.connections.credentials import ServerCredentials, credentials_of, grant_of, oauth_options
from app.connections.deps import ConnectionServices
from app.connections.models import Connection, Revocation
from app.core.config import OAuthOptions
from app.core.db.transaction import UserTransaction
from app.core.deps import BaseServices
from app.core.errors import DeputizeError, Unavailable
from app.core.ids import new_id, now
from app.core.sealing import Sealer
from app.upstream.oauth import tokens
from app.upstream.oauth.errors import ProviderOutage
from app.upstream.oauth.values import UpstreamGrant

log = structlog.get_logger()

_ATTEMPT_SECONDS = 10
_FIRST_PAUSE = timedelta(seconds=30)
_MAX_AGE = timedelta(days=2)


def schedule(
    sealer: Sealer, tx: UserTransaction, connection: Connection, credentials: ServerCredentials, grant: UpstreamGrant
) -> Revocation | None:
    """Stores a pending revocation in the commit that drops the grant, so that a crash cannot lose it."""
    if grant.provider.revocation_endpoint is None:
        return None
    revocation = Revocation(
        id=new_id("rev"),
        user_id=connection.user_id,
        server=connection.server,
        server_id=connection.server_id,
        due_at=now() + _FIRST_PAUSE,
    )
    sealer.put(revocation, "access", credentials.model_dump_json())
    sealer.put(revocation, "grant", grant.model_dump_json())
    tx.add(revocation)
    return revocation


def schedule_unless_shared(
    sealer: Sealer,
    tx: UserTransaction,
    connection: Connection,
    credentials: ServerCredentials,
    grant: UpstreamGrant,
    in_use: UpstreamGrant | None,
) -> Revocation | None:
    """For tokens that arrived after their connection was deleted or given new credentials."""
    return None if is_shared(grant, in_use) else schedule(sealer, tx, connection, credentials, grant)


def is_shared(grant: UpstreamGrant, in_use: UpstreamGrant | None) -> bool:
    """Many providers keep one grant for an account and a client, so revoking one of these could end the other."""
    return in_use is not None and (in_use.provider.issuer, in_use.client.id) == (grant.provider.issuer, grant.client.id)


async def revoke_unstored(services: BaseServices, server: str, options: OAuthOptions, grant: UpstreamGrant) -> None:
    """Tries once, without the database, for tokens that could not be stored."""
    try:
        await _revoke(services, options, grant)
    except (DeputizeError, TimeoutError) as error:
        log.warning("grant not revoked", server=server, code=getattr(error, "code", "timeout"), will_retry=False)


async def _revoke(services: BaseServices, options: OAuthOptions, grant: UpstreamGrant) -> None:
    async with asyncio.timeout(_ATTEMPT_SECONDS):
        await tokens.revoke(services.outbound, options, grant)


async def send(services: ConnectionServices, revocation: Revocation | None) -> None:
    if revocation is None:
        return
    try:
        if grant := grant_of(services.sealer, revocation):
            credentials = credentials_of(services.sealer, revocation)
            entry = await services.listed_servers.even_if_withdrawn(revocation, credentials.url)
            await _revoke(services, oauth_options(entry, credentials), grant)
    except (DeputizeError, TimeoutError) as error:
        again = (
            isinstance(error, ProviderOutage | Unavailable | TimeoutError) and now() - revocation.created_at < _MAX_AGE
        )
        log.warning(
            "grant not revoked", server=revocation.server, code=getattr(error, "code", "timeout"), will_retry=again
        )
        if again:
            return
    deletion = delete(Revocation).where(col(Revocation.id) == revocation.id)
    with suppress(Unavailable):  # Maintenance then revokes it again, which is harmless.
        await services.db.write_for(revocation.user_id, lambda tx: tx.exec(deletion))


def claim(tx: UserTransaction, id: str) -> Revocation | None:
    """Returns the revocation if it is due, and postpones the next attempt by its age."""
    revocation = tx.get(Revocation, id)
    if revocation is None or revocation.due_at > now():
        return None
    revocation.due_at = now() + max(now() - revocation.created_at, _FIRST_PAUSE)
    return revocation
