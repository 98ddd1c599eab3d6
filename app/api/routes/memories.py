from fastapi import APIRouter

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ListQueryDep, ServicesDep
from app.core.schemas import Page
from app.runs import agent_lookup
from app.runs.features import memory as memories
from app.runs.schemas import MemoryPublic, MemoryUpdate

router = APIRouter(prefix="/v1/memories", tags=["memories"], route_class=AdmittedRoute)


@router.get("")
async def list_memories(
    services: ServicesDep, caller: Caller, list_query: ListQueryDep, agent: str | None = None
) -> Page[MemoryPublic]:
    return await memories.list_all(services.db, caller, list_query, agent=agent)


@router.get("/{id}")
async def get_memory(services: ServicesDep, caller: Caller, id: str) -> MemoryPublic:
    return await memories.get(services.db, caller, id)


@router.patch("/{id}")
async def update_memory(services: ServicesDep, caller: Caller, id: str, body: MemoryUpdate) -> MemoryPublic:
    agent_lookup.require_agent(caller, (await memories.get(services.db, caller, id)).agent_id)
    return await memories.update(services.db, caller, id, body)


@router.delete("/{id}", status_code=204)
async def erase_memory(services: ServicesDep, caller: Caller, id: str) -> None:
    agent_lookup.require_agent(caller, (await memories.get(services.db, caller, id)).agent_id)
    await memories.erase(services.db, caller, id)
