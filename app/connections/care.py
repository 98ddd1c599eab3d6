"""Background care: idle grants, open breakers, stale flows and revocations that are still owed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial

import structlog
from sqlmodel import col, select

from app.connections import renewal, revocations, states
from app.connections.line import open_line
from app.connections.models import Connection, Flow, Revocation
from app.core.db.transaction import Tx
from app.core.errors import DeputizeError
from app.core.ids import now
from app.core.runtime import Runtime

log = structlog.get_logger()

_Chore = Callable[[], Awaitable[object]]

_BATCH = 1000
_AT_ONCE = 16
_SECONDS = 50
_LONGEST_RETRY = 900
# Past this many failed probes, only a call tries the server again.
_MOST_PROBES = 50


async def tend(rt: Runtime) -> None:
    """Call it every minute. Several processes may do so at once, and what is left over waits for the next round."""
    connected = select(Connection).where(Connection.status == "connected").limit(_BATCH)
    worth_probing = col(Connection.breaker_failures) < rt.settings.breaker_failures + _MOST_PROBES
    idle = connected.where(col(Connection.care_at) <= now()).order_by(col(Connection.care_at))
    broken = connected.where(col(Connection.breaker_until) <= now(), worth_probing).order_by(
        col(Connection.breaker_until)
    )
    stale = select(Flow).where(Flow.expires_at <= now()).limit(_BATCH)
    owed = select(Revocation).where(Revocation.due_at <= now()).limit(_BATCH)
    # Each kind has its own workers, so that dead servers cannot keep grants from being refreshed.
    rounds: tuple[list[_Chore], ...] = (
        [partial(_keep_alive, rt, connection) for connection in await rt.db.all(idle)],
        [partial(open_line, rt, connection) for connection in await rt.db.all(broken)],
        [partial(rt.db.write, partial(_clear, flow.id), lock=flow.user_id) for flow in await rt.db.all(stale)],
        [partial(_revoke, rt, revocation) for revocation in await rt.db.all(owed)],
    )
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS), asyncio.TaskGroup() as group:
            for chores in rounds:
                waiting = iter(chores)
                for _ in range(min(len(chores), _AT_ONCE)):
                    group.create_task(_work_through(waiting))


async def _work_through(chores: Iterator[_Chore]) -> None:
    for chore in chores:
        try:
            await chore()
        except DeputizeError as error:
            log.warning("care put off", code=error.code)
        except Exception:
            log.exception("care failed")


async def _keep_alive(rt: Runtime, connection: Connection) -> None:
    def put_off(tx: Tx) -> bool:
        """A refresh sets the next time. Until one does, a provider that is down does not hog the head of the queue."""
        row = tx.get(Connection, connection.id)
        if row is None or row.care_at != connection.care_at:
            return False
        pause = min(rt.settings.idle_refresh_seconds / 4, _LONGEST_RETRY)
        row.care_at = now() + timedelta(seconds=pause)
        return True

    if await rt.db.write(put_off, lock=connection.user_id):
        await renewal.renew(rt, connection)


async def _revoke(rt: Runtime, owed: Revocation) -> None:
    await revocations.settle(rt, await rt.db.write(lambda tx: revocations.claim(tx, owed.id), lock=owed.user_id))


def _clear(flow_id: str, tx: Tx) -> None:
    flow = tx.get(Flow, flow_id)
    if flow is None or flow.expires_at > now():
        return
    connection = tx.get_one(Connection, flow.connection_id)
    if connection.status == "pending" and flow.stage in ("open", "answered"):
        connection.last_error = states.error("flow_expired", "Consent was not completed in time. Authorize again.")
    tx.delete(flow)
