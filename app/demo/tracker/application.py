"""Joins the MCP server and its authorization server into one ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from authlib.common.security import is_secure_transport
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount

from app.demo.tracker.credentials import Credentials
from app.demo.tracker.database import Database
from app.demo.tracker.issues import Issues
from app.demo.tracker.oauth import AuthorizationServer
from app.demo.tracker.routes import oauth_routes
from app.demo.tracker.tools import create_mcp_server


def create_app(base_url: str, data_dir: Path, *, token_seconds: int = 60) -> Starlette:
    """MCP is at `{base_url}/mcp`. Serve it with its lifespan, at the root of `base_url`."""
    base_url = base_url.rstrip("/")
    address = urlsplit(base_url)
    if not address.hostname or address.path or not is_secure_transport(base_url):
        raise ValueError(
            f"The sample tracker needs a loopback or HTTPS origin, such as http://127.0.0.1:8701, not {base_url!r}."
        )
    if token_seconds < 1:
        raise ValueError(f"token_seconds must be 1 or more, not {token_seconds}.")

    database = Database(data_dir / "tracker.db")
    issues = Issues(database)
    authorization = AuthorizationServer(base_url, Credentials(database), token_seconds)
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
        routes=[*oauth_routes(authorization), Mount("", mcp)],
        # The tracker has no sign-in, so a site that points its own name at loopback must not reach the consent page.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[host])],
        lifespan=lifespan,
    )
