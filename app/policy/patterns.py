"""Patterns for tool names, and the connections that a stored CONNECTION.TOOL pattern means after renames.

Only `*` is special, and it stands for any run of characters.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from app.connections.addresses import is_same_server
from app.connections.models import Connection
from app.connections.names import HeldName, NameHistory
from app.core.deps import CoreServices

BUILT_IN = "deputize"
"""What patterns call the built-in tools. No connection can have this name."""

Relation = Literal["saved_for", "took_name", "same_server"]


def matches(pattern: str, name: str) -> bool:
    """`name` may itself be a pattern: the answer is then whether `pattern` matches all that it does."""
    first, *rest = pattern.split("*")
    if not rest:
        return pattern == name
    *middle, last = rest
    start, end = len(first), len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for piece in middle:
        if (found := name.find(piece, start, end)) < 0:
            return False
        start = found + len(piece)
    return True


def matches_qualified(pattern: str, name: str) -> bool:
    """As `matches`, for CONNECTION.TOOL. Both split at their first dot, so `*.delete` is not `files.trash.delete`."""
    if "." not in pattern:
        return matches(pattern, name)
    connections, _, tools = pattern.partition(".")
    connection, dot, tool = name.partition(".")
    return matches(connections, connection) and matches(tools, tool) if dot else pattern == "*.*"


def connection_part(pattern: str) -> str:
    """A pattern for the connection names that a CONNECTION.TOOL pattern can match."""
    if "." in pattern:
        return pattern.partition(".")[0]
    start, star, _ = pattern.partition("*")
    return start + star


@dataclass(frozen=True, slots=True)
class NameMatch:
    name: str
    """The connection name to match the pattern against."""
    relation: Relation
    """Only `saved_for`, the connection that the author meant, may gain a permission."""
    source: HeldName | None = None
    """For a pattern with one exact name: the use of that name that it was saved for."""


def depends_on_names(pattern: str) -> bool:
    return pattern != "*" and pattern.partition(".")[0] not in ("*", BUILT_IN)


def saved_for(history: NameHistory, pattern: str, version: int) -> list[HeldName]:
    """The names that the pattern matched when it was saved."""
    return [held for held in _ever_matching(history, pattern) if held.held_at(version)]


def has_lapsed(history: NameHistory, pattern: str, version: int) -> bool:
    """Whether a permission with this pattern can never apply again."""
    if matches(connection_part(pattern), "*") or matches(connection_part(pattern), BUILT_IN):
        return False
    return not any(history.current_name(held.connection_id) for held in saved_for(history, pattern, version))


def current_spelling(history: NameHistory, pattern: str, version: int, *, is_permission: bool) -> str:
    """The pattern with the name that its connection has now, or had last."""
    name, dot, tool = pattern.partition(".")
    if "*" in name or not dot:
        return pattern
    holders = saved_for(history, pattern, version) if is_permission else list(_holders(history, name, version))
    return f"{history.by_connection[holders[-1].connection_id][-1].name}.{tool}" if holders else pattern


class NameMatcher:
    """Matches stored patterns against one connection, given the renames since each was saved."""

    def __init__(self, services: CoreServices, history: NameHistory, connection: Connection) -> None:
        self._services, self._history, self._connection = services, history, connection
        self._same_server: dict[tuple[str, bool], bool] = {}

    def matches(self, pattern: str, version: int, *, keeps_name: bool) -> list[NameMatch]:
        """Each way in which the pattern reaches the connection, the closest first.

        An exact name moves with its connection's renames. With `keeps_name`, it also reaches all who take it later.
        """
        history, connection, part = self._history, self._connection, connection_part(pattern)
        if not depends_on_names(pattern):
            return [NameMatch(connection.name, "saved_for")]
        original = saved_for(history, pattern, version)
        source = original[0] if original and "*" not in part else None
        later = list(_holders(history, part, version))
        if "*" in part or keeps_name:
            later += [held for held in _ever_matching(history, pattern) if held.held_at_or_after(version)]

        # `*word*` may match in the tool's own name, on any connection.
        found = [NameMatch("*", "saved_for")] if matches(part, "*") else []
        found += [NameMatch(held.name, "saved_for", source) for held in original if held.connection_id == connection.id]
        found += [NameMatch(held.name, "took_name", source) for held in later if held.connection_id == connection.id]
        if version < history.complete_from and (source is None or keeps_name):
            found.append(NameMatch(part, "took_name"))  # Any connection may have had the name.
        found += [NameMatch(held.name, "same_server", source) for held in later if self.is_same_server(held)]
        return list(dict.fromkeys(found))

    def is_same_server(self, held: HeldName, *, any_key: bool = True) -> bool:
        if (key := (held.connection_id, any_key)) not in self._same_server:
            addresses, connection = self._history.addresses, self._connection
            theirs, ours = addresses[held.connection_id], addresses.get(connection.id, connection)
            self._same_server[key] = is_same_server(self._services, theirs, ours, any_key=any_key)
        return self._same_server[key]


def _ever_matching(history: NameHistory, pattern: str) -> list[HeldName]:
    part = connection_part(pattern)
    if "*" not in part:
        return history.by_name.get(part, [])
    return [held for name, uses in history.by_name.items() if matches(part, name) for held in uses]


def _holders(history: NameHistory, name: str, version: int) -> Iterator[HeldName]:
    """The connection that had the name or took it first. Once that is deleted, the next to take its last name."""
    while held := next((each for each in history.by_name.get(name, ()) if each.held_at_or_after(version)), None):
        yield held
        last = history.by_connection[held.connection_id][-1]
        if last.until is None:
            return
        name, version = last.name, last.until
