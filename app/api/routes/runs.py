from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import AwareDatetime

from app.api.admission import AdmittedRoute
from app.api.deps import (
    Caller,
    Idempotent,
    MetadataListQueryDep,
    PageQueryDep,
    ReservationDep,
    ServicesDep,
    UntilQuery,
    WaitQuery,
)
from app.api.replies import json_reply
from app.api.routes.events import EventStream, StreamDep, Write, frame
from app.core import jsontext
from app.core.schemas import Label, Page
from app.core.streams import KEEP_ALIVE
from app.runs import model_requests, reading
from app.runs import service as runs
from app.runs.agui import service as agui
from app.runs.agui import streaming
from app.runs.agui.schemas import RunAgentInput
from app.runs.models import Run
from app.runs.request_records.schemas import ModelRequestPublic, RequestStatus
from app.runs.schemas import RunCreate, RunPublic, RunStatus, Steer, VersionNumber

router = APIRouter(prefix="/v1", tags=["runs"], route_class=AdmittedRoute)


@router.post("/runs", status_code=202)
async def create_run(
    services: ServicesDep,
    caller: Caller,
    body: RunCreate,
    idempotent: Idempotent,
    wait: WaitQuery = 0,
    until: UntilQuery = "stopped",
) -> RunPublic:
    caller.require("runs")
    run = await idempotent.with_id("run", lambda id: runs.create(services, caller, body, id=id), Run)
    return await reading.show(services, run, wait=wait, until=until)


@router.get("/runs", response_model=Page[RunPublic])
async def list_runs(
    services: ServicesDep,
    caller: Caller,
    list_query: MetadataListQueryDep,
    status: RunStatus | None = None,
    session_id: str | None = None,
    parent_run_id: str | None = None,
    agent: str | None = None,
    agent_version: Annotated[VersionNumber | None, Query()] = None,
    model: str | None = None,
    since: Annotated[AwareDatetime | None, Query(alias="from")] = None,
    before: Annotated[AwareDatetime | None, Query(alias="to")] = None,
) -> Response:
    wanted: dict[str, str | int | None] = {
        "status": status,
        "session_id": session_id,
        "parent_run_id": parent_run_id,
        "agent": agent,
        "agent_version": agent_version,
        "model": model,
    }
    return json_reply(await reading.list_all(services, caller, list_query, since=since, before=before, **wanted))


@router.get("/runs/{id}")
async def get_run(
    services: ServicesDep, caller: Caller, id: str, wait: WaitQuery = 0, until: UntilQuery = "stopped"
) -> RunPublic:
    return await reading.show(services, await reading.get(services.db, caller, id), wait=wait, until=until)


@router.get("/runs/{id}/requests", response_model=Page[ModelRequestPublic])
async def list_model_requests(
    services: ServicesDep,
    caller: Caller,
    id: str,
    list_query: PageQueryDep,
    status: RequestStatus | None = None,
    content: Annotated[bool, Query(description="If false, what the model was sent is left out.")] = True,
) -> Response:
    """Each request that the run made to a model, oldest first: turns, retries, fallbacks and summaries."""
    return json_reply(await model_requests.list_all(services.db, caller, id, list_query, status, with_content=content))


@router.get("/runs/{id}/requests/{n}", response_model=ModelRequestPublic)
async def get_model_request(
    services: ServicesDep, caller: Caller, id: str, n: Annotated[int, Path(ge=1, lt=2**31)], reservation: ReservationDep
) -> Response:
    """`n` is the request's `number`."""
    return json_reply(await model_requests.get(services.db, caller, id, n, reservation))


@router.post("/runs/{id}/steer")
async def steer_run(
    services: ServicesDep,
    caller: Caller,
    id: str,
    body: Steer,
    idempotent: Idempotent,
    wait: WaitQuery = 0,
    until: UntilQuery = "stopped",
) -> RunPublic:
    """Sends a message to a busy run, which reads it before its next turn."""
    caller.require("runs")

    async def send() -> RunPublic:
        return await reading.show(services, await runs.steer(services, caller, id, body))

    shown = await idempotent.once(RunPublic, send)
    return await get_run(services, caller, id, wait, until) if wait else shown


@router.post("/runs/{id}/cancel")
async def cancel_run(
    services: ServicesDep, caller: Caller, id: str, wait: WaitQuery = 0, until: UntilQuery = "stopped"
) -> RunPublic:
    """A run that has already ended stays as it is."""
    return await reading.show(services, await runs.cancel(services, caller, id), wait=wait, until=until)


@router.post("/agui", response_class=EventStream, response_model=None, status_code=200)
async def stream_agui(
    services: ServicesDep,
    caller: Caller,
    stream: StreamDep,
    body: RunAgentInput,
    agent: Annotated[Label | None, Query()] = None,
) -> EventStream:
    """Starts or continues a run, and streams it in the AG-UI protocol until it ends or needs a person."""
    run = await agui.handle_request(services, caller, body, agent)

    async def produce(write: Write) -> None:
        async def emit(event: jsontext.Json | None) -> None:
            await write(KEEP_ALIVE if event is None else frame(jsontext.encode(event)))

        await streaming.follow(services, caller, stream, run, body, emit)

    return EventStream(stream, produce)
