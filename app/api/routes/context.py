from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt, Wait
from app.core.shapes import Page
from app.runs import service as runs
from app.runs.context import service as context
from app.runs.context.schemas import CompactionPublic, CompactRequest
from app.runs.schemas import RunPublic

router = APIRouter(prefix="/v1/sessions/{id}", tags=["sessions"])


@router.post("/compact", status_code=202)
async def compact_session(
    rt: Rt, caller: Caller, id: str, idempotent: Idempotent, body: CompactRequest | None = None, wait: Wait = 0
) -> RunPublic:
    """Starts a run that summarizes the session's older messages. The transcript stays whole."""
    caller.require("runs")
    asked = body or CompactRequest()
    run = await idempotent.with_id("run", lambda run_id: context.compact(rt, caller, id, asked, id=run_id))
    return await runs.show(rt, run, wait=wait)


@router.get("/compactions")
async def list_compactions(rt: Rt, caller: Caller, id: str, paging: Paging) -> Page[CompactionPublic]:
    return await context.compactions(rt, caller, id, paging)
