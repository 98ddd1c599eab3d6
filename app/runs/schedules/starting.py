"""Starts one run of a schedule."""

from collections.abc import Callable

from pydantic import ValidationError

from app.auth.models import User
from app.core.db.models import Actor
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Forbidden, Invalid
from app.core.runtime import Runtime
from app.runs import service as runs
from app.runs.models import Run
from app.runs.schedules.models import Schedule
from app.runs.schemas import RunCreate


async def prepare(rt: Runtime, schedule: Schedule, actor: Actor, *, run_id: str) -> Callable[[Tx], Run]:
    """Makes the checks of any new run. What it returns accepts the run, under the owner's lock."""
    try:
        body = RunCreate(
            agent=schedule.agent, metadata=schedule.meta | {"schedule_id": schedule.id}, **schedule.request
        )
    except ValidationError as error:
        fault = error.errors()[0]
        detail = f"With `schedule_id` added to its metadata, a run's `{fault['loc'][0]}` is refused: {fault['msg']}."
        raise Invalid("invalid_schedule", detail) from None
    accept = await runs.prepare(rt, schedule.owner, actor, body, id=run_id)

    def start(tx: Tx) -> Run:
        user = tx.get(User, schedule.user_id)
        if user is None or user.disabled:
            raise Forbidden("user_disabled", "The schedule's user is disabled. An admin can enable them again.")
        run = accept(tx)
        tx.get_one(Schedule, schedule.id).last_run_id = run.id
        return run

    return start


def unfinished_run(session: Session, schedule: Schedule) -> Run | None:
    run = session.get(Run, schedule.last_run_id) if schedule.last_run_id else None
    return run if run and run.finished_at is None else None
