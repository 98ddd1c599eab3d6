"""A connection's circuit breaker. Its state is on the connection's row, so that every process shares it."""

import math
from datetime import timedelta

from app.connections import states
from app.connections.models import Connection
from app.core.backoff import backoff
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.ids import now
from app.core.settings import Settings
from app.upstream.messages import (
    Lost,
    NotSent,
)

_MAX_PAUSE_FACTOR = 16
# These come from our own limits or from one task, and say nothing about the server's health.
_LOCAL_FAILURES = ("blocked", "reply_too_large", "task_lost", "task_cancelled")


def is_server_failure(outcome: object) -> bool:
    """Whether it counts towards the breaker. A tool error, a refusal or a challenge shows a working server."""
    return isinstance(outcome, NotSent | Lost) and outcome.code not in _LOCAL_FAILURES


def refusal(connection: Connection) -> NotSent:
    until = connection.breaker_until or now()
    seconds = max(math.ceil((until - now()).total_seconds()), 1)
    return NotSent(
        "breaker_open",
        f"The server of `{connection.name}` keeps failing, so nothing was sent. We will try again in {seconds} s, at "
        f"{until:%Y-%m-%dT%H:%M:%SZ}. The last failure: {(connection.last_failure or {}).get('detail')}",
    )


async def claim_probe(services: CoreServices, connection: Connection) -> bool:
    """Whether it is time to try the server again, and this caller is the one to do it."""
    if connection.breaker_until is None or connection.breaker_until > now():
        return False

    def claim(tx: UserTransaction) -> bool:
        row = tx.get(Connection, connection.id)
        if row is None or row.breaker_until != connection.breaker_until:
            return False
        _open(services.settings, row)
        return True

    return await services.db.write_for(connection.user_id, claim)


async def record_failure(
    services: CoreServices, connection: Connection, failure: NotSent | Lost, *, probe: bool = False
) -> None:
    # Any later call is told of it, whichever tool that is for.
    shown = failure.without_quote() if isinstance(failure, Lost) and services.config.hooks.after_tool else failure

    def count(tx: UserTransaction) -> None:
        row = tx.get(Connection, connection.id)
        if row is None or row.identity != connection.identity:
            return
        row.last_failure = states.error(shown.code, shown.reason)
        # Calls that were in flight when it opened do not lengthen the pause.
        if probe or row.breaker_until is None:
            row.breaker_failures += 1
            if probe or row.breaker_failures >= services.settings.breaker_failures:
                _open(services.settings, row)

    await services.db.write_for(connection.user_id, count)


async def close(services: CoreServices, connection: Connection, *, after_probe: bool = False) -> None:
    """With `after_probe`, a single further failure opens the breaker again."""

    def apply(tx: UserTransaction) -> None:
        if row := tx.get(Connection, connection.id):
            row.breaker_until = None
            row.breaker_failures = services.settings.breaker_failures - 1 if after_probe else 0

    await services.db.write_for(connection.user_id, apply)


def _open(settings: Settings, row: Connection) -> None:
    first, failed_probes = settings.breaker_seconds, max(row.breaker_failures - settings.breaker_failures, 0)
    row.breaker_until = now() + timedelta(seconds=backoff(failed_probes, first=first, cap=first * _MAX_PAUSE_FACTOR))
