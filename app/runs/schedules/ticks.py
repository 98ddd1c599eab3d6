"""Starts the runs of due schedules. A tick and its run commit together, so no crash or other worker repeats one."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import structlog
from cronsim import CronSim, CronSimError
from pydantic import ValidationError
from sqlmodel import Session, col

from app.auth import users
from app.auth.models import User
from app.core.db.models import Actor
from app.core.db.sizes import load_batch
from app.core.db.transaction import UserTransaction
from app.core.errors import DeputizeError, Forbidden, Invalid, Unavailable
from app.core.ids import new_id, now
from app.core.scheduler import is_any_due
from app.core.schemas import Problem
from app.core.settings import Settings
from app.runs import agent_lookup, lifecycle, store
from app.runs import service as runs
from app.runs.agents import versions
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.models import Run, RunData, Schedule
from app.runs.schedules.schemas import Tick
from app.runs.schemas import RunCreate
from app.work import restores

log = structlog.get_logger()

_BATCH_SIZE = 50
_RECHECK_AFTER = timedelta(seconds=30)
_MISSED_TICK_CODES = ("session_busy", "queue_full", "internal_error")
"""No check finds these, so they stand until a run starts or the schedule is changed."""
_SHORT_FORMS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


async def start_due_runs(services: RunServices) -> None:
    at = col(Schedule.next_run_at)

    def load_due(session: Session) -> Sequence[Schedule]:
        return load_batch(session, Schedule, at <= now(), limit=_BATCH_SIZE, order=at)

    while await is_any_due(services.db, at) and (schedules := await services.db.read(load_due)):
        outcomes = await asyncio.gather(*(_start_due_run(services, each) for each in schedules), return_exceptions=True)
        if error := next(filter(None, outcomes), None):
            raise error


async def _start_due_run(services: RunServices, seen: Schedule) -> None:
    try:
        start = await prepare_run(services, seen, Actor(seen.id, "system"), run_id=new_id("run"))
        return await services.db.write_for(seen.user_id, partial(_record_tick, seen, start))
    except Unavailable:
        raise  # The tick stays due.
    except DeputizeError as error:
        problem = as_problem(error)
    except Exception:
        log.exception("schedule failed", schedule_id=seen.id)
        problem = Problem(code="internal_error", detail=f"This is our fault. The log has more, at {seen.id}.")
    return await services.db.write_for(seen.user_id, partial(_record_tick, seen, problem))


def _record_tick(seen: Schedule, start: Callable[[UserTransaction], RunData] | Problem, tx: UserTransaction) -> None:
    schedule = tx.get(Schedule, seen.id)
    if schedule is None or (schedule.version, schedule.owner) != (seen.version, seen.owner) or not schedule.next_run_at:
        return
    tick = Tick(due_at=schedule.next_run_at, outcome="started")
    if unfinished_run(tx, schedule):
        tick.outcome = "skipped"
    elif isinstance(start, Problem):
        tick.outcome, tick.error = "failed", start
        set_problem(schedule, start)
    else:
        run, restored_at = start(tx), restores.latest(tx)
        if restored_at and tick.due_at <= restored_at:  # The original database may have taken this tick.
            run.restored_at = restored_at
            store.save(tx, run, "restored_at")
    schedule.last_tick = tick.model_dump(mode="json")
    schedule.version += 1
    # Counting from now means that all missed ticks start one run between them.
    schedule.next_run_at = next_tick(schedule.cron, schedule.tz, max(now(), tick.due_at))


async def prepare_run(
    services: RunServices, schedule: Schedule, actor: Actor, *, run_id: str
) -> Callable[[UserTransaction], RunData]:
    """Checks the schedule's request, and returns the write that starts its run."""
    await services.db.read(partial(_require_agent, schedule))
    metadata = schedule.meta | {"schedule_id": schedule.id}
    try:
        body = RunCreate(
            agent=schedule.agent_id, agent_version=schedule.agent_version, metadata=metadata, **schedule.request
        )
    except ValidationError as error:
        fault = error.errors()[0]
        detail = f"With `schedule_id` added to its metadata, a run's `{fault['loc'][0]}` is refused: {fault['msg']}."
        raise Invalid("invalid_schedule", detail) from None
    access = await services.access_cache.verified(schedule.user_id)
    checked = await runs.prepare(services, access, schedule.owner, actor, body, id=run_id)

    def start(tx: UserTransaction) -> RunData:
        require_active_user(services.settings, schedule, tx)
        run, stored = checked.queue(tx), tx.get_one(Schedule, schedule.id)
        stored.last_run_id = run.id
        set_problem(stored, None)
        return run

    return start


async def check(services: RunServices, schedule: Schedule, actor: Actor) -> None:
    """Refuses now what would fail at every tick."""
    await prepare_run(services, schedule, actor, run_id=new_id("run"))
    if session_id := schedule.request["session_id"]:
        await services.db.read(lambda session: lifecycle.find_session(session, schedule.owner, session_id))


def require_active_user(settings: Settings, schedule: Schedule, session: Session) -> None:
    user = session.get(User, schedule.user_id)
    if user is None or user.disabled:
        raise Forbidden("user_disabled", "The schedule's user is disabled. An admin can enable them again.")
    users.require_active(user, require_team=settings.require_team)


def _require_agent(schedule: Schedule, session: Session) -> None:
    agent = agent_lookup.look_up(session, Audience.of(schedule.owner), schedule.agent_id) if schedule.agent_id else None
    if agent is None:
        raise agent_gone(schedule)
    if (number := schedule.agent_version) and versions.usable(session, agent, number).draft:
        user = session.get(User, schedule.user_id)
        if user is None or not versions.user_may_edit(user, agent):
            raise versions.unknown(agent, number)


def agent_gone(schedule: Schedule) -> Invalid:
    detail = (
        f"The schedule's agent `{schedule.agent}` was deleted, or is no longer shared with its user. "
        "Set the schedule's `agent` again, or delete it."
    )
    return Invalid("unknown_agent", detail)


def as_problem(error: DeputizeError) -> Problem:
    return Problem(code=error.code, detail=error.detail)


def set_problem(schedule: Schedule, problem: Problem | None) -> None:
    """A problem may be mended anywhere, such as by enabling the user, so it is checked again later."""
    schedule.problem = problem.model_dump() if problem else None
    schedule.recheck_at = now() + _RECHECK_AFTER if problem and problem.code not in _MISSED_TICK_CODES else None
    if problem is None and schedule.last_tick and schedule.last_tick["error"]:
        schedule.last_tick = None


def unfinished_run(session: Session, schedule: Schedule) -> Run | None:
    run = session.get(Run, schedule.last_run_id) if schedule.last_run_id else None
    return run if run and run.finished_at is None else None


def next_tick(expression: str, tz: str, after: datetime) -> datetime:
    fields = _SHORT_FORMS.get(expression.lower(), expression)
    if len(fields.split()) != 5:
        raise _invalid_cron("It must have five fields")
    try:
        ticks = (tick.astimezone(UTC) for tick in CronSim(fields, after.astimezone(ZoneInfo(tz))))
        # In an hour that the clocks repeat, the next local time may be in the past.
        return next(tick for tick in ticks if tick > after)
    except (CronSimError, ValueError) as error:
        raise _invalid_cron(str(error)) from None
    except StopIteration:
        raise _invalid_cron("No date matches it") from None


def _invalid_cron(why: str) -> Invalid:
    return Invalid(
        "invalid_cron",
        f"`cron` cannot be used. {why}. Write minute, hour, day of month, month and day of week, as in `30 9 * * 1-5`.",
    )
