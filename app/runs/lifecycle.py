"""A run's changes of state: accepted, started, parked, finished and cancelled."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlmodel import Session, select

from app.agent.transcript import Image, Text, UserEntry
from app.agent.turns import INCOMPLETE_CODES
from app.calls import reading, records
from app.calls.models import Call
from app.calls.schemas import RunWaiting, Wait, waits_of, with_links
from app.core import jsontext
from app.core.db.models import Actor, Owner
from app.core.db.transaction import Changes, UserTransaction
from app.core.errors import Conflict, NotFound
from app.core.ids import new_id, now
from app.core.schemas import Problem
from app.ledger import service as ledger
from app.ledger.digests import ReadyDigest
from app.runs import connection_waits, run_tree, store, transcripts
from app.runs.connection_waits import StoredWait
from app.runs.event_schemas import ChildFinished, Retry, RunFinished, RunStarted
from app.runs.live_text import PartialText
from app.runs.models import Conversation, ConversationData, DetachedConversation, DetachedRun, Run, RunData
from app.runs.run_tree import UNKNOWN_OUTCOME, RunWithTotals, warnings_of
from app.runs.schemas import Plan
from app.runs.transcripts import result_entry
from app.usage import meter
from app.usage.schemas import Usage
from app.work import events, jobs, leases

_TITLE_LENGTH = 80
_INTERRUPTED = Problem(code="interrupted", detail="The worker stopped in mid-turn, so the turn starts again.")
_MAX_REPORT_CHARS = 50_000
_REPORTED_WARNINGS = (UNKNOWN_OUTCOME, *INCOMPLETE_CODES)


def new_session(owner: Owner, *, title: str | None, metadata: Mapping[str, str]) -> ConversationData:
    """It is not stored yet. `accept_run` does that."""
    fields = {"id": new_id("sess"), "created_at": now(), "title": title, "meta": dict(metadata)}
    return DetachedConversation.of(fields | owner.columns)


def find_session(session: Session, owner: Owner, id: str) -> Conversation:
    found = session.exec(select(Conversation).filter_by(id=id, user_id=owner.user_id)).first()
    if found is None:
        raise NotFound.of("session")
    if found.team_id not in (None, owner.team_id):  # That team's admins would read whatever is added.
        raise Conflict("session_of_other_team", "This session belongs to a team that you have left. Start a new one.")
    return found


def accept_run(
    tx: Changes,
    owner: Owner,
    actor: Actor,
    conversation: ConversationData,
    plan: Plan,
    content: Sequence[Text | Image],
    *,
    id: str,
    metadata: Mapping[str, str] | None = None,
    images_digest: ReadyDigest | None = None,
    holder: str | None = None,
    **columns: Any,
) -> RunData:
    """Stores a checked run, and queues it or leases it to `holder`. A run with a `Plan.job` has no `content`.

    No database session tracks the run that it returns, so store a later change with `store.save`.
    """
    if busy := conversation.active_run_id:
        raise Conflict("session_busy", "This session has an unfinished run. Wait for it, or cancel it.", run_id=busy)
    text = "\n".join(part.text for part in content if isinstance(part, Text))
    title = conversation.title or " ".join(text[:400].split())[:_TITLE_LENGTH] or None
    length = conversation.length + bool(content)
    store.put_session(tx, conversation, title=title, length=length, active_run_id=id, latest_run_id=id)
    fields: dict[str, Any] = {"id": id, "created_at": now(), "status": "queued", "session_id": conversation.id}
    fields |= {"plan": plan.model_dump(mode="json"), "meta": conversation.meta | dict(metadata or {})}
    fields |= plan.model_dump(include={"model", "agent", "agent_id", "agent_version"})
    run = DetachedRun.of(fields | owner.columns | columns)
    if holder:
        run.queued_at = run.created_at
        leases.acquire(tx, Run, run, holder=holder)
        _start(tx, run)
    else:
        leases.queue(tx, run)
    store.add_run(tx, run)
    if content:
        transcripts.add_at(run, conversation.length, UserEntry(content=list(content)), tx)
    images = [part.data for part in content if isinstance(part, Image)]
    recorded = {"input": text, "plan": run.plan} | ({"images": images_digest or images} if images else {})
    facts = {"parent_run_id": run.parent_run_id} if run.parent_run_id else None
    record(tx, "run.started", run, actor, facts=facts, content=recorded)
    return run


def start_or_resume(tx: UserTransaction, run: RunData) -> None:
    """For a run that was just leased. Settles any model request that a crashed worker left open."""
    if run.started_at is None:
        _start(tx, run)
        return
    for attempt_id in meter.settle_orphans(tx, run.id):
        events.emit(tx, run.source, Retry(attempt_id=attempt_id, error=_INTERRUPTED, delay_seconds=0))


def _start(changes: Changes, run: RunData) -> None:
    run.started_at = now()
    events.emit(changes, run.source, RunStarted(model=run.plan["model"]))


def park(tx: UserTransaction, run: RunData, awaited: Collection[str], public_url: str) -> bool:
    """Parks the run, unless one of the calls or children that it waits for has changed since the loop last saw it."""
    calls, children = reading.waiting_in(tx, [run.id]), run_tree.unfinished_children(tx, run)
    others = set(awaited) - {work.id for work in (*calls, *children)}
    if not awaited or (others and not others <= reading.running_tasks(tx, run.id)):
        return False
    if not (calls or children):
        leases.park(tx, run, "running", on=run.id, until=None)  # No person is needed, so clients go on waiting.
        return True
    # The calls have their own deadlines, and each wakes the run.
    leases.park(tx, run, calls[0].status if calls else "awaiting_children", on=run.id, until=None)
    _announce_wait(tx, run, public_url)
    return True


def park_on_connections(tx: UserTransaction, run: RunData, wait: StoredWait, public_url: str) -> None:
    run.connection_wait, run.delay = wait.model_dump(mode="json"), None
    leases.park(tx, run, "awaiting_authorization", on=connection_waits.key_of(run.user_id), until=wait.until)
    _announce_wait(tx, run, public_url)


def waits(session: Session, run: RunData, public_url: str) -> list[Wait]:
    """The approvals, answers and authorizations that the run and its sub-agents wait for."""
    members = [member for member in run_tree.with_descendants(session, run) if member.status.startswith("awaiting_")]
    connections = [wait for member in members for wait in connection_waits.waits_of(member)]
    calls = reading.waiting_in(session, [member.id for member in members])
    return with_links(public_url, [*connections, *(wait for call in calls for wait in waits_of(call))])


def finish(
    tx: UserTransaction,
    run: RunData,
    status: str,
    *,
    output: Any = None,
    error: Problem | None = None,
    actor: Actor | None = None,
) -> None:
    """Ends the run at any stage. Each tool call in its transcript gets a result, so that the session can go on."""
    actor = actor or Actor(run.id, "agent")
    run.output, run.error = output, error.model_dump() if error else None
    leases.end(tx, run, status)
    for child in run_tree.unfinished_children(tx, run):
        cancel(tx, child, Actor(run.id, "agent"), "The run above this one has ended.")
    if error is not None:
        _close_open_calls(tx, run, error.detail, actor)
        meter.settle_orphans(tx, run.id)
        transcripts.deliver_messages(tx, run)
    store.clear_active_run(tx, run)
    _report_end(tx, run, actor, run_tree.usage_of(tx, [run])[run.id], warnings_of(tx, [run])[run.id])
    _notify_parent(tx, run, report=actor.id != run.parent_run_id)


def complete_alone(run: RunData, output: Any, usage: Usage, warnings: list[Problem], changes: Changes) -> None:
    """As `finish`, in a conditional write, for a run that has no parent and no children. The caller stores its row."""
    run.output = output
    changes.publish(run.id, {"completed": RunWithTotals(run, usage, warnings)}, local=True)
    leases.end(changes, run, "completed", admits_next=False)
    _report_end(changes, run, Actor(run.id, "agent"), usage, warnings)


def _report_end(changes: Changes, run: RunData, actor: Actor, usage: Usage, warnings: list[Problem]) -> None:
    ended = {"status": run.status, "output": run.output, "error": run.error, "usage": usage, "warnings": warnings}
    events.emit(changes, run.source, RunFinished.model_validate(ended))
    facts = {"status": run.status, "code": run.error and run.error["code"]}
    record(changes, "run.finished", run, actor, facts=facts, content={"output": run.output})


def cancel(
    tx: UserTransaction,
    run: RunData,
    actor: Actor,
    why: str = "The run was cancelled.",
    *,
    partial: PartialText | None = None,
) -> None:
    """Ends the run at once. That ends its lease, so the message to its worker only saves wasted work."""
    if run.finished_at is None:
        # If the attempt has been settled since its text was read, its turn is stored whole, or was discarded.
        is_current = partial and meter.unsettled_attempt(tx, run.id) == (partial.attempt_id, partial.model)
        if partial and is_current and (turn := transcripts.stopped_turn(partial.model, partial.text)):
            transcripts.append(tx, run, turn)
        finish(tx, run, "cancelled", error=Problem(code="cancelled", detail=why), actor=actor)
        tx.publish(jobs.WORKERS, {"stop": run.id})


def record(tx: Changes, kind: str, run: RunData, actor: Actor, **payload: Any) -> None:
    ledger.record(tx, kind, actor=actor, owner=run.owner, session_id=run.session_id, run_id=run.id, **payload)


def find_call(session: Session, run_id: str, slot: str) -> Call | None:
    return session.exec(select(Call).filter_by(run_id=run_id, slot=slot)).first()


def _close_open_calls(tx: UserTransaction, run: RunData, why: str, actor: Actor) -> None:
    for call in records.unfinished(tx, run.id, newest_first=True):
        records.cancel(tx, call, why, actor)
    for open_call in transcripts.open_calls(tx, run.session_id):
        transcripts.append(tx, run, result_entry(open_call.call, find_call(tx, run.id, open_call.slot)))


def _announce_wait(tx: UserTransaction, run: RunData, public_url: str) -> None:
    """Emits `run.waiting` on this run and on each of its ancestors."""
    own = waits(tx, run, public_url)
    events.emit(tx, run.source, RunWaiting(status=run.status, waiting_on=own))
    if own and run.parent_run_id:
        store.save(tx, run, "status", "parked_on", "connection_wait")  # Its ancestors read these.
        _announce_to_ancestors(tx, run, public_url)


def announce_held_input(run_id: str, public_url: str, tx: UserTransaction) -> None:
    """For a run that keeps its lease while one of its calls waits for input, and so does not park."""
    tx.refresh(run := tx.get_one(Run, run_id))  # A Core statement has changed its status.
    _announce_to_ancestors(tx, run, public_url)


def _announce_to_ancestors(tx: UserTransaction, run: RunData, public_url: str) -> None:
    for ancestor in run.plan["ancestors"]:
        above = tx.get_one(Run, ancestor["run_id"])
        events.emit(tx, above.source, RunWaiting(status=above.status, waiting_on=waits(tx, above, public_url)))
        leases.notify_waiters(tx, above)


def child_report(session: Session, child: RunData) -> str:
    """The text that a parent reads of a child that has ended. Warnings come first, since a long answer is truncated."""
    warnings = [
        f"[{each.detail}]" for each in warnings_of(session, [child])[child.id] if each.code in _REPORTED_WARNINGS
    ]
    if child.status != "completed":
        outcome = f"The sub-agent ended as {child.status}. {(child.error or {}).get('detail', '')}"
    else:
        outcome = child.output if isinstance(child.output, str) else jsontext.dumps(child.output)
    return "\n".join([*warnings, outcome])


def _notify_parent(tx: UserTransaction, child: RunData, *, report: bool) -> None:
    """Emits `child.finished`. With `report`, also wakes the parent and gives it a background child's answer."""
    parent = tx.get(Run, child.parent_run_id) if child.parent_run_id else None
    if parent is None:
        return
    events.emit(tx, parent.source, ChildFinished(child_run_id=child.id, status=child.status))
    if not report:
        return
    if child.in_background:
        text = f"[Report from the sub-agent {child.id}, not from the user.]\n{child_report(tx, child)}"
        if len(text) > _MAX_REPORT_CHARS:
            text = f"{text[:_MAX_REPORT_CHARS]}\n[Truncated. `read_agent` gives the rest.]"
        transcripts.post_message(tx, parent, UserEntry(content=[Text(text=text)], origin="child"))
    leases.wake(tx, parent.id)
