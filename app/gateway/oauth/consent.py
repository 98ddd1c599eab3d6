"""The authorization endpoint. Its form posts back to its own URL, so both methods check the same query."""

import hmac
from urllib.parse import urlencode

from authlib.oauth2.rfc6749 import OAuth2Error
from sqlmodel import col, select
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from app.auth import cookies
from app.auth.principal import Principal
from app.auth.service import authenticate
from app.connections.models import Connection
from app.core.authlib_bridge import OAuth2Request
from app.core.db.session import Session
from app.core.errors import DeputizeError, Forbidden, Unauthenticated
from app.core.runtime import Runtime
from app.gateway.oauth import clients, pages
from app.gateway.oauth.server import AuthorizationServer, Consent


async def authorize(rt: Runtime, request: Request) -> Response:
    try:
        if (visitor := await _visitor(rt, request)) is None:
            back_here = urlencode({"next": f"{request.url.path}?{request.url.query}"})
            return RedirectResponse(f"{rt.settings.public_url}/sign-in?{back_here}", 303)
        visitor.require("tools")
        if clients.is_document_url(client_id := request.query_params.get("client_id", "")):
            await clients.look_up_document(rt, client_id)
        if request.method != "POST":
            return await rt.db.read(lambda session: _respond(rt, session, request, visitor, None))
        form = QueryParams(await request.body())
        _check_came_from_our_page(rt, request, form)
        return await rt.db.write(lambda tx: _respond(rt, tx, request, visitor, form), lock=visitor.acting().user_id)
    except DeputizeError as error:
        return pages.problem(400 if error.status == 422 else error.status, error.detail)


def _respond(rt: Runtime, session: Session, request: Request, visitor: Principal, form: QueryParams | None) -> Response:
    server, owner = AuthorizationServer(rt.settings.public_url, session), visitor.acting()
    asked = OAuth2Request("GET", server.issuer + request.url.path, request.headers, request.query_params)
    try:
        grant = server.get_consent_grant(asked, end_user=owner)
    except OAuth2Error as error:
        # A redirect would let anyone who registers a client send our users to a page of their choosing.
        return pages.problem(400, f"The client's request is not valid ({error.error}). {error.description or ''}")
    only = server.audience(asked).connection
    mine = session.exec(
        select(Connection).where(Connection.user_id == owner.user_id).order_by(col(Connection.name))
    ).all()
    offered = [each for each in mine if only in (None, each.name)]
    if only and not offered:
        return pages.problem(404, f"The client asks for the connection `{only}`, and you have none of that name.")
    if form is None:
        where = grant.redirect_uri or ""
        return pages.consent(grant.client, where, owner.user, offered, later=not only, proof=_proof(rt, request))
    chosen = [each.id for each in offered if each.id in form.getlist("connection")]
    consent = Consent(owner, chosen, "later" in form and not only) if form.get("decision") == "allow" else None
    return server.create_authorization_response(asked, grant_user=consent, grant=grant)


async def _visitor(rt: Runtime, request: Request) -> Principal | None:
    """Only a console session consents. A token in its cookie could otherwise make itself a longer life."""
    try:
        principal = await authenticate(rt, _session_secret(rt, request))
    except Unauthenticated:
        return None
    return principal.personal if principal.credential_kind == "session" else None


def _session_secret(rt: Runtime, request: Request) -> str:
    return request.cookies.get(cookies.name(rt.settings, cookies.SESSION), "")


def _proof(rt: Runtime, request: Request) -> str:
    """Only a page that was shown to this session, for this very request, holds it."""
    return hmac.digest(_session_secret(rt, request).encode(), request.scope["query_string"], "sha256").hex()


def _check_came_from_our_page(rt: Runtime, request: Request, form: QueryParams) -> None:
    is_proven = hmac.compare_digest(_proof(rt, request).encode(), form.get("proof", "").encode())
    if not is_proven or cookies.is_foreign(rt.settings, request.headers):
        raise Forbidden("cross_site_request", "This answer did not come from the consent page.")
