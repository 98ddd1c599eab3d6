"""The tracker's ASGI application: the OAuth endpoints, with the MCP server mounted behind them."""

import hmac
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from authlib.common.security import is_secure_transport
from authlib.oauth2.rfc6749 import OAuth2Error
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from app.core.authlib_bridge import DocumentRequest, OAuth2Request
from app.demo.tracker import pages
from app.demo.tracker.database import TrackerDatabase
from app.demo.tracker.issues import IssueStore, create_mcp_server
from app.demo.tracker.oauth import ACCOUNT, CredentialStore, TrackerAuthorizationServer

_CSRF_COOKIE = "sample_tracker_csrf"
_MAX_BODY_BYTES = 64 * 1024


def create_tracker_app(base_url: str, data_dir: Path, *, token_seconds: int = 60) -> Starlette:
    """MCP is at `{base_url}/mcp`. Serve the application at the root of `base_url`, with its lifespan on."""
    base_url = base_url.rstrip("/")
    address = urlsplit(base_url)
    if not address.hostname or address.path or not is_secure_transport(base_url):
        raise ValueError(
            f"The sample tracker needs a loopback or HTTPS origin, such as http://127.0.0.1:8701, not {base_url!r}."
        )
    if token_seconds < 1:
        raise ValueError(f"token_seconds must be 1 or more, not {token_seconds}.")

    database = TrackerDatabase(data_dir / "tracker.db")
    issues = IssueStore(database)
    authorization = TrackerAuthorizationServer(base_url, CredentialStore(database), token_seconds)
    mcp = create_mcp_server(issues, authorization).streamable_http_app(
        stateless_http=True,
        transport_security=TransportSecuritySettings(allowed_hosts=[address.netloc], allowed_origins=[base_url]),
    )

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with database.opened():
            issues.seed()
            async with mcp.router.lifespan_context(mcp):
                yield

    host = f"[{address.hostname}]" if ":" in address.hostname else address.hostname
    return Starlette(
        routes=[*_oauth_routes(authorization), Mount("", mcp)],
        # The tracker has no sign-in, so DNS rebinding must not let another site reach the consent page.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[host])],
        lifespan=lifespan,
    )


async def _read_form(request: Request) -> QueryParams:
    return QueryParams(await request.body())


def _came_from_consent_page(request: Request, form: QueryParams, origin: str) -> bool:
    # Cookies ignore ports, so any other local server could set ours. The Origin header does include the port.
    if request.headers.get("origin", origin) != origin:
        return False
    expected = request.cookies.get(_CSRF_COOKIE, "")
    return bool(expected) and hmac.compare_digest(expected.encode(), form.get("csrf_token", "").encode())


def _oauth_routes(server: TrackerAuthorizationServer) -> list[Route]:
    def to_authlib(method: str, request: Request, parameters: QueryParams) -> OAuth2Request:
        return OAuth2Request(method, server.issuer + request.url.path, request.headers, parameters)

    async def home(request: Request) -> Response:
        return pages.home(server.resource)

    async def metadata(request: Request) -> Response:
        return JSONResponse(server.metadata)

    async def authorize(request: Request) -> Response:
        """The consent form posts back to its own URL, so both methods validate the same query."""
        form = await _read_form(request) if request.method == "POST" else None
        if form is not None and not _came_from_consent_page(request, form, server.issuer):
            return pages.error(403, "This answer did not come from the consent page, or cookies are turned off.")
        oauth_request = to_authlib("GET", request, request.query_params)
        try:
            grant = server.get_consent_grant(oauth_request, end_user=ACCOUNT)
        except OAuth2Error as error:
            if error.redirect_uri:
                return server.handle_error_response(oauth_request, error)
            return pages.error(400, error.description or "The request is not valid.")
        if form is not None:
            user = ACCOUNT if form.get("decision") == "allow" else None
            with server.credentials.transaction():
                return server.create_authorization_response(oauth_request, grant_user=user, grant=grant)
        # Reusing the cookie keeps consent pages in other tabs valid.
        csrf_token = request.cookies.get(_CSRF_COOKIE) or secrets.token_urlsafe(32)
        page = pages.consent(
            grant.client.name, (oauth_request.scope or "").split(), grant.redirect_uri or "", csrf_token
        )
        page.set_cookie(_CSRF_COOKIE, csrf_token, path="/authorize", httponly=True, samesite="lax")
        return page

    async def token(request: Request) -> Response:
        oauth_request = to_authlib("POST", request, await _read_form(request))
        with server.credentials.transaction():
            return server.create_token_response(oauth_request)

    async def revoke(request: Request) -> Response:
        oauth_request = to_authlib("POST", request, await _read_form(request))
        with server.credentials.transaction():
            return server.create_endpoint_response("revocation", oauth_request)

    async def register(request: Request) -> Response:
        try:
            document = json.loads(await request.body())
            # Rejects a lone surrogate, which JSON can escape but no page or reply could encode.
            json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError):
            return JSONResponse({"error": "invalid_client_metadata", "error_description": "Send valid JSON."}, 400)
        oauth_request = DocumentRequest(server.issuer + request.url.path, request.headers, document)
        with server.credentials.transaction():
            return server.create_endpoint_response("client_registration", oauth_request)

    return [
        Route("/", home),
        Route("/.well-known/oauth-authorization-server", metadata),
        Route("/authorize", authorize, methods=["GET", "POST"], max_body_size=_MAX_BODY_BYTES),
        Route("/token", token, methods=["POST"], max_body_size=_MAX_BODY_BYTES),
        Route("/revoke", revoke, methods=["POST"], max_body_size=_MAX_BODY_BYTES),
        Route("/register", register, methods=["POST"], max_body_size=_MAX_BODY_BYTES),
    ]
