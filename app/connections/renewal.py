"""One refresh at a time for a grant, across all processes.

Callers in one process share a task. Between processes, a lease on the row decides, and the others watch the row.
"""

import asyncio
import random
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Literal

from app.connections import registrations, revocations, states
from app.connections.access import access_of, is_operators, oauth_options
from app.connections.models import Connection, Revocation
from app.core import metrics
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import DeputizeError, Unavailable
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.upstream.oauth import tokens
from app.upstream.oauth.errors import Refusal
from app.upstream.oauth.values import Grant
from app.work.presence import Presence

_Standing = Literal["free", "held", "settled"]

_WATCH_SECONDS = 0.05
_SAVE_ATTEMPTS = 15
_LONGEST_PAUSE = 300
# A provider that cannot fetch our metadata document rejects the client too, which passes. About an hour of pauses.
_DOCUMENT_FAILURES = 20


def grant_of(rt: Runtime, connection: Connection) -> Grant | None:
    return Grant.model_validate_json(rt.sealer.get(connection, "grant")) if connection.grant else None


async def renew(
    rt: Runtime, seen: Connection, *, insist: bool = False, patience: float | None = None
) -> Connection | None:
    """Replaces the tokens of `seen`, unless someone has. Returns the row afterwards, which tells how it went.

    `insist` tries even while backing off or after a refusal. After `patience` seconds the refresh goes on alone.
    """
    running, key = rt.shared(_running), (seen.id, seen.serial, insist)
    if (task := running.get(key)) is None:
        task = running[key] = rt.spawn(_renew(rt, seen, insist))
        task.add_done_callback(lambda _: running.pop(key))
    await asyncio.wait([task], timeout=patience)
    return task.result() if task.done() else seen


def _running(rt: Runtime) -> dict[tuple[str, int, bool], asyncio.Task[Connection | None]]:
    return {}


async def _renew(rt: Runtime, seen: Connection, insist: bool) -> Connection | None:
    presence, turn = rt.shared(Presence), new_id("turn")

    def look(session: Session) -> tuple[Connection | None, _Standing]:
        row = session.get(Connection, seen.id)
        if row is None or row.serial != seen.serial or not row.refreshable or row.status == "disabled":
            return row, "settled"
        holder, _, its_turn = (row.refresh_holder or "").partition("/")
        if its_turn != turn and presence.holds(session, holder or None, its_turn):
            return row, "held"
        backing_off = row.refresh_retry_at is not None and row.refresh_retry_at > now()
        just_failed = row.refresh_failures > seen.refresh_failures
        return row, "settled" if just_failed or (not insist and (backing_off or row.status != "connected")) else "free"

    def claim(tx: Tx) -> tuple[Connection | None, _Standing]:
        row, standing = look(tx)
        if row is not None and standing == "free":
            row.refresh_holder = f"{presence.id}/{turn}"
        return row, standing

    async def refresh_if_free() -> tuple[Connection | None, _Standing]:
        with presence.working_on(turn):
            try:
                row, standing = await rt.db.write(claim, lock=seen.user_id)
                return (await _refresh(rt, row), "settled") if row and standing == "free" else (row, standing)
            except Exception:
                rt.spawn(_let_go(rt, seen, f"{presence.id}/{turn}"))
                raise

    while True:
        row, standing = await rt.db.read(look)
        if standing == "free":
            row, standing = await rt.to_the_end(refresh_if_free())
        if standing == "settled":
            return row
        await asyncio.sleep(_WATCH_SECONDS)


async def _let_go(rt: Runtime, connection: Connection, holder: str) -> None:
    """Other processes see only that this one is alive, so they would wait on a dropped lease for ever."""

    def release(tx: Tx) -> None:
        row = tx.get(Connection, connection.id)
        if row is not None and row.refresh_holder == holder:
            row.refresh_holder = None

    while True:
        with suppress(Unavailable):
            return await rt.db.write(release, lock=connection.user_id)
        await asyncio.sleep(1)


async def _refresh(rt: Runtime, claimed: Connection) -> Connection | None:
    try:
        grant, access = grant_of(rt, claimed), access_of(rt, claimed)
        assert grant is not None
        renewed = await tokens.renew(rt.outbound, oauth_options(rt, claimed.server, access), grant)
    except DeputizeError as error:
        metrics.REFRESHES.labels("refused" if isinstance(error, Refusal) else "failed").inc()
        return await rt.db.write(partial(_fail, claimed, error), lock=claimed.user_id)
    metrics.REFRESHES.labels("ok").inc()

    def save(tx: Tx) -> tuple[Connection | None, Revocation | None]:
        row = tx.get(Connection, claimed.id)
        if row is None:
            return None, revocations.owe(tx, claimed, access, renewed)
        if row.serial == claimed.serial:
            if row.refresh_failures:
                row.last_error = None
            states.keep_grant(tx, row, renewed)
            if row.status == "needs_authorization":
                states.connect(tx, row)
        return row, None

    # The rotated token exists only here, so it is worth outwaiting the database.
    attempts_left = _SAVE_ATTEMPTS
    while True:
        try:
            row, owed = await rt.db.write(save, lock=claimed.user_id)
        except Unavailable:
            attempts_left -= 1
            if not attempts_left or rt.stopping.is_set():
                raise
        else:
            await revocations.settle(rt, owed)
            return row


def _fail(claimed: Connection, error: DeputizeError, tx: Tx) -> Connection | None:
    row = tx.get(Connection, claimed.id)
    if row is None or row.serial != claimed.serial:
        return row
    if row.refresh_holder == claimed.refresh_holder:
        row.refresh_holder = None
    row.refresh_failures += 1
    if isinstance(error, Refusal) and _is_final(tx, row, error):
        fix = "Reconnect." if row.auth_type == "oauth" else "Replace `auth`, or refresh once the client is mended."
        states.need_authorization(tx, row, error.code, f"{error.detail.removesuffix(' Reconnect.')} {fix}")
        return row
    pause = min(tx.rt.settings.retry_seconds * 2 ** min(row.refresh_failures - 1, 20), _LONGEST_PAUSE)
    pause = max(pause * random.uniform(0.75, 1), error.extra.get("retry_after") or 0)
    row.refresh_retry_at = now() + timedelta(seconds=pause)
    if row.status == "connected":
        row.last_error = states.error(error.code, error.detail)
    return row


def _is_final(tx: Tx, row: Connection, refusal: Refusal) -> bool:
    """Whether asking the user can help. If the operator's secret is wrong, mending it revives every grant."""
    grant = grant_of(tx.rt, row)
    assert grant is not None
    access = access_of(tx.rt, row)
    if refusal.code != "client_rejected":
        return not is_operators(row, access)
    registrations.retire(tx, grant.client)
    if grant.client.kind == "metadata_document":
        return row.refresh_failures >= _DOCUMENT_FAILURES
    return grant.client.kind == "dynamic" or bool(access.client)
