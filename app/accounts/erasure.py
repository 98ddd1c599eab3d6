"""Erases a user. Each step is a small write that can be repeated, so whoever comes after a crash carries on."""

import asyncio
from datetime import datetime, timedelta
from functools import partial
from time import monotonic

from sqlalchemy import delete
from sqlmodel import col, select

from app.accounts import belongings, mentions, service
from app.accounts.models import Erasure, Invitation
from app.auth import recent, users
from app.auth.models import User
from app.core.db.models import Actor
from app.core.db.transaction import Tx
from app.core.ids import now
from app.core.runtime import Runtime
from app.ledger import service as ledger
from app.ledger.models import Chain, ChainNames, Entry, EntrySalt
from app.usage import erasure as usage

AFTERCARE = timedelta(minutes=15)
"""A slow request that was let in before the erasure may write after it, so the sweep is repeated for this long."""

_PATIENCE_SECONDS = 30


async def erase(rt: Runtime, id: str, actor: Actor) -> bool:
    """Returns whether it is done. If not, it goes on by itself."""
    erasure = await begin(rt, id, actor)
    sweeping = rt.spawn(_carry_out(rt, erasure))
    await asyncio.wait([sweeping], timeout=_PATIENCE_SECONDS)
    if not sweeping.done() or sweeping.cancelled():
        return False
    sweeping.result()
    return True


async def begin(rt: Runtime, id: str, actor: Actor) -> Erasure:
    """Shuts the user out, and commits us to the rest."""
    user_id = (await users.get(rt, id)).id

    def mark(tx: Tx) -> Erasure:
        if user := tx.get(User, user_id):
            user.disabled = user.erasing = True
            recent.forget(tx)
        tx.add(erasure := tx.get(Erasure, user_id) or Erasure(id=user_id, actor_id=actor.id))
        return erasure

    return await rt.db.write(mark, lock=service.locks(user_id))


async def resume(rt: Runtime) -> None:
    """One that fails does not hold up the others."""
    faults: list[Exception] = []
    unfinished_first = col(Erasure.finished_at).nulls_first()
    for erasure in await rt.db.all(select(Erasure).order_by(unfinished_first)):
        try:
            await (_look_again(rt, erasure, erasure.finished_at) if erasure.finished_at else _carry_out(rt, erasure))
        except Exception as fault:  # noqa: BLE001
            faults.append(fault)
    if faults:
        raise ExceptionGroup("Some erasures could not go on.", faults)


async def _carry_out(rt: Runtime, erasure: Erasure) -> None:
    shut_out_at = monotonic() + recent.SECONDS  # Until then, another replica may still let the user in.
    await belongings.end_all(rt, erasure.id, _actor(erasure))
    await asyncio.sleep(shut_out_at - monotonic())
    await _sweep(rt, erasure)
    await rt.db.write(partial(_finish, erasure.id), lock=service.locks(erasure.id))


async def _look_again(rt: Runtime, erasure: Erasure, finished_at: datetime) -> None:
    is_last = finished_at + AFTERCARE < now()
    await _sweep(rt, erasure)

    def tidy(tx: Tx) -> None:
        if _ledger_knows(tx, erasure.id):
            ledger.erase(tx, erasure.id, actor=_actor(erasure))
        if is_last:
            tx.exec(delete(Erasure).where(col(Erasure.id) == erasure.id))

    await rt.db.write(tidy, lock=erasure.id)


async def _sweep(rt: Runtime, erasure: Erasure) -> None:
    await belongings.delete_all(rt, erasure.id, _actor(erasure))
    await mentions.unname_decisions(rt, erasure.id)
    await usage.erase_in_steps(rt, erasure.id)


def _finish(user_id: str, tx: Tx) -> None:
    erasure, user = tx.get(Erasure, user_id), tx.get(User, user_id)
    if erasure is None or erasure.finished_at is not None:
        return
    if user is not None:
        tx.exec(delete(Invitation).where(col(Invitation.user) == user.user))
        tx.delete(user)
    ledger.erase(tx, user_id, actor=_actor(erasure))
    erasure.finished_at = now()


def _ledger_knows(tx: Tx, user_id: str) -> bool:
    chains = select(Chain.id).where(Chain.user_id == user_id)
    names = select(ChainNames.chain).where(col(ChainNames.chain).in_(chains), col(ChainNames.user).is_not(None))
    salts = select(EntrySalt.id).where(col(EntrySalt.id).in_(select(Entry.id).where(Entry.user_id == user_id)))
    return any(tx.exec(found.limit(1)).first() for found in (names, salts))


def _actor(erasure: Erasure) -> Actor:
    return Actor(erasure.actor_id, "admin")
