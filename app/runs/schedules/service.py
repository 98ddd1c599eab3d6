"""Creating, changing and deleting schedules, and running one on request."""

from functools import partial
from typing import Any

from sqlmodel import Session, col, func, select

from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View
from app.core.db.models import Owner
from app.core.db.transaction import UserTransaction
from app.core.errors import Conflict, Forbidden, Invalid
from app.core.ids import now
from app.core.schemas import Page
from app.ledger import service as ledger
from app.policy.engine import AgentRef
from app.runs import agent_lookup
from app.runs.agents import versions
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.models import Run, RunData, Schedule
from app.runs.schedules import health, ticks
from app.runs.schedules.schemas import RunRequest, ScheduleCreate, ScheduleHealth, SchedulePublic, ScheduleUpdate

_MAX_SCHEDULES = 100

_CLEARABLE = {"name", "agent_version", "session_id", "expires_in"}


def require_writer(principal: Principal) -> None:
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token only starts runs of the agents that it names.")


async def create(services: RunServices, principal: Principal, body: ScheduleCreate, *, id: str) -> Schedule:
    """If a schedule with this `id` exists, returns it and creates nothing."""
    require_writer(principal)
    owner = principal.acting()
    given = body.model_dump() | await _agent_fields(services.db, owner, body.agent, None)

    def draft() -> Schedule:
        fields = body.model_dump(include={"agent", "cron", "tz"})
        return _revise(Schedule(id=id, request={}, meta={}, **fields, **owner.columns), given)

    await _check(services, principal, draft())

    def add(tx: UserTransaction) -> Schedule:
        if schedule := tx.get(Schedule, id):
            return schedule
        if tx.exec(select(func.count()).where(Schedule.user_id == owner.user_id)).one() >= _MAX_SCHEDULES:
            raise Invalid("too_many_schedules", f"A user has at most {_MAX_SCHEDULES} schedules. Delete one.")
        tx.add(schedule := draft())
        _record(tx, "schedule.created", schedule, principal)
        return schedule

    return await services.db.write_for(owner.user_id, add)


async def get(db: Database, principal: Principal, id: str) -> Schedule:
    principal.require("runs:read")
    return await db.read(lambda session: principal.find(session, Schedule, id))


async def show(services: RunServices, principal: Principal, id: str) -> SchedulePublic:
    principal.require("runs:read")
    await health.recheck(services, principal, id=id)
    return await services.db.read(lambda session: health.show(session, [principal.find(session, Schedule, id)])[0])


async def list_all(
    services: RunServices,
    principal: Principal,
    list_query: ListQuery,
    *,
    agent: str | None,
    with_health: ScheduleHealth | None,
) -> Page[SchedulePublic]:
    principal.require("runs:read")
    await health.recheck(services, principal)
    where = [principal.owns(Schedule)]
    if with_health:
        where.append(health.HEALTH.in_([with_health]))
    if agent is not None:
        where.append((col(Schedule.agent) == agent) | (col(Schedule.agent_id) == agent))
    return await View(Schedule, health.show).page(services.db, list_query, *where)


async def change(services: RunServices, principal: Principal, id: str, body: ScheduleUpdate) -> Schedule:
    require_writer(principal)
    fields = body.model_dump(exclude_none=True) | body.model_dump(include=_CLEARABLE, exclude_unset=True)
    found = await get(services.db, principal, id)
    if fields != {"paused": True}:
        principal.require_may_act_for(found)
    if body.agent:
        fields |= await _agent_fields(services.db, found.owner, body.agent, AgentRef(found.agent, found.agent_id))
        if fields["agent_id"] != found.agent_id:
            fields.setdefault("agent_version", None)
    draft = _revise(found, fields)
    # A schedule whose agent is gone can still be paused.
    if is_checked := bool(fields.keys() - {"name", "paused", "cron", "tz"}):
        await _check(services, principal, draft)

    def apply(tx: UserTransaction) -> Schedule:
        current = principal.find(tx, Schedule, id)
        body.require_expected(before := health.show(tx, [current])[0])
        schedule = _revise(current, fields)
        if is_checked:
            schedule.recheck_at = now()
        changes = ledger.changes(before.model_dump(include=set(fields)), fields, with_values=["paused"])
        _record(tx, "schedule.changed", schedule, principal, **changes)
        return schedule

    return await services.db.write_for(draft.user_id, apply)


async def remove(db: Database, principal: Principal, id: str) -> None:
    require_writer(principal)

    def apply(tx: UserTransaction) -> None:
        _record(tx, "schedule.deleted", schedule := principal.find(tx, Schedule, id), principal)
        tx.delete(schedule)

    await db.write_for((await get(db, principal, id)).user_id, apply)


async def run_now(services: RunServices, principal: Principal, id: str, *, run_id: str) -> RunData:
    """If a run with this `run_id` exists, returns it and starts nothing."""
    require_writer(principal)
    seen = await get(services.db, principal, id)
    principal.require_may_act_for(seen)
    await services.db.read(partial(_require_may_run, principal, seen))
    start = await ticks.prepare_run(services, seen, principal.actor, run_id=run_id)

    def apply(tx: UserTransaction) -> RunData:
        if run := tx.get(Run, run_id):
            return run
        if busy := ticks.unfinished_run(tx, principal.find(tx, Schedule, id)):
            detail = "This schedule's last run is unfinished. Wait for it, or cancel it."
            raise Conflict("schedule_busy", detail, run_id=busy.id)
        return start(tx)

    return await services.db.write_for(seen.user_id, apply)


async def _agent_fields(db: Database, owner: Owner, name_or_id: str, earlier: AgentRef | None) -> dict[str, str]:
    agent = await db.read(lambda session: agent_lookup.look_up_again(session, Audience.of(owner), name_or_id, earlier))
    if agent is None:
        raise agent_lookup.not_found(name_or_id)
    return {"agent": agent.name, "agent_id": agent.id}


def _revise(schedule: Schedule, fields: dict[str, Any]) -> Schedule:
    timing = (schedule.cron, schedule.tz)
    schedule.sqlmodel_update(
        {name: fields[name] for name in ("name", "agent", "agent_id", "agent_version", "cron", "tz") if name in fields}
    )
    schedule.request = schedule.request | {name: fields[name] for name in RunRequest.model_fields if name in fields}
    schedule.meta = fields.get("metadata", schedule.meta)
    upcoming = ticks.next_tick(schedule.cron, schedule.tz, now())
    if fields.get("paused", schedule.next_run_at is None):
        schedule.next_run_at = None
    elif schedule.next_run_at is None or timing != (schedule.cron, schedule.tz):
        schedule.next_run_at = upcoming
    schedule.version += 1
    return schedule


async def _check(services: RunServices, principal: Principal, schedule: Schedule) -> None:
    await services.db.read(partial(_require_may_run, principal, schedule))
    await ticks.check(services, schedule, principal.actor)


def _require_may_run(principal: Principal, schedule: Schedule, session: Session) -> None:
    if schedule.agent_version is None or schedule.agent_id is None:
        return
    if agent := agent_lookup.look_up(session, Audience.of(schedule.owner), schedule.agent_id):
        versions.require_may_run(session, principal, agent, schedule.agent_version)


def _record(tx: UserTransaction, kind: str, schedule: Schedule, principal: Principal, **changes: object) -> None:
    facts = {"schedule_id": schedule.id, "paused": schedule.next_run_at is None} | changes
    content = schedule.model_dump(include={"agent", "agent_id", "agent_version", "cron", "tz", "request"})
    ledger.record(tx, kind, actor=principal.actor, owner=schedule.owner, facts=facts, content=content)
