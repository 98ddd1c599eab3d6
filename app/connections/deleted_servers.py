"""Revokes the grants that were given for a stored server once it is deleted, or has moved to another address.

Revoking needs the server's OAuth client, so its settings are kept in a `DeletedServer` until no grant is left.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sqlalchemy import ColumnElement, delete, exists
from sqlmodel import col, select

from app.connections import revocations, states
from app.connections.credentials import credentials_of, grant_of
from app.connections.deps import ConnectionServices
from app.connections.models import Connection, DeletedServer, Revocation, StoredServer
from app.core.db.models import SYSTEM
from app.core.db.transaction import Transaction, UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Unavailable
from app.core.sealing import Sealer

_BATCH_SIZE = 1000


@dataclass(frozen=True)
class ServerWithdrawn:
    """Wakes the runs that wait for a stored server which their users can no longer connect."""

    server_id: str
    kept_for: Sequence[str] = ()
    """The ids of the teams that still have it."""


def remove(sealer: Sealer, tx: Transaction, server: StoredServer) -> None:
    """Deletes the server. Its id is never used again, so its connections stay blocked."""
    if tx.scalar(select(_has_grants(server.id))):
        kept = DeletedServer(id=server.id)
        with suppress(Unavailable):  # A server whose secrets are damaged can still be deleted.
            sealer.put(kept, "settings", sealer.get(server, "settings"))
            tx.add(kept)
    tx.delete(server)
    tx.stage(ServerWithdrawn(server.id))


async def revoke_grants(services: ConnectionServices) -> None:
    """Schedules revocations, which `maintenance.run` sends, and forgets the servers that have no grant left."""
    if await services.db.first(select(DeletedServer.id).limit(1)) is None:
        return
    granted = select(Connection.id, Connection.user_id).where(
        col(Connection.server_id).in_(select(DeletedServer.id)), col(Connection.grant).is_not(None)
    )
    for id, user_id in await services.db.scan(lambda session: session.exec(granted.limit(_BATCH_SIZE)).all()):
        with suppress(Unavailable):  # It is tried again next time, and holds up no other.
            await services.db.write_for(user_id, partial(_drop_grant, services, id))
    unused = delete(DeletedServer).where(~_has_grants(col(DeletedServer.id)))
    await services.db.write(lambda tx: tx.exec(unused), lock="deleted_servers")


def _drop_grant(services: CoreServices, id: str, tx: UserTransaction) -> None:
    if (connection := tx.get(Connection, id)) and (grant := grant_of(services.sealer, connection)):
        credentials = credentials_of(services.sealer, connection)
        revocation = revocations.schedule(services.sealer, tx, connection, credentials, grant)
        states.end_session(tx, connection)
        states.store_grant(services, tx, connection, None)
        states.record(tx, "grant_dropped", connection, SYSTEM, revoking=revocation is not None)


def _has_grants(server_id: object) -> ColumnElement[bool]:
    in_use = exists().where(col(Connection.server_id) == server_id, col(Connection.grant).is_not(None))
    return in_use | exists().where(col(Revocation.server_id) == server_id)
