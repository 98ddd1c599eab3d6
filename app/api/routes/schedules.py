from fastapi import APIRouter

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, MetadataListQueryDep, ServicesDep
from app.core.schemas import Page
from app.runs import reading
from app.runs.models import Run, Schedule
from app.runs.schedules import service as schedules
from app.runs.schedules.schemas import ScheduleCreate, ScheduleHealth, SchedulePublic, ScheduleUpdate
from app.runs.schemas import RunPublic

router = APIRouter(prefix="/v1/schedules", tags=["schedules"], route_class=AdmittedRoute)


@router.post("", status_code=201)
async def create_schedule(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: ScheduleCreate
) -> SchedulePublic:
    schedules.require_writer(caller)
    schedule = await idempotent.with_id("sch", lambda id: schedules.create(services, caller, body, id=id), Schedule)
    return await schedules.show(services, caller, schedule.id)


@router.get("")
async def list_schedules(
    services: ServicesDep,
    caller: Caller,
    list_query: MetadataListQueryDep,
    agent: str | None = None,
    health: ScheduleHealth | None = None,
) -> Page[SchedulePublic]:
    return await schedules.list_all(services, caller, list_query, agent=agent, with_health=health)


@router.get("/{id}")
async def get_schedule(services: ServicesDep, caller: Caller, id: str) -> SchedulePublic:
    return await schedules.show(services, caller, id)


@router.patch("/{id}")
async def change_schedule(services: ServicesDep, caller: Caller, id: str, body: ScheduleUpdate) -> SchedulePublic:
    await schedules.change(services, caller, id, body)
    return await schedules.show(services, caller, id)


@router.delete("/{id}", status_code=204)
async def delete_schedule(services: ServicesDep, caller: Caller, id: str) -> None:
    """Its runs stay, and one that is under way goes on."""
    await schedules.remove(services.db, caller, id)


@router.post("/{id}/run", status_code=202)
async def run_schedule(services: ServicesDep, caller: Caller, idempotent: Idempotent, id: str) -> RunPublic:
    """Starts a run now, even while the schedule is paused. The next tick stays where it is."""
    schedules.require_writer(caller)
    run = await idempotent.with_id("run", lambda run_id: schedules.run_now(services, caller, id, run_id=run_id), Run)
    return await reading.show(services, run)
