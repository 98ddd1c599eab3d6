from typing import Annotated

from fastapi import APIRouter, Query

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, ServicesDep
from app.auth import keys
from app.auth.schemas import KeyCreate, KeyCreated, KeyPublic, TokenCreate, TokenCreated
from app.core.schemas import Page
from app.runs import agent_lookup, withdrawals

router = APIRouter(prefix="/v1", tags=["keys"], route_class=AdmittedRoute)


@router.post("/keys", status_code=201)
async def create_key(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: KeyCreate | None = None
) -> KeyCreated:
    """Makes a key for the acting user, or a service key when there is none."""
    keys.require_issuer(caller)
    return await idempotent.once(KeyCreated, lambda: keys.create_key(services, caller, body or KeyCreate()))


@router.get("/keys")
async def list_keys(services: ServicesDep, caller: Caller, list_query: ListQueryDep) -> Page[KeyPublic]:
    return await keys.list_keys(services.db, caller, list_query)


@router.delete("/keys/{id}", status_code=204)
async def revoke_key(
    services: ServicesDep,
    caller: Caller,
    id: str,
    keep_work: Annotated[
        bool, Query(description="Let its runs and calls go on, for a key that is only replaced.")
    ] = False,
) -> None:
    """Also ends the tokens, login links and sessions that the key made, and cancels their unfinished runs and calls."""
    await keys.revoke_key(services.db, caller, id, keep_work=keep_work)
    await withdrawals.cancel_work_of(services.db, id)


@router.post("/tokens", status_code=201)
async def create_token(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: TokenCreate | None = None
) -> TokenCreated:
    keys.require_issuer(caller)
    request = await agent_lookup.bind_token(services.db, caller, body or TokenCreate())
    return await idempotent.once(TokenCreated, lambda: keys.create_token(services.db, caller, request))
