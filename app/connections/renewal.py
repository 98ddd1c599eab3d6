"""One refresh at a time for a grant, across all processes.

Callers in one process share a task. Between processes, a lease on the row decides, and the others watch the row.
"""

import asyncio
from datetime import timedelta
from functools import partial
from typing import Literal

from sqlmodel import Session

from app.connections import registrations, revocations, states
from app.connections.credentials import credentials_of, current_oauth_options, grant_of, uses_operator_credentials
from app.connections.deps import ConnectionServices
from app.connections.models import Connection, Revocation
from app.connections.token_lease import TokenLease
from app.core import metrics
from app.core.backoff import backoff
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import DeputizeError
from app.core.ids import now
from app.core.sealing import Sealer
from app.upstream.oauth import tokens
from app.upstream.oauth.errors import ProviderRefusal, UnexplainedRefusal, UnusableToken

_RefreshState = Literal["free", "held", "done"]

_MAX_BACKOFF_SECONDS = 300
# A provider that briefly cannot fetch our metadata document rejects the client too. Retry for about an hour.
_MAX_DOCUMENT_FAILURES = 20


async def renew(
    services: ConnectionServices, seen: Connection, *, force: bool = False, timeout: float | None = None
) -> Connection | None:
    """Replaces the tokens of `seen`, unless someone has. Returns the row afterwards, which tells how it went.

    `force` tries even while backing off or after a refusal. After `timeout` seconds the refresh goes on alone.
    """
    running, key = services.oauth.refreshes, (seen.id, seen.serial, force)
    if (task := running.get(key)) is None:
        task = running[key] = services.tasks.spawn(_renew(services, seen, force))
        task.add_done_callback(lambda _: running.pop(key))
    await asyncio.wait([task], timeout=timeout)
    return task.result() if task.done() else seen


async def _renew(services: ConnectionServices, seen: Connection, force: bool) -> Connection | None:
    lease = TokenLease(services, seen.user_id, Connection, seen.id, "refresh_holder")

    def read_state(session: Session) -> tuple[Connection | None, _RefreshState]:
        row = session.get(Connection, seen.id)
        if row is None or row.serial != seen.serial or not row.refreshable or row.status == "disabled":
            return row, "done"
        if not lease.is_free(session, row):
            return row, "held"
        backing_off = row.refresh_retry_at is not None and row.refresh_retry_at > now()
        is_ended = row.status != "connected" and row.recheck_at is None
        just_failed = row.refresh_failures > seen.refresh_failures
        return row, "done" if just_failed or (not force and (backing_off or is_ended)) else "free"

    def claim(tx: UserTransaction) -> tuple[Connection | None, _RefreshState]:
        row, state = read_state(tx)
        if row is not None and state == "free":
            lease.acquire(tx, row, force=True)  # It was found free in this write.
        return row, state

    async def refresh_if_claimed(
        found: tuple[Connection | None, _RefreshState],
    ) -> tuple[Connection | None, _RefreshState]:
        row, state = found
        return (await _refresh(services, lease, row, force), "done") if row and state == "free" else found

    while True:
        row, state = await services.db.read(read_state)
        if state == "free":
            row, state = await lease.run(claim, refresh_if_claimed)
        if row is None or state == "done":
            return row
        await lease.wait_for(row.refresh_holder)


async def _refresh(
    services: ConnectionServices, lease: TokenLease, claimed: Connection, force: bool
) -> Connection | None:
    unusable: UnusableToken | None = None
    try:
        grant, credentials = grant_of(services.sealer, claimed), credentials_of(services.sealer, claimed)
        assert grant is not None
        renewed = await tokens.renew(
            services.outbound, await current_oauth_options(services, claimed, credentials), grant
        )
    except UnusableToken as error:
        unusable, renewed = error, error.grant
    except DeputizeError as error:
        metrics.REFRESHES.labels("refused" if isinstance(error, ProviderRefusal) else "failed").inc()
        return await services.db.write_for(claimed.user_id, partial(_fail, services, lease, claimed, error))
    metrics.REFRESHES.labels("failed" if unusable else "ok").inc()

    def save(tx: UserTransaction) -> tuple[Connection | None, Revocation | None]:
        row = tx.get(Connection, claimed.id)
        if row is None or row.serial != claimed.serial:
            return row, revocations.schedule_unless_shared(
                services.sealer, tx, claimed, credentials, renewed, grant_of(services.sealer, row) if row else None
            )
        if unusable is not None:
            if renewed.refresh_token and grant is not None:
                kept = grant.model_copy(update={"refresh_token": renewed.refresh_token})
                services.sealer.put(row, "grant", kept.model_dump_json())
            return _fail(services, lease, claimed, unusable, tx), None
        if row.refresh_failures and row.status != "needs_authorization":
            row.last_error = None
        states.store_grant(services, tx, row, renewed)
        # During a recheck, the server must accept the new token first.
        if row.status == "needs_authorization" and (force or row.recheck_at is None):
            states.connect(tx, row)
        return row, None

    # Retry after any error, since the stored refresh token is already spent.
    row, revocation = await lease.store(save, what=f"the new token of {claimed.id}", retry_on=Exception)
    await revocations.send(services, revocation)
    return row


def _fail(
    services: CoreServices, lease: TokenLease, claimed: Connection, error: DeputizeError, tx: UserTransaction
) -> Connection | None:
    row = tx.get(Connection, claimed.id)
    if row is None or row.serial != claimed.serial:
        return row
    lease.release(row)
    row.refresh_failures += 1
    if isinstance(error, ProviderRefusal) and _is_final(services.sealer, tx, row, error):
        fix = "Reconnect." if row.auth_type == "oauth" else "Replace `auth`, or refresh once the client is mended."
        detail = f"{error.detail.removesuffix(' Reconnect.')} {fix}"
        states.need_authorization(
            services.settings, tx, row, error.code, detail, is_transient=isinstance(error, UnexplainedRefusal)
        )
        return row
    pause = backoff(
        row.refresh_failures - 1,
        first=services.settings.retry_seconds,
        cap=_MAX_BACKOFF_SECONDS,
        jitter=(0.75, 1),
        at_least=error.extra.get("retry_after"),
    )
    row.refresh_retry_at = now() + timedelta(seconds=pause)
    if row.status == "connected":
        row.last_error = states.error(error.code, error.detail)
    return row


def _is_final(sealer: Sealer, tx: UserTransaction, row: Connection, refusal: ProviderRefusal) -> bool:
    """Whether the user must reconnect. If the operator's secret is wrong, fixing it restores every grant."""
    grant = grant_of(sealer, row)
    assert grant is not None
    credentials = credentials_of(sealer, row)
    if refusal.code != "client_rejected":
        return not uses_operator_credentials(row, credentials)
    registrations.retire(tx, grant.client)
    if grant.client.kind == "metadata_document":
        return row.refresh_failures >= _MAX_DOCUMENT_FAILURES
    return grant.client.kind == "dynamic" or bool(credentials.client)
