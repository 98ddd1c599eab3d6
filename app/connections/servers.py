"""The operator's list, as users see it and pick from it."""

from app.connections import addresses
from app.connections.access import Access, require_allowed
from app.connections.schemas import ServerPublic, VariablePublic
from app.core.config.servers import AuthKind, ListedServer
from app.core.errors import Invalid
from app.core.runtime import Runtime


def list_all(rt: Runtime) -> list[ServerPublic]:
    return [_public(name, listed) for name, listed in rt.config.servers.items()]


def choose(rt: Runtime, url: str | None, server: str | None) -> tuple[str, Access]:
    """The server's name for rules, and its address. Any spelling of a listed endpoint becomes the listed one."""
    if server is None:
        url = addresses.read_url(url or "")
        server = addresses.listed_at(rt, url)
    if server is None:
        access = Access(url=url)
        assert url is not None
        require_allowed(rt, "", access)
        rt.outbound.check_url(url)
        return addresses.server_name(rt, url), access
    if (listed := rt.config.servers.get(server)) is None:
        raise Invalid(
            "unknown_server", "No listed server has that name. Pick one from GET /v1/servers, or give a `url`."
        )
    return server, Access(url=listed.url and addresses.read_url(listed.url))


def default_kind(listed: ListedServer | None) -> AuthKind:
    """How to authenticate when the user does not say."""
    if listed is None or listed.auth != "auto":
        return listed.auth if listed else "auto"
    return "oauth" if listed.client_id else "headers" if listed.headers else "auto"


def check_variables(listed: ListedServer, given: dict[str, str]) -> dict[str, str]:
    if unknown := sorted(given.keys() - listed.variables.keys()):
        declared = ", ".join(listed.variables) or "none"
        raise Invalid("unknown_variable", f"This server does not declare {', '.join(unknown)}. It declares {declared}.")
    if missing := [name for name, variable in listed.variables.items() if variable.required and not given.get(name)]:
        raise Invalid("missing_variable", f"This server needs {', '.join(missing)}. Give each in `variables`.")
    return given


def _asked_of_users(listed: ListedServer) -> str:
    kind = default_kind(listed)
    operators_own = kind == "client_credentials" or (kind in ("bearer", "headers") and listed.headers)
    return "variables" if listed.command else "none" if operators_own else kind


def _public(name: str, listed: ListedServer) -> ServerPublic:
    return ServerPublic(
        name=name,
        title=listed.title,
        description=listed.description,
        url=listed.url and addresses.shown(listed.url),
        transport="stdio" if listed.url is None else "websocket" if listed.url.lower().startswith("ws") else "http",
        auth=_asked_of_users(listed),
        scopes=None if listed.scopes is None else list(listed.scopes),
        variables=[VariablePublic(name=name, **variable.model_dump()) for name, variable in listed.variables.items()],
    )
