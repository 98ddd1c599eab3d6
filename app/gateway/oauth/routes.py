"""The authorization server's endpoints, and the documents that lead a client to them."""

from functools import partial
from urllib.parse import urlsplit

from authlib.oauth2.rfc6749.errors import InsecureTransportError
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from app.auth.credentials import digest
from app.auth.rate_limit import RateLimiter
from app.core.authlib_bridge import DocumentRequest, OAuth2Request
from app.core.errors import DeputizeError
from app.core.runtime import Runtime
from app.gateway import rpc
from app.gateway.admission import RESOURCE_METADATA
from app.gateway.endpoint import Endpoint
from app.gateway.models import Token
from app.gateway.oauth import consent, server
from app.gateway.oauth.clients import LARGEST_DOCUMENT, SCOPE
from app.gateway.oauth.grants import CLIENTS_LOCK
from app.gateway.oauth.server import AuthorizationServer

_SERVER_METADATA = "/.well-known/oauth-authorization-server"
_LARGEST_FORM = 64 * 1024

PATHS = (RESOURCE_METADATA, _SERVER_METADATA, "/oauth/authorize", "/oauth/token", "/oauth/register", "/oauth/revoke")


def application(rt: Runtime) -> ASGIApp:
    # None of these reads a cookie, so a client that runs in any page may call them.
    anyone = [Middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])]
    document = partial(Route, methods=["GET", "OPTIONS"], middleware=anyone)
    action = partial(Route, methods=["POST", "OPTIONS"], middleware=anyone, max_body_size=LARGEST_DOCUMENT)
    routes = [
        document(RESOURCE_METADATA + "{path:path}", partial(_resource_metadata, rt)),
        document(_SERVER_METADATA + "{path:path}", partial(_server_metadata, rt)),
        action("/oauth/token", partial(_token, rt)),
        action("/oauth/revoke", partial(_revoke, rt)),
        action("/oauth/register", partial(_register, rt)),
        Route("/oauth/authorize", partial(consent.authorize, rt), methods=["GET", "POST"], max_body_size=_LARGEST_FORM),
    ]
    return Starlette(routes=routes, exception_handlers={DeputizeError: _refuse, InsecureTransportError: _needs_https})


async def _resource_metadata(rt: Runtime, request: Request) -> Response:
    base = rt.settings.public_url
    endpoint = Endpoint.at(request.path_params["path"].removeprefix(urlsplit(base).path) or "/mcp")
    described = {
        "resource": base + endpoint.path,
        "resource_name": rt.settings.app_name,
        "authorization_servers": [base],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    }
    return JSONResponse(described)


async def _server_metadata(rt: Runtime, request: Request) -> Response:
    return JSONResponse(server.metadata(rt.settings.public_url))


async def _token(rt: Runtime, request: Request) -> Response:
    asked, lock = await _read_form(rt, request)
    issuer = rt.settings.public_url
    return await rt.db.write(lambda tx: AuthorizationServer(issuer, tx).create_token_response(asked), lock=lock)


async def _revoke(rt: Runtime, request: Request) -> Response:
    asked, lock = await _read_form(rt, request)
    issuer = rt.settings.public_url
    return await rt.db.write(
        lambda tx: AuthorizationServer(issuer, tx).create_endpoint_response("revocation", asked), lock=lock
    )


async def _register(rt: Runtime, request: Request) -> Response:
    await rt.shared(RateLimiter).count(CLIENTS_LOCK)
    issuer = rt.settings.public_url
    try:
        document = rpc.parse(await request.body(), rt.settings.max_json_depth)
    except rpc.RpcError as error:
        return JSONResponse({"error": "invalid_client_metadata", "error_description": str(error)}, 400)
    asked = DocumentRequest(issuer + request.url.path, request.headers, document)
    return await rt.db.write(
        lambda tx: AuthorizationServer(issuer, tx).create_endpoint_response("client_registration", asked),
        lock=CLIENTS_LOCK,
    )


async def _read_form(rt: Runtime, request: Request) -> tuple[OAuth2Request, list[str]]:
    """With the lock of the user whose token it presents, under which two uses of one cannot both be the first."""
    form = QueryParams(await request.body())
    presented = [form[name] for name in ("code", "refresh_token", "token") if name in form]
    tokens = [await rt.db.get(Token, digest(secret)) for secret in presented]
    owners = sorted({token.user_id for token in tokens if token})
    return OAuth2Request("POST", rt.settings.public_url + request.url.path, request.headers, form), owners or [
        CLIENTS_LOCK
    ]


async def _needs_https(request: Request, error: Exception) -> Response:
    why = "OAuth needs a DEPUTIZE_PUBLIC_URL that is HTTPS or loopback. Set one, or use a key."
    return JSONResponse({"error": "invalid_request", "error_description": why}, 400)


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, DeputizeError)
    code = "invalid_request" if error.status == 404 else "temporarily_unavailable"
    return JSONResponse({"error": code, "error_description": error.detail}, error.status)
