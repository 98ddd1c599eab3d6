"""What the entries of `connections`, `allow_tools`, `deny_tools` and `tool_options` mean.

A user's entries name connections, as those were named when the entry was written. An admin's name servers,
and in a team's agent also the team's connections. Anyone's may name a server of the same run's `servers`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from sqlmodel import Session, select

from app.connections import credentials, names
from app.connections.addresses import origin_of, read_url, url_of
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ServerEntry, ServerList, ServerMatch
from app.connections.models import Connection
from app.connections.names import ERASED_NAME, HeldName, NameHistory
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Invalid, Unavailable
from app.policy.patterns import (
    BUILT_IN,
    NameMatcher,
    connection_part,
    depends_on_names,
    matches,
    matches_qualified,
    saved_for,
)
from app.runs.models import Agent
from app.runs.schemas import Ancestor, ListField, ListNames, Plan, ServerRef, ToolOptions

FIELDS: tuple[ListField, ...] = get_args(ListField)

_PERMISSIONS = ("connections", "allow_tools")
_NAMES_A_SERVER = -1
"""In place of an entry's version: it was written while its agent was shared."""
_SERVER_IDS = "{}.server_ids"
"""Where `Agent.names_versions` keeps the stored servers that a shared agent's permissions were saved for."""
_CONNECTION_IDS = "{}.connection_ids"
"""Where it keeps the team's connections that a team's agent names."""
_URL = re.compile(r"(?i)(https?|wss?)://")


@dataclass(frozen=True)
class _ListEntry:
    """A list entry that applies to a connection, and the connection name to match its pattern against."""

    written: str
    pattern: str
    name: str

    def covers(self, tool: str) -> bool:
        return matches_qualified(self.pattern, f"{self.name}.{tool}")


class ToolLists:
    """A run's lists, and those of the runs above it, as they apply to one connection."""

    def __init__(
        self, services: CoreServices, servers: ServerList, history: NameHistory, plan: Plan, connection: Connection
    ) -> None:
        self._servers, self._history, self._plan, self.connection = servers, history, plan, connection
        self._services, self._server = services, ServerMatch(services.sealer, servers, connection)
        self._matcher = NameMatcher(services, history, connection)
        self._limits: list[Plan | Ancestor] = [plan, *plan.ancestors]

    @cached_property
    def named_by(self) -> set[str]:
        """The entries of the run's own `connections` that mean this one."""
        return {entry.written for entry in self._entries(self._plan, "connections")}

    @cached_property
    def why_blocked(self) -> str | None:
        refusal = credentials.why_blocked(self._services, self._servers, self.connection)
        return refusal.detail if refusal else None

    @cached_property
    def server(self) -> ServerRef | None:
        """The listed server that the connection is to. None, at no cost, in a run with no `servers`."""
        if not any(each.server_refs for each in self._limits) or self.connection.id == BUILT_IN or self.why_blocked:
            return None
        try:
            url = url_of(self._services.sealer, self.connection)
        except Unavailable:
            url = None
        # The user may have typed its URL before it was listed.
        entry = self._servers.entry_of(self.connection, url) or (self._servers.at(url) if url else None)
        return ServerRef(name=entry.name, id=entry.id) if entry else None

    @property
    def is_needed(self) -> bool:
        return self.server in self._plan.server_refs

    @property
    def is_used(self) -> bool:
        return all(
            each.connections is None or self.server in each.server_refs or self._entries(each, "connections")
            for each in self._limits
        )

    def is_listed(self, tool: str) -> bool:
        """A built-in tool is there because a field asked for it, so it needs no place on the allow list."""
        if any(entry.covers(tool) for entry in self._denied):
            return False
        return self.connection.id == BUILT_IN or all(any(each.covers(tool) for each in one) for one in self._allowed)

    def options(self, tool: str) -> tuple[ToolOptions, ...]:
        return tuple(self._plan.tool_options[entry.written] for entry in self._options if entry.covers(tool))

    def is_missed_by_name(self) -> bool:
        """Whether `allow_tools` has this connection's name, but was written for another connection."""
        applying = {entry.written for entry in self._entries(self._plan, "allow_tools")}
        named = [each for each in self._plan.allow_tools or () if connection_part(each) == self.connection.name]
        return not applying.issuperset(named)

    @cached_property
    def _denied(self) -> list[_ListEntry]:
        return [entry for each in self._limits for entry in self._entries(each, "deny_tools")]

    @cached_property
    def _allowed(self) -> list[list[_ListEntry]]:
        return [self._entries(each, "allow_tools") for each in self._limits if each.allow_tools is not None]

    @cached_property
    def _options(self) -> list[_ListEntry]:
        return self._entries(self._plan, "tool_options")

    def _entries(self, source: Plan | Ancestor, field: ListField) -> list[_ListEntry]:
        meaning = source.list_names.get(field) or ListNames()
        written = getattr(source, field) or ()
        entries = [entry for each in written for entry in self._resolve(field, each, meaning)]
        if field != "connections" and self.server and self.server in source.server_refs:
            # The list's author cannot know what the user will call the connection.
            name = self.server.name
            naming = (each for each in written if depends_on_names(each) and matches(connection_part(each), name))
            entries += [_ListEntry(each, each, name) for each in naming]
        return entries

    def _resolve(self, field: ListField, written: str, meaning: ListNames) -> Iterator[_ListEntry]:
        if _URL.match(written):
            origin, _, tool = written.partition("#")
            if self._server.is_named(origin):
                yield _ListEntry(written, f"*.{tool or '*'}", "*")
            return
        if field == "connections" and ("*" in written or "." in written):
            return
        pattern = _pattern(field, written)
        if self.connection.id == BUILT_IN or not depends_on_names(pattern):
            yield _ListEntry(written, pattern, self.connection.name)
            return
        part = connection_part(pattern)
        version = meaning.versions.get(written, meaning.version)
        if meaning.shared or version == _NAMES_A_SERVER:
            if meant_id := meaning.connection_ids.get(part):
                if meant_id == self.connection.id or (field not in _PERMISSIONS and part == self.connection.name):
                    yield _ListEntry(written, pattern, part)
                return
            version = max(version, 0)
            servers = self._denied_names(part) if field == "deny_tools" else self._listed_names(meaning)
            found = [server for server in ("*", *servers) if "://" not in server and matches(part, server)]
            yield from (_ListEntry(written, pattern, server) for server in found)
            # Any other name is from before shared lists named servers, and means the connections that had it then.
            if field in _PERMISSIONS and self._is_a_servers_name(part):
                return
        relations = {"deny_tools": ("took_name", "same_server"), "tool_options": ("took_name",)}.get(field, ())
        for match in self._matcher.matches(pattern, version, keeps_name=True):
            if match.relation == "saved_for" or match.relation in relations:
                yield _ListEntry(written, pattern, match.name)
        for first in self._history.by_connection.get(self.connection.id, [])[:1] if field in _PERMISSIONS else ():
            if matches(part, first.name) and self._is_meant(first, version, is_saved=written in meaning.versions):
                yield _ListEntry(written, pattern, first.name)

    def _is_meant(self, mine: HeldName, version: int, *, is_saved: bool) -> bool:
        """Whether a connection made after an entry was written is the one that the entry means.

        It is if it replaces that connection, under its name and to its server. An agent may also be saved first, and
        then means the first connection ever to have the name.
        """
        uses = self._history.by_name[mine.name]
        meant = next((held for held in uses if held.held_at_or_after(version)), None)
        if meant is None or not mine.is_first or mine.since <= version or version < self._history.complete_from:
            return False
        erased = self._history.by_name.get(ERASED_NAME, ()) if self.connection.shared else ()
        if any(held.held_at_or_after(version) for held in erased):
            return False  # It may have been written for an erased team's connection of this name.
        if not (meant.held_at(version) or (is_saved and meant is uses[0] and meant.is_first)):
            return False
        is_deleted = self._history.current_name(meant.connection_id) is None
        return meant is mine or (is_deleted and self._matcher.is_same_server(meant, any_key=False))

    def _listed_names(self, meaning: ListNames) -> set[str]:
        """The names that mean this connection's server. A team's own server has one only in that team's agents."""
        entries = (each for each in self._server.entries if each.team_id in (None, meaning.team_id))
        if meaning.server_ids is not None:
            entries = (each for each in entries if each.id is None or each.id in meaning.server_ids)
        names = {entry.name for entry in entries if self._servers.named(entry.name) is entry}
        return names | {self.connection.server} if self._server.is_named(self.connection.server) else names

    def _denied_names(self, part: str) -> set[str]:
        if "*" in part:
            return self._server.reachable_names()
        return {part} if self._server.may_reach(part) else set()

    def _is_a_servers_name(self, part: str) -> bool:
        return part in self._servers.operator.by_name or _matches_a_listed_server(self._servers.entries, part)


def with_origins(fields: Mapping[str, Any]) -> dict[str, Any]:
    """`fields`, with each URL in a tool list cut to its origin, since the rest may hold a key."""

    def cut(field: ListField, entry: str) -> str:
        if not _URL.match(entry):
            return entry
        url, mark, tool = entry.partition("#")
        return origin_of(read_url(url)) + ("" if field == "connections" else mark + tool)

    lists: dict[str, Any] = {}
    for field in FIELDS:
        if isinstance(entries := fields.get(field), Mapping):
            lists[field] = {cut(field, entry): options for entry, options in entries.items()}
        elif entries is not None:
            lists[field] = [cut(field, entry) for entry in entries]
    return {**fields, **lists}


def bind(
    services: ConnectionServices, tx: Transaction, agent: Agent, earlier: Mapping[str, Any], given: Collection[str]
) -> None:
    """Records what the entries of the `given` fields mean. `earlier` is the agent's fields before this change.

    An entry that stays keeps its meaning, unless it is a permission whose name has passed to another connection.
    """
    history = names.history(services.sealer, tx, agent.user_id) if agent.user_id else None
    versions = dict(agent.names_versions or {})
    for field in (each for each in FIELDS if each in given):
        entries, kept = agent.fields.get(field) or (), set(earlier.get(field) or ())
        if history is None:
            versions |= _bind_shared(services, tx, agent, field, entries, kept)
            continue
        before, versions[field] = versions.get(field, {}), {}
        for entry in entries:
            version = before.get(entry, 0)
            names_connection = field in _PERMISSIONS and version != _NAMES_A_SERVER
            is_stale = names_connection and _is_stale(history, _pattern(field, entry), version)
            if is_stale or entry not in kept:
                versions[field][entry] = history.version
            elif entry in before:
                versions[field][entry] = before[entry]
        if from_shared := [entry for entry, version in versions[field].items() if version == _NAMES_A_SERVER]:
            versions |= _bind_shared(services, tx, agent, field, from_shared, kept)
    agent.names_versions = versions


def _bind_shared(
    services: ConnectionServices,
    session: Session,
    agent: Agent,
    field: ListField,
    entries: Iterable[str],
    kept: set[str],
) -> dict[str, dict[str, Any]]:
    """The ids of the stored servers and team connections that the entries name, as `Agent.names_versions` has them."""
    listed, is_everyones = services.listed_servers, agent.user_id is None and agent.team_id is None
    servers = listed.read_for_operator(session) if is_everyones else listed.read(agent.team_id, session)
    of_team = dict(session.exec(select(Connection.name, Connection.id).filter_by(user_id=agent.team_id)).all())
    before = (agent.names_versions or {}).get(_CONNECTION_IDS.format(field), {})
    parts, connection_ids = set(), {}
    for entry in entries:
        parts.add(part := connection_part(_pattern(field, entry)))
        current = None if servers.named(part) else of_team.get(part)
        earlier = before.get(part) if entry in kept else None
        # A restriction stays with its connection through renames.
        if id := (current or earlier) if field in _PERMISSIONS else (earlier or current):
            connection_ids[part] = id
        elif entry not in kept:
            _require_server(servers, field, entry)
    ids: dict[str, dict[str, Any]] = {_CONNECTION_IDS.format(field): connection_ids}
    if field in _PERMISSIONS:
        meant = (each for each in servers.entries if any(matches(part, each.name) for part in parts))
        ids[_SERVER_IDS.format(field)] = {each.id: 0 for each in meant if each.id}
    return ids


def keep_naming_servers(agent: Agent) -> None:
    """For an agent that is being unshared. Read as connections' names, its denials could miss their server."""
    entries = {str(field): dict.fromkeys(agent.fields.get(field) or (), _NAMES_A_SERVER) for field in FIELDS}
    agent.names_versions = {**(agent.names_versions or {}), **entries}


def names_of(agent: Agent) -> dict[ListField, ListNames]:
    versions = agent.names_versions or {}
    return {
        field: ListNames(
            shared=agent.user_id is None,
            team_id=agent.team_id,
            versions=versions.get(field, {}),
            connection_ids=versions.get(_CONNECTION_IDS.format(field), {}),
            server_ids=list(versions[key]) if (key := _SERVER_IDS.format(field)) in versions else None,
        )
        for field in FIELDS
        if field in agent.fields
    }


def _is_stale(history: NameHistory, pattern: str, version: int) -> bool:
    then, now = ({held.connection_id for held in saved_for(history, pattern, at)} for at in (version, history.version))
    return not now <= then


def _pattern(field: str, entry: str) -> str:
    return f"{entry}.*" if field == "connections" else entry


def _matches_a_listed_server(entries: Iterable[ServerEntry], part: str) -> bool:
    return any(matches(part, entry.name) for entry in entries)


def _require_server(servers: ServerList, field: ListField, entry: str) -> None:
    part = connection_part(_pattern(field, entry))
    if field == "connections":
        is_known = servers.named(entry) is not None
    else:
        is_known = part in ("*", BUILT_IN) or _matches_a_listed_server(servers.entries, part)
    if is_known or _URL.match(entry):
        return
    example = "https://mcp.example.com" + ("" if field == "connections" else "#TOOL")
    listed, own = servers.some_names(), " or one of the team's connections" if servers.team_id else ""
    raise Invalid(
        "unknown_server",
        f"Users choose their own connection names, so a shared agent's `{field}` must name servers, and `{part}` is "
        f"not a listed server{own}. Write `{example}`" + (f", or use a listed name: {listed}." if listed else "."),
    )
