"""Erases a team: its users, what former members made in it, its own rows, and its name.

As in erasure.py, each step is a small write that can be repeated, so another process can resume after a crash.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from sqlalchemy import BindParameter, ColumnElement, Table, delete, exists, insert, literal, tuple_, update
from sqlalchemy.sql.visitors import replacement_traverse
from sqlmodel import Session, col, select

from app.accounts import erasure as user_erasure
from app.accounts import service
from app.accounts.erasure import actor_of, next_keys
from app.accounts.models import Erasure
from app.accounts.schemas import HistoryErased
from app.auth import teams
from app.auth.models import ErasedName, Team, User
from app.auth.principal import CACHE_SECONDS, Principal
from app.calls import records
from app.calls.models import UNFINISHED, Call
from app.connections import deleted_servers, names
from app.connections.deps import ConnectionServices
from app.connections.models import StoredServer
from app.core.db.database import Database
from app.core.db.models import Actor
from app.core.db.sizes import load_batch
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction, UserTransaction
from app.core.deps import CoreServices
from app.core.ids import now
from app.ledger import service as ledger
from app.ledger.models import Chain, ChainNames, EntrySalt, LedgerEntry
from app.runs import lifecycle
from app.runs.models import UNFINISHED_RUN, Conversation, Run
from app.usage import erasure as usage
from app.usage.models import UsageRecord
from app.work import events

_USERS_AT_ONCE = 8
_END_BATCH_SIZE = 20
_REASON = "The team that this was begun in was erased."


class _OwnRows(NamedTuple):
    """The team's rows in one table."""

    table: Table
    condition: ColumnElement[bool]
    team_id: str

    def where(self, session: Session) -> ColumnElement[bool]:
        """Reads the name each time. Another process may have finished the erasure, and a new team taken the name."""
        return _bound(self.condition, session.get_one(Team, self.team_id))

    def next_keys(self, session: Session) -> list[tuple[Any, ...]]:
        return next_keys(self.table, self.where(session), session)


async def erase(services: ConnectionServices, principal: Principal, name: str) -> bool:
    """Returns whether the erasure has finished. If not, it continues in the background."""
    erasure = await begin(services.db, principal, name)
    return await user_erasure.wait_briefly(services, _execute(services, erasure))


async def begin(db: Database, principal: Principal, name: str) -> Erasure:
    """Shuts the team and its users out for good, and records that they are to be erased."""
    principal.require_admin()

    def mark(tx: Transaction) -> Erasure:
        team = teams.find_for_admin(tx, principal, name)
        if team.status == "erased":
            raise teams.erased(team.id)
        if team.status == "erasing":
            return tx.get_one(Erasure, team.id)
        teams.require_not_own(principal, team)
        teams.set_status(tx, team, "erasing")
        users, connection = table_of(User), tx.connection()
        members = update(users).where(users.c.team_id == team.id).values(disabled=True, erasing=True)
        user_names = connection.execute(members.returning(users.c.user)).scalars().all()
        keys = [teams.erased_team_key(tx, team.name), *(teams.erased_user_key(tx, name) for name in user_names)]
        connection.execute(insert(ErasedName), [{"id": key, "team_id": team.id, "created_at": now()} for key in keys])
        teams.record(tx, "team.erasure_started", team, principal.actor)
        tx.add(erasure := Erasure(id=team.id, actor_id=principal.actor.id))
        return erasure

    return await db.write(mark, lock=service.locks(None), is_long=True)


async def resume(services: ConnectionServices) -> None:
    await user_erasure.resume_each(
        services, prefix="team_", execute=_execute, sweep=_sweep, erase_late_entries=_erase_late_entries
    )


async def _execute(services: ConnectionServices, erasure: Erasure) -> bool:
    caches_expire_at = monotonic() + CACHE_SECONDS  # Until then, another replica may still let the team in.
    actor = actor_of(erasure)
    members = await _scan(services.db, select(User.id).where(User.team_id == erasure.id))
    await _for_each(members, lambda id: user_erasure.end_work(services, id, actor))
    await asyncio.sleep(caches_expire_at - monotonic())
    await _for_each(members, lambda id: user_erasure.erase_member(services, id, actor))
    await _sweep(services, erasure)
    finish = partial(_finish, services, erasure.id)
    locks = [erasure.id, *service.locks(None)]
    return await user_erasure.finish_and_purge(
        services, erasure, lambda: services.db.write(finish, lock=locks, is_long=True)
    )


async def _sweep(services: ConnectionServices, erasure: Erasure) -> bool:
    """Returns whether anything was left. If nothing is, the number of queries does not grow with the team."""
    db, team_id, actor = services.db, erasure.id, actor_of(erasure)
    team = await db.read(lambda session: session.get_one(Team, team_id))
    # Joining a team is a ledger entry, so everyone who was ever in it has a chain there.
    ever_members = select(Chain.user_id).where(Chain.team_id == team_id, col(Chain.user_id).is_not(None))
    still_exists = exists().where(col(User.id) == Chain.user_id)

    with_late_rows: set[str] = set()
    for table in map(table_of, services.tables.erased_with_user):
        of_erased = table.c.user_id.in_(ever_members.where(~still_exists))
        with_late_rows.update(await _scan(db, select(table.c.user_id).where(of_erased).distinct()))
    await _for_each(sorted(with_late_rows), lambda id: user_erasure.erase_member(services, id, actor))

    # The team's connections have its id as their `user_id`, so they end and are revoked as a user's are.
    found = [bool(with_late_rows), await user_erasure.sweep_user(services, team_id, actor)]
    for user_id in await _scan(db, ever_members.where(still_exists).distinct()):
        found.append(await _erase_history(services, team, user_id, actor))
    for user_id in await _scan(db, names.holding_copies(team_id, among=ever_members)):
        found.append(True)
        await db.write_for(user_id, partial(names.erase_copies, user_id, team_id))

    def remove_servers(tx: Transaction) -> None:
        for server in tx.exec(own_servers).all():
            deleted_servers.remove(services.sealer, tx, server)

    if await db.first(own_servers := select(StoredServer).where(StoredServer.team_id == team_id)):
        found.append(True)
        await db.write(remove_servers, lock=[team_id, teams.DIRECTORY_LOCK])

    for model, condition in services.tables.erased_with_team.items():
        rows = _OwnRows(table_of(model), condition, team_id)
        while keys := await db.scan(rows.next_keys, is_long=True):
            found.append(True)
            await db.write(partial(_delete_own, rows, keys), lock=[team_id, teams.DIRECTORY_LOCK])

    named = col(UsageRecord.user_id).in_(ever_members), UsageRecord.team_id == team_id, UsageRecord.team != team_id
    spenders = await _scan(db, select(UsageRecord.user_id).where(*named).distinct())
    await _for_each(spenders, lambda id: usage.anonymize_user(services, id, in_team=team_id))
    return any(found) or bool(spenders)


def _finish(services: CoreServices, team_id: str, tx: Transaction) -> None:
    erasure, team = tx.get(Erasure, team_id), tx.get_one(Team, team_id)
    if erasure is None or erasure.finished_at is not None:
        return
    # Some rows refer to the team only by name, and no later sweep will know it.
    for model, condition in services.tables.erased_with_team.items():
        if "team_id" not in table_of(model).c:
            tx.connection().execute(delete(table_of(model)).where(_bound(condition, team)))
    team.name, team.status = team.id, "erased"
    ledger.erase_team(tx, team_id, actor=actor_of(erasure))
    erasure.finished_at = now()


def _erase_late_entries(tx: Transaction, erasure: Erasure) -> bool:
    team_id = erasure.id
    is_named = col(ChainNames.user).is_not(None) | col(ChainNames.team).is_distinct_from(team_id)
    named = select(ChainNames.chain).where(
        col(ChainNames.chain).in_(select(Chain.id).where(Chain.team_id == team_id)), is_named
    )
    entries = select(LedgerEntry.id).where(LedgerEntry.team_id == team_id)
    salts = select(EntrySalt.id).where(col(EntrySalt.id).in_(entries))
    if has_any := any(tx.exec(found.limit(1)).first() for found in (named, salts)):
        ledger.erase_team(tx, team_id, actor=actor_of(erasure))
    return has_any


async def _erase_history(services: CoreServices, team: Team, user_id: str, actor: Actor) -> bool:
    """Deletes what a user who has left made in the team. Returns whether there was any."""
    db, found = services.db, False
    history = {
        model: _bound(condition, team, user_id) & (table_of(model).c.user_id == user_id)
        for model, condition in services.tables.team_history.items()
    }

    def has_history(session: Session) -> bool:
        return any(session.scalar(select(exists().where(condition))) for condition in history.values())

    # The user is still active, and may add to one of these sessions meanwhile.
    while await db.scan(has_history, is_long=True):
        found = True
        await db.write_for(user_id, partial(_claim_sessions, user_id, team), is_long=True)
        while await db.write_for(user_id, partial(_end_old_work, history[Run], history[Call], actor)):
            pass
        await db.write_for(user_id, partial(_announce, user_id))
        for model, condition in history.items():
            while keys := await db.scan(partial(next_keys, table_of(model), condition), is_long=True):
                await db.write_for(user_id, partial(_delete_history, table_of(model), keys))
    return found


def _end_old_work(runs: ColumnElement[bool], calls: ColumnElement[bool], actor: Actor, tx: UserTransaction) -> bool:
    if found_runs := load_batch(tx, Run, runs, col(Run.status).in_(UNFINISHED_RUN), limit=_END_BATCH_SIZE):
        for run in found_runs:
            lifecycle.cancel(tx, run, actor, _REASON)
        return True
    found_calls = load_batch(tx, Call, calls, col(Call.status).in_(UNFINISHED), limit=_END_BATCH_SIZE)
    for call in found_calls:
        records.cancel(tx, call, _REASON, actor)
    return bool(found_calls)


def _claim_sessions(user_id: str, team: Team, tx: UserTransaction) -> None:
    """A session that began elsewhere and has a run in the team holds the team's content too."""
    with_a_run = select(Run.session_id).where(Run.user_id == user_id, Run.team_id == team.id)
    tx.exec(update(Conversation).where(col(Conversation.id).in_(with_a_run)).values(team_id=team.id, team=team.name))


def _announce(user_id: str, tx: UserTransaction) -> None:
    """Steps are numbered from the user's last event, so this one also keeps the deleted steps from being used again."""
    if (user := tx.get(User, user_id)) is not None:
        events.emit(tx, events.Source(user.owner), HistoryErased())


def _delete_history(table: Table, keys: Sequence[tuple[Any, ...]], tx: UserTransaction) -> None:
    tx.exec(delete(table).where(tuple_(*table.primary_key).in_(keys)))


def _delete_own(rows: _OwnRows, keys: Sequence[tuple[Any, ...]], tx: Transaction) -> None:
    """On the bare connection, so that other teams' caches stay valid."""
    tx.connection().execute(delete(rows.table).where(tuple_(*rows.table.primary_key).in_(keys), rows.where(tx)))


def _bound(condition: ColumnElement[bool], team: Team, user_id: str = "") -> ColumnElement[bool]:
    """Fills in a condition of app/tables.py."""
    values = {"erased_id": team.id, "erased_name": team.name, "member_id": user_id}

    def fill(element: Any, **_: Any) -> Any:
        return literal(values[element.key]) if isinstance(element, BindParameter) and element.key in values else None

    return replacement_traverse(condition, {}, fill)


async def _scan(db: Database, ids: Any) -> Sequence[str]:
    return await db.scan(lambda session: session.scalars(ids).all(), is_long=True)


async def _for_each(user_ids: Sequence[str], step: Callable[[str], Awaitable[object]]) -> None:
    """Several at once, so that they share commits, and wait together for the providers that revoke their grants."""
    for start in range(0, len(user_ids), _USERS_AT_ONCE):
        await asyncio.gather(*map(step, user_ids[start : start + _USERS_AT_ONCE]))
