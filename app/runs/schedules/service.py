from typing import Any

from sqlmodel import func, select

from app.auth.principal import Principal
from app.core.db.listing import Listing, equal, page
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Forbidden, Invalid
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger
from app.runs import accepting
from app.runs.models import Run
from app.runs.schedules import cron, starting
from app.runs.schedules.models import Schedule
from app.runs.schedules.schemas import RunRequest, ScheduleCreate, SchedulePublic, ScheduleUpdate

MOST_FOR_A_USER = 100

_CLEARABLE = {"name", "session_id", "expires_in"}


def require_writer(principal: Principal) -> None:
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token only starts runs of the agents that it names.")


async def create(rt: Runtime, principal: Principal, body: ScheduleCreate, *, id: str) -> Schedule:
    """If `id` exists, that schedule is the one."""
    require_writer(principal)
    owner = principal.acting()

    def draft() -> Schedule:
        fields = body.model_dump(include={"agent", "cron", "tz"})
        return _revise(Schedule(id=id, request={}, meta={}, **fields, **owner.columns), body.model_dump())

    await _check(rt, principal, draft())

    def add(tx: Tx) -> Schedule:
        if schedule := tx.get(Schedule, id):
            return schedule
        if tx.exec(select(func.count()).where(Schedule.user_id == owner.user_id)).one() >= MOST_FOR_A_USER:
            raise Invalid("too_many_schedules", f"A user has at most {MOST_FOR_A_USER} schedules. Delete one.")
        tx.add(schedule := draft())
        _record(tx, "schedule.created", schedule, principal)
        return schedule

    return await rt.db.write(add, lock=owner.user_id)


async def get(rt: Runtime, principal: Principal, id: str) -> Schedule:
    principal.require("runs:read")
    return await rt.db.read(lambda session: principal.find(session, Schedule, id))


async def list_all(rt: Runtime, principal: Principal, listing: Listing, *, agent: str | None) -> Page[SchedulePublic]:
    principal.require("runs:read")
    return await page(rt.db, Schedule, listing, principal.owns(Schedule), *equal(Schedule, agent=agent), show=show)


async def change(rt: Runtime, principal: Principal, id: str, body: ScheduleUpdate) -> Schedule:
    require_writer(principal)
    fields = body.model_dump(exclude_none=True) | body.model_dump(include=_CLEARABLE, exclude_unset=True)
    draft = _revise(await get(rt, principal, id), fields)
    # A schedule whose agent is gone can still be paused.
    if fields.keys() - {"name", "paused", "cron", "tz"}:
        await _check(rt, principal, draft)

    def apply(tx: Tx) -> Schedule:
        schedule = _revise(principal.find(tx, Schedule, id), fields)
        _record(tx, "schedule.changed", schedule, principal)
        return schedule

    return await rt.db.write(apply, lock=draft.user_id)


async def remove(rt: Runtime, principal: Principal, id: str) -> None:
    require_writer(principal)

    def apply(tx: Tx) -> None:
        _record(tx, "schedule.deleted", schedule := principal.find(tx, Schedule, id), principal)
        tx.delete(schedule)

    await rt.db.write(apply, lock=(await get(rt, principal, id)).user_id)


async def run_now(rt: Runtime, principal: Principal, id: str, *, run_id: str) -> Run:
    """If `run_id` exists, that run is the one."""
    require_writer(principal)
    seen = await get(rt, principal, id)
    start = await starting.prepare(rt, seen, principal.actor, run_id=run_id)

    def apply(tx: Tx) -> Run:
        if run := tx.get(Run, run_id):
            return run
        if busy := starting.unfinished_run(tx, principal.find(tx, Schedule, id)):
            detail = "This schedule's last run is unfinished. Wait for it, or cancel it."
            raise Conflict("schedule_busy", detail, run_id=busy.id)
        return start(tx)

    return await rt.db.write(apply, lock=seen.user_id)


def show(schedule: Schedule) -> SchedulePublic:
    paused = schedule.next_run_at is None
    return SchedulePublic(paused=paused, metadata=schedule.meta, **schedule.request, **schedule.model_dump())


def _revise(schedule: Schedule, fields: dict[str, Any]) -> Schedule:
    timing = (schedule.cron, schedule.tz)
    schedule.sqlmodel_update({name: fields[name] for name in ("name", "agent", "cron", "tz") if name in fields})
    schedule.request = schedule.request | {name: fields[name] for name in RunRequest.model_fields if name in fields}
    schedule.meta = fields.get("metadata", schedule.meta)
    upcoming = cron.next_tick(schedule.cron, schedule.tz, now())
    if fields.get("paused", schedule.next_run_at is None):
        schedule.next_run_at = None
    elif schedule.next_run_at is None or timing != (schedule.cron, schedule.tz):
        schedule.next_run_at = upcoming
    schedule.version += 1
    return schedule


async def _check(rt: Runtime, principal: Principal, schedule: Schedule) -> None:
    """Refuses now what would fail at every tick."""
    await starting.prepare(rt, schedule, principal.actor, run_id=new_id("run"))
    if session_id := schedule.request["session_id"]:
        await rt.db.read(lambda session: accepting.find_session(session, schedule.owner, session_id))


def _record(tx: Tx, kind: str, schedule: Schedule, principal: Principal) -> None:
    facts = {"schedule_id": schedule.id, "paused": schedule.next_run_at is None}
    content = schedule.model_dump(include={"agent", "cron", "tz", "request"})
    ledger.record(tx, kind, actor=principal.actor, owner=schedule.owner, facts=facts, content=content)
