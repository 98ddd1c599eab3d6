"""A run's changes of state. Each needs the owner's lock."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from sqlmodel import col, select

from app.calls import records
from app.calls.models import WAITING, Call
from app.calls.schemas import RunWaiting, Wait, waits_of
from app.core.db.models import Actor
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.ids import now
from app.core.shapes import Problem
from app.ledger import service as ledger
from app.runs import inbox, transcripts
from app.runs.children import family, reports
from app.runs.models import Conversation, Run
from app.runs.schemas import Retry, RunFinished, RunStarted
from app.runs.tool_results import entry_for
from app.usage import meter
from app.work import events, jobs, leases

_INTERRUPTED = Problem(code="interrupted", detail="The worker stopped in mid-turn, so the turn starts again.")


def begin_shift(tx: Tx, run: Run) -> None:
    if run.started_at is None:
        run.started_at = now()
        events.emit(tx, run.source, RunStarted(model=run.plan["model"]))
        return
    for attempt_id in meter.settle_orphans(tx, run.id):
        events.emit(tx, run.source, Retry(attempt_id=attempt_id, error=_INTERRUPTED, delay_seconds=0))


def park(tx: Tx, run: Run, awaited: Collection[str]) -> bool:
    """Parks the run, unless one of the calls or children that it waits for has moved since the loop last looked."""
    calls, children = waiting_calls(tx, [run.id]), family.unfinished_children(tx, run)
    if not awaited or not set(awaited) <= {work.id for work in (*calls, *children)}:
        return False
    # The calls have their own deadlines, and each wakes the run.
    leases.park(tx, run, calls[0].status if calls else "awaiting_children", on=run.id, until=None)
    _announce_wait(tx, run)
    return True


def park_on_connection(tx: Tx, run: Run, connection_id: str, seconds: float) -> None:
    leases.park(tx, run, "awaiting_authorization", on=connection_id, until=now() + timedelta(seconds=seconds))
    _announce_wait(tx, run)


def waits(session: Session, run: Run) -> list[Wait]:
    """All that the run and its sub-agents need from a person."""
    members = [member for member in family.with_descendants(session, run) if member.status.startswith("awaiting_")]
    connections = [
        Wait(
            type="authorization",
            call_id=None,
            run_id=each.id,
            connection_id=each.parked_on,
            expires_at=each.parked_until,
        )
        for each in members
        if each.parked_on not in (None, each.id)
    ]
    calls = waiting_calls(session, [member.id for member in members])
    return [*connections, *(wait for call in calls for wait in waits_of(call))]


def waiting_calls(session: Session, run_ids: Sequence[str]) -> Sequence[Call]:
    waiting = select(Call).where(col(Call.run_id).in_(run_ids), col(Call.status).in_(WAITING))
    return sorted(session.exec(waiting), key=lambda call: call.id) if run_ids else []


def finish(
    tx: Tx, run: Run, status: str, *, output: Any = None, error: Problem | None = None, actor: Actor | None = None
) -> None:
    """Ends the run wherever it has got to, and leaves a transcript that can be continued."""
    actor = actor or Actor(run.id, "agent")
    run.output, run.error = output, error.model_dump() if error else None
    leases.end(tx, run, status)
    for child in family.unfinished_children(tx, run):
        cancel(tx, child, Actor(run.id, "agent"), "The run above this one has ended.")
    if error is not None:
        _close_open_calls(tx, run, error.detail, actor)
        meter.settle_orphans(tx, run.id)
        inbox.deliver(tx, run)
    tx.get_one(Conversation, run.session_id).active_run_id = None
    usage = family.usage_of(tx, [run])[run.id]
    ended = RunFinished.model_validate({"status": status, "output": output, "error": error, "usage": usage})
    events.emit(tx, run.source, ended)
    facts = {"status": status, "code": error and error.code}
    log(tx, "run.finished", run, actor, facts=facts, content={"output": output})
    reports.tell_parent(tx, run, wanted=actor.id != run.parent_run_id)


def cancel(tx: Tx, run: Run, actor: Actor, why: str = "The run was cancelled.") -> None:
    """Ends the run here and now. That fences its worker, who is then told only to save it the effort."""
    if run.finished_at is None:
        finish(tx, run, "cancelled", error=Problem(code="cancelled", detail=why), actor=actor)
        tx.after_commit(lambda: tx.rt.bus.publish(jobs.WORKERS, {"stop": run.id}))


def log(tx: Tx, kind: str, run: Run, actor: Actor, **payload: Any) -> None:
    ledger.record(tx, kind, actor=actor, owner=run.owner, session_id=run.session_id, run_id=run.id, **payload)


def call_in(session: Session, run_id: str, slot: str) -> Call | None:
    return session.where(Call, run_id=run_id, slot=slot).first()


def _close_open_calls(tx: Tx, run: Run, why: str, actor: Actor) -> None:
    for call in reversed(records.unfinished(tx, run.id)):
        records.stop(tx, call, why, actor)
    for open_call in transcripts.open_calls(tx, run.session_id):
        transcripts.append(tx, run, entry_for(open_call.call, call_in(tx, run.id, open_call.slot)))


def _announce_wait(tx: Tx, run: Run) -> None:
    """Whoever follows a run above this one hears of the wait too."""
    own = waits(tx, run)
    events.emit(tx, run.source, RunWaiting(status=run.status, waiting_on=own))
    for ancestor in run.plan["ancestors"] if own else ():
        above = tx.get_one(Run, ancestor["run_id"])
        events.emit(tx, above.source, RunWaiting(status=above.status, waiting_on=waits(tx, above)))
        leases.announce(tx, above)
