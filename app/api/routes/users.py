from fastapi import APIRouter, Response

from app.accounts import erasure
from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, ServicesDep
from app.auth import team_users, users
from app.auth.schemas import Me, UserCreate, UserPublic, UserUpdate
from app.core.schemas import Page

router = APIRouter(prefix="/v1", tags=["users"], route_class=AdmittedRoute)


@router.get("/me")
async def get_me(caller: Caller) -> Me:
    owner = caller.owner
    return Me(
        id=owner.user_id if owner else None,
        user=owner.user if owner else None,
        team=caller.team.name if caller.team else None,
        role=caller.role,
        scopes=sorted(caller.scopes),
    )


@router.post("/users", status_code=201)
async def create_user(services: ServicesDep, caller: Caller, body: UserCreate, idempotent: Idempotent) -> UserPublic:
    caller.require_any_admin()

    async def create() -> UserPublic:
        return UserPublic.model_validate(await team_users.create(services, caller, body))

    return await idempotent.once(UserPublic, create)


@router.get("/users")
async def list_users(services: ServicesDep, caller: Caller, list_query: ListQueryDep) -> Page[UserPublic]:
    return await users.list_all(services.db, caller, list_query)


@router.get("/users/{id:path}")
async def get_user(services: ServicesDep, caller: Caller, id: str) -> UserPublic:
    """`id` is ours or your own."""
    return UserPublic.model_validate(await team_users.get(services.db, caller, id))


@router.patch("/users/{id:path}")
async def update_user(services: ServicesDep, caller: Caller, id: str, body: UserUpdate) -> UserPublic:
    return UserPublic.model_validate(await team_users.change(services, caller, id, body))


@router.delete("/users/{id:path}", status_code=204, responses={202: {"description": "It goes on in the background."}})
async def erase_user(services: ServicesDep, caller: Caller, id: str) -> Response:
    """Ends their work, revokes their grants and deletes their content, for good. Usage amounts stay."""
    return Response(status_code=204 if await erasure.erase(services, caller, id) else 202)
