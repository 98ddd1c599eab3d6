"""A run's wait for servers to be connected and connections to be authorized: what is stored, and what ends it.

The run has one key to park on, and may wait for many things. So its row lists them, and each change looks there.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Row, Text, or_, type_coerce, update
from sqlmodel import col, select

from app.auth.models import Team
from app.calls.access import Access
from app.calls.schemas import Wait, connect_url
from app.connections import teams
from app.connections.deleted_servers import ServerWithdrawn
from app.connections.deps import ConnectionServices
from app.connections.models import Connection
from app.core import jsontext
from app.core.db.models import DEPLOYMENT_ROW, Deployment
from app.core.db.transaction import Transaction, UserTransaction
from app.core.ids import is_team_id, now
from app.runs import needed_servers
from app.runs.models import Run, RunData
from app.runs.schemas import MAX_SERVERS, ServerRef
from app.work import leases

_KEY_PREFIX = "connect_"
_IS_WAITING = (col(Run.status) == "awaiting_authorization") & col(Run.parked_on).startswith(
    _KEY_PREFIX, autoescape=True
)


@dataclass(frozen=True)
class MissingConnection:
    """A server of the run's `servers`, or a connection of its `connections`, that it cannot use yet."""

    server: ServerRef | None
    connection: Connection | None
    """The one to authorize. None if the user has yet to connect the server."""
    candidates: Sequence[Connection] = ()
    """The server's connections. Any of them ends the wait by becoming connected."""

    def describe(self, public_url: str) -> str:
        if self.connection:
            link = connect_url(public_url, self.connection.id, None)
            fix = teams.ASK_AN_ADMIN if self.connection.shared else f"Reconnect it at {link}, then start another run."
            return f"The connection `{self.connection.name}` needs authorization. {fix}"
        assert self.server is not None
        link = connect_url(public_url, None, self.server.name)
        return f"The server `{self.server.name}` is not connected. Connect it at {link}, then start another run."


class _StoredItem(BaseModel):
    server: str | None = None
    connection_id: str | None = None
    needs_team_admin: bool = False


class StoredWait(BaseModel):
    """A stored format. It stays on the run until that goes on, so connecting one of two servers keeps the deadline."""

    until: datetime
    items: list[_StoredItem]
    also_woken_by: list[str] = []
    """Ids of connections and stored servers."""

    @classmethod
    def of(cls, missing: Sequence[MissingConnection], until: datetime) -> "StoredWait":
        """Of very many, the rest are shown as the first are dealt with."""
        wait = cls(until=until, items=[])
        for each in missing[:MAX_SERVERS]:
            item = _StoredItem(server=each.server.name if each.server else None)
            if each.connection:
                item.connection_id, item.needs_team_admin = each.connection.id, each.connection.shared
            wait.items.append(item)
            wait.also_woken_by += [connection.id for connection in each.candidates]
            wait.also_woken_by += [each.server.id] if each.server and each.server.id else []
        return wait


def key_of(user_id: str) -> str:
    return _KEY_PREFIX + user_id


def waits_of(run: RunData | Row[Any]) -> list[Wait]:
    if not (run.parked_on or "").startswith(_KEY_PREFIX):
        return []
    stored = StoredWait.model_validate(run.connection_wait)
    common: dict[str, Any] = {"type": "authorization", "call_id": None, "run_id": run.id, "expires_at": stored.until}
    return [Wait(**common, **item.model_dump()) for item in stored.items]


def is_still_missing(
    services: ConnectionServices, tx: UserTransaction, run: RunData, seen: Access, missing: Iterable[MissingConnection]
) -> bool:
    """For a run that is about to park: whether the connections and servers are as it saw them.

    The user's lock guards their own connections. A change to the team's, or to a listed server, writes one of the two
    rows that this locks. So it commits either before these reads, or after the parked run, which it wakes.
    """
    tx.exec(select(Deployment.id).filter_by(id=DEPLOYMENT_ROW).with_for_update(read=True))
    tx.exec(select(Team.id).filter_by(id=run.team_id).with_for_update(read=True))
    versions = dict(tx.exec(select(Connection.id, Connection.version).where(teams.usable_by(run.user_id))).all())
    if versions != {id: connection.version for id, connection in seen.connections.items()}:
        return False
    servers = services.listed_servers.read(run.team_id, tx)
    to_connect = (each.server for each in missing if each.server and not each.connection)
    return not any(needed_servers.why_not_connectable(services.settings, servers, ref) for ref in to_connect)


def join_wake_ups(tx: Transaction, changes: list[teams.ConnectionChanged]) -> None:
    """Moves the runs that wait for a changed connection to its key, which the same commit goes on to wake."""
    for change in dict.fromkeys(changes):
        theirs = col(Run.parked_on) == key_of(change.owner_id)
        if is_team_id(change.owner_id):  # The index is on the team's name.
            theirs = _IS_WAITING & (col(Run.team) == change.team) & (col(Run.team_id) == change.owner_id)
        is_awaited = or_(*map(_mentions, filter(None, (change.connection_id, change.connected_server))))
        tx.connection().execute(update(Run).where(theirs, is_awaited).values(parked_on=change.connection_id))


def wake_for_withdrawals(tx: Transaction, withdrawals: list[ServerWithdrawn]) -> None:
    """Marks the runs for the sweeper, which queues each under its user's lock. They then fail with the cause."""
    for each in withdrawals:
        has_lost_it = col(Run.team_id).is_(None) | col(Run.team_id).not_in(each.kept_for)
        waiting = update(Run).where(_IS_WAITING, has_lost_it, _mentions(each.server_id))
        tx.connection().execute(waiting.values(parked_on=leases.WOKEN, parked_until=now()))


def _mentions(name_or_id: str) -> ColumnElement[bool]:
    """A false match only makes the run check again."""
    return type_coerce(Run.connection_wait, Text).contains(jsontext.dumps(name_or_id), autoescape=True)
