"""Starts an OAuth authorization, and checks where it returns to. `callbacks` finishes it."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from urllib.parse import SplitResult, unquote_plus, urlencode, urlsplit

from sqlalchemy import delete
from sqlmodel import col, select

from app.auth.principal import Principal
from app.connections import addresses, registrations, rest_apis, states, teams
from app.connections.addresses import is_loopback
from app.connections.client import auth_probe, connect_timeout
from app.connections.credentials import (
    ServerCredentials,
    allowed_entry,
    credentials_of,
    grant_of,
    oauth_options,
    target_of,
)
from app.connections.deps import ConnectionServices
from app.connections.models import Connection, Flow
from app.connections.schemas import Authorize
from app.core.config import OAuthOptions
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Invalid
from app.core.ids import new_id, now
from app.core.masking import hiding_url_keys
from app.core.sealing import Sealer
from app.core.settings import Settings
from app.upstream.oauth import consent, tokens
from app.upstream.oauth.discovery import Discovery, ProtectedResource
from app.upstream.oauth.errors import OAuthSetupError
from app.upstream.oauth.values import Challenge, ConsentRequest, DiscoveryResult, UpstreamGrant, same_issuer

LIFETIME = timedelta(minutes=15)

_TIME_TO_CONSENT = timedelta(minutes=5)
_OUTCOME_PARAMS = ("connection_id", "ticket", "error", "error_description")
# Browsers and Python disagree about the host of a URL that holds a backslash, a space or a user name.
_UNAMBIGUOUS_URL = re.compile(r"https?://[A-Za-z0-9._:\[\]-]+([/?#][^\s\\\x00-\x1f\x7f]*)?")


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def request_of(sealer: Sealer, flow: Flow) -> ConsentRequest:
    return ConsentRequest.model_validate_json(sealer.get(flow, "request"))


async def _flow_of(services: CoreServices, connection: Connection) -> Flow | None:
    return await services.db.first(select(Flow).where(Flow.connection_id == connection.id))


async def prepare(
    services: ConnectionServices,
    credentials: ServerCredentials,
    options: OAuthOptions,
    discovery: Discovery,
    resource: ProtectedResource | None,
    *,
    held: UpstreamGrant | None = None,
    more: Sequence[str] = (),
) -> ConsentRequest:
    found = await discovery.provider(resource)
    _require_clients_issuer(credentials, options, found)
    consent.require_code_flow(options, found.provider)
    if held is not None and same_issuer(held.provider.issuer, found.provider.issuer):
        more = [*(held.requested_scopes or held.scopes), *more]
    scopes = consent.choose_scopes(options, found, discovery.challenge, more)
    try:
        client = await registrations.client_for(services, options, found, scopes)
    except OAuthSetupError:
        if discovery.guessed:
            raise discovery.not_found("The server asks who is calling, but publishes no OAuth metadata.") from None
        raise
    if options.scopes is None:
        scopes = tuple(scope for scope in scopes if scope not in client.refused_scopes or scope in more)
    return await consent.build_request(registrations.application(services.settings), options, found, client, scopes)


def _require_clients_issuer(credentials: ServerCredentials, options: OAuthOptions, found: DiscoveryResult) -> None:
    issuer = found.provider.issuer
    if options.client_id and not options.issuer and credentials.issuer and not same_issuer(credentials.issuer, issuer):
        raise OAuthSetupError(
            "issuer_changed",
            f"The server now names {issuer} as its provider, but the OAuth client is for {credentials.issuer}. "
            "Give a client for the new provider, with its `issuer`.",
            setting="issuer",
        )


def begin(
    sealer: Sealer,
    tx: UserTransaction,
    connection: Connection,
    credentials: ServerCredentials,
    request: ConsentRequest,
    return_url: str | None,
    principal: Principal,
) -> None:
    """Stores a new flow in place of any earlier one, whose link stops working."""
    end(tx, connection)
    flow = Flow(
        id=new_id("flow"),
        user_id=connection.user_id,
        connection_id=connection.id,
        started_by=principal.owner.user_id if connection.shared and principal.owner else None,
        state_digest=digest(request.state),
        return_url=return_url,
        expires_at=now() + LIFETIME,
    )
    sealer.put(flow, "request", request.model_dump_json())
    tx.add(flow)
    if request.client.kind == "pre_registered":
        credentials = credentials.model_copy(update={"issuer": request.provider.issuer})
    sealer.put(connection, "access", credentials.model_dump_json())


def end(tx: UserTransaction, connection: Connection) -> None:
    tx.exec(delete(Flow).where(col(Flow.connection_id) == connection.id))


async def authorize(services: ConnectionServices, principal: Principal, id: str, body: Authorize) -> Connection:
    """Starts a new authorization. The current grant keeps working until it is completed."""
    before = await services.db.read(lambda session: teams.find_managed(session, principal, id))
    principal.require_may_act_for(before)
    if before.shared:
        principal.acting()  # Consent lands with a person.
    return_url = check_return_url(services.settings, body.return_url)
    states.require_enabled(before)
    credentials = credentials_of(services.sealer, before)
    if credentials.url is None or before.auth_type not in ("oauth", "none"):
        field = "auth" if credentials.url else "variables"
        raise Conflict("not_oauth", f"This connection has no consent page. PATCH it with new `{field}` instead.")
    entry = await allowed_entry(services, before, credentials.url)
    options, target = oauth_options(entry, credentials), target_of(services, before, entry, credentials)
    await _retire_forgotten_client(services, before, options)
    stored = Challenge.read(services.sealer.get(before, "challenge")) if before.challenge else None
    if entry and target.api:
        discovery: Discovery = await rest_apis.discovery_for(services.outbound, services.documents, entry, options)
    else:
        challenge = await auth_probe(services, target, connect_timeout(services.settings, before)) or stored
        discovery = Discovery(services.outbound, addresses.web_url(credentials.url), options, challenge)
    # If the provider has withdrawn one of the old scopes, asking for them again would fail for ever.
    held = None if (before.last_error or {}).get("code") == "invalid_scope" else grant_of(services.sealer, before)
    more = [*(before.wanted_scopes or ()), *(body.scopes or ())]
    with hiding_url_keys(credentials.url):
        request = await prepare(
            services, credentials, options, discovery, await discovery.resource(), held=held, more=more
        )

    def start(tx: UserTransaction) -> Connection:
        connection = teams.find_managed(tx, principal, id)
        states.require_enabled(connection)
        current = credentials_of(services.sealer, connection)
        if (current.client, current.headers) != (credentials.client, credentials.headers):
            raise Conflict("connection_changed", "The connection's `auth` was replaced meanwhile. Authorize again.")
        begin(services.sealer, tx, connection, current, request, return_url, principal)
        return connection

    return await services.db.write_for(before.user_id, start)


async def _retire_forgotten_client(services: CoreServices, connection: Connection, options: OAuthOptions) -> None:
    """A provider that has dropped our registration shows the user an error, and never calls back to tell us."""
    flow = await _flow_of(services, connection)
    if flow is not None and flow.stage == "open":
        request = request_of(services.sealer, flow)
        if request.client.kind == "dynamic" and await tokens.is_client_deleted(services.outbound, options, request):
            await services.db.write_for(connection.user_id, lambda tx: registrations.retire(tx, request.client))


async def consent_page(services: ConnectionServices, principal: Principal, connection: Connection) -> str | None:
    """The URL of the consent page, or None if the connection needs no consent."""
    flow = await _flow_of(services, connection)
    is_open = flow is not None and flow.stage == "open" and flow.expires_at > now()
    if flow is not None and connection.shared and not flow.is_for(principal.owner):
        is_open = False  # Another admin's link would not work for this one.
    if flow is not None and is_open and flow.expires_at > now() + _TIME_TO_CONSENT:
        request = request_of(services.sealer, flow)
        if set(connection.wanted_scopes or ()) <= set(request.scopes):
            return request.url
    if connection.status == "connected" and connection.wanted_scopes is None and not is_open:
        return None
    again = Authorize()
    if flow and is_open:
        again = Authorize(return_url=flow.return_url, scopes=list(request_of(services.sealer, flow).scopes))
    await authorize(services, principal, connection.id, again)
    flow = await _flow_of(services, connection)
    return request_of(services.sealer, flow).url if flow else None


def check_return_url(settings: Settings, url: str | None) -> str | None:
    """The browser carries a ticket to this URL after consent, so it must not be an open redirect."""
    if url is None:
        return None
    url = url.strip()
    with suppress(ValueError):
        parts = urlsplit(url)
        listed = _page(parts) in (_page(urlsplit(allowed)) for allowed in settings.return_urls)
        local = is_loopback(url) and is_loopback(settings.public_url)
        if _UNAMBIGUOUS_URL.fullmatch(url) and (listed or local or _is_under_public_url(settings, url)):
            return url
    raise Invalid(
        "return_url_not_allowed",
        "A flow may not return to that URL. Use one from DEPUTIZE_RETURN_URLS, or have the operator add it there.",
    )


def with_outcome(url: str, **outcome: str) -> str:
    parts = urlsplit(url)
    kept = [
        pair for pair in parts.query.split("&") if pair and unquote_plus(pair.partition("=")[0]) not in _OUTCOME_PARAMS
    ]
    return parts._replace(query="&".join([*kept, urlencode(outcome)])).geturl()


def _is_under_public_url(settings: Settings, url: str) -> bool:
    """Whether it is under PUBLIC_URL. If that has a path, the host may serve other applications too."""
    return url.startswith(f"{settings.public_url}/") and ".." not in unquote_plus(urlsplit(url).path)


def _page(parts: SplitResult) -> tuple[str, str | None, int | None, str]:
    return parts.scheme, parts.hostname, parts.port, parts.path or "/"
