"""The gateway's place in front of the API: it takes its own paths, and passes all else on."""

from functools import partial

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from app.core.runtime import Runtime
from app.gateway import admission, sockets, streamable, uncollected
from app.gateway.oauth import grants, routes
from app.gateway.switchboard import Switchboard

_TIDY_SECONDS = 3600


def wrap(rt: Runtime, api: ASGIApp) -> ASGIApp:
    rt.shared(Switchboard)
    rt.every(_TIDY_SECONDS, partial(_tidy, rt))
    oauth = routes.application(rt)
    plain = partial(streamable.serve, rt)
    from_a_page = CORSMiddleware(
        plain,
        allow_origin_regex=admission.allowed_origins(rt.settings),
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],
        expose_headers=["Mcp-Session-Id", "WWW-Authenticate", "Retry-After"],
    )

    async def door(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path == "/mcp" or path.startswith("/mcp/"):
            http = from_a_page if any(name == b"origin" for name, _ in scope["headers"]) else plain
            await (http(scope, receive, send) if scope["type"] == "http" else sockets.serve(rt, scope, receive, send))
        elif scope["type"] == "http" and path.startswith(routes.PATHS):
            await oauth(scope, receive, send)
        else:
            await api(scope, receive, send)

    return door


async def _tidy(rt: Runtime) -> None:
    await grants.clear_expired(rt)
    await uncollected.clear_expired(rt)
