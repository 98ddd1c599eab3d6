"""What routes ask for. Each is async, since FastAPI would give a plain function a thread."""

import json
import re
from typing import Annotated

from fastapi import Depends, Header, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.api.slips import refuse_misspelt_query
from app.auth import cookies
from app.auth.idempotency import Idempotency
from app.auth.logins import SESSION_SECONDS
from app.auth.principal import Principal
from app.auth.rate_limit import RateLimiter
from app.auth.service import authenticate
from app.core.db.listing import Listing
from app.core.errors import DeputizeError, Forbidden, Unauthenticated
from app.core.requests import named_user
from app.core.runtime import Runtime

_METADATA_FILTER = re.compile(r"metadata\[([^\"\\]+)\]")
_BEARER = HTTPBearer(auto_error=False, description="A service key, a user's key, a token, or your own JWT.")


async def _runtime(request: Request) -> Runtime:
    rt: Runtime = request.app.state.rt
    return rt


Rt = Annotated[Runtime, Depends(_runtime)]


async def _caller(
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    deputize_user: Annotated[str | None, Header(description="With a service key: your id for the user.")] = None,
    deputize_team: Annotated[str | None, Header(description="With a service key: a new user's team.")] = None,
) -> Principal:
    rt: Runtime = request.app.state.rt
    secret = bearer.credentials.strip() if bearer else _session_secret(rt, request)
    user, team = named_user(request.headers)
    principal = await authenticate(rt, secret, user=user, team=team)
    if principal.owner:
        await rt.shared(RateLimiter).count(principal.owner.user_id)
    refuse_misspelt_query(request)
    return principal


def _session_secret(rt: Runtime, request: Request) -> str:
    secret = request.cookies.get(cookies.name(rt.settings, cookies.SESSION))
    if not secret or "authorization" in request.headers:
        raise Unauthenticated("unauthenticated", "Send your key as `Authorization: Bearer KEY`.")
    if request.method not in ("GET", "HEAD"):
        require_own_page(rt, request)
    return secret


def require_own_page(rt: Runtime, request: Request) -> None:
    if cookies.is_foreign(rt.settings, request.headers):
        raise Forbidden("cross_site_request", "The console's cookie works only from the console. Send a bearer token.")


def set_session(rt: Runtime, response: Response, secret: str) -> None:
    name = cookies.name(rt.settings, cookies.SESSION)
    response.set_cookie(name, secret, SESSION_SECONDS, **cookies.attributes(rt.settings))


Caller = Annotated[Principal, Depends(_caller)]


async def _visitor(request: Request, rt: Rt) -> Principal | None:
    try:
        return (await authenticate(rt, request.cookies[cookies.name(rt.settings, cookies.SESSION)])).personal
    except (KeyError, DeputizeError):
        return None


Visitor = Annotated[Principal | None, Depends(_visitor)]
"""Whoever the browser is signed in as, for pages, which act in the visitor's own name even for an admin."""


async def _listing(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: str | None = None,
    user: str | None = None,
    team: str | None = None,
) -> Listing:
    named = ((_METADATA_FILTER.fullmatch(name), value) for name, value in request.query_params.items())
    return Listing(limit, cursor, user, team, {match[1]: value for match, value in named if match})


Paging = Annotated[Listing, Depends(_listing)]


async def _idempotency(
    request: Request, caller: Caller, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
) -> Idempotency:
    body = await request.body() if idempotency_key else b""
    # Spacing and key order do not make a request a different one.
    canonical = json.dumps(json.loads(body), sort_keys=True).encode() if body else b""
    return Idempotency(request.app.state.rt, caller, request.url.path, idempotency_key or None, canonical)


Idempotent = Annotated[Idempotency, Depends(_idempotency)]
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for it to end, or to wait for a person.")]
