from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.auth import keys
from app.auth.schemas import KeyCreate, KeyCreated, KeyPublic, TokenCreate, TokenCreated
from app.core.shapes import Page

router = APIRouter(prefix="/v1", tags=["keys"])


@router.post("/keys", status_code=201)
async def create_key(rt: Rt, caller: Caller, idempotent: Idempotent, body: KeyCreate | None = None) -> KeyCreated:
    """Makes a key for the acting user, or a service key when there is none."""
    keys.require_maker(caller)
    return await idempotent.once(KeyCreated, lambda: keys.create_key(rt, caller, body or KeyCreate()))


@router.get("/keys")
async def list_keys(rt: Rt, caller: Caller, paging: Paging) -> Page[KeyPublic]:
    return await keys.list_keys(rt, caller, paging)


@router.delete("/keys/{id}", status_code=204)
async def revoke_key(rt: Rt, caller: Caller, id: str) -> None:
    """Also ends the tokens, login links and sessions that the key made."""
    await keys.revoke_key(rt, caller, id)


@router.post("/tokens", status_code=201)
async def create_token(rt: Rt, caller: Caller, idempotent: Idempotent, body: TokenCreate | None = None) -> TokenCreated:
    keys.require_maker(caller)
    return await idempotent.once(TokenCreated, lambda: keys.create_token(rt, caller, body or TokenCreate()))
