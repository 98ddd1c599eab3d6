"""What a user gave us to reach a server with, and how it combines with the operator's list."""

from typing import Literal

from pydantic import BaseModel, Field

from app.connections import addresses
from app.connections.models import Connection, Revocation
from app.core.config.servers import ListedServer, OAuthOptions
from app.core.errors import Forbidden
from app.core.runtime import Runtime
from app.upstream.exchange import Process, Target

_SAFE_TO_LEND = {"scopes", "authorization_params", "resource", "send_resource", "assume_pkce", "accept_issuer"}
_ENDPOINTS = {"issuer", "authorization_endpoint", "token_endpoint", "revocation_endpoint"}


class Access(BaseModel):
    """Stored sealed."""

    format: Literal[1] = 1
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)
    variables: dict[str, str] = Field(default={}, repr=False)
    client: dict[str, str] = Field(default={}, repr=False)
    """The user's own OAuth client, by the names of `OAuthOptions`."""
    scopes: list[str] | None = None
    issuer: str | None = None
    """The one issuer that may see a pre-registered client's credentials."""


def access_of(rt: Runtime, row: Connection | Revocation) -> Access:
    return Access.model_validate_json(rt.sealer.get(row, "access"))


def listing_of(rt: Runtime, server: str, access: Access) -> ListedServer | None:
    """Today's entry for the connection. One that has moved to another URL no longer serves it."""
    named = rt.config.servers.get(server)
    if access.url is None:
        return named if named and named.command else None
    if named and addresses.is_endpoint_of(named, access.url):
        return named
    return rt.config.servers.get(addresses.listed_at(rt, access.url) or "")


def require_allowed(rt: Runtime, server: str, access: Access) -> ListedServer | None:
    listed = listing_of(rt, server, access)
    if listed is None and (access.url is None or rt.settings.listed_servers_only):
        raise Forbidden(
            "server_not_listed",
            "This server is not on the operator's list. Pick one from GET /v1/servers, or ask the operator to add it.",
        )
    return listed


def is_operators(connection: Connection, access: Access) -> bool:
    """Whether the credentials all come from the operator's list, so that the user cannot mend them."""
    return connection.auth_type in ("bearer", "headers", "client_credentials") and not (access.headers or access.client)


def oauth_options(rt: Runtime, server: str, access: Access) -> OAuthOptions:
    """A user's own client replaces the operator's, and with it whatever else in the entry may be secret."""
    listed = listing_of(rt, server, access) or OAuthOptions()
    fields = listed.model_dump(include=_SAFE_TO_LEND | _ENDPOINTS if access.client else set(OAuthOptions.model_fields))
    fields |= access.client
    if access.scopes is not None:
        fields["scopes"] = tuple(access.scopes)
    # Validating would expand `${NAME}` in the user's text.
    return OAuthOptions.model_construct(**fields)


def target_of(rt: Runtime, connection: Connection, access: Access, token: str | None = None) -> Target:
    listed = require_allowed(rt, connection.server, access)
    key = session_key(connection)
    if access.url is None:
        assert listed is not None
        filled = {name: value for name, value in access.variables.items() if name in listed.variables}
        process = Process((*listed.command, *listed.args), filled | listed.env, listed.cwd)
        return Target(key, process, dialect=connection.dialect)
    layers = (access.headers, listed.headers if listed else {}, {"authorization": f"Bearer {token}"} if token else {})
    headers = {name.lower(): value for layer in layers for name, value in layer.items()}
    return Target(key, listed.url if listed and listed.url else access.url, headers, connection.dialect)


def session_key(connection: Connection) -> str:
    return f"{connection.id}/{connection.identity}"
