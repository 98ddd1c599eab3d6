import asyncio

from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.core.shapes import Page
from app.runs.agents import editing, markdown
from app.runs.agents.schemas import AgentCreate, AgentImport, AgentPublic, AgentUpdate

router = APIRouter(prefix="/v1/agents", tags=["agents"])


@router.post("", status_code=201)
async def create_agent(rt: Rt, caller: Caller, body: AgentCreate, idempotent: Idempotent) -> AgentPublic:
    caller.require("runs")
    return await idempotent.once(AgentPublic, lambda: editing.create(rt, caller, body))


@router.post("/import", status_code=201)
async def import_agent(rt: Rt, caller: Caller, body: AgentImport, idempotent: Idempotent) -> AgentPublic:
    """Makes an agent from Markdown with front matter."""
    caller.require("runs")
    agent = await asyncio.to_thread(markdown.read, body)
    return await idempotent.once(AgentPublic, lambda: editing.create(rt, caller, agent))


@router.get("")
async def list_agents(rt: Rt, caller: Caller, paging: Paging) -> Page[AgentPublic]:
    """The user's own agents, and the shared ones."""
    return await editing.list_all(rt, caller, paging)


@router.get("/{id}")
async def get_agent(rt: Rt, caller: Caller, id: str) -> AgentPublic:
    """Here and below, `id` may be the agent's name."""
    return editing.show(await editing.get(rt, caller, id))


@router.get("/{id}/versions")
async def list_agent_versions(rt: Rt, caller: Caller, id: str, paging: Paging) -> Page[AgentPublic]:
    return await editing.versions(rt, caller, id, paging)


@router.patch("/{id}")
async def update_agent(rt: Rt, caller: Caller, id: str, body: AgentUpdate) -> AgentPublic:
    """Makes a new version. Runs that have started keep theirs, but new rules bind them at once."""
    return await editing.update(rt, caller, id, body)


@router.delete("/{id}", status_code=204)
async def delete_agent(rt: Rt, caller: Caller, id: str) -> None:
    await editing.remove(rt, caller, id)
