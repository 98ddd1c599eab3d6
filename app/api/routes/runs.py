from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from app.api.deps import Caller, Idempotent, Paging, Rt, Wait
from app.core.shapes import Page
from app.runs import service as runs
from app.runs.schemas import RunCreate, RunPublic, RunStatus, Steer

router = APIRouter(prefix="/v1/runs", tags=["runs"])


@router.post("", status_code=202)
async def create_run(rt: Rt, caller: Caller, body: RunCreate, idempotent: Idempotent, wait: Wait = 0) -> RunPublic:
    caller.require("runs")
    run = await idempotent.with_id("run", lambda id: runs.create(rt, caller, body, id=id))
    return await runs.show(rt, run, wait=wait)


@router.get("")
async def list_runs(
    rt: Rt,
    caller: Caller,
    paging: Paging,
    status: RunStatus | None = None,
    session_id: str | None = None,
    parent_run_id: str | None = None,
    agent: str | None = None,
    model: str | None = None,
    since: Annotated[AwareDatetime | None, Query(alias="from")] = None,
    before: Annotated[AwareDatetime | None, Query(alias="to")] = None,
) -> Page[RunPublic]:
    wanted = {
        "status": status,
        "session_id": session_id,
        "parent_run_id": parent_run_id,
        "agent": agent,
        "model": model,
    }
    return await runs.list_all(rt, caller, paging, since=since, before=before, **wanted)


@router.get("/{id}")
async def get_run(rt: Rt, caller: Caller, id: str, wait: Wait = 0) -> RunPublic:
    return await runs.show(rt, await runs.get(rt, caller, id), wait=wait)


@router.post("/{id}/steer")
async def steer_run(rt: Rt, caller: Caller, id: str, body: Steer, idempotent: Idempotent) -> RunPublic:
    """Sends a message to a busy run, which reads it before its next turn."""
    caller.require("runs")

    async def send() -> RunPublic:
        return await runs.show(rt, await runs.steer(rt, caller, id, body))

    return await idempotent.once(RunPublic, send)


@router.post("/{id}/cancel")
async def cancel_run(rt: Rt, caller: Caller, id: str) -> RunPublic:
    """A run that has already ended stays as it is."""
    return await runs.show(rt, await runs.cancel(rt, caller, id))
