from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt, Wait
from app.core.shapes import Page
from app.runs import service as runs
from app.runs.schemas import RunCreate, RunPublic, RunStatus

router = APIRouter(prefix="/v1/runs", tags=["runs"])


@router.post("", status_code=202)
async def create_run(rt: Rt, caller: Caller, body: RunCreate, idempotent: Idempotent, wait: Wait = 0) -> RunPublic:
    caller.require("runs")
    run = await idempotent.with_id("run", lambda id: runs.create(rt, caller, body, id=id))
    return await runs.show(rt, run, wait=wait)


@router.get("")
async def list_runs(
    rt: Rt, caller: Caller, paging: Paging, status: RunStatus | None = None, session_id: str | None = None
) -> Page[RunPublic]:
    return await runs.list_all(rt, caller, paging, status=status, session_id=session_id)


@router.get("/{id}")
async def get_run(rt: Rt, caller: Caller, id: str, wait: Wait = 0) -> RunPublic:
    return await runs.show(rt, await runs.get(rt, caller, id), wait=wait)


@router.post("/{id}/cancel")
async def cancel_run(rt: Rt, caller: Caller, id: str) -> RunPublic:
    """A run that has already ended stays as it is."""
    return await runs.show(rt, await runs.cancel(rt, caller, id))
