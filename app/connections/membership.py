"""Takes a team's connections from a user who leaves the team or is disabled.

No call depends on this: the change to the user's row has outdated their `Access`, so their next claim fails.
"""

from sqlmodel import select

from app.auth.models import User
from app.auth.users import MembershipChange
from app.connections import names, states
from app.connections.models import Connection
from app.connections.teams import MembersWakeUp
from app.core.db.transaction import Transaction
from app.core.sealing import Sealer


def apply_changes(sealer: Sealer, tx: Transaction, changes: list[MembershipChange]) -> None:
    for change in changes:
        user = tx.get_one(User, change.user_id)
        if user.team_id != change.old_team_id:
            names.record_move(sealer, tx.lock_user(user.id), user, change.old_team_id)
        for connection in tx.exec(select(Connection).where(Connection.user_id == change.old_team_id)).all():
            states.end_session(tx, connection, member_id=user.id)
            tx.stage(MembersWakeUp(connection.id, with_subkeys=True, user_id=user.id))
