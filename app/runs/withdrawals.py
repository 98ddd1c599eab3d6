"""Cancels the unfinished runs and calls of revoked keys, tokens and gateway grants.

A revocation stores a `Withdrawal`, which stops every claim at once. Cancelling needs each user's lock, so it follows.
"""

from datetime import timedelta
from functools import partial

from sqlalchemy import ColumnElement, delete, exists
from sqlmodel import Session, col, select

from app.auth.models import Withdrawal
from app.calls import records
from app.calls.models import UNFINISHED, WAITING, Call
from app.core.db.database import Database
from app.core.db.sizes import load_batch
from app.core.db.transaction import UserTransaction
from app.core.ids import now
from app.runs import lifecycle
from app.runs.models import UNFINISHED_RUN, Run
from app.work.models import Work

_BATCH_SIZE = 20
_KEEP_FOR = timedelta(minutes=15)
"""A slow request that was authenticated before the revocation may store its work after it."""


async def cancel_work(db: Database) -> None:
    for withdrawal in await db.all(select(Withdrawal)):
        await _cancel_all(db, withdrawal)


async def cancel_work_of(db: Database, credential_id: str) -> None:
    if withdrawal := await db.get(Withdrawal, credential_id):
        await _cancel_all(db, withdrawal)


def cancel_some(withdrawal: Withdrawal, user_id: str, tx: UserTransaction) -> bool:
    """Cancels one batch of the user's work. Returns whether there was any."""
    runs = load_batch(tx, Run, Run.user_id == user_id, _runs_of(withdrawal), limit=_BATCH_SIZE)
    for run in runs:
        lifecycle.cancel(tx, run, withdrawal.actor, records.REVOKED)
    calls = load_batch(tx, Call, Call.user_id == user_id, _calls_of(withdrawal), limit=_BATCH_SIZE)
    for call in calls:
        records.cancel(tx, call, records.REVOKED, withdrawal.actor)
    return bool(runs or calls)


async def _cancel_all(db: Database, withdrawal: Withdrawal) -> None:
    for user_id in await db.scan(partial(_users_of, withdrawal)):
        while await db.write_for(user_id, partial(cancel_some, withdrawal, user_id)):
            pass
    if withdrawal.created_at < now() - _KEEP_FOR:
        # A call that is being sent may still be parked again.
        in_use = exists().where(col(Call.status).in_(UNFINISHED), _made_with(Call, withdrawal))
        done = delete(Withdrawal).where(col(Withdrawal.id) == withdrawal.id, ~in_use)
        await db.write(lambda tx: tx.exec(done), lock="withdrawals")


def _users_of(withdrawal: Withdrawal, session: Session) -> set[str]:
    return {
        *session.exec(select(Run.user_id).where(_runs_of(withdrawal)).distinct()),
        *session.exec(select(Call.user_id).where(_calls_of(withdrawal)).distinct()),
    }


def _runs_of(withdrawal: Withdrawal) -> ColumnElement[bool]:
    """A sub-agent's run ends with the run above it."""
    return col(Run.status).in_(UNFINISHED_RUN) & col(Run.parent_run_id).is_(None) & _made_with(Run, withdrawal)


def _calls_of(withdrawal: Withdrawal) -> ColumnElement[bool]:
    """A call that is being sent is left to finish, so that its outcome is known. A task could take a day."""
    status = col(Call.status)
    can_stop = status.in_(UNFINISHED) & (status.in_(WAITING) | ~col(Call.in_flight) | col(Call.progress).is_not(None))
    return can_stop & col(Call.run_id).is_(None) & _made_with(Call, withdrawal)


def _made_with(table: type[Work], withdrawal: Withdrawal) -> ColumnElement[bool]:
    return (col(table.credential_id) == withdrawal.id) | (col(table.key_id) == withdrawal.id)
