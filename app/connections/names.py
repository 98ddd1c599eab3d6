"""The names that a user's connections have had, so that a stored name can be read as it was meant.

Whatever stores a connection's name stores the history's `version` with it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, delete
from sqlmodel import Session, col, func, select

from app.connections.addresses import Address, address_of
from app.connections.models import Connection, NameChange
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.ids import new_id
from app.core.sealing import Sealer

_CHANGES_PER_CONNECTION = 5
"""Times DEPUTIZE_MAX_CONNECTIONS, the most changes that are kept for one user."""
_LATEST = (
    select(NameChange.id, NameChange.version)
    .where(NameChange.user_id == bindparam("user_id"))
    .order_by(col(NameChange.version).desc(), col(NameChange.id).desc())
    .limit(1)
)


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
    latest = session.execute(_LATEST, {"user_id": user_id}).all()
    return int(latest[0][1]) if latest else 0


def record_change(services: CoreServices, tx: UserTransaction, connection: Connection, name: str | None) -> None:
    """Records the name of a new or renamed connection, or with None, its deletion."""
    user_id, limit = connection.user_id, _CHANGES_PER_CONNECTION * services.settings.max_connections
    version = current_version(tx, user_id) + 1
    change = NameChange(id=new_id("name"), user_id=user_id, version=version, connection_id=connection.id, name=name)
    if name is None:
        address = address_of(services.sealer, connection)
        change.server = address.server
        if address.url is not None:
            services.sealer.put(change, "url", address.url)
    tx.add(change)
    if version > limit and tx.exec(select(func.count()).where(NameChange.user_id == user_id)).one() > limit:
        _prune(tx, user_id, version - limit // 2)


def _prune(tx: UserTransaction, user_id: str, version: int) -> None:
    """Of the changes up to `version`, keeps only those that gave the names then in use."""
    old = [col(NameChange.user_id) == user_id, col(NameChange.version) <= version]
    last = {
        each.connection_id: each for each in tx.exec(select(NameChange).where(*old).order_by(col(NameChange.version)))
    }
    kept = [each.id for each in last.values() if each.name is not None]
    tx.exec(delete(NameChange).where(*old, col(NameChange.id).not_in(kept)))
    tx.add(NameChange(id=new_id("name"), user_id=user_id, version=version))


def history(sealer: Sealer, session: Session, user_id: str) -> NameHistory:
    # One statement, so that a connection deleted meanwhile is not left without an address.
    rows = session.exec(
        select(NameChange, func.coalesce(Connection.server_id, Connection.server), Connection.url, Connection.access)
        .outerjoin(Connection, col(Connection.id) == NameChange.connection_id)
        .where(NameChange.user_id == user_id)
        .order_by(col(NameChange.version))
    ).all()
    addresses = {}
    for change, server, url, access in rows:
        if (id := change.connection_id) is None or id in addresses:
            continue
        if server is not None:
            columns: dict[str, Any] = {"id": id, "user_id": user_id, "server": server, "url": url, "access": access}
            addresses[id] = address_of(sealer, Connection(**columns))
        elif change.server is not None:
            addresses[id] = Address(change.server, change.url and sealer.get(change, "url"))
    return NameHistory([row[0] for row in rows], addresses)
