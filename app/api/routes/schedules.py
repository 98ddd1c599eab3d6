from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.core.shapes import Page
from app.runs import service as runs
from app.runs.schedules import service as schedules
from app.runs.schedules.schemas import ScheduleCreate, SchedulePublic, ScheduleUpdate
from app.runs.schemas import RunPublic

router = APIRouter(prefix="/v1/schedules", tags=["schedules"])


@router.post("", status_code=201)
async def create_schedule(rt: Rt, caller: Caller, idempotent: Idempotent, body: ScheduleCreate) -> SchedulePublic:
    schedules.require_writer(caller)
    return schedules.show(await idempotent.with_id("sch", lambda id: schedules.create(rt, caller, body, id=id)))


@router.get("")
async def list_schedules(rt: Rt, caller: Caller, paging: Paging, agent: str | None = None) -> Page[SchedulePublic]:
    return await schedules.list_all(rt, caller, paging, agent=agent)


@router.get("/{id}")
async def get_schedule(rt: Rt, caller: Caller, id: str) -> SchedulePublic:
    return schedules.show(await schedules.get(rt, caller, id))


@router.patch("/{id}")
async def change_schedule(rt: Rt, caller: Caller, id: str, body: ScheduleUpdate) -> SchedulePublic:
    return schedules.show(await schedules.change(rt, caller, id, body))


@router.delete("/{id}", status_code=204)
async def delete_schedule(rt: Rt, caller: Caller, id: str) -> None:
    """Its runs stay, and one that is under way goes on."""
    await schedules.remove(rt, caller, id)


@router.post("/{id}/run", status_code=202)
async def run_schedule(rt: Rt, caller: Caller, idempotent: Idempotent, id: str) -> RunPublic:
    """Starts a run now, even while the schedule is paused. The next tick stays where it is."""
    schedules.require_writer(caller)
    run = await idempotent.with_id("run", lambda run_id: schedules.run_now(rt, caller, id, run_id=run_id))
    return await runs.show(rt, run)
