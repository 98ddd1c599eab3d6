from typing import Annotated

from fastapi import APIRouter, Query

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, PageQueryDep, ServicesDep
from app.core.schemas import Page
from app.usage import quota_service as quotas
from app.usage import reached
from app.usage.schemas import Level, QuotaCreate, QuotaCreated, QuotaPublic, QuotaUpdate

router = APIRouter(prefix="/v1/quotas", tags=["quotas"], route_class=AdmittedRoute)


@router.post("", status_code=201)
async def create_quota(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: QuotaCreate
) -> QuotaCreated:
    """What the period has already used counts against it."""
    caller.require_any_admin()
    return await idempotent.once(QuotaCreated, lambda: quotas.create(services, caller, body))


@router.get("")
async def list_quotas(
    services: ServicesDep,
    caller: Caller,
    list_query: ListQueryDep,
    level: Level | None = None,
    for_user: Annotated[str | None, Query(description="All that bind this user, with their progress.")] = None,
    for_team: Annotated[str | None, Query(description="All that bind this team as a whole, with its progress.")] = None,
) -> Page[QuotaPublic]:
    """The quotas that bind the acting user, a team admin's team and its users, or for an admin anyone."""
    return await quotas.list_all(services.db, caller, list_query, level=level, for_user=for_user, for_team=for_team)


@router.get("/reached")
async def list_reached_quotas(services: ServicesDep, caller: Caller, list_query: PageQueryDep) -> Page[QuotaPublic]:
    """Those that refuse requests now. A default comes once for each user or team, which is in `used_by`."""
    return await reached.list_all(services.db, caller, list_query)


@router.get("/{id}")
async def get_quota(services: ServicesDep, caller: Caller, id: str) -> QuotaPublic:
    return await quotas.get(services.db, caller, id)


@router.patch("/{id}")
async def change_quota(services: ServicesDep, caller: Caller, id: str, body: QuotaUpdate) -> QuotaPublic:
    return await quotas.change(services.db, caller, id, body)


@router.delete("/{id}", status_code=204)
async def delete_quota(services: ServicesDep, caller: Caller, id: str) -> None:
    await quotas.remove(services.db, caller, id)
