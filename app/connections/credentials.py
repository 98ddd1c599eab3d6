"""A connection's sealed credentials, the operator's list of servers, and how the two combine."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from app.connections import addresses, rest_apis, stdio_folders
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ChosenServer, ServerEntry, ServerList
from app.connections.models import Connection, Revocation
from app.core.config import AuthKind, ListedServer, OAuthOptions
from app.core.deps import BaseServices, CoreServices
from app.core.errors import Forbidden, Invalid, Unavailable
from app.core.masking import is_masked
from app.core.sealing import Sealer
from app.core.settings import Settings
from app.upstream.messages import REST_DIALECT, StdioCommand, UpstreamTarget
from app.upstream.oauth.values import UpstreamGrant

_NON_SECRET_OPTIONS = {"scopes", "authorization_params", "resource", "send_resource", "assume_pkce", "accept_issuer"}
_ENDPOINTS = {"issuer", "authorization_endpoint", "token_endpoint", "revocation_endpoint"}


class ServerCredentials(BaseModel):
    """What a user gave us to reach a server. It is sealed as JSON in the `access` column, so its keys are fixed."""

    format: Literal[1] = 1
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)
    variables: dict[str, str] = Field(default={}, repr=False)
    client: dict[str, str] = Field(default={}, repr=False)
    """The user's own OAuth client, by the names of `OAuthOptions`."""
    scopes: list[str] | None = None
    issuer: str | None = None
    """The one issuer that may see a pre-registered client's credentials."""


def credentials_of(sealer: Sealer, row: Connection | Revocation) -> ServerCredentials:
    return ServerCredentials.model_validate_json(sealer.get(row, "access"))


def grant_of(sealer: Sealer, row: Connection | Revocation) -> UpstreamGrant | None:
    return UpstreamGrant.model_validate_json(sealer.get(row, "grant")) if row.grant else None


def require_allowed(
    settings: Settings, servers: ServerList, connection: Connection | ChosenServer, url: str | None
) -> ServerEntry | None:
    """The entry that serves the connection, if one does. Raises if its team may not use the server."""
    entry = servers.entry_of(connection, url)
    was_api = isinstance(connection, Connection) and connection.dialect == REST_DIALECT
    if (url is not None and servers.is_withdrawn(connection, url)) or (
        was_api and not (entry and entry.settings.openapi)
    ):
        raise Forbidden(
            "server_not_listed",
            f"The listed server `{connection.server}` was deleted, has another URL, or is no longer for this team. "
            "Delete this connection, and pick a server from GET /v1/servers.",
        )
    if entry is not None and entry.team_id is None:
        return entry
    # A team's own server is trusted no more than a URL that a user types.
    url = entry.settings.url if entry else url
    if url is None or servers.is_for_other_teams(url):
        raise _not_listed()
    require_on_operators_list(settings, servers, url)
    if entry and entry.settings.openapi:
        rest_apis.require_allowed_for_team(settings, servers, url)
    return entry


def why_blocked(services: CoreServices, servers: ServerList, connection: Connection) -> Forbidden | None:
    """Why no call may be sent on the connection, whatever its stored status."""
    try:
        require_allowed(services.settings, servers, connection, addresses.url_of(services.sealer, connection))
    except Forbidden as refusal:
        return refusal
    except Unavailable:
        pass  # Its URL cannot be unsealed, which a call reports.
    return None


def require_on_operators_list(settings: Settings, servers: ServerList, url: str) -> None:
    if settings.listed_servers_only and servers.at(url, operators_only=True) is None:
        raise _not_listed()


def _not_listed() -> Forbidden:
    return Forbidden(
        "server_not_listed",
        "This server is not on the operator's list. Pick one from GET /v1/servers, or ask the operator to add it.",
    )


async def allowed_entry(services: ConnectionServices, connection: Connection, url: str | None) -> ServerEntry | None:
    servers = await rest_apis.servers_for(services, connection.team_id, connection.server)
    return require_allowed(services.settings, servers, connection, url)


def uses_operator_credentials(connection: Connection, credentials: ServerCredentials) -> bool:
    """Whether the credentials all come from the operator's list, so that the user cannot fix them."""
    return connection.auth_type in ("bearer", "basic", "headers", "client_credentials") and not (
        credentials.headers or credentials.client
    )


async def current_oauth_options(
    services: ConnectionServices, connection: Connection, credentials: ServerCredentials
) -> OAuthOptions:
    servers = await services.listed_servers.for_team(connection.team_id)
    return oauth_options(servers.entry_of(connection, credentials.url), credentials)


def oauth_options(entry: ServerEntry | None, credentials: ServerCredentials) -> OAuthOptions:
    """A user's own client replaces the operator's, and with it whatever else in the entry may be secret."""
    listed = entry.settings if entry else OAuthOptions()
    fields = listed.model_dump(
        include=_NON_SECRET_OPTIONS | _ENDPOINTS if credentials.client else set(OAuthOptions.model_fields)
    )
    fields |= credentials.client
    if credentials.scopes is not None:
        fields["scopes"] = tuple(credentials.scopes)
    # Each part was validated, and a user's client may go with endpoints that were given for the operator's.
    return OAuthOptions.model_construct(**fields)


def target_of(
    services: ConnectionServices,
    connection: Connection,
    entry: ServerEntry | None,
    credentials: ServerCredentials,
    grant: UpstreamGrant | None = None,
    member_id: str | None = None,
) -> UpstreamTarget:
    """`entry` is what `require_allowed` returned.

    Each member of a team has a session, a process and a folder of their own. Listings and probes use the team's.
    """
    listed = entry.settings if entry else None
    key, user_id = session_key(connection, member_id), member_id or connection.user_id
    if credentials.url is None:
        assert listed is not None
        command = _stdio_command(stdio_folders.home_of(services, connection.id, member_id), listed, credentials)
        return UpstreamTarget(key, command, dialect=connection.dialect, user_id=user_id)
    bearer = {"authorization": f"Bearer {grant.access_token}"} if grant and grant.access_token else {}
    layers = (credentials.headers, listed.headers if listed else {}, bearer)
    headers = {name.lower(): value for layer in layers for name, value in layer.items()}
    url = listed.url if listed and listed.url else credentials.url
    api = None
    if entry and entry.settings.openapi:
        headers, api = rest_apis.place_credentials(entry, headers)
    return UpstreamTarget(key, url, headers, connection.dialect, user_id, entry.revision if entry else None, api)


def _stdio_command(home: Path, listed: ListedServer, credentials: ServerCredentials) -> StdioCommand:
    def expand(text: str) -> str:
        return text.replace("{home}", str(home))

    env = {name: value for name, value in credentials.variables.items() if name in listed.variables}
    env |= {name: expand(value) for name, value in listed.env.items()}
    return StdioCommand(
        tuple(map(expand, (*listed.command, *listed.args))), env, listed.cwd and expand(listed.cwd), home
    )


def session_key(connection: Connection, member_id: str | None = None) -> str:
    return f"{connection.id}/{connection.identity}" + (f"/{member_id}" if member_id else "")


def choose_server(services: BaseServices, servers: ServerList, url: str | None, server: str | None) -> ChosenServer:
    """The server that a user names. Any spelling of a listed endpoint becomes the listed one."""
    if server is not None:
        if (entry := servers.named(server)) is None:
            raise Invalid(
                "unknown_server", "No listed server has that name. Pick one from GET /v1/servers, or give a `url`."
            )
    else:
        url = addresses.read_url(url or "")
        if is_masked(url):
            raise Invalid("invalid_url", "This URL is masked with ***. Give the real one, as its server issued it.")
        if (entry := servers.at(url)) is None:
            chosen = ChosenServer(servers.name_of(url), None, url)
            require_allowed(services.settings, servers, chosen, url)
            services.outbound.check_url(url)
            return chosen
    return ChosenServer(entry.name, entry.id, entry.settings.url and addresses.read_url(entry.settings.url))


def default_auth_kind(listed: ListedServer | None) -> AuthKind:
    """How to authenticate when the user does not say."""
    if listed is None or listed.auth != "auto":
        return listed.auth if listed else "auto"
    if listed.openapi:
        return rest_apis.auth_kind(listed)
    return "oauth" if listed.client_id else "headers" if listed.headers else "auto"


def auth_required_of_users(listed: ListedServer) -> str:
    if listed.command:
        return "variables"
    kind = default_auth_kind(listed)
    if kind in ("bearer", "basic", "headers"):
        return "none" if rest_apis.has_operator_credentials(listed) else kind
    if kind == "client_credentials":
        return "none" if listed.client_id else kind
    # With no client of the operator's, a user may need to bring their own.
    return "auto" if kind == "oauth" and listed.auth == "auto" and not listed.client_id else kind


def check_variables(listed: ListedServer, given: dict[str, str]) -> dict[str, str]:
    if unknown := sorted(given.keys() - listed.variables.keys()):
        declared = ", ".join(listed.variables) or "none"
        raise Invalid("unknown_variable", f"This server does not declare {', '.join(unknown)}. It declares {declared}.")
    if missing := [name for name, variable in listed.variables.items() if variable.required and not given.get(name)]:
        raise Invalid("missing_variable", f"This server needs {', '.join(missing)}. Give each in `variables`.")
    return given
