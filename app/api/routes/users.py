from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.accounts import erasure
from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, PageQueryDep, ServicesDep
from app.auth import names, team_users, users
from app.auth.schemas import Me, NamePublic, UserCreate, UserPublic, UserSaved, UserUpdate
from app.core.schemas import Label, Page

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
async def create_user(services: ServicesDep, caller: Caller, body: UserCreate, idempotent: Idempotent) -> UserSaved:
    caller.require_any_admin()

    async def create() -> UserSaved:
        warnings = await names.check(services.db, caller, team_names=[body.team])
        user = await team_users.create(services, caller, body)
        return UserSaved.model_validate(user).model_copy(update={"warnings": warnings})

    return await idempotent.once(UserSaved, create)


@router.get("/names")
async def list_names(
    services: ServicesDep,
    caller: Caller,
    list_query: PageQueryDep,
    kind: names.Kind = "user",
    q: Annotated[Label | None, Query(description="Part of a name, a display name or, for admins, an email.")] = None,
    name: Annotated[list[Label] | None, Query(max_length=100, description="Only these, exactly.")] = None,
) -> Page[NamePublic]:
    """Admins and auditors find those in their reach. An approver finds teammates by `name`, and others themselves."""
    return await names.search(services.db, caller, list_query, kind, q, name or [])


@router.get("/users")
async def list_users(services: ServicesDep, caller: Caller, list_query: ListQueryDep) -> Page[UserPublic]:
    return await users.list_all(services.db, caller, list_query)


@router.get("/users/{id:path}")
async def get_user(services: ServicesDep, caller: Caller, id: str) -> UserPublic:
    """`id` is ours or your own."""
    return UserPublic.model_validate(await team_users.get(services.db, caller, id))


@router.patch("/users/{id:path}")
async def update_user(services: ServicesDep, caller: Caller, id: str, body: UserUpdate) -> UserSaved:
    warnings = await names.check(services.db, caller, team_names=[body.team])
    user = await team_users.change(services, caller, id, body)
    return UserSaved.model_validate(user).model_copy(update={"warnings": warnings})


@router.delete("/users/{id:path}", status_code=204, responses={202: {"description": "It goes on in the background."}})
async def erase_user(services: ServicesDep, caller: Caller, id: str) -> Response:
    """Ends their work, revokes their grants and deletes their content, for good. Usage amounts stay."""
    return Response(status_code=204 if await erasure.erase(services, caller, id) else 202)
