from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, PageQueryDep, ServicesDep
from app.api.routes.files import DOWNLOAD, attachment
from app.core.schemas import Label, Page
from app.runs.agents import markdown, reading
from app.runs.agents import service as agents
from app.runs.agents.schemas import (
    AgentCreate,
    AgentDetail,
    AgentImport,
    AgentPublic,
    AgentPublish,
    AgentUpdate,
    AgentVersionPublic,
)
from app.runs.schemas import VersionNumber

router = APIRouter(prefix="/v1/agents", tags=["agents"], route_class=AdmittedRoute)


_Version = Annotated[VersionNumber | None, Query(description="Default: the live one.")]
_Force = Annotated[bool, Query(description="Go ahead although schedules, or agents that delegate to it, would stop.")]


@router.post("", status_code=201)
async def create_agent(services: ServicesDep, caller: Caller, body: AgentCreate, idempotent: Idempotent) -> AgentDetail:
    caller.require("runs")
    return await idempotent.once(AgentDetail, lambda: agents.create(services, caller, body))


@router.post("/import", status_code=201)
async def import_agent(services: ServicesDep, caller: Caller, body: AgentImport, idempotent: Idempotent) -> AgentDetail:
    """Makes an agent from Markdown with front matter."""
    caller.require("runs")
    agent = await services.tasks.in_thread(caller.actor.id, markdown.parse, body)
    return await idempotent.once(AgentDetail, lambda: agents.create(services, caller, agent))


@router.get("")
async def list_agents(
    services: ServicesDep,
    caller: Caller,
    list_query: ListQueryDep,
    usable_by: Annotated[Label | None, Query(description="For an admin: only those that this user can run.")] = None,
) -> Page[AgentPublic]:
    """The user's own agents, their team's, and those that are shared with everyone."""
    return await reading.list_all(services.db, caller, list_query, usable_by=usable_by)


@router.get("/{id}")
async def get_agent(services: ServicesDep, caller: Caller, id: str, version: _Version = None) -> AgentDetail:
    """Here and below, `id` may be the agent's name. The reply can be posted as it is, to make a copy elsewhere."""
    return await reading.get(services, caller, id, version)


@router.get("/{id}/markdown", **DOWNLOAD)
async def download_agent(services: ServicesDep, caller: Caller, id: str, version: _Version = None) -> Response:
    """The agent as a file for POST /v1/agents/import."""
    caller.require("runs:read")
    agent, found = await services.db.read(lambda session: reading.find_version(session, caller, id, version))
    text = await services.tasks.in_thread(caller.actor.id, markdown.render, found.agent)
    return attachment(f"{agent.name}.md", text.encode())


@router.get("/{id}/versions")
async def list_agent_versions(
    services: ServicesDep, caller: Caller, id: str, list_query: PageQueryDep
) -> Page[AgentVersionPublic]:
    """Each with its runs, failures and cost. Drafts are listed only for those who may edit the agent."""
    return await reading.list_versions(services.db, caller, id, list_query)


@router.patch("/{id}")
async def update_agent(
    services: ServicesDep, caller: Caller, id: str, body: AgentUpdate, force: _Force = False
) -> AgentDetail:
    """Makes a new version, which is live unless it is a `draft`.

    Runs that have started keep their version, but new live rules bind them at once. `shared` and `team` share or
    unshare it.
    """
    return await agents.update(services, caller, id, body, force=force)


@router.post("/{id}/publish")
async def publish_agent(
    services: ServicesDep, caller: Caller, id: str, body: AgentPublish, force: _Force = False
) -> AgentDetail:
    """Makes that version the live one, with its rules. Repeating this changes nothing."""
    return await agents.publish(services, caller, id, body, force=force)


@router.delete("/{id}/draft", status_code=204)
async def discard_agent_draft(services: ServicesDep, caller: Caller, id: str) -> None:
    """The next draft then starts from the live version. This one stays in the list of versions."""
    await agents.discard_draft(services.db, caller, id)


@router.delete("/{id}", status_code=204)
async def delete_agent(services: ServicesDep, caller: Caller, id: str, force: _Force = False) -> None:
    await agents.remove(services, caller, id, force=force)
