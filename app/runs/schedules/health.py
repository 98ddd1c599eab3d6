"""Works out whether each schedule is doing its job, from its agent, its last check and its last run."""

import asyncio
from collections.abc import Sequence
from functools import partial

from sqlalchemy import case, exists, select
from sqlmodel import Session, col

from app.auth.principal import Principal
from app.core.db.models import Actor
from app.core.db.sizes import load_batch
from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.errors import DeputizeError, Unavailable
from app.core.ids import now
from app.core.schemas import Problem
from app.runs.deps import RunServices
from app.runs.models import FAILED_RUN, SHARED, Agent, Run, Schedule
from app.runs.schedules import ticks
from app.runs.schedules.schemas import SchedulePublic

_MAX_RECHECKED = 50
_FOR_A_PERSON = ("awaiting_approval", "awaiting_authorization", "awaiting_input")
_SCHEDULES, _AGENTS, _RUNS = table_of(Schedule).c, table_of(Agent).c, table_of(Run).c

_HAS_AGENT = exists().where(
    _AGENTS.id == _SCHEDULES.agent_id, _AGENTS.scope.in_([_SCHEDULES.user_id, _SCHEDULES.team_id, SHARED])
)
_IS_LAST = _RUNS.id == _SCHEDULES.last_run_id
_LAST_FAILED = exists().where(_IS_LAST, _RUNS.status.in_(FAILED_RUN))
_LAST_WAITS = exists().where(_IS_LAST | (_RUNS.root_run_id == _SCHEDULES.last_run_id), _RUNS.status.in_(_FOR_A_PERSON))

HEALTH = case(
    (_SCHEDULES.next_run_at.is_(None), "paused"),
    (~_HAS_AGENT | _SCHEDULES.problem.is_not(None) | _LAST_FAILED, "failing"),
    (_LAST_WAITS, "waiting"),
    else_="ok",
)


def show(session: Session, schedules: Sequence[Schedule]) -> list[SchedulePublic]:
    states = select(_SCHEDULES.id, HEALTH, _HAS_AGENT).where(_SCHEDULES.id.in_([each.id for each in schedules]))
    state_of = {id: state for id, *state in session.execute(states)}
    runs = select(*_RUNS["id", "status", "error"]).where(_RUNS.id.in_([each.last_run_id for each in schedules]))
    last_runs = {id: (status, error) for id, status, error in session.execute(runs)}
    shown = []
    for each in schedules:
        health, has_agent = state_of.get(each.id, ("ok", True))  # It may have been deleted since it was read.
        status, error = last_runs.get(each.last_run_id, (None, None))
        problem = each.problem or (error if status in FAILED_RUN else None)
        fields = each.request | each.model_dump() | {"metadata": each.meta, "paused": each.next_run_at is None}
        fields["problem"] = problem if has_agent else ticks.as_problem(ticks.agent_gone(each))
        shown.append(SchedulePublic(**fields, health=health, last_run_status=status))
    return shown


async def recheck(services: RunServices, principal: Principal, *, id: str | None = None) -> None:
    """Checks again the caller's schedules that are due for it, since a tick may be months away."""
    at = col(Schedule.recheck_at)
    where = [at <= now(), principal.owns(Schedule), *([col(Schedule.id) == id] if id else [])]
    due = await services.db.read(lambda session: load_batch(session, Schedule, *where, limit=_MAX_RECHECKED, order=at))
    await asyncio.gather(*(_recheck(services, each) for each in due))


async def _recheck(services: RunServices, seen: Schedule) -> None:
    problem = None
    try:
        await ticks.check(services, seen, Actor(seen.id, "system"))
        await services.db.read(partial(ticks.require_active_user, services.settings, seen))
    except Unavailable:
        return
    except DeputizeError as error:
        problem = ticks.as_problem(error)
    await services.db.write_for(seen.user_id, partial(_store, seen, problem))


def _store(seen: Schedule, problem: Problem | None, tx: UserTransaction) -> None:
    schedule = tx.get(Schedule, seen.id)
    if schedule and (schedule.version, schedule.recheck_at) == (seen.version, seen.recheck_at):
        ticks.set_problem(schedule, problem)
