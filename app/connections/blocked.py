"""Narrows a search for blocked connections in SQL, so that it need not load every connection."""

from sqlalchemy import ColumnElement, String, and_, exists, false, func, or_, type_coerce
from sqlmodel import col

from app.connections.listed_servers import OperatorServers, ServerEntry
from app.connections.models import Connection, StoredServer
from app.core.settings import Settings
from app.upstream.messages import REST_DIALECT

_IS_MCP = col(Connection.dialect).is_distinct_from(REST_DIALECT)
_HAS_SERVER = exists().where(col(StoredServer.id) == Connection.server_id)
_FROM_TEAMS_OWN = _HAS_SERVER.where(col(StoredServer.team_id) == Connection.team_id)
_FROM_OPERATORS = _HAS_SERVER.where(
    col(StoredServer.team_id).is_(None),
    col(StoredServer.team_ids).is_(None) | type_coerce(StoredServer.team_ids, String).contains(Connection.team_id),
)
_FROM_URL = col(Connection.server_id).is_(None) & col(Connection.server).contains("://")


def may_be_blocked(settings: Settings, operator: OperatorServers) -> ColumnElement[bool]:
    """Leaves out the connections that are plainly allowed. `credentials.why_blocked` decides the rest."""
    allowed = [_FROM_OPERATORS, *(_is_from_file(entry) for entry in operator.entries if entry.id is None)]
    if not settings.listed_servers_only:
        closed = {entry.location.origin for entry in operator.entries if entry.location and _is_for_some_teams(entry)}
        allowed.append(_IS_MCP & _FROM_URL & col(Connection.server).not_in(closed))
        if not closed:
            allowed.append(_IS_MCP & _FROM_TEAMS_OWN)
    return ~func.coalesce(or_(*allowed), false())


def _is_from_file(entry: ServerEntry) -> ColumnElement[bool]:
    listed = entry.settings
    return and_(
        col(Connection.server_id).is_(None),
        col(Connection.server) == entry.name,
        col(Connection.url) == listed.url,
        *([] if listed.teams is None else [col(Connection.team).in_(listed.teams)]),
        *([] if listed.openapi else [_IS_MCP]),
    )


def _is_for_some_teams(entry: ServerEntry) -> bool:
    """Only a server that takes no credentials is also closed to those who type its URL."""
    return entry.settings.is_open and (entry.team_ids is not None or entry.settings.teams is not None)
