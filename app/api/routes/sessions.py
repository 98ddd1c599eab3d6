from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from app.accounts import session_erasure
from app.api.admission import AdmittedRoute
from app.api.deps import (
    Caller,
    Idempotent,
    ListQueryDep,
    MetadataListQueryDep,
    PageQueryDep,
    ReservationDep,
    ServicesDep,
    UntilQuery,
    WaitQuery,
)
from app.api.replies import Download, json_reply
from app.api.routes.files import DOWNLOAD
from app.core.db.lists import ListQuery
from app.core.reply_memory import SMALL_REPLY_BYTES
from app.core.schemas import Page
from app.runs import reading, session_export, sessions
from app.runs.models import Run
from app.runs.schemas import (
    CompactionPublic,
    CompactRequest,
    MessagePublic,
    RunPublic,
    RunStatus,
    SessionCreate,
    SessionPublic,
    SessionUpdate,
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
    q: Annotated[str, Query(max_length=200, description="Words that must all be in its title or messages.")] = "",
    order: Annotated[Literal["created", "updated"], Query(description="The latest comes first.")] = "created",
) -> Page[SessionPublic]:
    return await sessions.list_all(services, caller, list_query, status=status, query=q, order=order)


@router.get("/{id}")
async def get_session(services: ServicesDep, caller: Caller, id: str) -> SessionPublic:
    return await sessions.show(services, await sessions.get(services.db, caller, id))


@router.patch("/{id}")
async def update_session(services: ServicesDep, caller: Caller, id: str, body: SessionUpdate) -> SessionPublic:
    return await sessions.rename(services, caller, id, body)


@router.delete("/{id}", status_code=204, responses={202: {"description": "It goes on in the background."}})
async def delete_session(services: ServicesDep, caller: Caller, id: str) -> Response:
    """Cancels its run, and erases its content wherever that was copied, for good. Usage and the ledger stay."""
    return Response(status_code=204 if await session_erasure.erase(services, caller, id) else 202)


@router.get("/{id}/export", **DOWNLOAD)
async def export_session(
    services: ServicesDep, caller: Caller, reservation: ReservationDep, id: str, format: session_export.Format = "json"
) -> Response:
    """The whole transcript as a file: `{session, messages}` in JSON, or Markdown for a reader."""
    session = await sessions.show(services, await sessions.get(services.db, caller, id))
    pages = ListQuery(100, max_bytes=SMALL_REPLY_BYTES, reservation=reservation)
    name = f"{session.id}.{'json' if format == 'json' else 'md'}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    body = session_export.write(services.db, caller, session, format, pages)
    return Download(body, reservation, media_type="application/octet-stream", headers=headers)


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
    run = await idempotent.with_id("run", lambda run_id: sessions.compact(services, caller, id, asked, id=run_id), Run)
    return await reading.show(services, run, wait=wait, until=until)


@router.get("/{id}/compactions")
async def list_compactions(
    services: ServicesDep, caller: Caller, id: str, list_query: ListQueryDep
) -> Page[CompactionPublic]:
    return await sessions.list_compactions(services.db, caller, id, list_query)
