"""The one way to look up a listed server, whether it is in the operator's file or was stored through the API.

A `ServerList` is what one team may use. A stored server serves only the connections that were made from it, and gets
only the permissions that were given to its id. Restrictions also follow its name and its URL.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakValueDictionary

import structlog
from cachetools import TTLCache
from sqlalchemy import bindparam, select
from sqlmodel import Session, col

from app.auth.models import Team
from app.connections.addresses import Location, is_endpoint_of, location_of, url_of
from app.connections.models import ApiDeclaration, Connection, DeletedServer, Revocation, StoredServer
from app.core.api_config import STORED_PREFIX, Declared, digest_of
from app.core.config import Config, ListedServer
from app.core.db import precompiled
from app.core.db.models import DEPLOYMENT_ROW, Deployment
from app.core.db.statements import table_of
from app.core.deps import CoreServices
from app.core.errors import Unavailable
from app.core.sealing import Sealer

log = structlog.get_logger()

_MAX_NAMES_SHOWN = 20
_DEPLOYMENT, _TEAMS, _SERVERS = table_of(Deployment), table_of(Team), table_of(StoredServer)
_OF_TEAM = (
    select(_DEPLOYMENT.c.access_version, _TEAMS.c.name, _SERVERS.c.id, _SERVERS.c.revision)
    .select_from(_DEPLOYMENT)
    .outerjoin(_TEAMS, _TEAMS.c.id == bindparam("team_id"))
    .outerjoin(_SERVERS, _SERVERS.c.team_id == _TEAMS.c.id)
    .where(_DEPLOYMENT.c.id == DEPLOYMENT_ROW)
)
_OF_OPERATOR = select(_SERVERS.c.id, _SERVERS.c.revision).where(_SERVERS.c.team_id.is_(None))


@dataclass(frozen=True, eq=False)
class ServerEntry:
    name: str
    settings: ListedServer
    revision: str
    id: str | None = None
    """None for an entry of the file."""
    team_id: str | None = None
    """The team whose own server it is. None for the operator's."""
    team_ids: frozenset[str] | None = None
    """The teams that the operator stored it for. An entry of the file has their names, in `settings.teams`."""
    created_at: datetime | None = None

    @classmethod
    def of(cls, sealer: Sealer, row: StoredServer) -> "ServerEntry":
        settings = ListedServer.model_validate_json(sealer.get(row, "settings"))
        team_ids = None if row.team_ids is None else frozenset(row.team_ids)
        return cls(row.name, settings, row.revision, row.id, row.team_id, team_ids, row.created_at)

    @cached_property
    def location(self) -> Location | None:
        return location_of(self.settings.url) if self.settings.url else None

    @property
    def is_unread(self) -> bool:
        """Whether it is a REST API of the file whose document has yet to be read for the first time."""
        return self.id is None and self.settings.openapi is not None and self.settings.declared is None

    @cached_property
    def document_digest(self) -> str:
        """Of a REST API's `openapi`. A document has the same one before and after it is stored."""
        openapi = self.settings.openapi or ""
        is_stored = self.id and isinstance(openapi, str) and openapi.startswith(STORED_PREFIX)
        return str(openapi).removeprefix(STORED_PREFIX) if is_stored else digest_of(openapi)

    @property
    def declaration_id(self) -> str:
        return digest_of(f"{self.name} {self.document_digest}")

    def with_declared(self, declared: Declared) -> "ServerEntry":
        update = {"declared": declared, "url": self.settings.url or declared.url}
        return replace(self, settings=self.settings.model_copy(update=update))

    def is_for(self, team_id: str | None, team: str | None) -> bool:
        """Whether the operator offers it to that team."""
        if self.team_ids is not None:
            return team_id in self.team_ids
        return self.settings.teams is None or team in self.settings.teams


class ChosenServer(NamedTuple):
    """The server of a connection that has yet to be made."""

    server: str
    server_id: str | None
    url: str | None


class OperatorServers:
    """All of the operator's entries, indexed so that a team's cost does not grow with those for other teams."""

    def __init__(self, entries: Sequence[ServerEntry]) -> None:
        """The file's entries come first, and keep their names."""
        self.entries = entries
        self.by_id = {entry.id: entry for entry in entries if entry.id}
        self.by_name = {entry.name: entry for entry in reversed(entries)}
        self.locations = {entry.location for entry in entries}
        self.open_locations = {entry.location for entry in entries if entry.settings.is_open}
        self._positions: dict[tuple[str, str], list[int]] = defaultdict(list)
        for position, entry in enumerate(entries):
            for audience in _audiences(entry):
                self._positions[audience].append(position)

    def offered_to(self, team_id: str | None, team: str | None) -> list[ServerEntry]:
        audiences = ("all", ""), ("id", team_id or ""), ("name", team or "")
        positions = {position for audience in audiences for position in self._positions.get(audience, ())}
        return [self.entries[position] for position in sorted(positions)]


def _audiences(entry: ServerEntry) -> list[tuple[str, str]]:
    if entry.team_ids is not None:
        return [("id", id) for id in entry.team_ids]
    return [("all", "")] if entry.settings.teams is None else [("name", name) for name in entry.settings.teams]


@dataclass(frozen=True)
class ServerList:
    """The servers that one team may use. Two lists are equal if nothing that they depend on has changed."""

    operator: OperatorServers = field(repr=False)
    team_id: str | None = None
    team: str | None = None
    own: tuple[ServerEntry, ...] = ()
    sees_all: bool = False
    """For the operator, who may name any entry of theirs."""

    @classmethod
    def of_file(cls, config: Config) -> "ServerList":
        """The operator's view of the file alone, which needs no database."""
        entries = [ServerEntry(name, settings, revision=name) for name, settings in config.servers.items()]
        return cls(OperatorServers(entries), sees_all=True)

    @cached_property
    def entries(self) -> Sequence[ServerEntry]:
        """The operator's, and then the team's own. Of two with one name, the first has it."""
        if self.sees_all:
            return self.operator.entries
        return [*self.operator.offered_to(self.team_id, self.team), *self.own]

    def named(self, name: str) -> ServerEntry | None:
        return next((entry for entry in self.entries if entry.name == name), None)

    def by_id(self, id: str | None) -> ServerEntry | None:
        """It finds the operator's even if they are for other teams."""
        return self.operator.by_id.get(id or "") or next((entry for entry in self.own if entry.id == id), None)

    def at(self, url: str, *, operators_only: bool = False) -> ServerEntry | None:
        """The entry with exactly this endpoint. Another query or transport gets none of an entry's credentials."""
        near = (entry for entry in self.near(url) if not (operators_only and entry.team_id))
        return next((entry for entry in near if is_endpoint_of(entry.settings, url)), None)

    def near(self, url: str) -> list[ServerEntry]:
        """The entries that this is a spelling of, whatever its query and transport."""
        location = location_of(url)
        return [entry for entry in self.entries if entry.location == location]

    def name_of(self, url: str) -> str:
        """The `server` of a connection that has no entry. A listed name comes first, since rules use those."""
        return next((entry.name for entry in self.near(url) if not entry.team_id), location_of(url).origin)

    def entry_of(self, row: Connection | Revocation | ChosenServer, url: str | None) -> ServerEntry | None:
        """The entry that serves a connection to this URL. One whose URL has changed no longer does."""
        if row.server_id is not None:
            return next((entry for entry in self.entries if entry.id == row.server_id), None)
        named = self.named(row.server)
        if url is None:
            return named if named and named.settings.command else None
        # By name, so that connections go on when the operator moves an entry from the file to the API.
        if named and not named.team_id and is_endpoint_of(named.settings, url):
            return named
        return next((each for each in self.near(url) if not each.id and is_endpoint_of(each.settings, url)), None)

    def is_withdrawn(self, connection: Connection | ChosenServer, url: str) -> bool:
        """Whether the connection was made from an entry that is gone, or is no longer for this team."""
        if connection.server_id is not None:
            return self.entry_of(connection, url) is None
        named = self.operator.by_name.get(connection.server)
        return named is not None and named not in self.entries and is_endpoint_of(named.settings, url)

    def is_for_other_teams(self, url: str) -> bool:
        """Whether the URL leads to a server that takes no credentials, and that only other teams may use."""
        location = location_of(url)
        reached = [location] if location in self.operator.locations else location.neighbours()
        return any(
            place in self.operator.open_locations
            and not any(entry.location == place and not entry.team_id for entry in self.entries)
            for place in reached
        )

    def some_names(self) -> str:
        """For an error message."""
        return ", ".join(f"`{entry.name}`" for entry in self.entries[:_MAX_NAMES_SHOWN])


class ServerMatch:
    """How the servers that rules and tool lists name relate to one connection."""

    def __init__(self, sealer: Sealer, servers: ServerList, connection: Connection) -> None:
        self._sealer, self._servers, self._connection = sealer, servers, connection

    def is_named(self, name: str, id: str | None = None) -> bool:
        """Whether this is the connection's server, so that its permissions apply. `id` is a stored server's."""
        connection, location = self._connection, self._location
        if name == "*" or (location and name == location.origin):
            return True
        if id is None and connection.server_id is None and name == connection.server:
            # The connection may have its name from a stored server, which gets nothing that was given by name alone.
            listed = self._servers.operator.by_name.get(name)
            return listed is None or listed.id is None
        return any((entry.name, entry.id) == (name, id) for entry in self.entries)

    def may_reach(self, name: str, id: str | None = None, url: str | None = None) -> bool:
        """Whether the connection may reach that server, so that its restrictions apply.

        `url` is where a stored server was, masked. It stands in for the server once that is deleted.
        """
        if name == self._connection.server or self.is_named(name, id):
            return True
        operator, own = self._servers.operator, self._servers.own
        meant = self._servers.by_id(id)
        if meant is None and url and self._location and self._location.masked().is_beside(location_of(url)):
            return True
        namesakes = [meant, operator.by_name.get(name), *(entry for entry in own if entry.name == name)]
        return any(self._may_reach_entry(entry) for entry in namesakes if entry)

    def reachable_names(self) -> set[str]:
        """Every listed name for which `may_reach` holds. It goes over all of the operator's entries."""
        entries = (*self._servers.operator.entries, *self._servers.own)
        return {self._connection.server, *(entry.name for entry in entries if self._may_reach_entry(entry))}

    @cached_property
    def entries(self) -> list[ServerEntry]:
        """The team's entries for the connection's URL. A team's own server never counts as one of the operator's."""
        if self._location is None:
            return []
        here = [entry for entry in self._servers.entries if entry.location == self._location]
        return [entry for entry in here if entry.team_id] if self._is_from_team else here

    @property
    def operators_name(self) -> str:
        """The server as the operator knows it. It is never a name that a team chose."""
        if not self._is_from_team or self._location is None:
            return self._connection.server
        entries = (*self._servers.entries, *self._servers.operator.entries)
        here = (entry.name for entry in entries if not entry.team_id and entry.location == self._location)
        return next(here, self._location.origin)

    def _may_reach_entry(self, entry: ServerEntry) -> bool:
        if self._location is None or entry.location is None:
            return False
        # Only the operator can say that a URL beside a listed one is another server.
        is_another = self._location in self._servers.operator.locations
        return self._location == entry.location or (not is_another and self._location.is_beside(entry.location))

    @property
    def _is_from_team(self) -> bool:
        return self._connection.server_id is not None and self._connection.server_id not in self._servers.operator.by_id

    @cached_property
    def _location(self) -> Location | None:
        url = url_of(self._sealer, self._connection)
        return location_of(url) if url else None


class ListedServers:
    """Loads lists from the database, so a change holds in every process at once. One statement, if none changed."""

    def __init__(self, services: CoreServices) -> None:
        self._db, self._sealer = services.db, services.sealer
        self.in_file = ServerList.of_file(services.config)
        self._operator: tuple[str | None, OperatorServers] = (None, self.in_file.operator)
        self.recently_tried: TTLCache[str, asyncio.Task[None]] = TTLCache(10_000, ttl=30)
        """By name, the first reading of a document for the file's REST APIs."""
        self._by_revision: WeakValueDictionary[str, ServerEntry] = WeakValueDictionary()

    async def for_team(self, team_id: str | None) -> ServerList:
        """With None, for a user who is in no team."""
        return await self._db.read(partial(self.read, team_id))

    async def for_operator(self) -> ServerList:
        return await self._db.read(self.read_for_operator)

    def read(self, team_id: str | None, session: Session) -> ServerList:
        rows = precompiled.execute(session, _OF_TEAM, {"team_id": team_id})
        version, team = rows[0][:2]
        own = self.entries(session, [row[2:] for row in rows if row[2]])
        return ServerList(self._operator_servers(session, version), team_id, team, tuple(own))

    def read_for_operator(self, session: Session) -> ServerList:
        return ServerList(self.read(None, session).operator, sees_all=True)

    async def even_if_withdrawn(self, revocation: Revocation, url: str | None) -> ServerEntry | None:
        """A grant is revoked with the client that it was issued to, whoever may use the server now."""
        if revocation.server_id is None:
            return (await self.for_operator()).entry_of(revocation, url)
        if row := await self._db.get(StoredServer, revocation.server_id):
            return ServerEntry.of(self._sealer, row)
        if (deleted := await self._db.get(DeletedServer, revocation.server_id)) is None:
            return None
        settings = ListedServer.model_validate_json(self._sealer.get(deleted, "settings"))
        return ServerEntry(revocation.server, settings, revision=deleted.id, id=deleted.id)

    def _operator_servers(self, session: Session, version: str) -> OperatorServers:
        """The deployment's access version changes with any of them."""
        known_version, operator = self._operator
        if version != known_version:
            stored = self.entries(session, precompiled.execute(session, _OF_OPERATOR, {}))
            if (entries := [*self._with_declarations(session), *stored]) != operator.entries:
                operator = OperatorServers(entries)
            self._operator = version, operator
        return operator

    def _with_declarations(self, session: Session) -> Sequence[ServerEntry]:
        """The file's entries. A declaration never changes, so each is loaded once."""
        entries = [
            entry.with_declared(Declared.model_validate(row.declared))
            if entry.is_unread and (row := session.get(ApiDeclaration, entry.declaration_id))
            else entry
            for entry in self.in_file.entries
        ]
        if entries != self.in_file.entries:
            self.in_file = ServerList(OperatorServers(entries), sees_all=True)
        return entries

    def entries(self, session: Session, revisions: Iterable[Sequence[str]]) -> list[ServerEntry]:
        """From ids and revisions, oldest first. Only the rows that are not in memory are read and unsealed."""
        found = {id: self._by_revision.get(revision) for id, revision in revisions}
        missing = [id for id, entry in found.items() if entry is None]
        for row in session.scalars(select(StoredServer).where(col(StoredServer.id).in_(missing))) if missing else ():
            try:
                found[row.id] = self._by_revision[row.revision] = ServerEntry.of(self._sealer, row)
            except Unavailable as error:
                if error.code != "secret_damaged":
                    raise
                # It counts as deleted, so that the other servers still work.
                log.error("listed server left out", server_id=row.id, code=error.code)
        return [entry for _, entry in sorted(found.items()) if entry]
