"""What the operator's file says of a tool."""

from collections.abc import Iterable

from app.catalog.service import ToolInfo
from app.connections.addresses import origin_of, read_url, servers_beside, servers_matching
from app.connections.models import Connection
from app.core.config.policy import ToolOptions
from app.core.errors import Invalid, SetupError
from app.core.runtime import Runtime
from app.policy.patterns import matches


def is_read_only(rt: Runtime, connection: Connection, tool: ToolInfo) -> bool:
    if tool.method != "tools/call":
        return True  # By the protocol, rather than by the server's word.
    is_hinted = tool.annotations.get("readOnlyHint") is True and not tool.changed
    distrusted = rt.shared(Options).distrusted
    return is_hinted and not (distrusted and distrusted & (_names(rt, connection) | servers_beside(rt, connection)))


def may_repeat(rt: Runtime, connection: Connection, tool: ToolInfo) -> bool:
    marked = next((each.retryable for each in _for(rt, connection, tool) if each.retryable is not None), None)
    return is_read_only(rt, connection, tool) if marked is None else marked and not tool.changed


def timeout_for(rt: Runtime, connection: Connection, tool: ToolInfo) -> float:
    chosen = (each.timeout_seconds for each in _for(rt, connection, tool) if each.timeout_seconds)
    return next(chosen, rt.settings.call_timeout_seconds)


def server_name(rt: Runtime, given: str) -> str:
    """The one spelling of a server: `*`, `deputize` for the built-in tools, a listed name, or an origin."""
    if given in ("*", "deputize") or given in rt.config.servers:
        return given
    if "*" in given or "://" not in given:
        listed = ", ".join(f"`{name}`" for name in rt.config.servers)
        raise Invalid(
            "unknown_server",
            f"`{given[:100]}` names no server. Give a URL such as https://mcp.example.com, or `*` alone"
            + (f", or a listed server: {listed}." if listed else "."),
        )
    return origin_of(read_url(given))


class Options:
    """Made at start, so that a misspelt server stops the start rather than leave a gate open."""

    def __init__(self, rt: Runtime) -> None:
        config = rt.config.policy
        try:
            self.distrusted = {server_name(rt, server) for server in config.distrust_read_only}
            self.tools = [(server_name(rt, each.server), each) for each in config.tools]
        except Invalid as error:
            raise SetupError(f"DEPUTIZE_CONFIG: in [policy], {error.detail}") from None


def _for(rt: Runtime, connection: Connection, tool: ToolInfo) -> Iterable[ToolOptions]:
    named = [(server, each) for server, each in rt.shared(Options).tools if matches(each.tool, tool.name)]
    servers = _names(rt, connection) if named else set()
    return (each for server, each in named if server in servers)


def _names(rt: Runtime, connection: Connection) -> set[str]:
    return {"*", *servers_matching(rt, connection)}
