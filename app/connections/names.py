"""The names that a user's connections have had, so that a stored name can be read as it was meant.

Whatever stores a connection's name stores the history's `version` with it.

A user's history includes their team's, from when they joined. The two share one sequence of versions: a change gets a
version above that of every history which it is part of.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, delete
from sqlmodel import Session, col, func, select

from app.auth.models import User
from app.connections import teams
from app.connections.addresses import Address, address_of
from app.connections.models import TEAM_PREFIX, Connection, NameChange
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.ids import new_id
from app.core.sealing import Sealer

_CHANGES_PER_CONNECTION = 5
"""Times DEPUTIZE_MAX_CONNECTIONS, the most changes that are kept for one user."""
ERASED_NAME = TEAM_PREFIX
"""Stands for each name of an erased team's connections. No connection can have it."""
_OWNER_IDS = teams.ids_of(bindparam("user_id"))
_JOINED = select(User.joined_names_version).where(User.id == bindparam("user_id")).scalar_subquery()
_LATEST = select(
    _JOINED,
    *(select(func.max(NameChange.version)).where(NameChange.user_id == id).scalar_subquery() for id in _OWNER_IDS),
)
_HISTORY = (
    select(NameChange, _JOINED)
    .add_columns(col(Connection.user_id), func.coalesce(Connection.server_id, Connection.server))
    .add_columns(col(Connection.url), col(Connection.access))
    .outerjoin(Connection, col(Connection.id) == NameChange.connection_id)
    .where(col(NameChange.user_id).in_(_OWNER_IDS))
    .order_by(col(NameChange.version))
)
"""One statement, so that a connection deleted meanwhile is not left without an address."""


@dataclass(frozen=True, slots=True)
class HeldName:
    """One connection's use of one name, from version `since` to just before `until`."""

    connection_id: str
    name: str
    since: int
    until: int | None
    is_first: bool
    """Whether the connection was made under this name."""

    def held_at(self, version: int) -> bool:
        return self.since <= version and self.held_at_or_after(version)

    def held_at_or_after(self, version: int) -> bool:
        return self.until is None or version < self.until


class NameHistory:
    def __init__(self, changes: Sequence[NameChange] = (), addresses: Mapping[str, Address] | None = None) -> None:
        """`changes` is oldest first, and `addresses` is by connection id."""
        self.version = changes[-1].version if changes else 0
        self.complete_from = max((each.version for each in changes if each.connection_id is None), default=0)
        """For earlier versions, the history has only the names that were still in use at this one."""
        self.addresses = dict(addresses or {})
        self.held: list[HeldName] = []
        self.by_name: dict[str, list[HeldName]] = {}
        self.by_connection: dict[str, list[HeldName]] = {}
        firsts = {each.connection_id: each.id for each in reversed(changes)}
        ends: dict[str, int] = {}
        for change in reversed(changes):
            if (id := change.connection_id) is None:
                continue
            if change.name is not None:
                self.held.append(HeldName(id, change.name, change.version, ends.get(id), firsts[id] == change.id))
            ends[id] = change.version
        self.held.reverse()
        for each in self.held:
            self.by_name.setdefault(each.name, []).append(each)
            self.by_connection.setdefault(each.connection_id, []).append(each)

    def current_name(self, connection_id: str) -> str | None:
        """None for a deleted connection."""
        held = self.by_connection.get(connection_id)
        return held[-1].name if held and held[-1].until is None else None


def current_version(session: Session, user_id: str) -> int:
    return max(int(each or 0) for each in session.execute(_LATEST, {"user_id": user_id}).one())


def _latest_in_team(session: Session, team_id: str) -> int:
    members = select(User.id).where(User.team_id == team_id)
    changed = select(func.max(NameChange.version)).where(col(NameChange.user_id).in_(members))
    joined = select(func.max(User.joined_names_version)).where(User.team_id == team_id)
    return max(current_version(session, team_id), *(session.exec(each).one() or 0 for each in (changed, joined)))


def record_change(services: CoreServices, tx: UserTransaction, connection: Connection, name: str | None) -> None:
    """Records the name of a new or renamed connection, or with None, its deletion."""
    owner_id, limit = connection.user_id, _CHANGES_PER_CONNECTION * services.settings.max_connections
    version = (_latest_in_team if connection.shared else current_version)(tx, owner_id) + 1
    change = NameChange(id=new_id("name"), user_id=owner_id, version=version, connection_id=connection.id, name=name)
    if name is None:
        _put_address(services.sealer, change, address_of(services.sealer, connection))
    tx.add(change)
    if version > limit and tx.exec(select(func.count()).where(NameChange.user_id == owner_id)).one() > limit:
        newest_first = select(NameChange.version).filter_by(user_id=owner_id).order_by(col(NameChange.version).desc())
        _prune(tx, owner_id, tx.exec(newest_first.offset(limit // 2).limit(1)).one())


def record_move(sealer: Sealer, tx: UserTransaction, user: User, old_team_id: str | None) -> None:
    """Copies what the user knew of their old team's names into their own history, with each connection as deleted.

    So nothing that they saved for a connection of that team can mean one of the new team's.
    """
    rows = tx.execute(_HISTORY, {"user_id": old_team_id}).all()
    known, addresses = _since_joining([row[0] for row in rows], user.joined_names_version), _addresses(sealer, rows)
    left_at = max([current_version(tx, user.id), *(each.version for each in known)]) + 1
    changes = [(each.version, each.connection_id, each.name) for each in known]
    changes += [(left_at, each.connection_id, None) for each in _in_use(known)]
    for version, connection_id, name in changes:
        change = NameChange(id=new_id("name"), user_id=user.id, version=version, connection_id=connection_id, name=name)
        change.former_team_id = old_team_id
        if connection_id and name is None:
            _put_address(sealer, change, addresses[connection_id])
        tx.add(change)
    user.joined_names_version = left_at + 1


def holding_copies(team_id: str, *, among: Any) -> Any:
    """A query for the users whose history has the names of that team's connections."""
    copies = col(NameChange.user_id).in_(among), NameChange.former_team_id == team_id
    return select(NameChange.user_id).where(*copies).distinct()


def erase_copies(user_id: str, team_id: str, tx: UserTransaction) -> None:
    """Keeps the versions and ids, so that what the user saved for those connections still means no other."""
    for change in tx.exec(select(NameChange).filter_by(user_id=user_id, former_team_id=team_id)).all():
        change.name, change.server = change.name and ERASED_NAME, change.server and change.connection_id
        change.url = change.former_team_id = None


def _put_address(sealer: Sealer, deletion: NameChange, address: Address) -> None:
    deletion.server = address.server
    if address.url is not None:
        sealer.put(deletion, "url", address.url)


def _prune(tx: UserTransaction, user_id: str, version: int) -> None:
    """Of the changes up to `version`, keeps only those that gave the names then in use."""
    old = [col(NameChange.user_id) == user_id, col(NameChange.version) <= version]
    kept = [each.id for each in _in_use(tx.exec(select(NameChange).where(*old).order_by(col(NameChange.version))))]
    tx.exec(delete(NameChange).where(*old, col(NameChange.id).not_in(kept)))
    tx.add(NameChange(id=new_id("name"), user_id=user_id, version=version))


def _in_use(changes: Iterable[NameChange]) -> list[NameChange]:
    """The changes that gave the names which are in use after all of them."""
    return [each for each in {each.connection_id: each for each in changes}.values() if each.name is not None]


def history(sealer: Sealer, session: Session, user_id: str) -> NameHistory:
    rows = session.execute(_HISTORY, {"user_id": user_id}).all()
    own = [row[0] for row in rows if row[0].user_id == user_id]
    of_team = [row[0] for row in rows if row[0].user_id != user_id]
    return NameHistory(_merged(own, of_team, joined=rows[0][1] if rows else 0), _addresses(sealer, rows))


def histories_without_addresses(session: Session, user_ids: Collection[str]) -> dict[str, NameHistory]:
    """For showing names, and not for matching. It takes two statements however many users there are."""
    if not user_ids:
        return {}
    users = session.exec(select(User.id, User.team_id, User.joined_names_version).where(col(User.id).in_(user_ids)))
    memberships = {id: (team_id, joined) for id, team_id, joined in users}
    owner_ids = {*user_ids, *(team_id for team_id, _ in memberships.values() if team_id)}
    changes = defaultdict[str | None, list[NameChange]](list)
    oldest_first = select(NameChange).where(col(NameChange.user_id).in_(owner_ids)).order_by(col(NameChange.version))
    for change in session.exec(oldest_first):
        changes[change.user_id].append(change)

    def of_user(id: str) -> NameHistory:
        team_id, joined = memberships.get(id, (None, 0))
        return NameHistory(_merged(changes[id], changes[team_id], joined))

    return {id: of_user(id) for id in user_ids}


def _merged(own: Sequence[NameChange], of_team: Sequence[NameChange], joined: int) -> list[NameChange]:
    return sorted([*own, *_since_joining(of_team, joined)], key=lambda each: each.version)


def _since_joining(of_team: Sequence[NameChange], joined: int) -> list[NameChange]:
    """For a member, the connections that the team had already were made when they joined."""
    earlier = _in_use(each for each in of_team if each.version < joined)
    found = [
        NameChange(id=each.id, user_id=each.user_id, version=joined, connection_id=each.connection_id, name=each.name)
        for each in earlier
    ]
    return [*found, *(each for each in of_team if each.version >= joined)]


def _addresses(sealer: Sealer, rows: Sequence[Sequence[Any]]) -> dict[str, Address]:
    addresses = {}
    for change, _, owner_id, server, url, access in rows:
        if (id := change.connection_id) is None or id in addresses:
            continue
        if server is not None:
            columns: dict[str, Any] = {"id": id, "user_id": owner_id, "server": server, "url": url, "access": access}
            addresses[id] = address_of(sealer, Connection(**columns))
        elif change.server is not None:
            addresses[id] = Address(change.server, change.url and sealer.get(change, "url"))
    return addresses
