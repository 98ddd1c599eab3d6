"""What happens to a user's rows and work when they join a team, change teams or leave one."""

from collections.abc import Sequence

from sqlalchemy import update
from sqlmodel import SQLModel, col, select

from app.auth.users import UserMoved
from app.calls.models import UNFINISHED, Approval, Call
from app.core.db.models import Owner
from app.core.db.sizes import without_large_columns
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction, UserTransaction
from app.runs.agents import dependent_runs
from app.runs.models import UNFINISHED_RUN, Run
from app.work import leases


def move_rows(tables: Sequence[type[SQLModel]], tx: Transaction, moves: list[UserMoved]) -> None:
    """Uses the bare connection, so that no other user's cache is outdated. The user's own row has changed already."""
    for move in moves:
        owner = move.owner
        for table in map(table_of, tables):
            theirs = update(table).where(table.c.user_id == owner.user_id)
            tx.connection().execute(theirs.values(team=owner.team, team_id=owner.team_id))
        if move.former_team_id:
            dependent_runs.cancel_for_leaver(
                tx.lock_user(owner.user_id), owner.user_id, move.former_team_id, move.actor
            )
        else:
            _bring_unfinished_work(tx.lock_user(owner.user_id), owner)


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
