"""What differs for a team's connection: who may see or manage it, who is told of its trouble, and whose work it wakes.

The team owns the row as a user owns theirs: its id is in `user_id`, and names the lock that guards the row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BindParameter, ColumnElement, update
from sqlmodel import Session, col, select

from app.auth import teams
from app.auth.models import User
from app.auth.principal import Principal
from app.connections.models import Connection
from app.core.db.models import Owner
from app.core.db.transaction import Transaction, UserTransaction
from app.core.errors import Forbidden, Invalid, NotFound
from app.core.ids import now
from app.webhooks import outbox
from app.work import events, leases
from app.work.models import Work

MAX_ADMINS_TOLD = 100
"""An event goes to the logs of this many of a team's admins, since it takes the lock of each."""
ASK_AN_ADMIN = "It is the team's connection, so an admin of the team must reconnect it."


def owner_for(principal: Principal, named: str | None, session: Session) -> Owner:
    """The owner of a team connection that the caller makes."""
    if not principal.is_any_admin:
        raise Forbidden("team_admin_only", "Only an admin of the team can make a team connection. Ask one.")
    if (name := principal.team_named(named) or (principal.team and principal.team.name)) is None:
        raise Invalid("invalid_request", "A shared connection is one team's. Name it in `team`.")
    team = teams.require_active(teams.find(session, principal, name))
    return Owner(team.id, team.id, "", team.name)


def ids_of(user_id: str | BindParameter[str]) -> list[Any]:
    """The ids of the user and of their team. The team is read in SQL, since a `Principal` may be a moment old."""
    return [user_id, select(User.team_id).where(User.id == user_id).scalar_subquery()]


def usable_by(user_id: str) -> ColumnElement[bool]:
    return col(Connection.user_id).in_(ids_of(user_id))


def visible_to(principal: Principal) -> ColumnElement[bool]:
    if principal.is_any_admin or principal.owner is None:
        return principal.owns(Connection)
    usable = usable_by(principal.owner.user_id)
    return usable & (col(Connection.team_id) == principal.key_team.id) if principal.key_team else usable


def may_manage(principal: Principal, visible: Connection) -> bool:
    return principal.is_any_admin or not visible.shared


def find_visible(session: Session, principal: Principal, id: str) -> Connection:
    connection = session.exec(select(Connection).where(Connection.id == id, visible_to(principal))).first()
    if connection is None:
        raise NotFound.of("connection")
    return connection


def find_managed(session: Session, principal: Principal, id: str) -> Connection:
    if not may_manage(principal, connection := find_visible(session, principal, id)):
        detail = f"`{connection.name}` is the team's connection. Ask an admin of the team to do this."
        raise Forbidden("team_admin_only", detail)
    return connection


@dataclass(frozen=True)
class TeamEvent:
    team_id: str
    team: str | None
    data: events.EventData


def emit(tx: UserTransaction, connection: Connection, data: events.EventData) -> None:
    """Tells the connection's user, or its team's admins."""
    if connection.shared:
        tx.stage(TeamEvent(connection.user_id, connection.team, data))
    else:
        events.emit(tx, events.Source(connection.owner), data)


def tell_admins(tx: Transaction, team_events: list[TeamEvent]) -> None:
    """Each admin's log gets a copy. Webhooks get the event once, with no user."""
    for event in team_events:
        outbox.post(tx, [(None, events.ownerless(event.data, team=event.team))])
        active = select(User).filter_by(team_id=event.team_id, role="team_admin", disabled=False)
        admins = tx.exec(active.order_by(User.id).limit(MAX_ADMINS_TOLD)).all()
        tx.lock(*(admin.id for admin in admins))
        for admin in admins:
            events.emit(tx, events.Source(admin.owner), event.data, to_webhooks=False)


@dataclass(frozen=True)
class MembersWakeUp:
    connection_id: str
    with_subkeys: bool
    user_id: str | None = None
    """None for every member."""


@dataclass(frozen=True)
class ConnectionChanged:
    """Wakes the runs that wait for the connection or its server. Unlike calls, they are not parked on its id."""

    connection_id: str
    owner_id: str
    team: str | None
    connected_server: str | None


def wake(tx: UserTransaction, connection: Connection, *, with_subkeys: bool = False) -> None:
    """Wakes the work that waits for the connection, and `with_subkeys` its calls that wait for a person too."""
    server = connection.server if connection.status == "connected" else None
    tx.stage(ConnectionChanged(connection.id, connection.user_id, connection.team, server))
    if connection.shared:
        tx.stage(MembersWakeUp(connection.id, with_subkeys))
    else:
        leases.wake(tx, connection.id, with_subkeys=with_subkeys)


def wake_members(tables: Sequence[type[Work]], tx: Transaction, wake_ups: list[MembersWakeUp]) -> None:
    """Marks the work for the sweeper, which queues it under each member's lock. One commit cannot take them all."""
    for table in tables:
        parked_on = col(table.parked_on)
        for wake_up in dict.fromkeys(wake_ups):
            key = wake_up.connection_id
            has_prefix = (parked_on > "") & parked_on.startswith(key, autoescape=True)
            parked = update(table).where(has_prefix if wake_up.with_subkeys else parked_on == key)
            if wake_up.user_id:
                parked = parked.where(col(table.user_id) == wake_up.user_id)
            tx.connection().execute(parked.values(parked_on=leases.WOKEN, parked_until=now()))
