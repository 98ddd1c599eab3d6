"""Every change of a connection's standing. Each needs the owner's lock."""

import random
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, ClassVar

from app.connections import sessions
from app.connections.models import Connection
from app.core.db.models import SYSTEM, Actor
from app.core.db.transaction import Tx
from app.core.ids import now
from app.ledger import service as ledger
from app.upstream.oauth.values import Grant
from app.work import events, leases


class ConnectionNeedsAuthorization(events.EventData):
    """The owner must consent again, grant more scopes, or replace a key."""

    type: ClassVar[str] = "connection.needs_authorization"

    connection_id: str
    name: str
    server: str
    code: str
    detail: str
    wanted_scopes: list[str] | None


def error(code: str, detail: str) -> dict[str, str]:
    return {"code": code, "detail": detail, "at": now().isoformat()}


def record(tx: Tx, kind: str, connection: Connection, actor: Actor, **facts: Any) -> None:
    ledger.record(
        tx,
        f"connection.{kind}",
        actor=actor,
        owner=connection.owner,
        facts={"connection_id": connection.id, "auth_type": connection.auth_type, **facts},
        content={"name": connection.name, "server": connection.server, "scopes": connection.scopes},
    )
    tx.after_commit(partial(tx.rt.bus.publish, "access_changed", {"user_id": connection.user_id}))


def take_credentials(tx: Tx, connection: Connection, identity: str, grant: Grant | None, actor: Actor) -> None:
    """Connects with credentials that may be another account's than before."""
    first = not connection.serial
    sessions.end(tx, connection)
    connection.identity = identity
    keep_grant(tx, connection, grant)
    connection.challenge = None
    connection.breaker_failures, connection.breaker_until = 0, None
    connect(tx, connection)
    record(tx, "connected" if first else "reauthorized", connection, actor)


def drop_credentials(tx: Tx, connection: Connection) -> None:
    if connection.status != "pending":
        sessions.end(tx, connection)
        keep_grant(tx, connection, None)
        need_authorization(tx, connection, "authorization_required", "Its `auth` was replaced. Give consent.")


def keep_grant(tx: Tx, connection: Connection, grant: Grant | None) -> None:
    connection.serial += 1
    connection.refresh_holder = connection.refresh_retry_at = None
    connection.refresh_failures = 0
    connection.refreshable = grant is not None and grant.renewable
    connection.expires_at = datetime.fromtimestamp(grant.expires_at, UTC) if grant and grant.expires_at else None
    connection.refreshed_at = now() if grant else None
    # Spread out, so that grants made together are not refreshed together for ever.
    idle = timedelta(seconds=tx.rt.settings.idle_refresh_seconds * random.uniform(0.75, 1))
    connection.care_at = now() + idle if grant and grant.refresh_token else None
    if grant is None:
        connection.grant = None
    else:
        tx.rt.sealer.put(connection, "grant", grant.model_dump_json())
    scopes = list(grant.scopes if grant else ())
    if set(scopes) != set(connection.scopes):
        connection.scopes = scopes
        connection.version += 1


def connect(tx: Tx, connection: Connection) -> None:
    connection.status, connection.last_error = "connected", None
    connection.version += 1
    leases.wake(tx, connection.id)
    tx.after_commit(partial(tx.rt.bus.publish, "connected", {"connection_id": connection.id}))


def need_authorization(tx: Tx, connection: Connection, code: str, detail: str) -> None:
    """The grant is kept, since a refresh on request may yet work, and deleting the connection must revoke it."""
    connection.last_error = error(code, detail)
    if connection.status == "disabled":
        connection.enables_as = "needs_authorization"
    elif connection.status == "connected":
        connection.status = "needs_authorization"
        connection.version += 1
        announce_need(tx, connection, code, detail)
        record(tx, "needs_authorization", connection, SYSTEM, reason=code)


def announce_need(tx: Tx, connection: Connection, code: str, detail: str) -> None:
    need = ConnectionNeedsAuthorization(
        connection_id=connection.id,
        name=connection.name,
        server=connection.server,
        code=code,
        detail=detail,
        wanted_scopes=connection.wanted_scopes,
    )
    events.emit(tx, events.Source(connection.owner), need)


def disable(tx: Tx, connection: Connection, actor: Actor) -> None:
    connection.enables_as, connection.status = connection.status, "disabled"
    connection.version += 1
    sessions.end(tx, connection)
    leases.wake(tx, connection.id, and_below=True)
    record(tx, "disabled", connection, actor)


def enable(tx: Tx, connection: Connection, actor: Actor) -> None:
    assert connection.enables_as is not None
    connection.status, connection.enables_as = connection.enables_as, None
    connection.version += 1
    if connection.status == "connected":
        connect(tx, connection)
    record(tx, "enabled", connection, actor)
