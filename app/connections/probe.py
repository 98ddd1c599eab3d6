"""Probes a server with a user's credentials, and finds out what else it needs. It stores no connection."""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from app.connections import addresses, flows, rest_apis, revocations
from app.connections.client import MAY_WANT_TOKEN, auth_probe, connect_error, connect_timeout, send_probe
from app.connections.credentials import (
    ServerCredentials,
    allowed_entry,
    check_variables,
    default_auth_kind,
    oauth_options,
    target_of,
)
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ServerEntry
from app.connections.models import Connection
from app.connections.schemas import Auth, AuthType, BasicAuth, BearerAuth, HeadersAuth, OAuthAuth
from app.core.config import ListedServer
from app.core.deps import BaseServices
from app.core.errors import Invalid
from app.core.masking import hiding_url_keys
from app.upstream.messages import REST_DIALECT, Challenged, Lost, NotSent, Refused, ServerInfo
from app.upstream.oauth import tokens
from app.upstream.oauth.discovery import Discovery
from app.upstream.oauth.errors import OAuthSetupError, ProviderRefusal, UnusableToken
from app.upstream.oauth.tokens import sign_assertion
from app.upstream.oauth.values import Challenge, ConsentRequest, UpstreamGrant


@dataclass(frozen=True)
class ProbeResult:
    auth_type: AuthType
    entry: ServerEntry | None
    credentials: ServerCredentials
    dialect: str | None = None
    grant: UpstreamGrant | None = None
    consent: ConsentRequest | None = None
    """Set when the user has yet to give consent."""


async def run(
    services: ConnectionServices,
    draft: Connection,
    url: str | None,
    auth: Auth | None,
    variables: dict[str, str] | None,
) -> ProbeResult:
    with hiding_url_keys(url):
        return await _run(services, draft, url, auth, variables)


async def _run(
    services: ConnectionServices,
    draft: Connection,
    url: str | None,
    auth: Auth | None,
    variables: dict[str, str] | None,
) -> ProbeResult:
    entry = await allowed_entry(services, draft, url)
    listed = entry.settings if entry else None
    credentials = _credentials_from(listed, url, auth)
    if listed and listed.command:
        if auth is not None:
            raise Invalid("invalid_auth", "A stdio server takes `variables`, and no `auth`.")
        credentials.variables = check_variables(listed, variables or {})
        return await _verify(services, draft, ProbeResult("variables", entry, credentials))
    if variables:
        raise Invalid("unknown_variable", "Only a stdio server takes `variables`. Give credentials in `auth`.")
    if listed and auth:
        _check_use_of_operator_credentials(listed, auth)
    match kind := auth.type if auth else default_auth_kind(listed):
        case "auto" if listed and listed.openapi:
            kind = "none"
        case "oauth" if entry and entry.settings.openapi:
            return await _with_consent_to_api(services, entry, credentials)
        case "auto" | "oauth":
            return await _with_consent(services, draft, entry, credentials, force=kind == "oauth")
        case "client_credentials":
            return await _with_client_credentials(services, draft, entry, credentials)
        case "bearer" | "basic" | "headers" if not (
            credentials.headers or (listed and rest_apis.has_operator_credentials(listed))
        ):
            what = "a user name and a password. Give them" if kind == "basic" else "a key. Give it"
            detail = f"This server takes {what} in `auth`, with the type {kind}."
            raise Invalid("credentials_required", detail, auth_type=kind)
    return await _verify(services, draft, ProbeResult(kind, entry, credentials))


def _check_use_of_operator_credentials(listed: ListedServer, auth: Auth) -> None:
    """The operator's credentials may allow more than any user's, so they are used only as listed."""
    if isinstance(auth, OAuthAuth) and auth.type == "client_credentials" and not auth.client_id:
        if default_auth_kind(listed) != "client_credentials" or auth.scopes is not None:
            raise Invalid(
                "invalid_auth", "The operator's client serves only as listed. Leave `auth` out, or give your own."
            )
    elif isinstance(auth, HeadersAuth) and rest_apis.has_operator_credentials(listed) and listed.auth != "headers":
        raise Invalid("invalid_auth", "The operator sets this server's headers. Leave `auth` out.")


def _credentials_from(listed: ListedServer | None, url: str | None, auth: Auth | None) -> ServerCredentials:
    match auth:
        case BearerAuth() if listed and (key := rest_apis.key_for_token(listed)):
            return ServerCredentials(url=url, headers={key.name: auth.token})
        case BearerAuth():
            token = re.sub(r"(?i)^bearer\s+", "", auth.token)
            return ServerCredentials(url=url, headers={"authorization": f"Bearer {token}"})
        case BasicAuth():
            token = base64.b64encode(f"{auth.username}:{auth.password}".encode()).decode()
            return ServerCredentials(url=url, headers={"authorization": f"Basic {token}"})
        case HeadersAuth():
            return ServerCredentials(url=url, headers=auth.headers)
        case OAuthAuth():
            client = auth.model_dump(exclude={"type", "scopes"}, exclude_none=True)
            return ServerCredentials(url=url, client=client, scopes=auth.scopes)
    return ServerCredentials(url=url)


async def _verify(services: ConnectionServices, draft: Connection, probed: ProbeResult) -> ProbeResult:
    target = target_of(services, draft, probed.entry, probed.credentials, probed.grant)
    seconds = connect_timeout(services.settings, draft)
    opened = await services.pool.open(target, timeout=seconds)
    if isinstance(opened, ServerInfo) and target.api:
        match await send_probe(services, target, seconds):
            case Challenged() | NotSent() as failure:
                opened = failure
            case Refused(code, message):
                opened = NotSent("access_refused" if code == 403 else "unreachable", message)
            case Lost(reason=reason):
                opened = NotSent("unreachable", reason)
    if isinstance(opened, NotSent):
        if opened.code == "access_refused" and probed.auth_type != "none":
            raise Invalid("credentials_rejected", opened.reason)
        raise connect_error(opened)
    if isinstance(opened, Challenged):
        if probed.auth_type == "none":
            raise Invalid("credentials_required", "The server asks who is calling. Leave `auth` out, or give a key.")
        detail = f"The server turned the credentials away (HTTP {opened.status}). Check them, and what they allow."
        raise Invalid("credentials_rejected", detail)
    return replace(probed, dialect=opened.dialect)


async def _with_consent(
    services: ConnectionServices,
    draft: Connection,
    entry: ServerEntry | None,
    credentials: ServerCredentials,
    *,
    force: bool,
) -> ProbeResult:
    assert credentials.url is not None
    options, target = oauth_options(entry, credentials), target_of(services, draft, entry, credentials)
    if options.private_key:
        sign_assertion(options, "a check that the key is usable")
    opened = await services.pool.open(target, timeout=connect_timeout(services.settings, draft))
    if isinstance(opened, NotSent) and not metadata_decides(opened, is_oauth=force):
        raise connect_error(opened)
    challenge = Challenge.read(opened.www_authenticate) if isinstance(opened, Challenged) else None
    discovery = Discovery(services.outbound, addresses.web_url(credentials.url), options, challenge)
    resource = None
    if not (force or isinstance(opened, Challenged)):
        # An anonymous handshake does not prove that a server is open. Ignore other servers' metadata on its host.
        with suppress(OAuthSetupError):
            resource = await discovery.resource()
        if resource is None and isinstance(opened, ServerInfo):
            return ProbeResult("none", entry, credentials, opened.dialect)
    else:
        resource = await discovery.resource()
    if isinstance(opened, NotSent) and resource is None and not options.issuer:
        raise connect_error(opened)
    await services.pool.drop(target.key)
    if isinstance(opened, ServerInfo):
        discovery.challenge = await auth_probe(services, target, connect_timeout(services.settings, draft))
    try:
        consent = await flows.prepare(services, credentials, options, discovery, resource)
    except OAuthSetupError as error:
        if isinstance(opened, ServerInfo):
            error.detail += ' For what the server offers to anyone, connect with `auth` {"type": "none"}.'
        raise
    return ProbeResult("oauth", entry, credentials, consent=consent)


async def _with_consent_to_api(
    services: ConnectionServices, entry: ServerEntry, credentials: ServerCredentials
) -> ProbeResult:
    options = oauth_options(entry, credentials)
    if options.private_key:
        sign_assertion(options, "a check that the key is usable")
    discovery = await rest_apis.discovery_for(services.outbound, services.documents, entry, options)
    consent = await flows.prepare(services, credentials, options, discovery, await discovery.resource())
    return ProbeResult("oauth", entry, credentials, REST_DIALECT, consent=consent)


def metadata_decides(failure: NotSent, *, is_oauth: bool) -> bool:
    """Whether to look for OAuth metadata though no 401 came. A wrong URL gets `not_mcp`, and must not get consent."""
    return failure.code in MAY_WANT_TOKEN and (is_oauth or failure.code != "not_mcp")


async def _with_client_credentials(
    services: ConnectionServices, draft: Connection, entry: ServerEntry | None, credentials: ServerCredentials
) -> ProbeResult:
    assert credentials.url is not None
    options = oauth_options(entry, credentials)
    if not (options.client_secret or options.private_key):
        raise Invalid("invalid_auth", "client_credentials needs a client_id, and a client_secret or a private_key.")
    discovery: Discovery
    if entry and entry.settings.openapi:
        discovery = await rest_apis.discovery_for(
            services.outbound, services.documents, entry, options, with_consent=False
        )
        needed = discovery.scopes
    else:
        target = target_of(services, draft, entry, credentials)
        challenge = await auth_probe(services, target, connect_timeout(services.settings, draft), must_answer=True)
        discovery = Discovery(services.outbound, addresses.web_url(credentials.url), options, challenge)
        needed = challenge.scopes if challenge else ()
    found = await discovery.provider(await discovery.resource())
    # No person reviews the request, so it never reaches for all that the server lists.
    scopes = needed if options.scopes is None else options.scopes
    try:
        grant = await tokens.request_client_credentials(services.outbound, options, found, scopes)
    except ProviderRefusal as error:
        raise Invalid("credentials_rejected", f"{error.detail} Check the client's credentials and scopes.") from None
    except UnusableToken as error:
        await revocations.revoke_unstored(services, draft.server, options, error.grant)
        raise
    probed = ProbeResult("client_credentials", entry, credentials, grant=grant)
    try:
        return await _verify(services, draft, probed)
    except Exception:
        await discard(services, draft, probed)
        raise


async def discard(services: BaseServices, draft: Connection, probed: ProbeResult | None) -> None:
    """Revokes the token from a probe whose connection will not be stored."""
    if probed is not None and probed.grant is not None:
        options = oauth_options(probed.entry, probed.credentials)
        await revocations.revoke_unstored(services, draft.server, options, probed.grant)
