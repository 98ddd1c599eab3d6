"""Binds the names in a run's or an agent's `servers` to listed servers, and finds those servers again."""

from collections.abc import Iterable, Sequence

from sqlmodel import Session

from app.connections.credentials import require_allowed
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ChosenServer, ServerList
from app.core.errors import Forbidden, Invalid
from app.core.settings import Settings
from app.runs.models import Agent
from app.runs.schemas import ServerRef

_IDS = "servers.ids"
"""Where `Agent.names_versions` keeps the id that each name meant."""


def bind(servers: ServerList, names: Iterable[str]) -> list[ServerRef]:
    """A server for other teams is refused as one that does not exist."""
    refs = []
    for name in dict.fromkeys(names):
        if (entry := servers.named(name)) is None:
            raise Invalid("unknown_server", f"`{name}` in `servers` is not a listed server. GET /v1/servers has them.")
        refs.append(ServerRef(name=name, id=entry.id))
    return refs


def of_agent(agent: Agent) -> list[ServerRef]:
    return [ServerRef(name=name, id=id) for name, id in (agent.names_versions or {}).get(_IDS, {}).items()]


def save(services: ConnectionServices, session: Session, agent: Agent, kept: Sequence[ServerRef] | None = None) -> None:
    """Binds the agent's names anew. With `kept`, they mean what they did, which its users must be able to use."""
    listed, is_everyones = services.listed_servers, agent.user_id is None and agent.team_id is None
    servers = listed.read_for_operator(session) if is_everyones else listed.read(agent.team_id, session)
    refs = bind(servers, agent.fields.get("servers", ())) if kept is None else kept
    require_listed(servers, refs)
    agent.names_versions = {**(agent.names_versions or {}), _IDS: {ref.name: ref.id for ref in refs}}


def require_listed(servers: ServerList, refs: Iterable[ServerRef]) -> None:
    for ref in refs:
        if not any((entry.name, entry.id) == (ref.name, ref.id) for entry in servers.entries):
            raise Invalid(
                "unknown_server",
                f"The server that `{ref.name}` in the agent's `servers` was saved for was deleted, has another URL, "
                "or is not for this team. Save that list again, without it or to use a new server of that name.",
            )


def why_not_connectable(settings: Settings, servers: ServerList, ref: ServerRef) -> Forbidden | None:
    """Why connecting by the server's name would not give a connection to it."""
    entry = servers.named(ref.name)
    if entry is None or entry.id != ref.id:
        return Forbidden(
            "server_not_listed",
            f"This run needs the listed server `{ref.name}`, which was deleted or replaced, or is not for this team.",
        )
    if entry.is_unread:
        return None  # Connecting reads its document, which gives its URL.
    url = entry.settings.url
    try:
        require_allowed(settings, servers, ChosenServer(entry.name, entry.id, url), url)
    except Forbidden as refusal:
        return Forbidden(refusal.code, f"This run needs the server `{ref.name}`. {refusal.detail}")
    return None
