"""What every request and socket passes first, and how one is turned away."""

import re
from urllib.parse import urlsplit

from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_REQUEST
from starlette.datastructures import Headers
from starlette.types import Scope

from app.auth.rate_limit import RateLimiter
from app.core.errors import DeputizeError, Forbidden
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.gateway import callers, rpc
from app.gateway.callers import Caller
from app.gateway.endpoint import Endpoint
from app.gateway.responses import Responder

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"

_LOOPBACK = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?"


def allowed_origins(settings: Settings) -> str:
    """As a pattern: our own, the operator's list, and this machine's while we are on loopback."""
    ours = "://".join(urlsplit(settings.public_url)[:2])
    listed = [re.escape(origin) for origin in (ours, *settings.cors_origins)]
    return "|".join([*listed, _LOOPBACK] if re.fullmatch(_LOOPBACK, ours) else listed)


async def admit(rt: Runtime, scope: Scope) -> Caller:
    headers = Headers(scope=scope)
    if (origin := headers.get("origin")) is not None and not re.fullmatch(allowed_origins(rt.settings), origin):
        raise Forbidden("origin_not_allowed", "Pages of that origin may not use the gateway (DEPUTIZE_CORS_ORIGINS).")
    endpoint = Endpoint.at(scope["path"], scope["query_string"].decode("latin-1"))
    caller = await callers.identify(rt, endpoint, headers)
    await count(caller)
    return caller


async def count(caller: Caller) -> None:
    await caller.rt.shared(RateLimiter).count(caller.user_id)


async def turn_away(rt: Runtime, scope: Scope, out: Responder, error: DeputizeError, id: object = None) -> None:
    if error.status == 401 or error.code == "missing_scope":
        metadata = rt.settings.public_url + RESOURCE_METADATA + Endpoint.at(scope["path"]).path
        fault = {"unauthenticated": "", "missing_scope": 'error="insufficient_scope", '}.get(
            error.code, 'error="invalid_token", '
        )
        out.headers["www-authenticate"] = f'Bearer {fault}resource_metadata="{metadata}", scope="tools"'
    if error.extra.get("retry_after") is not None:
        out.headers["retry-after"] = str(round(error.extra["retry_after"]))
    code = INVALID_REQUEST if error.status < 500 else INTERNAL_ERROR
    await out.whole(error.status, rpc.encode(rpc.RpcError(code, error.detail, {"code": error.code}).reply(id)))
