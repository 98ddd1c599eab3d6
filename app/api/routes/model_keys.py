from typing import Annotated

from fastapi import APIRouter, Query

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ServicesDep, ShortListQueryDep
from app.core.db.lists import page_of
from app.core.schemas import Page
from app.model_keys import service as model_keys
from app.model_keys.schemas import ModelKeyPublic, ModelKeyPut, ModelProviderPublic

router = APIRouter(prefix="/v1", tags=["teams"], route_class=AdmittedRoute)


@router.get("/model-providers")
async def list_model_providers(
    services: ServicesDep,
    caller: Caller,
    list_query: ShortListQueryDep,
    all: Annotated[bool, Query(description="For admins: also those that have no key yet.")] = False,
) -> Page[ModelProviderPublic]:
    """The providers whose models the caller's runs can use, with the operator's key or their team's own."""
    whole = await model_keys.list_providers(services.db, services.providers.directory, caller, with_unavailable=all)
    return page_of(whole.data, list_query)


@router.get("/teams/{team:path}/model-keys")
async def list_model_keys(
    services: ServicesDep, caller: Caller, team: str, list_query: ShortListQueryDep
) -> Page[ModelKeyPublic]:
    return page_of((await model_keys.list_all(services.db, caller, team)).data, list_query)


@router.put("/teams/{team:path}/model-keys/{provider}")
async def save_model_key(
    services: ServicesDep, caller: Caller, team: str, provider: str, body: ModelKeyPut
) -> ModelKeyPublic:
    """From now on, the team's requests to this provider use this key and no other. Nothing is sent to test it."""
    return await model_keys.put(services, services.providers.directory, caller, team, provider, body)


@router.get("/teams/{team:path}/model-keys/{provider}")
async def get_model_key(services: ServicesDep, caller: Caller, team: str, provider: str) -> ModelKeyPublic:
    return await model_keys.get(services.db, caller, team, provider)


@router.delete("/teams/{team:path}/model-keys/{provider}", status_code=204)
async def delete_model_key(services: ServicesDep, caller: Caller, team: str, provider: str) -> None:
    """The team's requests go back to the operator's key, if there is one."""
    await model_keys.remove(services.db, caller, team, provider)
