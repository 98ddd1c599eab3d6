"""Records that a connection needs new consent: its credentials were rejected, or it lacks a scope."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from sqlmodel import select

from app.connections import states, teams
from app.connections.deps import ConnectionServices
from app.connections.models import Connection
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.upstream.messages import Challenged, Refused, SendAgain
from app.upstream.oauth.values import Challenge

T = TypeVar("T")

MAX_STEP_UPS = 2
UNNAMED_SCOPE = ""

_REPLACED = SendAgain("The connection's credentials were replaced meanwhile.")


@dataclass(frozen=True)
class NeedsAuthorization:
    """The server did not run the request, and only the connection's owner can fix the cause."""

    connection_id: str
    version: int
    reason: str


def still_needs(tx: UserTransaction, need: NeedsAuthorization) -> bool:
    """Whether the connection is unchanged since `need`, so that another attempt would fail too.

    A member's lock does not guard a team's connection, so this locks the row. A reconnection then commits either before
    this read, or after the call has parked, which it wakes.
    """
    stored = select(Connection.version).where(Connection.id == need.connection_id).with_for_update(read=True)
    return tx.exec(stored).first() == need.version


def outcome_for(connection: Connection) -> NeedsAuthorization:
    """The outcome for a connection that is `pending` or `needs_authorization`."""
    why = connection.last_error["detail"] if connection.last_error else "Its owner has yet to give consent."
    why = teams.ASK_AN_ADMIN if connection.shared else why
    return NeedsAuthorization(connection.id, connection.version, f"`{connection.name}` needs authorization. {why}")


async def mark_rejected(
    services: CoreServices, used: Connection, challenged: Challenged | None
) -> NeedsAuthorization | SendAgain:
    """Marks the credentials as rejected. With no challenge, the token has expired and cannot be refreshed."""
    if challenged is None:
        code, detail = "token_expired", "The token has expired, and the provider gave no refresh token. Reconnect."
    elif used.auth_type == "none":
        code, detail = "authorization_required", "The server now asks who is calling. Authorize, or give a key."
    elif used.auth_type == "oauth":
        code, detail = "token_rejected", "The server no longer accepts the provider's tokens. Reconnect."
    else:
        code, detail = "credentials_rejected", "The server no longer accepts the credentials. Replace `auth`."

    def mark(tx: UserTransaction) -> NeedsAuthorization | SendAgain:
        connection = tx.get(Connection, used.id)
        if connection is None or connection.serial != used.serial or connection.status == "disabled":
            return _REPLACED
        if challenged is not None:
            services.sealer.put(connection, "challenge", challenged.www_authenticate or "")
        if connection.status == "connected":
            states.need_authorization(
                services.settings, tx, connection, code, detail, is_transient=challenged is not None
            )
        return outcome_for(connection)

    return await services.db.write_for(used.user_id, mark)


async def step_up(
    services: CoreServices, used: Connection, challenged: Challenged
) -> NeedsAuthorization | Refused | SendAgain:
    """Records the scopes that the server wants. The connection stays connected, since its other tools work."""
    scopes = Challenge.read(challenged.www_authenticate).scopes
    wants = f"the scope {', '.join(scopes)}" if scopes else "a scope that it does not name"
    if used.auth_type != "oauth":
        return Refused(403, f"The server wants {wants}. Replace the connection's `auth` with credentials that have it.")

    def want(tx: UserTransaction) -> NeedsAuthorization | Refused | SendAgain:
        connection = tx.get(Connection, used.id)
        if connection is None or connection.version != used.version:
            return _REPLACED
        if all(connection.step_ups.get(scope, 0) >= MAX_STEP_UPS for scope in scopes or [UNNAMED_SCOPE]):
            return Refused(
                403,
                f"The server still wants {wants} after {MAX_STEP_UPS} consents that asked for it. "
                "Check that the account is allowed it, then authorize the connection again.",
            )
        detail = f"The server wants {wants}. Authorize the connection again to grant it."
        wanted = list(dict.fromkeys([*(connection.wanted_scopes or ()), *scopes]))
        # A server that names no scope which the grant lacks may be failing for a moment.
        is_transient = set(scopes) <= set(connection.scopes)
        if is_transient:
            states.schedule_recheck(services.settings, tx, connection)
        if wanted != connection.wanted_scopes:
            connection.wanted_scopes = wanted
            services.sealer.put(connection, "challenge", challenged.www_authenticate or "")
            if not (is_transient and states.just_recovered(connection)):
                states.emit_needs_authorization(tx, connection, "insufficient_scope", detail)
        why = teams.ASK_AN_ADMIN if connection.shared else detail
        return NeedsAuthorization(connection.id, connection.version, f"`{connection.name}` needs more access. {why}")

    return await services.db.write_for(used.user_id, want)


async def unless_just_refused(
    services: ConnectionServices, used: Connection, what: str, ask: Callable[[], Awaitable[T | Challenged]]
) -> T | Challenged:
    """Runs `ask`, unless this token just got a 403 for it. Many callers repeat handshakes and listings."""
    refusals, key = services.oauth.scope_refusals, (used.id, used.serial, what)
    answer = refusals.get(key) or await ask()
    if isinstance(answer, Challenged) and answer.status == 403 and key not in refusals:
        refusals[key] = answer
    return answer
