"""The routes' dependencies. Each is async, since FastAPI would give a plain function a thread."""

import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from time import monotonic
from typing import Annotated

from fastapi import Depends, Header, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.accounts.deps import AccountServices
from app.api.unknown_params import metadata_key, refuse_unknown_query
from app.auth import cookies
from app.auth.idempotency import Idempotency
from app.auth.logins import SESSION_SECONDS
from app.auth.principal import Principal
from app.auth.service import is_still_valid, revoked_while_waiting
from app.core.db.lists import ListQuery
from app.core.errors import DeputizeError, Forbidden, Unauthenticated
from app.core.reply_memory import Reservation
from app.core.requests import user_and_team
from app.core.schemas import Until
from app.core.settings import Settings
from app.gateway.deps import GatewayServices

_BEARER = HTTPBearer(auto_error=False, description="A service key, a user's key, a token, or your own JWT.")


@dataclass
class DemoInfo:
    """Filled in by `deputize demo`."""

    sample_server_url: str | None = None
    scripted_model: str | None = None


@dataclass(frozen=True)
class Services(GatewayServices, AccountServices):
    """All of a process's services."""

    demo: DemoInfo


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]


async def admitted_caller(
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    deputize_user: Annotated[str | None, Header(description="With a service key: your id for the user.")] = None,
    deputize_team: Annotated[str | None, Header(description="With a service key: a new user's team.")] = None,
) -> Principal:
    """The caller that `AdmittedRoute` authenticated. The other parameters are for the OpenAPI document."""
    caller: Principal = request.state.caller
    return caller


async def secret_of(settings: Settings, request: Request) -> str:
    bearer = await _BEARER(request)
    return bearer.credentials.strip() if bearer else _session_secret(settings, request)


async def authenticate(services: Services, request: Request) -> Principal:
    secret = await secret_of(services.settings, request)
    user, team = user_and_team(request.headers)
    principal = await services.authenticator.authenticate(secret, user=user, team=team)
    if principal.owner:
        await services.rate_limiter.count(principal.owner.user_id)
    elif principal.key_team:
        await services.rate_limiter.count(principal.key_team.id)
    refuse_unknown_query(request)
    request.scope["reservation"].user = principal.actor.id
    return principal


def _session_secret(settings: Settings, request: Request) -> str:
    secret = request.cookies.get(cookies.name(settings, cookies.SESSION))
    if not secret or "authorization" in request.headers:
        raise Unauthenticated("unauthenticated", "Send your key as `Authorization: Bearer KEY`.")
    if request.method not in ("GET", "HEAD"):
        require_same_origin(settings, request)
    return secret


def require_same_origin(settings: Settings, request: Request) -> None:
    if cookies.is_cross_origin(settings, request.headers):
        raise Forbidden("cross_site_request", "The console's cookie works only from the console. Send a bearer token.")


def set_session_cookie(settings: Settings, response: Response, secret: str) -> None:
    name = cookies.name(settings, cookies.SESSION)
    response.set_cookie(name, secret, SESSION_SECONDS, **cookies.attributes(settings))


Caller = Annotated[Principal, Depends(admitted_caller)]


async def signed_in_user(request: Request, services: ServicesDep) -> Principal | None:
    try:
        secret = request.cookies[cookies.name(services.settings, cookies.SESSION)]
        return await services.authenticator.authenticate(secret)
    except (KeyError, DeputizeError):
        return None


SignedIn = Annotated[Principal | None, Depends(signed_in_user)]
"""Whoever the browser is signed in as, with any admin rights that they have."""


async def _visitor(signed_in: SignedIn) -> Principal | None:
    return signed_in and signed_in.personal


Visitor = Annotated[Principal | None, Depends(_visitor)]
"""Whoever the browser is signed in as, for pages, which act in the visitor's own name even for an admin."""


async def _reservation(request: Request) -> Reservation:
    reservation: Reservation = request.scope["reservation"]
    return reservation


ReservationDep = Annotated[Reservation, Depends(_reservation)]


# A list's route takes the one of these whose filters all work on it. Any other filter is then refused.
async def _page_query(
    request: Request, limit: Annotated[int, Query(ge=1, le=1000)] = 50, cursor: str | None = None
) -> ListQuery:
    max_bytes = request.app.state.services.settings.max_page_bytes
    return ListQuery(limit, cursor, max_bytes=max_bytes, reservation=request.scope["reservation"])


PageQueryDep = Annotated[ListQuery, Depends(_page_query)]


async def _team_list_query(page: PageQueryDep, team: str | None = None) -> ListQuery:
    return replace(page, team=team)


TeamListQueryDep = Annotated[ListQuery, Depends(_team_list_query)]


async def _list_query(page: PageQueryDep, user: str | None = None, team: str | None = None) -> ListQuery:
    return replace(page, user=user, team=team)


ListQueryDep = Annotated[ListQuery, Depends(_list_query)]


async def _metadata_filter(
    request: Request, metadata: Annotated[str | None, Query(description="Sent as `metadata[key]=value`.")] = None
) -> dict[str, str]:
    """The parameter `metadata` stands for all of those, in the OpenAPI document and the check of names."""
    return {key: value for name, value in request.query_params.items() if (key := metadata_key(name))}


MetadataFilter = Annotated[dict[str, str], Depends(_metadata_filter)]


async def _metadata_list_query(list_query: ListQueryDep, metadata: MetadataFilter) -> ListQuery:
    return replace(list_query, metadata=metadata)


MetadataListQueryDep = Annotated[ListQuery, Depends(_metadata_list_query)]


async def _short_list_query(
    limit: Annotated[int | None, Query(ge=1, description="Without it, all are in one page.")] = None,
    cursor: str | None = None,
) -> ListQuery:
    return ListQuery(limit or sys.maxsize, cursor)


ShortListQueryDep = Annotated[ListQuery, Depends(_short_list_query)]
"""For a list that is read whole, and then cut with `page_of`."""


async def _idempotency(
    request: Request, caller: Caller, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
) -> Idempotency:
    size, value = len(await request.body()), await request.json()
    return Idempotency(request.app.state.services, caller, request.url.path, idempotency_key or None, value, size)


Idempotent = Annotated[Idempotency, Depends(_idempotency)]


async def _wait(
    services: ServicesDep,
    caller: Caller,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait, at most, for what `until` says.")] = 0,
) -> AsyncIterator[float]:
    """Expiry ends the wait and is no error, since a client would answer a 401 by sending its POST again."""
    began = monotonic()
    yield min(wait, caller.seconds_left)
    is_in_doubt = wait and not services.authenticator.cache.is_current(began)
    if is_in_doubt and not await is_still_valid(services.db, caller) and caller.seconds_left:
        raise revoked_while_waiting()


WaitQuery = Annotated[float, Depends(_wait, scope="function")]
UntilQuery = Annotated[
    Until, Query(description="`stopped`: it has ended or waits for a person. `finished`: it has ended.")
]
