"""What we make of a server that turns the credentials away and cannot be satisfied by a refresh."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from app.connections import states
from app.connections.models import Connection
from app.core.db.transaction import Tx
from app.core.runtime import Runtime
from app.upstream.exchange import Challenged, Refused, SendAgain
from app.upstream.oauth.challenge import Challenge

T = TypeVar("T")

MOST_STEP_UPS = 2
UNNAMED_SCOPE = ""

_REMEMBERED_SECONDS = 10
_REPLACED = SendAgain("The connection's credentials were replaced meanwhile.")


@dataclass(frozen=True)
class NeedsAuthorization:
    """The server did not act, and only the connection's owner can mend that."""

    connection_id: str
    version: int
    reason: str


def still_needs(tx: Tx, need: NeedsAuthorization) -> bool:
    """Under the owner's lock: whether nothing has happened since that makes another attempt worthwhile."""
    connection = tx.get(Connection, need.connection_id)
    return connection is not None and connection.version == need.version


def of(connection: Connection) -> NeedsAuthorization:
    """For a connection whose status says so."""
    why = connection.last_error["detail"] if connection.last_error else "Its owner has yet to give consent."
    return NeedsAuthorization(connection.id, connection.version, f"`{connection.name}` needs authorization. {why}")


async def rejected(rt: Runtime, used: Connection, challenged: Challenged | None) -> NeedsAuthorization | SendAgain:
    """With no challenge, the token has expired and nothing can renew it."""
    if challenged is None:
        code, detail = "token_expired", "The token has expired, and the provider gave no refresh token. Reconnect."
    elif used.auth_type == "none":
        code, detail = "authorization_required", "The server now asks who is calling. Authorize, or give a key."
    elif used.auth_type == "oauth":
        code, detail = "token_rejected", "The server no longer accepts the provider's tokens. Reconnect."
    else:
        code, detail = "credentials_rejected", "The server no longer accepts the credentials. Replace `auth`."

    def mark(tx: Tx) -> NeedsAuthorization | SendAgain:
        connection = tx.get(Connection, used.id)
        if connection is None or connection.serial != used.serial or connection.status == "disabled":
            return _REPLACED
        if challenged is not None:
            _keep(tx, connection, challenged)
        if connection.status == "connected":
            states.need_authorization(tx, connection, code, detail)
        return of(connection)

    return await rt.db.write(mark, lock=used.user_id)


async def step_up(rt: Runtime, used: Connection, challenged: Challenged) -> NeedsAuthorization | Refused | SendAgain:
    """The connection stays connected, since its other tools still work."""
    scopes = Challenge.read(challenged.www_authenticate).scopes
    wants = f"the scope {', '.join(scopes)}" if scopes else "a scope that it does not name"
    if used.auth_type != "oauth":
        return Refused(403, f"The server wants {wants}. Replace the connection's `auth` with credentials that have it.")

    def want(tx: Tx) -> NeedsAuthorization | Refused | SendAgain:
        connection = tx.get(Connection, used.id)
        if connection is None or connection.version != used.version:
            return _REPLACED
        if all(connection.step_ups.get(scope, 0) >= MOST_STEP_UPS for scope in scopes or [UNNAMED_SCOPE]):
            return Refused(
                403,
                f"The server still wants {wants} after {MOST_STEP_UPS} consents that asked for it. "
                "Check that the account is allowed it, then authorize the connection again.",
            )
        detail = f"The server wants {wants}. Authorize the connection again to grant it."
        wanted = list(dict.fromkeys([*(connection.wanted_scopes or ()), *scopes]))
        if wanted != connection.wanted_scopes:
            connection.wanted_scopes = wanted
            _keep(tx, connection, challenged)
            states.announce_need(tx, connection, "insufficient_scope", detail)
        return NeedsAuthorization(connection.id, connection.version, f"`{connection.name}` needs more access. {detail}")

    return await rt.db.write(want, lock=used.user_id)


async def unless_just_refused(
    rt: Runtime, used: Connection, what: str, ask: Callable[[], Awaitable[T | Challenged]]
) -> T | Challenged:
    """For handshakes and listings, which many callers repeat: a token that lacked their scope just now still does."""
    refusals, key = rt.shared(_scope_refusals), (used.id, used.serial, what)
    answer = refusals.get(key) or await ask()
    if isinstance(answer, Challenged) and answer.status == 403 and key not in refusals:
        refusals[key] = answer
        asyncio.get_running_loop().call_later(_REMEMBERED_SECONDS, refusals.pop, key)
    return answer


def _scope_refusals(rt: Runtime) -> dict[tuple[str, int, str], Challenged]:
    return {}


def _keep(tx: Tx, connection: Connection, challenged: Challenged) -> None:
    tx.rt.sealer.put(connection, "challenge", challenged.www_authenticate or "")
