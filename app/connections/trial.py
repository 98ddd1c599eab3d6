"""Tries a server with what the user gave, and finds out what else it needs. It stores no connection."""

from contextlib import suppress
from dataclasses import dataclass, replace

from app.connections import addresses, flows, servers
from app.connections.access import Access, oauth_options, require_allowed, target_of
from app.connections.knocking import failure, knock
from app.connections.line import opening_seconds
from app.connections.models import Connection
from app.connections.schemas import Auth, AuthType, BearerAuth, HeadersAuth, OAuthAuth
from app.connections.sessions import pool
from app.core.config.servers import ListedServer
from app.core.errors import Invalid
from app.core.runtime import Runtime
from app.upstream.exchange import Challenged, NotSent, ServerInfo
from app.upstream.oauth import assertions, tokens
from app.upstream.oauth.challenge import Challenge
from app.upstream.oauth.discovery import Discovery
from app.upstream.oauth.errors import Refusal, Unusable
from app.upstream.oauth.values import ConsentRequest, Grant


@dataclass(frozen=True)
class Tried:
    auth_type: AuthType
    access: Access
    dialect: str | None = None
    grant: Grant | None = None
    consent: ConsentRequest | None = None
    """Set when the rest is up to the user."""


async def run(
    rt: Runtime, draft: Connection, url: str | None, auth: Auth | None, variables: dict[str, str] | None
) -> Tried:
    access = _access(url, auth)
    listed = require_allowed(rt, draft.server, access)
    if listed and listed.command:
        if auth is not None:
            raise Invalid("invalid_auth", "A stdio server takes `variables`, and no `auth`.")
        access.variables = servers.check_variables(listed, variables or {})
        return await _prove(rt, draft, Tried("variables", access))
    if variables:
        raise Invalid("unknown_variable", "Only a stdio server takes `variables`. Give credentials in `auth`.")
    if listed and auth:
        _keep_operators_credentials_in_bounds(listed, auth)
    match kind := auth.type if auth else servers.default_kind(listed):
        case "auto" | "oauth":
            return await _with_consent(rt, draft, access, insist=kind == "oauth")
        case "client_credentials":
            return await _as_client(rt, draft, access)
        case "bearer" | "headers" if not (access.headers or (listed and listed.headers)):
            raise Invalid("credentials_required", f"This server takes a key. Give it in `auth`, with the type {kind}.")
    return await _prove(rt, draft, Tried(kind, access))


def _keep_operators_credentials_in_bounds(listed: ListedServer, auth: Auth) -> None:
    """They may reach further than any user's, so a user cannot put them to another use than the listed one."""
    if isinstance(auth, OAuthAuth) and auth.type == "client_credentials" and not auth.client_id:
        if listed.auth != "client_credentials" or auth.scopes is not None:
            raise Invalid(
                "invalid_auth", "The operator's client serves only as listed. Leave `auth` out, or give your own."
            )
    elif isinstance(auth, HeadersAuth) and listed.headers and listed.auth != "headers":
        raise Invalid("invalid_auth", "The operator sets this server's headers. Leave `auth` out.")


def _access(url: str | None, auth: Auth | None) -> Access:
    match auth:
        case BearerAuth():
            return Access(url=url, headers={"authorization": f"Bearer {auth.token}"})
        case HeadersAuth():
            return Access(url=url, headers=auth.headers)
        case OAuthAuth():
            client = auth.model_dump(exclude={"type", "scopes"}, exclude_none=True)
            return Access(url=url, client=client, scopes=auth.scopes)
    return Access(url=url)


async def _prove(rt: Runtime, draft: Connection, tried: Tried) -> Tried:
    target = target_of(rt, draft, tried.access, tried.grant.access_token if tried.grant else None)
    opened = await pool(rt).open(target, timeout=opening_seconds(rt, draft))
    if isinstance(opened, NotSent):
        raise failure(opened)
    if isinstance(opened, Challenged):
        if tried.auth_type == "none":
            raise Invalid("credentials_required", "The server asks who is calling. Leave `auth` out, or give a key.")
        detail = f"The server turned the credentials away (HTTP {opened.status}). Check them, and what they allow."
        raise Invalid("credentials_rejected", detail)
    return replace(tried, dialect=opened.dialect)


async def _with_consent(rt: Runtime, draft: Connection, access: Access, *, insist: bool) -> Tried:
    assert access.url is not None
    options, target = oauth_options(rt, draft.server, access), target_of(rt, draft, access)
    if options.private_key:
        assertions.sign(options, "a check that the key is usable")
    opened = await pool(rt).open(target, timeout=opening_seconds(rt, draft))
    # Some gateways answer a stranger with a bare 403, so with OAuth asked for, the metadata decides.
    if isinstance(opened, NotSent) and not (insist and opened.code == "not_mcp"):
        raise failure(opened)
    challenge = Challenge.read(opened.www_authenticate) if isinstance(opened, Challenged) else None
    discovery = Discovery(rt.outbound, addresses.web_url(access.url), options, challenge)
    resource = None
    if isinstance(opened, ServerInfo) and not insist:
        # An anonymous handshake does not make a server open. Another's metadata on the same host says nothing, though.
        with suppress(Unusable):
            resource = await discovery.resource()
        if resource is None:
            return Tried("none", access, opened.dialect)
    else:
        resource = await discovery.resource()
    if isinstance(opened, NotSent) and resource is None and not options.issuer:
        raise failure(opened)
    await pool(rt).drop(target.key)
    if isinstance(opened, ServerInfo):
        discovery.challenge = await knock(rt, target, opening_seconds(rt, draft))
    try:
        consent = await flows.prepare(rt, access, options, discovery, resource)
    except Unusable as error:
        if isinstance(opened, ServerInfo):
            error.detail += ' For what the server offers to anyone, connect with `auth` {"type": "none"}.'
        raise
    return Tried("oauth", access, consent=consent)


async def _as_client(rt: Runtime, draft: Connection, access: Access) -> Tried:
    assert access.url is not None
    options = oauth_options(rt, draft.server, access)
    if not (options.client_secret or options.private_key):
        raise Invalid("invalid_auth", "client_credentials needs a client_id, and a client_secret or a private_key.")
    challenge = await knock(rt, target_of(rt, draft, access), opening_seconds(rt, draft), must_answer=True)
    discovery = Discovery(rt.outbound, addresses.web_url(access.url), options, challenge)
    found = await discovery.provider(await discovery.resource())
    # No person reviews the request, so it never reaches for all that the server lists.
    scopes = options.scopes if options.scopes is not None else challenge.scopes if challenge else ()
    try:
        grant = await tokens.for_client(rt.outbound, options, found, scopes)
    except Refusal as error:
        raise Invalid("credentials_rejected", f"{error.detail} Check the client's credentials and scopes.") from None
    return await _prove(rt, draft, Tried("client_credentials", access, grant=grant))
