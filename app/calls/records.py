"""A call's changes of state, each with the ledger entry, event and usage that must commit with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, func
from sqlmodel import Session, col, select

from app.calls.models import UNFINISHED, WAITING, Approval, Call, CallData, UpstreamTask
from app.calls.schemas import (
    ApprovalDecided,
    ApprovalFinished,
    ApprovalPublic,
    ApprovalRequested,
    CallFinished,
    RunRequestSummary,
    ToolResult,
    ToolStarted,
)
from app.catalog.definitions import ToolInfo
from app.core import jsontext
from app.core.db.models import SYSTEM, Actor
from app.core.db.transaction import Changes, UserTransaction
from app.core.ids import new_id, now
from app.dataflow.schemas import AddressOrigin
from app.ledger import service as ledger
from app.ledger.digests import ReadyDigest
from app.policy.engine import Verdict
from app.policy.service import Subject
from app.usage import meter
from app.work import events, leases

CANCELLED = "The call was cancelled."
REVOKED = "The key or client that asked for this was revoked."
MAY_HAVE_RUN = "It may have run, and will not be sent again. Check on the server before you repeat it."
TASK_DUE = "task_due"
"""The bus topic that tells the task poller that a task is due in `seconds`."""

_MAX_RESULT_IN_EVENT = 64 * 1024
_MAX_DESCRIPTION = 2000
_APPROVAL_STATUS_BY_CODE: dict[str | None, str] = {"approval_expired": "expired", "denied_by_person": "denied"}


@dataclass(frozen=True)
class QuestionAsked:
    """Staged for notices/outbox.py, since a question outside a run has no event."""

    user_id: str
    call_id: str


def claim(tx: Changes, call: CallData, tool: ToolInfo, verdict: Verdict) -> None:
    """Starts an attempt. Once this is committed, the call may have been sent."""
    call.status, call.in_flight = "running", call.built_in is None
    call.attempts += 1
    facts = {"attempt": call.attempts, "tool_digest": tool.digest, "rule_id": verdict.rule_id}
    log(tx, "call.intent", call, facts, {"arguments": call.arguments})
    if call.run_id and call.attempts == 1:
        fields = call.model_dump(include={"tool_call_id", "parent_call_id", "tool", "arguments"})
        events.emit(tx, call.source, ToolStarted(call_id=call.id, **fields))


def release(tx: UserTransaction, call: Call, why: str) -> None:
    """Ends an attempt that gave no outcome, so that the call can be sent again."""
    call.status, call.in_flight = "running", False
    log(tx, "call.attempt_ended", call, {"attempt": call.attempts, "why": why})


def finish(
    tx: UserTransaction,
    call: Call,
    status: str,
    code: str | None = None,
    detail: str = "",
    *,
    result: dict[str, Any] | None = None,
    result_digest: ReadyDigest | None = None,
    actor: Actor | None = None,
    rule_id: str | None = None,
) -> None:
    if call.maybe_ran and result is None and status != "unknown":
        status, detail = "unknown", f"{detail} An earlier attempt got no reply. {MAY_HAVE_RUN}"
    if call.built_in is not None and call.run_id:
        for nested in unfinished(tx, call.run_id, col(Call.parent_call_id) == call.id):
            cancel(tx, nested, "The call that made this one has ended.", actor or SYSTEM)
    if call.is_task:
        call.progress = None
        poll_task_of(tx, call)  # To cancel it, if it is still running.
        if call.run_id:
            leases.wake(tx, call.run_id)
    if (approval := approval_of(tx, call)) and approval.status == "pending":
        approval.outcome = status
        close_approval(tx, call, approval, _APPROVAL_STATUS_BY_CODE.get(code, "cancelled"), actor or SYSTEM)
    needs_event = call.needs_finished_event or (call.run_id is None and status == "unknown")
    record_outcome(
        tx, call, status, code, detail, result=result, result_digest=result_digest, actor=actor, rule_id=rule_id
    )
    copy_outcome_to_approvals(tx, call)
    if needs_event:
        emit_finished(tx, call)
    elif call.run_id is None:
        events.emit_to_webhooks(tx, call.source, _finished(call))


def emit_finished(tx: UserTransaction, call: Call) -> None:
    events.emit(tx, call.source, _finished(call))


def _finished(call: Call) -> CallFinished:
    return CallFinished(call_id=call.id, **call.model_dump(include=set(CallFinished.model_fields)))


def record_outcome(
    tx: Changes,
    call: CallData,
    status: str,
    code: str | None,
    detail: str,
    *,
    result: dict[str, Any] | None,
    result_digest: ReadyDigest | None = None,
    actor: Actor | None = None,
    rule_id: str | None = None,
) -> None:
    """The part of `finish` that needs no query. A call that never waited and made no others needs only this."""
    call.in_flight, call.result = False, result
    call.error = {"code": code, "detail": jsontext.clean(detail)} if code else None
    call.questions = call.answers = call.server_state = call.waits_until = call.state = call.unfiltered = None
    leases.end(tx, call, status)
    facts = {"status": status, "code": code, "attempt": call.attempts, "duration_ms": call.duration_ms}
    content = {
        "result": result_digest or result,
        "error": call.error,
        "arguments": None if call.attempts else call.arguments,
    }
    log(tx, "call.denied" if status == "denied" else "call.outcome", call, facts | {"rule_id": rule_id}, content, actor)
    if call.attempts:
        meter.record_call(
            tx, call.source, call_id=call.id, tool=call.tool, agent=call.agent, status=status, ms=call.duration_ms
        )
    if call.run_id:
        small = result is not None and not result_digest and len(jsontext.encode(result)) <= _MAX_RESULT_IN_EVENT
        fields = call.model_dump(include={"tool_call_id", "parent_call_id", "tool", "status", "error", "duration_ms"})
        events.emit(tx, call.source, ToolResult(call_id=call.id, result=result if small else None, **fields))


def cancel(tx: UserTransaction, call: Call, why: str, actor: Actor) -> None:
    """Ends a call in any state. A write that has been sent becomes `unknown`."""
    if call.finished_at is not None:
        return
    if call.in_flight and not call.read_only:
        finish(tx, call, "unknown", "cancelled", f"{why} The call had been sent. {MAY_HAVE_RUN}", actor=actor)
    elif call.built_in is not None and call.attempts:
        finish(tx, call, "cancelled", "cancelled", f"{why} Whatever the call had already done stands.", actor=actor)
    else:
        finish(tx, call, "cancelled", "cancelled", f"{why} The call changed nothing.", actor=actor)


def poll_task_of(tx: UserTransaction, call: Call) -> None:
    for task in tx.exec(select(UpstreamTask).filter_by(call_id=call.id)):
        task.poll_at, task.failures = now(), 0
    tx.publish(TASK_DUE, {"seconds": 0})


def poll_task_in(tx: UserTransaction, task: UpstreamTask, seconds: float) -> None:
    """For the process that polls the task."""
    task.poll_at = now() + timedelta(seconds=seconds)
    tx.publish(TASK_DUE, {"seconds": seconds}, local=True)


def unfinished(
    session: Session, run_id: str, *where: ColumnElement[bool], newest_first: bool = False
) -> Iterator[Call]:
    """Each call is loaded only when it is reached, since its arguments may be large."""
    still_open = select(Call.id).where(Call.run_id == run_id, col(Call.status).in_(UNFINISHED), *where)
    return (session.get_one(Call, id) for id in sorted(session.exec(still_open), reverse=newest_first))


def has_room_to_wait(session: Session, call: Call, limit: int) -> bool:
    others = select(func.count()).where(Call.user_id == call.user_id, col(Call.status).in_(WAITING), Call.id != call.id)
    return session.exec(others).one() < limit


def wait(
    tx: UserTransaction, call: Call, status: str, *, below: str | None = None, at_most: float | None = None
) -> datetime:
    """Parks the call on the key `CONNECTION_ID` or `CONNECTION_ID/below`. Deleting the connection wakes both."""
    call.waits_until = now() + timedelta(seconds=min(call.patience, at_most or call.patience))
    leases.park(tx, call, status, on=_key(call, below), until=call.waits_until)
    if status == "awaiting_input" and not call.by_host:
        tx.stage(QuestionAsked(call.user_id, call.id))
    return call.waits_until


def _key(call: Call, below: str | None) -> str:
    return "/".join(filter(None, (call.connection_id, below)))


def request_approval(
    tx: UserTransaction,
    call: Call,
    subject: Subject,
    verdict: Verdict,
    description: str,
    request: RunRequestSummary | None,
    origins: Sequence[AddressOrigin],
) -> None:
    tool, team_id = subject.tool, subject.owner.team_id
    if call.team_id not in (None, team_id):
        request = None  # It was written in the user's earlier team.
    approver_team_id = team_id if verdict.approver == "team" else None
    if (earlier := approval_of(tx, call)) and earlier.status == "pending":
        asked = (earlier.tool_digest, earlier.reason, earlier.approver, earlier.approver_team_id, earlier.can_remember)
        if asked == (tool.digest, verdict.reason, verdict.approver, approver_team_id, verdict.can_remember):
            # It was judged again with the same result, so whoever has the approval's id can still decide it.
            leases.park(tx, call, "awaiting_approval", on=_key(call, earlier.id), until=call.waits_until)
            return
        close_approval(tx, call, earlier, "cancelled", SYSTEM)
    call.approval_id = new_id("apr")
    expires_at = wait(tx, call, "awaiting_approval", below=call.approval_id)
    if len(description) > _MAX_DESCRIPTION:
        description = description[: _MAX_DESCRIPTION - 1] + "…"
    call.approval_details = {
        "server": subject.connection.server,
        "tool_description": description or None,
        "approver": verdict.approver,
        "reason": verdict.reason,
    }
    approval = Approval(
        id=call.approval_id,
        call_id=call.id,
        tool_digest=tool.digest,
        request=request.model_dump() if request else None,
        approver_team_id=approver_team_id,
        can_remember=verdict.can_remember,
        new_hosts=list(verdict.new_hosts) or None,
        origins=[each.model_dump() for each in origins] or None,
        expires_at=expires_at,
        **call.model_dump(include={"run_id", "session_id", "meta", "tool", "arguments", "client"}),
        **call.approval_details,
        **call.owner.columns,
    )
    tx.add(approval)
    facts = {"tool_digest": tool.digest, "rule_id": verdict.rule_id, "approver": verdict.approver}
    log(tx, "approval.requested", call, facts, {"arguments": call.arguments})
    requested = ApprovalRequested(approval_id=approval.id, **dict(ApprovalPublic.of(approval)))
    events.emit(tx, call.source, requested, approver_team_id=approval.approver_team_id)


def close_approval(tx: UserTransaction, call: Call, approval: Approval, status: str, actor: Actor) -> None:
    approval.status, approval.decided_at, call.approval_details = status, now(), None
    facts = {"status": status, "edited": approval.requested_arguments is not None, "remember": approval.remember}
    log(tx, "approval.decided", call, facts, {"arguments": approval.arguments, "note": approval.note}, actor)
    decided = ApprovalDecided(approval_id=approval.id, **dict(ApprovalPublic.of(approval)))
    events.emit(tx, call.source, decided, approver_team_id=approval.approver_team_id)


def copy_outcome_to_approvals(tx: UserTransaction, call: Call) -> None:
    """A call has several approvals if it had to ask again."""
    for approval in tx.exec(select(Approval).filter_by(call_id=call.id)).all() if call.approval_id else ():
        approval.outcome = call.status
        if approval.approver == "team" and approval.status == "approved":
            finished = ApprovalFinished(approval_id=approval.id, call_id=call.id, outcome=call.status)
            events.emit(tx, call.source, finished, approver_team_id=approval.approver_team_id)


def approval_of(tx: UserTransaction, call: Call) -> Approval | None:
    return tx.get(Approval, call.approval_id) if call.approval_id else None


def log(
    tx: Changes,
    kind: str,
    call: CallData,
    facts: dict[str, Any],
    content: dict[str, Any] | None = None,
    actor: Actor | None = None,
) -> None:
    """Adds a ledger entry about the call."""
    facts = {"call_id": call.id, "connection_id": call.connection_id, "approval_id": call.approval_id} | facts
    ledger.record(
        tx,
        kind,
        actor=actor or call.actor,
        owner=call.owner,
        session_id=call.session_id,
        run_id=call.run_id,
        tool=call.tool,
        facts={name: value for name, value in facts.items() if value is not None},
        content={name: value for name, value in (content or {}).items() if value is not None},
    )
