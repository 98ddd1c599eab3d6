"""A run's changes of state. Each needs the owner's lock."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlmodel import Session, col, select

from app.calls import records
from app.calls.models import WAITING, Call
from app.calls.schemas import RunWaiting, Wait, waits_of
from app.core.db.models import Actor
from app.core.db.transaction import Tx
from app.core.ids import now
from app.core.shapes import Problem
from app.ledger import service as ledger
from app.runs import transcripts
from app.runs.models import Conversation, Run
from app.runs.schemas import Retry, RunFinished, RunStarted
from app.runs.tool_results import entry_for
from app.usage import meter
from app.work import events, leases

_INTERRUPTED = Problem(code="interrupted", detail="The worker stopped in mid-turn, so the turn starts again.")


def begin_shift(tx: Tx, run: Run) -> None:
    if run.started_at is None:
        run.started_at = now()
        events.emit(tx, run.source, RunStarted(model=run.plan["model"]))
        return
    for attempt_id in meter.settle_orphans(tx, run.id):
        events.emit(tx, run.source, Retry(attempt_id=attempt_id, error=_INTERRUPTED, delay_seconds=0))


def park_on_calls(tx: Tx, run: Run) -> bool:
    """Parks the run, unless a decision has come since the loop last looked."""
    waiting = waiting_calls(tx, [run.id])
    if waiting:
        # The calls have their own deadlines, and each wakes the run.
        leases.park(tx, run, waiting[0].status, on=run.id, until=None)
        waits = [wait for call in waiting for wait in waits_of(call)]
        events.emit(tx, run.source, RunWaiting(status=run.status, waiting_on=waits))
    return bool(waiting)


def park_on_connection(tx: Tx, run: Run, connection_id: str, seconds: float) -> None:
    leases.park(tx, run, "awaiting_authorization", on=connection_id, until=now() + timedelta(seconds=seconds))
    events.emit(tx, run.source, RunWaiting(status=run.status, waiting_on=own_waits(run)))


def own_waits(run: Run) -> list[Wait]:
    """What the run waits for apart from its calls."""
    if run.parked_on in (None, run.id):
        return []
    return [Wait(type="authorization", call_id=None, connection_id=run.parked_on, expires_at=run.parked_until)]


def waiting_calls(session: Session, run_ids: Sequence[str]) -> Sequence[Call]:
    waiting = select(Call).where(col(Call.run_id).in_(run_ids), col(Call.status).in_(WAITING))
    return session.exec(waiting.order_by(col(Call.id))).all() if run_ids else []


def finish(
    tx: Tx, run: Run, status: str, *, output: Any = None, error: Problem | None = None, actor: Actor | None = None
) -> None:
    """Ends the run wherever it has got to, and leaves a transcript that can be continued."""
    actor = actor or Actor(run.id, "agent")
    run.output, run.error = output, error.model_dump() if error else None
    leases.end(tx, run, status)
    if error is not None:
        _close_open_calls(tx, run, error.detail, actor)
        meter.settle_orphans(tx, run.id)
    tx.get_one(Conversation, run.session_id).active_run_id = None
    usage = meter.of_runs(tx, [run.id])[run.id]
    ended = RunFinished.model_validate({"status": status, "output": output, "error": error, "usage": usage})
    events.emit(tx, run.source, ended)
    facts = {"status": status, "code": error and error.code}
    log(tx, "run.finished", run, actor, facts=facts, content={"output": output})


def log(tx: Tx, kind: str, run: Run, actor: Actor, **payload: Any) -> None:
    ledger.record(tx, kind, actor=actor, owner=run.owner, session_id=run.session_id, run_id=run.id, **payload)


def call_in(session: Session, run_id: str, slot: str) -> Call | None:
    return session.exec(select(Call).where(Call.run_id == run_id, Call.slot == slot)).first()


def _close_open_calls(tx: Tx, run: Run, why: str, actor: Actor) -> None:
    for open_call in transcripts.open_calls(tx, run.session_id):
        if call := call_in(tx, run.id, open_call.slot):
            records.stop(tx, call, why, actor)
        transcripts.append(tx, run, entry_for(open_call.call, call))
