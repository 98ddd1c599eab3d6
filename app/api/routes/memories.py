from fastapi import APIRouter

from app.api.deps import Caller, Paging, Rt
from app.core.shapes import Page
from app.runs import service as runs
from app.runs.memory import service as memories
from app.runs.memory.schemas import MemoryPublic, MemoryUpdate

router = APIRouter(prefix="/v1/memories", tags=["memories"])


@router.get("")
async def list_memories(rt: Rt, caller: Caller, paging: Paging, agent: str | None = None) -> Page[MemoryPublic]:
    return await memories.list_all(rt, caller, paging, agent=agent)


@router.get("/{id}")
async def get_memory(rt: Rt, caller: Caller, id: str) -> MemoryPublic:
    return await memories.get(rt, caller, id)


@router.patch("/{id}")
async def update_memory(rt: Rt, caller: Caller, id: str, body: MemoryUpdate) -> MemoryPublic:
    await runs.require_agent(rt, caller, (await memories.get(rt, caller, id)).agent)
    return await memories.update(rt, caller, id, body.text)


@router.delete("/{id}", status_code=204)
async def erase_memory(rt: Rt, caller: Caller, id: str) -> None:
    await runs.require_agent(rt, caller, (await memories.get(rt, caller, id)).agent)
    await memories.erase(rt, caller, id)
