"""A circuit breaker for each connection, kept on its row so that every process shares it."""

import math
from datetime import timedelta

from app.connections import states
from app.connections.models import Connection
from app.core.db.transaction import Tx
from app.core.ids import now
from app.core.runtime import Runtime
from app.upstream.exchange import Lost, NotSent

_MOST_DOUBLINGS = 4
# Our own limits, which say nothing of the server's health.
_NOT_ITS_FAULT = ("blocked", "reply_too_large")


def is_failure(outcome: object) -> bool:
    """A tool's own error, a refusal and a challenge all show a server that works."""
    return isinstance(outcome, NotSent | Lost) and outcome.code not in _NOT_ITS_FAULT


def refusal(connection: Connection) -> NotSent:
    until = connection.breaker_until or now()
    seconds = max(math.ceil((until - now()).total_seconds()), 1)
    return NotSent(
        "breaker_open",
        f"The server of `{connection.name}` keeps failing, so nothing was sent. We will try again in {seconds} s, at "
        f"{until:%Y-%m-%dT%H:%M:%SZ}. The last failure: {(connection.last_failure or {}).get('detail')}",
    )


async def claim_probe(rt: Runtime, connection: Connection) -> bool:
    """Whether it is time to try the server again, and this caller is the one to do it."""
    if connection.breaker_until is None or connection.breaker_until > now():
        return False

    def claim(tx: Tx) -> bool:
        row = tx.get(Connection, connection.id)
        if row is None or row.breaker_until != connection.breaker_until:
            return False
        _open(tx, row)
        return True

    return await rt.db.write(claim, lock=connection.user_id)


async def note_failure(rt: Runtime, connection: Connection, failure: NotSent | Lost, *, probe: bool = False) -> None:
    def count(tx: Tx) -> None:
        row = tx.get(Connection, connection.id)
        if row is None or row.identity != connection.identity:
            return
        row.last_failure = states.error(failure.code, failure.reason)
        # Calls that were in flight when it opened do not lengthen the pause.
        if probe or row.breaker_until is None:
            row.breaker_failures += 1
            if probe or row.breaker_failures >= rt.settings.breaker_failures:
                _open(tx, row)

    await rt.db.write(count, lock=connection.user_id)


async def close(rt: Runtime, connection: Connection, *, on_trial: bool = False) -> None:
    """After a probe the server is on trial: its next failure opens the breaker again."""

    def apply(tx: Tx) -> None:
        if row := tx.get(Connection, connection.id):
            row.breaker_until = None
            row.breaker_failures = rt.settings.breaker_failures - 1 if on_trial else 0

    await rt.db.write(apply, lock=connection.user_id)


def _open(tx: Tx, row: Connection) -> None:
    settings = tx.rt.settings
    doublings = min(max(row.breaker_failures - settings.breaker_failures, 0), _MOST_DOUBLINGS)
    row.breaker_until = now() + timedelta(seconds=settings.breaker_seconds * 2**doublings)
