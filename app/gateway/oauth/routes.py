"""The authorization server's metadata, endpoints and consent page. All text from a client or user is escaped."""

import hmac
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from urllib.parse import urlsplit

from authlib.oauth2.rfc6749 import OAuth2Error
from authlib.oauth2.rfc6749.errors import InsecureTransportError
from sqlmodel import Session
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from app.auth import cookies, redirects
from app.auth.credentials import digest
from app.auth.principal import Principal
from app.connections.models import Connection
from app.connections.service import all_of
from app.core.authlib_bridge import DocumentRequest, OAuth2Request
from app.core.db.models import Owner
from app.core.deps import CoreServices
from app.core.errors import DeputizeError, Forbidden, Invalid, TooLarge, Unauthenticated
from app.core.pages import content_security_policy, document, paragraph
from app.core.requests import parse_json
from app.core.settings import Settings
from app.gateway.deps import GatewayServices
from app.gateway.models import GatewayGrant, GatewayToken
from app.gateway.oauth import clients, server
from app.gateway.oauth.clients import CLIENTS_LOCK, MAX_DOCUMENT_BYTES, SCOPE, AuthlibClient
from app.gateway.oauth.server import AuthorizationServer, ConsentChoice
from app.gateway.request import RESOURCE_METADATA, Endpoint, addressed_url

_SERVER_METADATA = "/.well-known/oauth-authorization-server"
_MAX_FORM_BYTES = 64 * 1024
_PAGE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    # Under no-referrer, browsers would send the form with a null Origin.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


PATHS = (RESOURCE_METADATA, _SERVER_METADATA, "/oauth/authorize", "/oauth/token", "/oauth/register", "/oauth/revoke")


def create_app(services: GatewayServices) -> ASGIApp:
    # None of these reads a cookie, so a client that runs in any page may call them.
    anyone = [Middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])]
    document = partial(Route, methods=["GET", "OPTIONS"], middleware=anyone)
    action = partial(Route, methods=["POST", "OPTIONS"], middleware=anyone, max_body_size=MAX_DOCUMENT_BYTES)
    routes = [
        document(RESOURCE_METADATA + "{path:path}", partial(_resource_metadata, services.settings)),
        document(_SERVER_METADATA + "{path:path}", partial(_server_metadata, services.settings)),
        action("/oauth/token", partial(_token, services)),
        action("/oauth/revoke", partial(_revoke, services)),
        action("/oauth/register", partial(_register, services)),
        Route(
            "/oauth/authorize", partial(_authorize, services), methods=["GET", "POST"], max_body_size=_MAX_FORM_BYTES
        ),
    ]
    handlers = {DeputizeError: _refuse, InsecureTransportError: _needs_https, ClientDisconnect: _client_left}
    return Starlette(routes=routes, exception_handlers=handlers)


async def _resource_metadata(settings: Settings, request: Request) -> Response:
    base = settings.public_url
    endpoint = Endpoint.at(request.path_params["path"].removeprefix(urlsplit(base).path) or "/mcp")
    described = {
        "resource": addressed_url(settings, request.headers) + endpoint.path,
        "resource_name": settings.app_name,
        "authorization_servers": [base],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    }
    return JSONResponse(described)


async def _server_metadata(settings: Settings, request: Request) -> Response:
    return JSONResponse(server.metadata(settings.public_url))


async def _token(services: CoreServices, request: Request) -> Response:
    return await _answer_form(services, request, lambda server, form: server.create_token_response(form))


async def _revoke(services: CoreServices, request: Request) -> Response:
    return await _answer_form(
        services, request, lambda server, form: server.create_endpoint_response("revocation", form)
    )


async def _register(services: GatewayServices, request: Request) -> Response:
    await services.rate_limiter.count(CLIENTS_LOCK)
    issuer = services.settings.public_url
    try:
        document = await parse_json(services.settings, await request.body(), None)
    except (Invalid, TooLarge) as error:
        return JSONResponse({"error": "invalid_client_metadata", "error_description": str(error)}, 400)
    oauth_request = DocumentRequest(issuer + request.url.path, request.headers, document)
    return await services.db.write(
        lambda tx: AuthorizationServer(services.settings, tx).create_endpoint_response(
            "client_registration", oauth_request
        ),
        lock=CLIENTS_LOCK,
    )


async def _answer_form(
    services: CoreServices, request: Request, answer: Callable[[AuthorizationServer, OAuth2Request], Response]
) -> Response:
    """Takes the lock of the token's user, so that two uses of one token cannot both be the first.

    A request with no known token can change nothing, and anyone may send it, so it costs no write.
    """
    form = await _parameters(services.settings, await request.body())
    presented = [form[name] for name in ("code", "refresh_token", "token") if name in form]
    tokens = [await services.db.get(GatewayToken, digest(secret)) for secret in presented]
    owners = sorted({token.user_id for token in tokens if token})
    oauth_request = OAuth2Request("POST", services.settings.public_url + request.url.path, request.headers, form)

    def respond(session: Session) -> Response:
        return answer(AuthorizationServer(services.settings, session), oauth_request)

    return await services.db.write(respond, lock=owners) if owners else await services.db.read(respond)


async def _parameters(settings: Settings, body: bytes) -> QueryParams:
    """The form. Some clients send it as a JSON object."""
    if not body.lstrip().startswith(b"{"):
        return QueryParams(body)
    given = await parse_json(settings, body, None)
    return QueryParams({name: value for name, value in given.items() if isinstance(value, str)})


async def _needs_https(request: Request, error: Exception) -> Response:
    why = "OAuth needs a DEPUTIZE_PUBLIC_URL that is HTTPS or loopback. Set one, or use a key."
    return JSONResponse({"error": "invalid_request", "error_description": why}, 400)


async def _client_left(request: Request, error: Exception) -> Response:
    return Response(status_code=400)


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, DeputizeError)
    code = "invalid_request" if error.status in (404, 413, 422) else "temporarily_unavailable"
    status = 400 if error.status == 422 else error.status
    return JSONResponse({"error": code, "error_description": error.detail}, status)


async def _authorize(services: GatewayServices, request: Request) -> Response:
    """The authorization endpoint. Its form posts back to its own URL, so both methods check the same query."""
    try:
        if (visitor := await _signed_in_user(services, request)) is None:
            return redirects.to_sign_in(services.settings, request)
        visitor.require("tools")
        await services.rate_limiter.count(visitor.acting().user_id)
        if clients.is_document_url(client_id := request.query_params.get("client_id", "")):
            await clients.look_up_document(services, client_id)
        if request.method != "POST":
            return await services.db.read(
                lambda session: _answer_authorization(services.settings, session, request, visitor, None)
            )
        form = QueryParams(await request.body())
        _check_csrf(services.settings, request, form)
        return await services.db.write_for(
            visitor.acting().user_id, lambda tx: _answer_authorization(services.settings, tx, request, visitor, form)
        )
    except DeputizeError as error:
        return _error_page(services.settings, 400 if error.status == 422 else error.status, error.detail)


def _answer_authorization(
    settings: Settings, session: Session, request: Request, visitor: Principal, form: QueryParams | None
) -> Response:
    server, owner = AuthorizationServer(settings, session), visitor.acting()
    oauth_request = OAuth2Request("GET", server.issuer + request.url.path, request.headers, request.query_params)
    try:
        grant = server.get_consent_grant(oauth_request, end_user=owner)
    except OAuth2Error as error:
        # A redirect would let anyone who registers a client send our users to a page of their choosing.
        return _error_page(
            settings, 400, f"The client's request is not valid ({error.error}). {error.description or ''}"
        )
    endpoint, redirect_uri = server.audience(oauth_request), grant.redirect_uri or ""
    only = endpoint.connection
    offered = [each for each in all_of(session, owner.user_id) if only in (None, each.name)]
    if only and not offered:
        return _error_page(
            settings, 404, f"The client asks for the connection `{only}`, and you have none of that name."
        )
    earlier = clients.earlier_grants(session, owner.user_id, grant.client, redirect_uri, server.issuer + endpoint.path)
    show_page = partial(
        _consent_page,
        settings,
        grant.client,
        redirect_uri,
        owner,
        offered,
        earlier,
        later=not only,
        proof=_csrf_token(settings, request),
    )
    if form is None:
        return show_page()
    chosen = [each.id for each in offered if each.id in form.getlist("connection")]
    later = "later" in form and not only
    is_allowed, replaces = form.get("decision") == "allow", "replace" in form
    if is_allowed and not (chosen or later):
        return show_page(was_empty=True, replaces=replaces)
    if is_allowed and replaces:
        for each in earlier:
            clients.end_grant(server.tx.lock_user(owner.user_id), each, visitor.actor, "replaced")
    choice = ConsentChoice(owner, chosen, later, visitor.key_team.id if visitor.key_team else None)
    consent = choice if is_allowed else None
    return server.create_authorization_response(oauth_request, grant_user=consent, grant=grant)


async def _signed_in_user(services: GatewayServices, request: Request) -> Principal | None:
    """Only a console session may consent. Otherwise a short-lived token in the cookie could get a lasting grant."""
    try:
        principal = await services.authenticator.authenticate(_session_secret(services.settings, request))
    except Unauthenticated:
        return None
    return principal.personal if principal.credential_kind == "session" else None


def _session_secret(settings: Settings, request: Request) -> str:
    return request.cookies.get(cookies.name(settings, cookies.SESSION), "")


def _csrf_token(settings: Settings, request: Request) -> str:
    """The CSRF token, which is bound to the console session and to the query."""
    return hmac.digest(_session_secret(settings, request).encode(), request.scope["query_string"], "sha256").hex()


def _check_csrf(settings: Settings, request: Request, form: QueryParams) -> None:
    is_proven = hmac.compare_digest(_csrf_token(settings, request).encode(), form.get("proof", "").encode())
    if not is_proven or cookies.is_cross_origin(settings, request.headers):
        raise Forbidden("cross_site_request", "This answer did not come from the consent page.")


def _error_page(settings: Settings, status: int, why: str) -> HTMLResponse:
    advice = "Nothing was shared. Go back to your MCP client, remove this server, and add it again."
    return _page(settings, "This sign-in cannot go on", paragraph(why) + paragraph(advice), status)


def _consent_page(
    settings: Settings,
    client: AuthlibClient,
    redirect_uri: str,
    owner: Owner,
    connections: Sequence[Connection],
    earlier: Sequence[GatewayGrant],
    *,
    later: bool,
    proof: str,
    was_empty: bool = False,
    replaces: bool = True,
) -> HTMLResponse:
    choices = [_choice("connection", each.id, each.name, each.server, checked=not was_empty) for each in connections]
    if later:
        hint = "And those that my team adds" if owner.team else ""
        choices.append(_choice("later", "yes", "Connections that I add later", hint, checked=not connections))
    named_by = f"That name comes from <strong>{escape(client.publisher)}</strong>." if client.publisher else ""
    problem = '<p role="alert"><strong>Tick what it may use, or choose Deny.</strong></p>' if was_empty else ""
    # Enter presses a form's first button. Outside a dialog, one with the method `dialog` does nothing.
    content = f"""
<p>It will call them as <strong>{escape(owner.user)}</strong>, under your rules. It cannot approve its own calls,
and it never sees your credentials. You can revoke it at any time.</p>
<form method="post"><input type="hidden" name="proof" value="{escape(proof)}">
<input type="submit" formmethod="dialog" hidden>
{problem}<fieldset><legend>It may use</legend>{"".join(choices)}</fieldset>
{_replacement(earlier, connections, checked=replaces) if earlier else ""}
<p>{named_by or "The client chose that name itself."}
Access goes to <strong>{escape(_destination(redirect_uri))}</strong>.
Allow it only if you have just added this server there.</p>
<footer><button name="decision" value="deny">Deny</button><button name="decision" value="allow">Allow</button></footer>
</form>"""
    return _page(settings, f"Let {client.name} use your tools?", content)


def _replacement(earlier: Sequence[GatewayGrant], connections: Sequence[Connection], *, checked: bool) -> str:
    """A choice, since the same client on another device cannot be told from this one."""
    usable = [each.name for each in connections if any(each.id in grant.connection_ids for grant in earlier)]
    if any(grant.later_connections for grant in earlier):
        usable.append("connections added later")
    label = "End its earlier access" if len(earlier) == 1 else f"End its {len(earlier)} earlier sign-ins"
    hint = f"That covers {', '.join(usable) or 'no connection'}. Untick this if you still use it on another device."
    box = _choice("replace", "yes", label, hint, checked=checked)
    return f"<fieldset><legend>You have allowed it before</legend>{box}</fieldset>"


def _choice(name: str, value: str, label: str, hint: str, *, checked: bool) -> str:
    box = f'<input type="checkbox" name="{name}" value="{escape(value)}"{" checked" if checked else ""}>'
    return f"<label>{box}<span>{escape(label)}<small>{escape(hint) if hint != label else ''}</small></span></label>"


def _destination(redirect_uri: str) -> str:
    parts = urlsplit(redirect_uri)
    if parts.scheme == "https":
        return parts.netloc
    return f"an application on this computer ({parts.netloc if parts.scheme == 'http' else parts.scheme + ':'})"


def _page(settings: Settings, title: str, content: str, status: int = 200) -> HTMLResponse:
    # No form-action: browsers apply it to the redirect back to the client too.
    headers = _PAGE_HEADERS | {"Content-Security-Policy": content_security_policy(settings)}
    return HTMLResponse(document(settings, title, content), status, headers)
