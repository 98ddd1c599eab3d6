"""What routes ask for. Each is async, since FastAPI would give a plain function a thread."""

import json
import re
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.auth.idempotency import Idempotency
from app.auth.principal import Principal
from app.auth.rate_limit import RateLimiter
from app.auth.service import authenticate
from app.core.db.listing import Listing
from app.core.errors import DeputizeError, Forbidden, Unauthenticated
from app.core.runtime import Runtime

SESSION_COOKIE = "deputize_session"

_METADATA_FILTER = re.compile(r"metadata\[([^\"\\]+)\]")
_BEARER = HTTPBearer(auto_error=False, description="A service key, a user's key, or a token.")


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
    # FastAPI reads an empty header as none, which would turn a request for nobody into an admin's.
    user, team = (_text(request.headers.get(name)) for name in ("deputize-user", "deputize-team"))
    principal = await authenticate(rt, secret, user=user, team=team)
    if principal.owner:
        await rt.shared(RateLimiter).count(principal.owner.user_id)
    return principal


def _text(header: str | None) -> str | None:
    """Headers arrive as Latin-1, but an id sent in UTF-8 must equal the same id in a body."""
    try:
        return header and header.encode("latin-1").decode()
    except UnicodeDecodeError:
        return header


def _session_secret(rt: Runtime, request: Request) -> str:
    secret = request.cookies.get(SESSION_COOKIE)
    if not secret or "authorization" in request.headers:
        raise Unauthenticated("unauthenticated", "Send your key as `Authorization: Bearer KEY`.")
    # SameSite does not stop a sibling subdomain or another port.
    ours = urlsplit(rt.settings.public_url)
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    foreign = site != "same-origin" if site else origin not in (None, f"{ours.scheme}://{ours.netloc}")
    if foreign and request.method not in ("GET", "HEAD"):
        raise Forbidden("cross_site_request", "The console's cookie works only from the console. Send a bearer token.")
    return secret


Caller = Annotated[Principal, Depends(_caller)]


async def _visitor(request: Request, rt: Rt) -> Principal | None:
    try:
        return await authenticate(rt, request.cookies[SESSION_COOKIE])
    except (KeyError, DeputizeError):
        return None


Visitor = Annotated[Principal | None, Depends(_visitor)]
"""Whoever the browser is signed in as, for pages."""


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
