"""The authorization server's HTTP endpoints."""

import hmac
import json
import secrets

from authlib.oauth2.rfc6749 import OAuth2Error
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from app.core.authlib_bridge import DocumentRequest, OAuth2Request
from app.demo.tracker import pages
from app.demo.tracker.oauth import ACCOUNT, AuthorizationServer

CSRF_COOKIE = "sample_tracker_csrf"
MAX_BODY_BYTES = 64 * 1024


async def _read_form(request: Request) -> QueryParams:
    return QueryParams(await request.body())


def _came_from_consent_page(request: Request, form: QueryParams, origin: str) -> bool:
    # Cookies ignore ports, so any other local server could set ours. Origin tells those pages apart.
    if request.headers.get("origin", origin) != origin:
        return False
    expected = request.cookies.get(CSRF_COOKIE, "")
    return bool(expected) and hmac.compare_digest(expected.encode(), form.get("csrf_token", "").encode())


def oauth_routes(server: AuthorizationServer) -> list[Route]:
    def for_authlib(method: str, request: Request, parameters: QueryParams) -> OAuth2Request:
        return OAuth2Request(method, server.issuer + request.url.path, request.headers, parameters)

    async def home(request: Request) -> Response:
        return pages.home(server.resource)

    async def metadata(request: Request) -> Response:
        return JSONResponse(server.metadata)

    async def authorize(request: Request) -> Response:
        """The consent form posts back to its own URL, so both methods validate the same query."""
        form = await _read_form(request) if request.method == "POST" else None
        if form is not None and not _came_from_consent_page(request, form, server.issuer):
            return pages.problem(403, "This answer did not come from the consent page, or cookies are turned off.")
        asked = for_authlib("GET", request, request.query_params)
        try:
            grant = server.get_consent_grant(asked, end_user=ACCOUNT)
        except OAuth2Error as error:
            if error.redirect_uri:
                return server.handle_error_response(asked, error)
            return pages.problem(400, error.description or "The request is not valid.")
        if form is not None:
            user = ACCOUNT if form.get("decision") == "allow" else None
            with server.credentials.transaction():
                return server.create_authorization_response(asked, grant_user=user, grant=grant)
        # Reusing the cookie keeps consent pages in other tabs valid.
        csrf_token = request.cookies.get(CSRF_COOKIE) or secrets.token_urlsafe(32)
        page = pages.consent(grant.client.name, (asked.scope or "").split(), grant.redirect_uri or "", csrf_token)
        page.set_cookie(CSRF_COOKIE, csrf_token, path="/authorize", httponly=True, samesite="lax")
        return page

    async def token(request: Request) -> Response:
        asked = for_authlib("POST", request, await _read_form(request))
        with server.credentials.transaction():
            return server.create_token_response(asked)

    async def revoke(request: Request) -> Response:
        asked = for_authlib("POST", request, await _read_form(request))
        with server.credentials.transaction():
            return server.create_endpoint_response("revocation", asked)

    async def register(request: Request) -> Response:
        try:
            document = json.loads(await request.body())
            # JSON can escape half of a surrogate pair, which no page or reply could then carry.
            json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError):
            return JSONResponse({"error": "invalid_client_metadata", "error_description": "Send valid JSON."}, 400)
        asked = DocumentRequest(server.issuer + request.url.path, request.headers, document)
        with server.credentials.transaction():
            return server.create_endpoint_response("client_registration", asked)

    return [
        Route("/", home),
        Route("/.well-known/oauth-authorization-server", metadata),
        Route("/authorize", authorize, methods=["GET", "POST"], max_body_size=MAX_BODY_BYTES),
        Route("/token", token, methods=["POST"], max_body_size=MAX_BODY_BYTES),
        Route("/revoke", revoke, methods=["POST"], max_body_size=MAX_BODY_BYTES),
        Route("/register", register, methods=["POST"], max_body_size=MAX_BODY_BYTES),
    ]
