"""Every change of a connection's status or credentials, with its events and ledger entries."""

import random
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from app.connections import teams
from app.connections.credentials import session_key
from app.connections.models import Connection
from app.core.backoff import backoff
from app.core.db.models import SYSTEM, Actor
from app.core.db.transaction import Transaction, UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict
from app.core.ids import now
from app.core.settings import Settings
from app.ledger import service as ledger
from app.upstream.oauth.values import UpstreamGrant
from app.work import events

# Bus topics.
CONNECTED = "connected"
SESSION_ENDED = "session_ended"
ACCESS_CHANGED = "access_changed"
"""The connections or rules of the user or team in `user_id` changed. With no id, an admin's rule did."""

_MAX_RECHECK_SECONDS = 30 * 86_400
_RECOVERY_WINDOW = timedelta(seconds=30)


class ConnectionNeedsAuthorization(events.EventData):
    """The owner, or an admin of its team, must consent again, grant more scopes, or replace a key."""

    type: ClassVar[str] = "connection.needs_authorization"

    connection_id: str
    name: str
    server: str
    code: str
    detail: str
    wanted_scopes: list[str] | None


def error(code: str, detail: str) -> dict[str, str]:
    return {"code": code, "detail": detail, "at": now().isoformat()}


def record(tx: UserTransaction, kind: str, connection: Connection, actor: Actor, **facts: Any) -> None:
    ledger.record(
        tx,
        f"connection.{kind}",
        actor=actor,
        **connection.ledger_chain,
        facts={"connection_id": connection.id, "auth_type": connection.auth_type, **facts},
        content={"name": connection.name, "server": connection.server, "scopes": connection.scopes},
    )
    tx.publish(ACCESS_CHANGED, {"user_id": connection.user_id})


def require_enabled(connection: Connection) -> None:
    if connection.status == "disabled":
        raise Conflict("connection_disabled", 'This connection is disabled. PATCH it with {"disabled": false} first.')


def end_session(tx: Transaction, connection: Connection, *, member_id: str | None = None) -> None:
    """Tells every process to close the connection's sessions, or one member's. Any that it misses close when idle."""
    with_members = connection.shared and member_id is None
    tx.publish(SESSION_ENDED, {"key": session_key(connection, member_id), "with_members": with_members})


def set_credentials(
    services: CoreServices,
    tx: UserTransaction,
    connection: Connection,
    identity: str,
    grant: UpstreamGrant | None,
    actor: Actor,
) -> None:
    """Stores new credentials, which may be another account's, and marks the connection as connected."""
    first = not connection.serial
    end_session(tx, connection)
    connection.identity = identity
    store_grant(services, tx, connection, grant)
    connection.challenge = connection.recovered_at = None
    connection.breaker_failures, connection.breaker_until = 0, None
    connect(tx, connection)
    record(tx, "connected" if first else "reauthorized", connection, actor)


def drop_credentials(services: CoreServices, tx: UserTransaction, connection: Connection) -> None:
    if connection.status != "pending":
        end_session(tx, connection)
        store_grant(services, tx, connection, None)
        need_authorization(
            services.settings, tx, connection, "authorization_required", "Its `auth` was replaced. Give consent."
        )


def store_grant(
    services: CoreServices, tx: UserTransaction, connection: Connection, grant: UpstreamGrant | None
) -> None:
    connection.serial += 1
    connection.refresh_holder = connection.refresh_retry_at = None
    connection.refresh_failures = 0
    connection.refreshable = grant is not None and grant.renewable
    connection.expires_at = datetime.fromtimestamp(grant.expires_at, UTC) if grant and grant.expires_at else None
    connection.refreshed_at = now() if grant else None
    # Spread out, so that grants made together are not refreshed together for ever.
    idle = timedelta(seconds=services.settings.idle_refresh_seconds * random.uniform(0.75, 1))
    connection.care_at = now() + idle if grant and grant.refresh_token else None
    if grant is None:
        connection.grant = None
    else:
        services.sealer.put(connection, "grant", grant.model_dump_json())
    scopes = list(grant.scopes if grant else ())
    if set(scopes) != set(connection.scopes):
        connection.scopes = scopes
        connection.version += 1


def connect(tx: UserTransaction, connection: Connection) -> None:
    connection.status, connection.last_error = "connected", None
    connection.recheck_at = None
    connection.version += 1
    teams.wake(tx, connection)
    tx.publish(CONNECTED, {"connection_id": connection.id}, local=True)


def need_authorization(
    settings: Settings,
    tx: UserTransaction,
    connection: Connection,
    code: str,
    detail: str,
    *,
    is_transient: bool = False,
) -> None:
    """The grant is kept, since a refresh on request may yet work, and deleting the connection must revoke it.

    With `is_transient`, the provider has not refused the grant, and `maintenance` tries the credentials again.
    """
    connection.last_error = error(code, detail)
    if is_transient:
        schedule_recheck(settings, tx, connection)
    else:
        connection.recheck_at = None
    if connection.status == "disabled":
        connection.enables_as = "needs_authorization"
    elif connection.status == "connected":
        connection.status = "needs_authorization"
        connection.version += 1
        if not (is_transient and just_recovered(connection)):
            emit_needs_authorization(tx, connection, code, detail)
        record(tx, "needs_authorization", connection, SYSTEM, reason=code)


def just_recovered(connection: Connection) -> bool:
    """Whether the connection has only just recovered. A rejection now continues the last, with no new event."""
    return connection.recovered_at is not None and now() - connection.recovered_at < _RECOVERY_WINDOW


def schedule_recheck(settings: Settings, tx: UserTransaction, connection: Connection) -> None:
    if connection.recheck_at is None:
        if not just_recovered(connection):
            connection.rechecks = 0
        connection.recheck_at = next_recheck(settings, connection)


def next_recheck(settings: Settings, connection: Connection) -> datetime:
    first = settings.recheck_seconds
    pause = backoff(connection.rechecks, first=first, growth=1.5, cap=_MAX_RECHECK_SECONDS, jitter=(1, 1.25))
    return now() + timedelta(seconds=pause)


def recover(tx: UserTransaction, connection: Connection) -> None:
    """Resumes the work that waits for the connection, with the credentials that it has."""
    if connection.status != "connected":
        record(tx, "recovered", connection, SYSTEM)
    connection.recovered_at = now()
    connect(tx, connection)


def emit_needs_authorization(tx: UserTransaction, connection: Connection, code: str, detail: str) -> None:
    need = ConnectionNeedsAuthorization(
        connection_id=connection.id,
        name=connection.name,
        server=connection.server,
        code=code,
        detail=detail,
        wanted_scopes=connection.wanted_scopes,
    )
    teams.emit(tx, connection, need)


def disable(tx: UserTransaction, connection: Connection, actor: Actor) -> None:
    connection.enables_as, connection.status = connection.status, "disabled"
    connection.version += 1
    end_session(tx, connection)
    teams.wake(tx, connection, with_subkeys=True)
    record(tx, "disabled", connection, actor)


def enable(tx: UserTransaction, connection: Connection, actor: Actor) -> None:
    assert connection.enables_as is not None
    connection.status, connection.enables_as = connection.enables_as, None
    connection.version += 1
    if connection.status == "connected":
        connect(tx, connection)
    record(tx, "enabled", connection, actor)
