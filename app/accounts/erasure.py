"""Erases a user. Each step is a small write that can be repeated, so another process can resume after a crash."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import compress
from time import monotonic
from typing import Any

import structlog
from sqlalchemy import ColumnElement, Table, Text, bindparam, delete, exists, func, sql, tuple_, type_coerce, update
from sqlmodel import Session, col, select

from app.accounts import service
from app.accounts.models import Erasure, Invitation
from app.auth import credentials, team_users, users
from app.auth.models import User
from app.auth.principal import CACHE_SECONDS, Principal, invalidate_principals
from app.calls import records, task_cancellation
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
_MAIL = sql.table("mail", sql.column("user"))  # Its model is in a package above this one.

_Revocations = list[Revocation | None]
_Step = Callable[[ConnectionServices, Erasure], Awaitable[bool]]
_LedgerStep = Callable[[Transaction, Erasure], bool]


async def erase(services: ConnectionServices, principal: Principal, id: str) -> bool:
    """Returns whether the erasure has finished. If not, it continues in the background."""
    user = await team_users.get(services.db, principal, id)
    erasure = await begin(services.db, user.id, principal.actor, check=partial(team_users.require_may_erase, principal))
    return await wait_briefly(services, _execute(services, erasure))


async def wait_briefly(services: CoreServices, erasing: Coroutine[Any, Any, bool]) -> bool:
    task = services.tasks.spawn(erasing)
    await asyncio.wait([task], timeout=_WAIT_SECONDS)
    return task.done() and not task.cancelled() and task.result()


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
            tx.stage(users.MembershipChange(user.id, user.team_id, actor))
            invalidate_principals(tx)
        tx.add(erasure := tx.get(Erasure, user_id) or Erasure(id=user_id, actor_id=actor.id))
        return erasure

    return await db.write(mark, lock=service.locks(user_id))


async def erase_member(services: ConnectionServices, user_id: str, actor: Actor) -> None:
    """Erases a user whose team is being erased. The team's erasure sweeps again and purges for all of them."""
    await sweep_user(services, user_id, actor)

    def delete_if_left(tx: UserTransaction) -> None:
        if tx.get(User, user_id):
            _delete_user(tx, user_id, actor)

    await services.db.write_for(user_id, delete_if_left, also_lock=service.locks(None), is_long=True)


async def resume(services: ConnectionServices) -> None:
    await resume_each(services, prefix="usr_", execute=_execute, sweep=_sweep, erase_late_entries=_erase_late_entries)


async def resume_each(
    services: ConnectionServices, *, prefix: str, execute: _Step, sweep: _Step, erase_late_entries: _LedgerStep
) -> None:
    """Continues unfinished erasures, and sweeps again after recent ones. One that fails does not hold up the others."""
    errors: list[Exception] = []
    unfinished_first = col(Erasure.finished_at).nulls_first()
    for erasure in await services.db.all(select(Erasure).order_by(unfinished_first)):
        if not erasure.id.startswith(prefix):
            continue
        try:
            if erasure.finished_at:
                await _sweep_again(services, erasure, erasure.finished_at, sweep, erase_late_entries)
            else:
                await execute(services, erasure)
        except Exception as error:  # noqa: BLE001
            errors.append(error)
    if errors:
        raise ExceptionGroup("Some erasures could not go on.", errors)


async def _execute(services: ConnectionServices, erasure: Erasure) -> bool:
    caches_expire_at = monotonic() + CACHE_SECONDS  # Until then, another replica may still let the user in.
    await end_work(services, erasure.id, actor_of(erasure))
    await asyncio.sleep(caches_expire_at - monotonic())
    await _sweep(services, erasure)
    finish, locks = partial(_finish, erasure.id), service.locks(None)
    return await finish_and_purge(
        services, erasure, lambda: services.db.write_for(erasure.id, finish, also_lock=locks, is_long=True)
    )


async def finish_and_purge(services: CoreServices, erasure: Erasure, finish: Callable[[], Awaitable[None]]) -> bool:
    try:
        if isinstance(services.db.backend, Sqlite):
            # It shows as `erasing` for as long as a reader keeps its data in the log.
            await services.db.backend.truncate_log()
        await finish()
        return await purge(services, of=erasure.id)
    except Unavailable as error:
        log.warning("erasure put off", erasure_of=erasure.id, code=error.code, detail=error.detail)
        return False


async def _sweep_again(
    services: ConnectionServices, erasure: Erasure, finished_at: datetime, sweep: _Step, erase_late_entries: _LedgerStep
) -> None:
    is_last = finished_at + RESWEEP_PERIOD < now()
    if is_last and erasure.purged_at is None and not await _is_purge_due(services, [erasure]):
        return  # The last sweep comes just before the purge.
    found_rows, this = await sweep(services, erasure), col(Erasure.id) == erasure.id

    def erase_from_ledger(tx: Transaction) -> None:
        if erase_late_entries(tx, erasure) or found_rows:
            tx.exec(update(Erasure).where(this).values(finished_at=now(), purged_at=None))

    await services.db.write(erase_from_ledger, lock=erasure.id, is_long=True)
    if await purge(services, of=erasure.id) and is_last:
        await services.db.write(lambda tx: tx.exec(delete(Erasure).where(this)), lock=erasure.id)


async def _is_purge_due(services: CoreServices, erasures: Sequence[Erasure]) -> bool:
    """A purge holds up every write for a time that grows with the file, so a large one is purged once a day."""
    backend, settings = services.db.backend, services.settings
    if not isinstance(backend, Sqlite) or backend.size <= settings.purge_at_once_bytes:
        return True
    hour = timedelta(hours=settings.purge_hour)
    last_due = (now() - hour).replace(hour=0, minute=0, second=0, microsecond=0) + hour
    return any(erasure.finished_at and erasure.finished_at < last_due for erasure in erasures)


async def purge(services: CoreServices, *, of: str) -> bool:
    """Removes every finished erasure's bytes from SQLite's files, if that is due. Returns whether this one's are gone.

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
    return await sweep_user(services, erasure.id, actor_of(erasure))


async def sweep_user(services: ConnectionServices, user_id: str, actor: Actor) -> bool:
    """Returns whether the user still had rows."""
    found_rows = await _delete_all_rows(services, user_id, actor)
    await stdio_folders.erase_orphans(services)
    await _anonymize_decisions(services.db, user_id)
    await usage.anonymize_user(services, user_id)
    return found_rows


def _finish(user_id: str, tx: UserTransaction) -> None:
    erasure = tx.get(Erasure, user_id)
    if erasure is not None and erasure.finished_at is None:
        _delete_user(tx, user_id, actor_of(erasure))
        erasure.finished_at = now()


def _delete_user(tx: UserTransaction, user_id: str, actor: Actor) -> None:
    if user := tx.get(User, user_id):
        tx.exec(delete(Invitation).where(col(Invitation.user) == user.user))
        tx.exec(delete(_MAIL).where(_MAIL.c.user == user.user))  # An invitation's, from before they were a user.
        tx.delete(user)
    ledger.erase(tx, user_id, actor=actor)


def _erase_late_entries(tx: Transaction, erasure: Erasure) -> bool:
    """Returns whether the ledger had names or salts again."""
    chains = select(Chain.id).where(Chain.user_id == erasure.id)
    names = select(ChainNames.chain).where(col(ChainNames.chain).in_(chains), col(ChainNames.user).is_not(None))
    salts = select(EntrySalt.id).where(
        col(EntrySalt.id).in_(select(LedgerEntry.id).where(LedgerEntry.user_id == erasure.id))
    )
    if has_any := any(tx.exec(found.limit(1)).first() for found in (names, salts)):
        ledger.erase(tx.lock_user(erasure.id), erasure.id, actor=actor_of(erasure))
    return has_any


def actor_of(erasure: Erasure) -> Actor:
    return Actor(erasure.actor_id, "admin")


async def end_work(services: ConnectionServices, user_id: str, actor: Actor) -> None:
    await task_cancellation.before_erasure(services, user_id)
    while (pending := await services.db.write_for(user_id, partial(_end_batch, services, user_id, actor))) is not None:
        await _revoke(services, pending)


async def _delete_all_rows(services: ConnectionServices, user_id: str, actor: Actor) -> bool:
    """Deletes the user's rows from every table. Returns whether there were any."""
    db, found = services.db, False
    every_table = tuple(map(table_of, services.tables.erased_with_user))
    while tables := await db.scan(partial(_tables_with_rows, every_table, user_id), is_long=True):
        found = True
        for table in tables:
            while keys := await db.scan(partial(next_keys, table, table.c.user_id == user_id), is_long=True):
                pending = await db.write_for(user_id, partial(_delete_rows, services, table, keys, user_id, actor))
                await _revoke(services, pending)
    return found


def _tables_with_rows(tables: tuple[Table, ...], user_id: str, session: Session) -> list[Table]:
    """One query, since a team's erasure asks for each of its users, and most tables have nothing of theirs."""
    return list(compress(tables, session.execute(_has_rows(tables), {"user": user_id}).one()))


@cache
def _has_rows(tables: tuple[Table, ...]) -> Any:
    return select(*(exists().where(table.c.user_id == bindparam("user")) for table in tables))


def next_keys(table: Table, where: ColumnElement[bool], session: Session) -> list[tuple[Any, ...]]:
    return first_batch(session, select(*table.primary_key).where(where).limit(_BATCH_SIZE), row_bytes(table))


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
