from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from app.api.admission import AdmittedRoute
from app.api.deps import (
    Caller,
    Idempotent,
    ListQueryDep,
    MetadataListQueryDep,
    PageQueryDep,
    ServicesDep,
    UntilQuery,
    WaitQuery,
)
from app.api.replies import json_reply
from app.core.schemas import Page
from app.runs import service as runs
from app.runs import sessions
from app.runs.schemas import (
    CompactionPublic,
    CompactRequest,
    MessagePublic,
    RunPublic,
    RunStatus,
    SessionCreate,
    SessionPublic,
)

router = APIRouter(prefix="/v1/sessions", tags=["sessions"], route_class=AdmittedRoute)


@router.post("", status_code=201)
async def create_session(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: SessionCreate | None = None
) -> SessionPublic:
    caller.require("runs")
    return await idempotent.once(SessionPublic, lambda: sessions.create(services, caller, body or SessionCreate()))


@router.get("")
async def list_sessions(
    services: ServicesDep,
    caller: Caller,
    list_query: MetadataListQueryDep,
    status: Annotated[RunStatus | None, Query(description="Of its latest run.")] = None,
) -> Page[SessionPublic]:
    return await sessions.list_all(services, caller, list_query, status=status)


@router.get("/{id}")
async def get_session(services: ServicesDep, caller: Caller, id: str) -> SessionPublic:
    return await sessions.show(services, await sessions.get(services.db, caller, id))


@router.get("/{id}/messages", response_model=Page[MessagePublic])
async def list_messages(
    services: ServicesDep, caller: Caller, id: str, list_query: PageQueryDep, order: Literal["desc", "asc"] = "desc"
) -> Response:
    return json_reply(await sessions.messages(services.db, caller, id, list_query, oldest_first=order == "asc"))


@router.post("/{id}/compact", status_code=202)
async def compact_session(
    services: ServicesDep,
    caller: Caller,
    id: str,
    idempotent: Idempotent,
    body: CompactRequest | None = None,
    wait: WaitQuery = 0,
    until: UntilQuery = "stopped",
) -> RunPublic:
    """Starts a run that summarizes the session's older messages. The transcript stays whole."""
    caller.require("runs")
    asked = body or CompactRequest()
    run = await idempotent.with_id("run", lambda run_id: sessions.compact(services, caller, id, asked, id=run_id))
    return await runs.show(services, run, wait=wait, until=until)


@router.get("/{id}/compactions")
async def list_compactions(
    services: ServicesDep, caller: Caller, id: str, list_query: ListQueryDep
) -> Page[CompactionPublic]:
    return await sessions.list_compactions(services.db, caller, id, list_query)
