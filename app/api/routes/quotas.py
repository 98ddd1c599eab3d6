from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.core.shapes import Page
from app.usage import quota_service as quotas
from app.usage.quota_schemas import Level, QuotaCreate, QuotaPublic, QuotaUpdate

router = APIRouter(prefix="/v1/quotas", tags=["quotas"])


@router.post("", status_code=201)
async def create_quota(rt: Rt, caller: Caller, idempotent: Idempotent, body: QuotaCreate) -> QuotaPublic:
    """What the period has already used counts against it."""
    caller.require_admin()
    return await idempotent.once(QuotaPublic, lambda: quotas.create(rt, caller, body))


@router.get("")
async def list_quotas(rt: Rt, caller: Caller, paging: Paging, level: Level | None = None) -> Page[QuotaPublic]:
    """The quotas that bind the acting user, or all of them for an admin."""
    return await quotas.list_all(rt, caller, paging, level=level)


@router.get("/{id}")
async def get_quota(rt: Rt, caller: Caller, id: str) -> QuotaPublic:
    return await quotas.get(rt, caller, id)


@router.patch("/{id}")
async def change_quota(rt: Rt, caller: Caller, id: str, body: QuotaUpdate) -> QuotaPublic:
    return await quotas.change(rt, caller, id, body)


@router.delete("/{id}", status_code=204)
async def delete_quota(rt: Rt, caller: Caller, id: str) -> None:
    await quotas.remove(rt, caller, id)
