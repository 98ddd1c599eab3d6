"""Takes the ticks that are due. A tick and its run commit together, so no number of workers or crashes repeats one."""

import asyncio
from collections.abc import Callable
from functools import partial

import structlog
from sqlmodel import col, select

from app.core.db.models import Actor
from app.core.db.transaction import Tx
from app.core.errors import DeputizeError, Unavailable
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.core.shapes import Problem
from app.runs.models import Run
from app.runs.schedules import cron, starting
from app.runs.schedules.models import Schedule
from app.runs.schedules.schemas import Tick

log = structlog.get_logger()

_LOOK_SECONDS = 1
_AT_ONCE = 50


def start(rt: Runtime) -> asyncio.Task[None]:
    return rt.every(_LOOK_SECONDS, partial(take_due, rt))


async def take_due(rt: Runtime) -> None:
    at = col(Schedule.next_run_at)
    due = select(Schedule).where(at <= now()).order_by(at).limit(_AT_ONCE)
    while schedules := await rt.db.all(due):
        outcomes = await asyncio.gather(*(_take(rt, each) for each in schedules), return_exceptions=True)
        if error := next(filter(None, outcomes), None):
            raise error


async def _take(rt: Runtime, seen: Schedule) -> None:
    try:
        start = await starting.prepare(rt, seen, Actor(seen.id, "system"), run_id=new_id("run"))
        return await rt.db.write(partial(_tick, seen, start), lock=seen.user_id)
    except Unavailable:
        raise  # The tick stays due.
    except DeputizeError as error:
        problem = Problem(code=error.code, detail=error.detail)
    except Exception:
        log.exception("schedule failed", schedule_id=seen.id)
        problem = Problem(code="internal_error", detail=f"This is our fault. The log has more, at {seen.id}.")
    return await rt.db.write(partial(_tick, seen, problem), lock=seen.user_id)


def _tick(seen: Schedule, start: Callable[[Tx], Run] | Problem, tx: Tx) -> None:
    schedule = tx.get(Schedule, seen.id)
    if schedule is None or (schedule.version, schedule.owner) != (seen.version, seen.owner) or not schedule.next_run_at:
        return
    tick = Tick(due_at=schedule.next_run_at, outcome="started")
    if starting.unfinished_run(tx, schedule):
        tick.outcome = "skipped"
    elif isinstance(start, Problem):
        tick.outcome, tick.error = "failed", start
    else:
        start(tx)
    schedule.last_tick = tick.model_dump(mode="json")
    schedule.version += 1
    # Counting from now makes one tick of all that were missed.
    schedule.next_run_at = cron.next_tick(schedule.cron, schedule.tz, max(now(), tick.due_at))
