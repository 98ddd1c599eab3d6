"""Starting an authorization. `callbacks` finishes it."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete
from sqlmodel import col, select

from app.auth.principal import Principal
from app.connections import addresses, registrations, return_urls, service
from app.connections.access import Access, access_of, oauth_options, target_of
from app.connections.knocking import knock
from app.connections.line import opening_seconds
from app.connections.models import Connection, Flow
from app.connections.renewal import grant_of
from app.connections.schemas import Authorize
from app.connections.views import request_of
from app.core.config.servers import OAuthOptions
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.upstream.oauth import consent, tokens
from app.upstream.oauth.challenge import Challenge
from app.upstream.oauth.discovery import Discovery, Resource
from app.upstream.oauth.errors import Unusable
from app.upstream.oauth.values import ConsentRequest, Discovered, Grant, same_issuer

LIFETIME = timedelta(minutes=15)

_TIME_TO_CONSENT = timedelta(minutes=5)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def of_connection(session: Session, connection_id: str) -> Flow | None:
    return session.exec(select(Flow).where(Flow.connection_id == connection_id)).first()


async def prepare(
    rt: Runtime,
    access: Access,
    options: OAuthOptions,
    discovery: Discovery,
    resource: Resource | None,
    *,
    held: Grant | None = None,
    more: Sequence[str] = (),
) -> ConsentRequest:
    found = await discovery.provider(resource)
    _require_clients_issuer(access, options, found)
    consent.require_code_flow(options, found.provider)
    if held is not None and same_issuer(held.provider.issuer, found.provider.issuer):
        more = [*(held.requested_scopes or held.scopes), *more]
    scopes = consent.choose_scopes(options, found, discovery.challenge, more)
    try:
        client = await registrations.client_for(rt, options, found, scopes)
    except Unusable:
        if discovery.guessed:
            raise discovery.not_found("The server asks who is calling, but publishes no OAuth metadata.") from None
        raise
    return await consent.request(registrations.application(rt.settings), options, found, client, scopes)


def _require_clients_issuer(access: Access, options: OAuthOptions, found: Discovered) -> None:
    issuer = found.provider.issuer
    if options.client_id and not options.issuer and access.issuer and not same_issuer(access.issuer, issuer):
        raise Unusable(
            "issuer_changed",
            f"The server now names {issuer} as its provider, but the OAuth client is for {access.issuer}. "
            "Give a client for the new provider, with its `issuer`.",
            setting="issuer",
        )


def begin(tx: Tx, connection: Connection, access: Access, request: ConsentRequest, return_url: str | None) -> None:
    """Takes the place of any earlier flow, whose link stops working."""
    end(tx, connection)
    flow = Flow(
        id=new_id("flow"),
        user_id=connection.user_id,
        connection_id=connection.id,
        state_digest=digest(request.state),
        return_url=return_url,
        expires_at=now() + LIFETIME,
    )
    tx.rt.sealer.put(flow, "request", request.model_dump_json())
    tx.add(flow)
    if request.client.kind == "pre_registered":
        access = access.model_copy(update={"issuer": request.provider.issuer})
    tx.rt.sealer.put(connection, "access", access.model_dump_json())


def end(tx: Tx, connection: Connection) -> None:
    tx.exec(delete(Flow).where(col(Flow.connection_id) == connection.id))


async def authorize(rt: Runtime, principal: Principal, id: str, body: Authorize) -> Connection:
    """The present grant keeps working until the new consent lands."""
    before = await service.get(rt, principal, id)
    return_url = return_urls.check(rt.settings, body.return_url)
    service.require_enabled(before)
    access = access_of(rt, before)
    if access.url is None or before.auth_type not in ("oauth", "none"):
        field = "auth" if access.url else "variables"
        raise Conflict("not_oauth", f"This connection has no consent page. PATCH it with new `{field}` instead.")
    options = oauth_options(rt, before.server, access)
    await _retire_forgotten_client(rt, before, options)
    stored = Challenge.read(rt.sealer.get(before, "challenge")) if before.challenge else None
    challenge = await knock(rt, target_of(rt, before, access), opening_seconds(rt, before)) or stored
    discovery = Discovery(rt.outbound, addresses.web_url(access.url), options, challenge)
    # If the provider has withdrawn one of the old scopes, asking for them again would fail for ever.
    held = None if (before.last_error or {}).get("code") == "invalid_scope" else grant_of(rt, before)
    more = [*(before.wanted_scopes or ()), *(body.scopes or ())]
    request = await prepare(rt, access, options, discovery, await discovery.resource(), held=held, more=more)

    def start(tx: Tx) -> Connection:
        connection = principal.find(tx, Connection, id)
        service.require_enabled(connection)
        current = access_of(rt, connection)
        if (current.client, current.headers) != (access.client, access.headers):
            raise Conflict("connection_changed", "The connection's `auth` was replaced meanwhile. Authorize again.")
        begin(tx, connection, current, request, return_url)
        return connection

    return await rt.db.write(start, lock=before.user_id)


async def _retire_forgotten_client(rt: Runtime, connection: Connection, options: OAuthOptions) -> None:
    """A provider that has dropped our registration shows the user an error, and never calls back to tell us."""
    flow = await rt.db.read(lambda session: of_connection(session, connection.id))
    if flow is not None and flow.stage == "open":
        request = request_of(rt, flow)
        if request.client.kind == "dynamic" and await tokens.is_forgotten(rt.outbound, options, request):
            await rt.db.write(lambda tx: registrations.retire(tx, request.client), lock=connection.user_id)


async def consent_page(rt: Runtime, principal: Principal, connection: Connection) -> str | None:
    """Where the owner should go now, or None if the connection wants nothing of them."""
    flow = await rt.db.read(lambda session: of_connection(session, connection.id))
    is_open = flow is not None and flow.stage == "open" and flow.expires_at > now()
    if flow is not None and is_open and flow.expires_at > now() + _TIME_TO_CONSENT:
        request = request_of(rt, flow)
        if set(connection.wanted_scopes or ()) <= set(request.scopes):
            return request.url
    if connection.status == "connected" and connection.wanted_scopes is None and not is_open:
        return None
    again = (
        Authorize(return_url=flow.return_url, scopes=list(request_of(rt, flow).scopes)) if flow and is_open else None
    )
    await authorize(rt, principal, connection.id, again or Authorize())
    flow = await rt.db.read(lambda session: of_connection(session, connection.id))
    return request_of(rt, flow).url if flow else None
