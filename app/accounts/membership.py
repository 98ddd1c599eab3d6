"""What happens to a user's rows and work when they join a team, leave one, lose a role in it or are disabled."""

from collections.abc import Sequence

from sqlalchemy import update
from sqlmodel import SQLModel, col, select

from app.accounts import invitations
from app.auth.models import User
from app.auth.users import MembershipChange
from app.calls.models import UNFINISHED, Approval, Call
from app.connections import names, states
from app.connections.models import Connection
from app.connections.teams import MembersWakeUp
from app.core.db.models import Actor, Owner
from app.core.db.sizes import without_large_columns
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction, UserTransaction
from app.core.sealing import Sealer
from app.runs import connection_waits, lifecycle
from app.runs.models import UNFINISHED_RUN, Run
from app.work import leases


def apply_changes(
    sealer: Sealer, moved_tables: Sequence[type[SQLModel]], tx: Transaction, changes: list[MembershipChange]
) -> None:
    """The user's own row has changed already."""
    for change in changes:
        user, former_team_id = tx.get_one(User, change.user_id), change.former_team_id
        has_moved = user.team_id != former_team_id
        if has_moved:
            _move(sealer, moved_tables, tx.lock_user(user.id), user, change)
        if former_team_id:
            invitations.withdraw_made_by(tx, user, former_team_id, change.actor)
        if former_team_id and (has_moved or user.disabled):
            _leave_connections(tx, user.id, former_team_id)
        if has_moved or user.disabled:  # A new team may have what their runs wait for.
            leases.wake(tx.lock_user(user.id), connection_waits.key_of(user.id))


def _move(
    sealer: Sealer, tables: Sequence[type[SQLModel]], tx: UserTransaction, user: User, change: MembershipChange
) -> None:
    """Uses the bare connection, so that no other user's cache is outdated."""
    for table in map(table_of, tables):
        theirs = update(table).where(table.c.user_id == user.id)
        tx.connection().execute(theirs.values(team=user.team, team_id=user.team_id))
    names.record_move(sealer, tx, user, change.former_team_id)
    if change.former_team_id:
        _cancel_runs(tx, user.id, change.actor)
    else:
        _bring_unfinished_work(tx, user.owner)


def _cancel_runs(tx: UserTransaction, user_id: str, actor: Actor) -> None:
    """The former team can read these runs and pays for them, and they would get the new team's connections."""
    unfinished = select(Run.id).where(Run.user_id == user_id, col(Run.status).in_(UNFINISHED_RUN))
    for id in sorted(tx.exec(unfinished)):
        lifecycle.cancel(tx, tx.get_one(Run, id), actor, "The user left the team that this run was begun in.")


def _bring_unfinished_work(tx: UserTransaction, owner: Owner) -> None:
    """Puts it under the team's quotas, and has each call that waits for approval judged by the team's rules."""
    for model, statuses in ((Run, UNFINISHED_RUN), (Call, UNFINISHED), (Approval, ("pending",))):
        table = table_of(model)
        unfinished = table.c.user_id == owner.user_id, table.c.status.in_(statuses), table.c.team_id.is_(None)
        tx.connection().execute(update(table).where(*unfinished).values(team=owner.team, team_id=owner.team_id))
    waiting = select(Call).where(Call.user_id == owner.user_id, col(Call.status) == "awaiting_approval")
    for call in tx.exec(waiting.options(*without_large_columns(Call))).all():
        if not leases.has_timed_out(call):
            call.parked_until = None
            leases.queue(tx, call)


def _leave_connections(tx: Transaction, user_id: str, team_id: str) -> None:
    """No call depends on this: the change to the user's row has outdated their `Access`, so their next claim fails."""
    for connection in tx.exec(select(Connection).where(Connection.user_id == team_id)).all():
        states.end_session(tx, connection, member_id=user_id)
        tx.stage(MembersWakeUp(connection.id, with_subkeys=True, user_id=user_id))
