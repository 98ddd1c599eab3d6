from fastapi import APIRouter

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, PageQueryDep, ServicesDep
from app.core.schemas import Page
from app.runs.agents import service as agents
from app.runs.agents.schemas import AgentCreate, AgentImport, AgentPublic, AgentUpdate

router = APIRouter(prefix="/v1/agents", tags=["agents"], route_class=AdmittedRoute)


@router.post("", status_code=201)
async def create_agent(services: ServicesDep, caller: Caller, body: AgentCreate, idempotent: Idempotent) -> AgentPublic:
    caller.require("runs")
    return await idempotent.once(AgentPublic, lambda: agents.create(services, caller, body))


@router.post("/import", status_code=201)
async def import_agent(services: ServicesDep, caller: Caller, body: AgentImport, idempotent: Idempotent) -> AgentPublic:
    """Makes an agent from Markdown with front matter."""
    caller.require("runs")
    agent = await services.tasks.in_thread(caller.actor.id, agents.parse_markdown, body)
    return await idempotent.once(AgentPublic, lambda: agents.create(services, caller, agent))


@router.get("")
async def list_agents(services: ServicesDep, caller: Caller, list_query: ListQueryDep) -> Page[AgentPublic]:
    """The user's own agents, their team's, and those that are shared with everyone."""
    return await agents.list_all(services.db, caller, list_query)


@router.get("/{id}")
async def get_agent(services: ServicesDep, caller: Caller, id: str) -> AgentPublic:
    """Here and below, `id` may be the agent's name."""
    return agents.show(await agents.get(services.db, caller, id))


@router.get("/{id}/versions")
async def list_agent_versions(
    services: ServicesDep, caller: Caller, id: str, list_query: PageQueryDep
) -> Page[AgentPublic]:
    return await agents.versions(services.db, caller, id, list_query)


@router.patch("/{id}")
async def update_agent(services: ServicesDep, caller: Caller, id: str, body: AgentUpdate) -> AgentPublic:
    """Makes a new version. Runs that have started keep theirs, but new rules bind them at once.

    `shared` and `team` share or unshare it.
    """
    return await agents.update(services, caller, id, body)


@router.delete("/{id}", status_code=204)
async def delete_agent(services: ServicesDep, caller: Caller, id: str) -> None:
    await agents.remove(services, caller, id)
