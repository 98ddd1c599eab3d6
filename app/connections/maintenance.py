"""Periodic jobs for connections: idle grants, breakers, flows, revocations and rejected credentials."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial

import structlog
from mcp_types.jsonrpc import METHOD_NOT_FOUND
from sqlmodel import col, select

from app.connections import renewal, revocations, states
from app.connections.client import connect_timeout, open_client, send_probe
from app.connections.credentials import allowed_entry, credentials_of, grant_of, target_of
from app.connections.deps import ConnectionServices
from app.connections.models import Connection, Flow, Revocation
from app.core.db.database import Database
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import DeputizeError, Forbidden
from app.core.ids import now
from app.core.scheduler import is_any_due
from app.upstream.messages import Challenged, Refused, Replied, RequestOutcome, ServerInfo

log = structlog.get_logger()

_Job = Callable[[], Awaitable[object]]

_BATCH_SIZE = 1000
_CONCURRENCY = 16
_TIME_LIMIT_SECONDS = 50
_MAX_RETRY_SECONDS = 900
# Past this many failed probes, only a call tries the server again.
_MAX_PROBES = 50
MAX_CONCURRENT_RECHECKS = 128


async def run(services: ConnectionServices) -> None:
    """Refreshes idle grants, probes open breakers, deletes expired flows and retries revocations.

    Several processes may run it at once. What it has no time for is left to the next run.
    """
    connected = select(Connection).where(Connection.status == "connected").limit(_BATCH_SIZE)
    worth_probing = col(Connection.breaker_failures) < services.settings.breaker_failures + _MAX_PROBES
    idle = connected.where(col(Connection.care_at) <= now()).order_by(col(Connection.care_at))
    retry_at = col(Connection.breaker_until)
    broken = connected.where(retry_at <= now(), worth_probing).order_by(retry_at)
    stale = select(Flow).where(Flow.expires_at <= now()).limit(_BATCH_SIZE)
    revocation = select(Revocation).where(Revocation.due_at <= now()).limit(_BATCH_SIZE)
    # Each kind has its own workers, so that dead servers cannot keep grants from being refreshed.
    rounds: tuple[list[_Job], ...] = (
        [partial(_refresh_idle, services, connection) for connection in await services.db.all(idle)],
        [partial(open_client, services, connection) for connection in await services.db.all(broken)],
        [
            partial(services.db.write_for, flow.user_id, partial(_delete_expired_flow, services, flow.id))
            for flow in await services.db.all(stale)
        ],
        [partial(_revoke, services, revocation) for revocation in await services.db.all(revocation)],
    )
    with suppress(TimeoutError):
        async with asyncio.timeout(_TIME_LIMIT_SECONDS), asyncio.TaskGroup() as group:
            for jobs in rounds:
                waiting = iter(jobs)
                for _ in range(min(len(jobs), _CONCURRENCY)):
                    group.create_task(_run_jobs(waiting))


async def _run_jobs(jobs: Iterator[_Job]) -> None:
    for job in jobs:
        try:
            await job()
        except DeputizeError as error:
            log.warning("connection maintenance postponed", code=error.code)
        except Exception:
            log.exception("connection maintenance failed")


async def _refresh_idle(services: ConnectionServices, connection: Connection) -> None:
    def postpone(tx: UserTransaction) -> bool:
        """Sets a retry time, so that a provider that is down does not stay at the head of the queue."""
        row = tx.get(Connection, connection.id)
        if row is None or row.care_at != connection.care_at:
            return False
        pause = min(services.settings.idle_refresh_seconds / 4, _MAX_RETRY_SECONDS)
        row.care_at = now() + timedelta(seconds=pause)
        return True

    if await services.db.write_for(connection.user_id, postpone):
        await renewal.renew(services, connection)


async def _revoke(services: ConnectionServices, due: Revocation) -> None:
    await revocations.send(services, await services.db.write_for(due.user_id, lambda tx: revocations.claim(tx, due.id)))


def _delete_expired_flow(services: CoreServices, flow_id: str, tx: UserTransaction) -> None:
    flow = tx.get(Flow, flow_id)
    if flow is None or flow.expires_at > now():
        return
    if flow.stage == "answered" and services.heartbeat.is_held(tx, flow.holder):
        return  # Its tokens are about to be stored.
    connection = tx.get_one(Connection, flow.connection_id)
    if connection.status == "pending" and flow.stage in ("open", "answered"):
        connection.last_error = states.error("flow_expired", "Consent was not completed in time. Authorize again.")
    tx.delete(flow)


async def start_rechecks(services: ConnectionServices, slots: asyncio.Semaphore) -> None:
    """Starts the due rechecks of credentials that a server rejected. Several workers may run this at once."""
    while await is_any_due(services.db, Connection.recheck_at):
        due = select(Connection.id, Connection.user_id).where(
            col(Connection.recheck_at) <= now(), Connection.status != "disabled"
        )
        # First attempts go first, so that servers which have been failing for long do not delay them.
        page = due.order_by(col(Connection.rechecks)).limit(MAX_CONCURRENT_RECHECKS)
        found = await services.db.read(lambda session: session.exec(page).all())  # noqa: B023
        claims = (services.db.write_for(user_id, partial(_claim_recheck, services, id)) for id, user_id in found)
        for connection in filter(None, await asyncio.gather(*claims)):
            await slots.acquire()
            services.tasks.spawn(_recheck(services, connection)).add_done_callback(lambda _: slots.release())
        if len(found) < MAX_CONCURRENT_RECHECKS:
            return


def _claim_recheck(services: CoreServices, id: str, tx: UserTransaction) -> Connection | None:
    """Sets the time of the next attempt first, so that a crash loses only this one."""
    row = tx.get(Connection, id)
    if row is None or row.status == "disabled" or row.recheck_at is None or row.recheck_at > now():
        return None
    row.rechecks += 1
    if row.status == "connected":
        # Only the calls that wait can show whether the server still wants a scope.
        if set(row.wanted_scopes or ()) <= set(row.scopes):
            row.wanted_scopes = None
        states.recover(tx, row)
        return None
    grant = grant_of(services.sealer, row)
    has_expired = grant is not None and not grant.renewable and grant.seconds_left <= 0
    row.recheck_at = None if has_expired else states.next_recheck(services.settings, row)
    return None if has_expired else row


async def _recheck(services: ConnectionServices, claimed: Connection) -> None:
    grant = grant_of(services.sealer, claimed)
    margin = services.settings.refresh_margin_seconds
    is_stale = grant is not None and (claimed.refresh_failures or grant.is_due(margin))
    if not (is_stale and claimed.refreshable):
        outcome = await _probe(services, claimed, is_new_token=False)
        if _is_accepted(outcome):
            return await _recover(services.db, claimed)
        if not (isinstance(outcome, Challenged) and _may_refresh(claimed)):
            return None
    renewed = await renewal.renew(services, claimed)
    if renewed is None or renewed.serial == claimed.serial or renewed.status != "needs_authorization":
        return None
    return (
        await _recover(services.db, renewed)
        if _is_accepted(await _probe(services, renewed, is_new_token=True))
        else None
    )


def _may_refresh(connection: Connection) -> bool:
    """Each rotation risks the grant, so only attempts 1, 2, 4, 8… make one, and those that keep an idle grant alive."""
    is_idle = connection.care_at is not None and connection.care_at <= now()
    return connection.refreshable and (connection.rechecks.bit_count() == 1 or is_idle)


async def _probe(services: ConnectionServices, connection: Connection, *, is_new_token: bool) -> RequestOutcome | None:
    """Lists the tools, since some servers allow an anonymous handshake."""
    grant, seconds = grant_of(services.sealer, connection), connect_timeout(services.settings, connection)
    credentials = credentials_of(services.sealer, connection)
    try:
        entry = await allowed_entry(services, connection, credentials.url)
    except Forbidden:
        return None
    target = target_of(services, connection, entry, credentials, grant)
    if not (target.can_check_credentials or is_new_token):
        return Challenged(401, None)  # Only a call can show that a REST API takes them again.
    opened = await services.pool.open(target, timeout=seconds)
    return await send_probe(services, target, seconds) if isinstance(opened, ServerInfo) else opened


def _is_accepted(outcome: RequestOutcome | None) -> bool:
    """A server that has no tools, or that wants another scope, has still accepted the credentials."""
    match outcome:
        case Refused(code):
            return code == METHOD_NOT_FOUND
        case Challenged(status):
            return status == 403
    return isinstance(outcome, Replied)


async def _recover(db: Database, probed: Connection) -> None:
    def apply(tx: UserTransaction) -> None:
        row = tx.get(Connection, probed.id)
        if row and row.identity == probed.identity and row.status == "needs_authorization" and row.recheck_at:
            states.recover(tx, row)

    await db.write_for(probed.user_id, apply)
