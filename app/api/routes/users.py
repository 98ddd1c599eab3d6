from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.auth import users
from app.auth.schemas import Me, UserCreate, UserPublic, UserUpdate
from app.core.shapes import Page

router = APIRouter(prefix="/v1", tags=["users"])


@router.get("/me")
async def get_me(caller: Caller) -> Me:
    owner = caller.owner
    return Me(
        id=owner and owner.user_id,
        user=owner and owner.user,
        team=owner and owner.team,
        role=caller.role,
        scopes=sorted(caller.scopes),
    )


@router.post("/users", status_code=201)
async def create_user(rt: Rt, caller: Caller, body: UserCreate, idempotent: Idempotent) -> UserPublic:
    caller.require_admin()

    async def create() -> UserPublic:
        return UserPublic.model_validate(await users.create(rt, caller, body))

    return await idempotent.once(UserPublic, create)


@router.get("/users")
async def list_users(rt: Rt, caller: Caller, paging: Paging) -> Page[UserPublic]:
    caller.require_admin()
    return await users.list_all(rt, paging)


@router.get("/users/{id:path}")
async def get_user(rt: Rt, caller: Caller, id: str) -> UserPublic:
    """`id` is ours or your own."""
    caller.require_admin()
    return UserPublic.model_validate(await users.get(rt, id))


@router.patch("/users/{id:path}")
async def update_user(rt: Rt, caller: Caller, id: str, body: UserUpdate) -> UserPublic:
    caller.require_admin()
    return UserPublic.model_validate(await users.change(rt, caller, id, body))
