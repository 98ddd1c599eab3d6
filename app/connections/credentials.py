"""A connection's sealed credentials, the operator's list of servers, and how the two combine."""

from typing import Literal

from pydantic import BaseModel, Field

from app.connections import addresses
from app.connections.deps import ConnectionServices
from app.connections.models import Connection, Revocation
from app.connections.schemas import ServerPublic, VariablePublic
from app.core.config import AuthKind, Config, ListedServer, OAuthOptions
from app.core.deps import BaseServices
from app.core.errors import Forbidden, Invalid
from app.core.masking import is_masked, mask_url
from app.core.sealing import Sealer
from app.upstream.messages import StdioCommand, UpstreamTarget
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


def listed_entry(config: Config, server: str, credentials: ServerCredentials) -> ListedServer | None:
    """The connection's entry in the operator's list. An entry whose URL has changed no longer applies."""
    named = config.servers.get(server)
    if credentials.url is None:
        return named if named and named.command else None
    if named and addresses.is_endpoint_of(named, credentials.url):
        return named
    return config.servers.get(addresses.listed_at(config, credentials.url) or "")


def require_allowed(services: BaseServices, server: str, credentials: ServerCredentials) -> ListedServer | None:
    listed = listed_entry(services.config, server, credentials)
    if listed is None and (credentials.url is None or services.settings.listed_servers_only):
        raise Forbidden(
            "server_not_listed",
            "This server is not on the operator's list. Pick one from GET /v1/servers, or ask the operator to add it.",
        )
    return listed


def uses_operator_credentials(connection: Connection, credentials: ServerCredentials) -> bool:
    """Whether the credentials all come from the operator's list, so that the user cannot fix them."""
    return connection.auth_type in ("bearer", "headers", "client_credentials") and not (
        credentials.headers or credentials.client
    )


def oauth_options(config: Config, server: str, credentials: ServerCredentials) -> OAuthOptions:
    """A user's own client replaces the operator's, and with it whatever else in the entry may be secret."""
    listed = listed_entry(config, server, credentials) or OAuthOptions()
    fields = listed.model_dump(
        include=_NON_SECRET_OPTIONS | _ENDPOINTS if credentials.client else set(OAuthOptions.model_fields)
    )
    fields |= credentials.client
    if credentials.scopes is not None:
        fields["scopes"] = tuple(credentials.scopes)
    # Validating would expand `${NAME}` in the user's text.
    return OAuthOptions.model_construct(**fields)


def target_of(
    services: ConnectionServices,
    connection: Connection,
    credentials: ServerCredentials,
    grant: UpstreamGrant | None = None,
) -> UpstreamTarget:
    listed = require_allowed(services, connection.server, credentials)
    key = session_key(connection)
    if credentials.url is None:
        assert listed is not None
        command = _stdio_command(services, connection, listed, credentials)
        return UpstreamTarget(key, command, dialect=connection.dialect, user_id=connection.user_id)
    bearer = {"authorization": f"Bearer {grant.access_token}"} if grant and grant.access_token else {}
    layers = (credentials.headers, listed.headers if listed else {}, bearer)
    headers = {name.lower(): value for layer in layers for name, value in layer.items()}
    url = listed.url if listed and listed.url else credentials.url
    return UpstreamTarget(key, url, headers, connection.dialect, connection.user_id)


def _stdio_command(
    services: ConnectionServices, connection: Connection, listed: ListedServer, credentials: ServerCredentials
) -> StdioCommand:
    home = services.stdio_root / connection.id

    def expand(text: str) -> str:
        return text.replace("{home}", str(home))

    env = {name: value for name, value in credentials.variables.items() if name in listed.variables}
    env |= {name: expand(value) for name, value in listed.env.items()}
    return StdioCommand(
        tuple(map(expand, (*listed.command, *listed.args))), env, listed.cwd and expand(listed.cwd), home
    )


def session_key(connection: Connection) -> str:
    return f"{connection.id}/{connection.identity}"


def public_servers(config: Config) -> list[ServerPublic]:
    return [_public(name, listed) for name, listed in config.servers.items()]


def choose_server(services: BaseServices, url: str | None, server: str | None) -> tuple[str, ServerCredentials]:
    """The server's name for rules, and its address. Any spelling of a listed endpoint becomes the listed one."""
    if server is None:
        url = addresses.read_url(url or "")
        if is_masked(url):
            raise Invalid("invalid_url", "This URL is masked with ***. Give the real one, as its server issued it.")
        server = addresses.listed_at(services.config, url)
    if server is None:
        credentials = ServerCredentials(url=url)
        assert url is not None
        require_allowed(services, "", credentials)
        services.outbound.check_url(url)
        return addresses.server_name(services.config, url), credentials
    if (listed := services.config.servers.get(server)) is None:
        raise Invalid(
            "unknown_server", "No listed server has that name. Pick one from GET /v1/servers, or give a `url`."
        )
    return server, ServerCredentials(url=listed.url and addresses.read_url(listed.url))


def default_auth_kind(listed: ListedServer | None) -> AuthKind:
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


def _auth_required_of_users(listed: ListedServer) -> str:
    kind = default_auth_kind(listed)
    operators_own = kind == "client_credentials" or (kind in ("bearer", "headers") and listed.headers)
    return "variables" if listed.command else "none" if operators_own else kind


def _public(name: str, listed: ListedServer) -> ServerPublic:
    return ServerPublic(
        name=name,
        title=listed.title,
        description=listed.description,
        url=listed.url and mask_url(listed.url),
        transport="stdio" if listed.url is None else "websocket" if listed.url.lower().startswith("ws") else "http",
        auth=_auth_required_of_users(listed),
        scopes=None if listed.scopes is None else list(listed.scopes),
        variables=[VariablePublic(name=name, **variable.model_dump()) for name, variable in listed.variables.items()],
    )
