"""Erases a user. Each step is a small write that can be repeated, so another process can resume after a crash."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from time import monotonic
from typing import Any

import structlog
from sqlalchemy import Table, Text, delete, func, tuple_, type_coerce, update
from sqlmodel import Session, col, select

from app.accounts import service
from app.accounts.models import Erasure, Invitation
from app.auth import credentials, team_users, users
from app.auth.models import User
from app.auth.principal import CACHE_SECONDS, Principal, invalidate_principals
from app.calls import records
from app.calls.models import Approval, Call
from app.calls.schemas import ApprovalDecided
from app.connections import revocations, stdio_folders
from app.connections import service as connections
from app.connections.deps import ConnectionServices
from app.connections.models import Connection, Revocation
from app.core import jsontext
from app.core.db.database import Database
from app.core.db.models import Actor
from app.core.db.sizes import first_batch, load_batch, row_bytes
from app.core.db.sqlite import Sqlite
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction, UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Unavailable
from app.core.ids import now
from app.ledger import service as ledger
from app.ledger.models import Chain, ChainNames, EntrySalt, LedgerEntry
from app.runs import lifecycle
from app.runs.models import UNFINISHED_RUN, Run
from app.usage import erasure as usage
from app.webhooks.models import Delivery
from app.work.models import Event

log = structlog.get_logger()

RESWEEP_PERIOD = timedelta(minutes=15)
"""A slow request that was authenticated before an erasure may write after it, so the sweep repeats for this long."""

_WAIT_SECONDS = 30


_BATCH_SIZE = 500
_END_BATCH_SIZE = 20
_REASON = "The user was erased."

_Revocations = list[Revocation | None]


async def erase(services: ConnectionServices, principal: Principal, id: str) -> bool:
    """Returns whether the erasure has finished. If not, it continues in the background."""
    user = await team_users.get(services.db, principal, id)
    erasure = await begin(services.db, user.id, principal.actor, check=partial(team_users.require_may_erase, principal))
    sweeping = services.tasks.spawn(_execute(services, erasure))
    await asyncio.wait([sweeping], timeout=_WAIT_SECONDS)
    if not sweeping.done() or sweeping.cancelled():
        return False
    return sweeping.result()


async def begin(
    db: Database, id: str, actor: Actor, *, check: Callable[[Session, User], None] | None = None
) -> Erasure:
    """Disables the user, and records that they are to be erased."""
    user_id = (await users.get(db, id)).id

    def mark(tx: Transaction) -> Erasure:
        if user := tx.get(User, user_id):
            if check:
                check(tx, user)
            user.disabled = user.erasing = True
            credentials.revoke_team_keys_of(tx, user_id, actor)
            invalidate_principals(tx)
        tx.add(erasure := tx.get(Erasure, user_id) or Erasure(id=user_id, actor_id=actor.id))
        return erasure

    return await db.write(mark, lock=service.locks(user_id))


async def resume(services: ConnectionServices) -> None:
    """Continues unfinished erasures, and sweeps again after recent ones. One that fails does not hold up the others."""
    errors: list[Exception] = []
    unfinished_first = col(Erasure.finished_at).nulls_first()
    for erasure in await services.db.all(select(Erasure).order_by(unfinished_first)):
        try:
            if erasure.finished_at:
                await _sweep_again(services, erasure, erasure.finished_at)
            else:
                await _execute(services, erasure)
        except Exception as error:  # noqa: BLE001
            errors.append(error)
    if errors:
        raise ExceptionGroup("Some erasures could not go on.", errors)


async def _execute(services: ConnectionServices, erasure: Erasure) -> bool:
    caches_expire_at = monotonic() + CACHE_SECONDS  # Until then, another replica may still let the user in.
    await _end_work(services, erasure.id, _actor(erasure))
    await asyncio.sleep(caches_expire_at - monotonic())
    await _sweep(services, erasure)
    try:
        if isinstance(services.db.backend, Sqlite):
            # The user shows as `erasing` for as long as a reader keeps their data in the log.
            await services.db.backend.truncate_log()
        await services.db.write_for(
            erasure.id, partial(_finish, erasure.id), also_lock=service.locks(None), is_long=True
        )
        return await _purge(services, of=erasure.id)
    except Unavailable as error:
        log.warning("erasure put off", user_id=erasure.id, code=error.code, detail=error.detail)
        return False


async def _sweep_again(services: ConnectionServices, erasure: Erasure, finished_at: datetime) -> None:
    is_last = finished_at + RESWEEP_PERIOD < now()
    if is_last and erasure.purged_at is None and not await _is_purge_due(services, [erasure]):
        return  # The last sweep comes just before the purge.
    found_rows, this = await _sweep(services, erasure), col(Erasure.id) == erasure.id

    def erase_from_ledger(tx: UserTransaction) -> None:
        if is_named := _ledger_has_personal_data(tx, erasure.id):
            ledger.erase(tx, erasure.id, actor=_actor(erasure))
        if is_named or found_rows:
            tx.exec(update(Erasure).where(this).values(finished_at=now(), purged_at=None))

    await services.db.write_for(erasure.id, erase_from_ledger, is_long=True)
    if await _purge(services, of=erasure.id) and is_last:
        await services.db.write(lambda tx: tx.exec(delete(Erasure).where(this)), lock=erasure.id)


async def _is_purge_due(services: CoreServices, erasures: Sequence[Erasure]) -> bool:
    """A purge holds up every write for a time that grows with the file, so a large one is purged once a day."""
    backend, settings = services.db.backend, services.settings
    if not isinstance(backend, Sqlite) or backend.size <= settings.purge_at_once_bytes:
        return True
    hour = timedelta(hours=settings.purge_hour)
    last_due = (now() - hour).replace(hour=0, minute=0, second=0, microsecond=0) + hour
    return any(erasure.finished_at and erasure.finished_at < last_due for erasure in erasures)


async def _purge(services: CoreServices, *, of: str) -> bool:
    """Removes every finished erasure's bytes from SQLite's files, if that is due. Returns whether this user's are gone.

    PostgreSQL's files are its server's to manage.
    """
    db = services.db
    unpurged = select(Erasure).where(col(Erasure.finished_at).is_not(None), col(Erasure.purged_at).is_(None))
    if not isinstance(db.backend, Sqlite) or not (erasures := await db.all(unpurged)):
        return True
    if not await _is_purge_due(services, erasures):
        if is_waiting := any(erasure.id == of for erasure in erasures):
            await db.backend.truncate_log()
        return not is_waiting
    await db.backend.purge()

    def mark_purged(tx: Transaction) -> None:
        for seen in erasures:
            # One that has found more since then needs another purge.
            if (erasure := tx.get(Erasure, seen.id)) and erasure.finished_at == seen.finished_at:
                erasure.purged_at = now()

    await db.write(mark_purged, lock=[erasure.id for erasure in erasures])
    return True


async def _sweep(services: ConnectionServices, erasure: Erasure) -> bool:
    """Returns whether the user still had rows."""
    found_rows = await _delete_all_rows(services, erasure.id, _actor(erasure))
    await stdio_folders.erase_orphans(services)
    await _anonymize_decisions(services.db, erasure.id)
    await usage.anonymize_user(services, erasure.id)
    return found_rows


def _finish(user_id: str, tx: UserTransaction) -> None:
    erasure, user = tx.get(Erasure, user_id), tx.get(User, user_id)
    if erasure is None or erasure.finished_at is not None:
        return
    if user is not None:
        tx.exec(delete(Invitation).where(col(Invitation.user) == user.user))
        tx.delete(user)
    ledger.erase(tx, user_id, actor=_actor(erasure))
    erasure.finished_at = now()


def _ledger_has_personal_data(tx: Transaction, user_id: str) -> bool:
    chains = select(Chain.id).where(Chain.user_id == user_id)
    names = select(ChainNames.chain).where(col(ChainNames.chain).in_(chains), col(ChainNames.user).is_not(None))
    salts = select(EntrySalt.id).where(
        col(EntrySalt.id).in_(select(LedgerEntry.id).where(LedgerEntry.user_id == user_id))
    )
    return any(tx.exec(found.limit(1)).first() for found in (names, salts))


def _actor(erasure: Erasure) -> Actor:
    return Actor(erasure.actor_id, "admin")


async def _end_work(services: ConnectionServices, user_id: str, actor: Actor) -> None:
    while (pending := await services.db.write_for(user_id, partial(_end_batch, services, user_id, actor))) is not None:
        await _revoke(services, pending)


async def _delete_all_rows(services: ConnectionServices, user_id: str, actor: Actor) -> bool:
    """Deletes the user's rows from every table. Returns whether there were any."""
    found = False
    for table in map(table_of, services.tables.erased_with_user):
        while keys := await services.db.scan(partial(_next_keys, table, user_id), is_long=True):
            found = True
            await _revoke(
                services,
                await services.db.write_for(user_id, partial(_delete_rows, services, table, keys, user_id, actor)),
            )
    return found


def _next_keys(table: Table, user_id: str, session: Session) -> list[tuple[Any, ...]]:
    theirs = select(*table.primary_key).where(table.c.user_id == user_id).limit(_BATCH_SIZE)
    return first_batch(session, theirs, row_bytes(table))


def _delete_rows(
    services: ConnectionServices,
    table: Table,
    keys: Sequence[tuple[Any, ...]],
    user_id: str,
    actor: Actor,
    tx: UserTransaction,
) -> _Revocations:
    # Checked under the same lock, so that a run or grant that was added meanwhile is ended before it is deleted.
    if (pending := _end_batch(services, user_id, actor, tx)) is not None:
        return pending
    tx.exec(delete(table).where(tuple_(*table.primary_key).in_(keys), table.c.user_id == user_id))
    return []


def _end_batch(services: CoreServices, user_id: str, actor: Actor, tx: UserTransaction) -> _Revocations | None:
    """Ends some of the user's runs, calls or connections. Returns the tokens to revoke, or None if nothing was left."""
    runs = Run.user_id == user_id, col(Run.status).in_(UNFINISHED_RUN)
    if found_runs := load_batch(tx, Run, *runs, limit=_END_BATCH_SIZE):
        for run in found_runs:
            lifecycle.cancel(tx, run, actor, _REASON)
        return []
    calls = Call.user_id == user_id, col(Call.status).in_(UNFINISHED_RUN)
    if found_calls := load_batch(tx, Call, *calls, limit=_END_BATCH_SIZE):
        for call in found_calls:
            records.cancel(tx, call, _REASON, actor)
        return []
    linked = tx.exec(select(Connection).where(Connection.user_id == user_id).limit(_END_BATCH_SIZE)).all()
    return [connections.end(services, tx, connection, actor) for connection in linked] or None


async def _revoke(services: ConnectionServices, pending: _Revocations) -> None:
    await asyncio.gather(*(revocations.send(services, each) for each in pending))


async def _anonymize_decisions(db: Database, user_id: str) -> None:
    """Replaces the user's name with their opaque id on the approvals that they decided for other people."""
    while first := await db.scan(partial(_first_named_decision, user_id), is_long=True):
        await db.write_for(first.user_id, partial(_anonymize_batch, user_id, first))


def _first_named_decision(user_id: str, session: Session) -> Approval | None:
    named = select(Approval).where(Approval.decider_id == user_id, Approval.decided_by != user_id)
    return session.exec(named.limit(1)).first()


def _anonymize_batch(user_id: str, sample: Approval, tx: Transaction) -> None:
    """One batch of one owner's rows. The approvals come last, since they are how the rest is found."""
    name, opaque = (jsontext.dumps({"decided_by": who})[1:-1] for who in (sample.decided_by, user_id))
    for table, field in ((table_of(Event), "data"), (table_of(Delivery), "event")):
        text = type_coerce(table.c[field], Text)
        unnamed = func.replace(text, name, opaque)
        copies = select(table.c.id).where(
            table.c.user_id == sample.user_id, table.c.type == ApprovalDecided.type, unnamed != text
        )
        if tx.exec(update(table).where(table.c.id.in_(copies.limit(_BATCH_SIZE))).values({field: unnamed})).rowcount:
            return
    decided = select(Approval.id).where(
        Approval.user_id == sample.user_id, Approval.decider_id == user_id, Approval.decided_by != user_id
    )
    tx.exec(update(Approval).where(col(Approval.id).in_(decided.limit(_BATCH_SIZE))).values(decided_by=user_id))
