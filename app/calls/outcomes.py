"""Turns the result of one attempt into the call's new state. Only an attempt that is safe to repeat is repeated."""

from dataclasses import dataclass
from typing import Any, TypeGuard

from app.calls import inputs, records
from app.calls.authorization import CallRefusal
from app.calls.models import Call, CallData
from app.calls.records import MAY_HAVE_RUN
from app.connections.reauthorization import NeedsAuthorization, still_needs
from app.core import jsontext
from app.core.db.transaction import Changes, UserTransaction
from app.ledger.digests import ReadyDigest
from app.upstream.messages import InputRequired, Lost, NotSent, Refused, Replied, SendAgain
from app.work import leases

_MAX_ATTEMPTS_WHEN_LOST = 2
_TOOL_ERROR = "The tool reported an error. Its result says more."
_WITHHELD = "The tool ran, but its result is withheld, because the operator's after_tool hook failed."


@dataclass(frozen=True)
class Withheld:
    """The server replied, but the reply could not be filtered."""


@dataclass(frozen=True)
class LargeReply(Replied):
    """A result whose digest for the ledger has been made off the event loop."""

    digest: ReadyDigest


Answered = Replied | Withheld | Refused
SendResult = Answered | InputRequired | SendAgain | NotSent | Lost | NeedsAuthorization


def settle(tx: UserTransaction, call: Call, send_result: SendResult, *, may_retry: bool) -> None:
    match send_result:
        case Replied() | Withheld() | Refused():
            status, code, detail, result = _answer(call, send_result)
            records.finish(tx, call, status, code, detail, result=result, result_digest=_digest_of(send_result))
        case NotSent():
            records.finish(tx, call, "failed", send_result.code, send_result.reason)
        case SendAgain() if may_retry:
            records.release(tx, call, "turned_away")
        case SendAgain():
            records.finish(
                tx, call, "failed", "turned_away", f"The server kept refusing the call. {send_result.reason}"
            )
        case NeedsAuthorization():
            records.release(tx, call, "needs_authorization")
            _needs_authorization(tx, call, send_result)
        case InputRequired():
            records.release(tx, call, "needs_input")
            inputs.park(tx, call, send_result)
        case Lost():
            lost(
                tx,
                call,
                send_result.code,
                send_result.reason,
                is_worth_retrying=send_result.code in ("disconnected", "server_error"),
            )


def needs_no_query(send_result: SendResult, call: CallData) -> TypeGuard[Answered]:
    """Whether `settle_answered` does all that `settle` would. A large result would slow a shared statement."""
    is_small_answer = isinstance(send_result, Answered) and not isinstance(send_result, LargeReply)
    return is_small_answer and not (call.approval_id or call.maybe_ran or call.needs_finished_event or call.is_task)


def settle_answered(changes: Changes, call: CallData, send_result: Answered) -> None:
    status, code, detail, result = _answer(call, send_result)
    records.record_outcome(changes, call, status, code, detail, result=result)


def refuse(refusal: CallRefusal, tx: UserTransaction, call: Call) -> None:
    call.maybe_ran |= call.in_flight and not call.read_only
    stands = " Whatever the call had already done stands, so do not repeat it." if call.has_begun else ""
    records.finish(tx, call, refusal.status, refusal.code, refusal.detail + stands, rule_id=refusal.rule_id)


def not_connected(why: NeedsAuthorization | NotSent, tx: UserTransaction, call: Call) -> None:
    if isinstance(why, NotSent):
        records.finish(tx, call, "failed", why.code, why.reason)
    else:
        _needs_authorization(tx, call, why)


def interrupted(tx: UserTransaction, call: Call) -> None:
    """For a call that was claimed by a process that has since died."""
    lost(tx, call, "interrupted", "The service stopped before the reply came.", is_worth_retrying=True)


def settle_late(tx: UserTransaction, sent: CallData, send_result: SendResult, ms: int) -> bool:
    """A reply that comes after the call was given up replaces `unknown`. The transcript stays as it is.

    Returns whether the reply was stored.
    """
    call = tx.get(Call, sent.id)
    if call is None or call.attempts != sent.attempts or not isinstance(send_result, Replied | Withheld):
        return False
    if call.in_flight and call.restored_at:  # A failover took the run's lease, and kept this call's claim.
        call.duration_ms = ms
        settle(tx, call, send_result, may_retry=False)
    elif call.status == "unknown":
        call.status, code, detail, call.result = _answer(call, send_result)
        call.error, call.duration_ms = {"code": code, "detail": detail} if code else None, ms
        records.copy_outcome_to_approvals(tx, call)
        if call.run_id is None:
            records.emit_finished(tx, call)
        facts = {"status": call.status, "code": code, "attempt": call.attempts, "duration_ms": ms, "late": True}
        records.log(
            tx, "call.outcome", call, facts, {"result": _digest_of(send_result) or call.result, "error": call.error}
        )
        leases.notify_waiters(tx, call)
    else:
        return False
    return True


def _needs_authorization(tx: UserTransaction, call: Call, need: NeedsAuthorization) -> None:
    if not still_needs(tx, need):
        return
    if call.may_wait:
        records.wait(tx, call, "awaiting_authorization")
    else:
        detail = f"The call was denied, because this run may not wait for a reconnection. {need.reason}"
        records.finish(tx, call, "denied", "needs_authorization", detail)


def wait_expired(tx: UserTransaction, call: Call) -> None:
    if (approval := records.approval_of(tx, call)) and approval.status == "pending":
        records.finish(tx, call, "denied", "approval_expired", "The call was denied: its approval expired undecided.")
    elif call.questions:
        records.finish(tx, call, "failed", "input_expired", "The tool asked for input, and nobody answered in time.")
    else:
        who = "the team's admins" if call.on_team_connection else "the user"
        detail = f"The connection needs authorization, and {who} did not reconnect in time."
        records.finish(tx, call, "failed", "authorization_expired", detail)


def lost(tx: UserTransaction, call: Call, code: str, reason: str, *, is_worth_retrying: bool) -> None:
    if call.repeatable and is_worth_retrying and call.attempts < _MAX_ATTEMPTS_WHEN_LOST:
        call.maybe_ran = not call.read_only
        records.release(tx, call, code)
    elif call.read_only:
        records.finish(tx, call, "failed", code, f"{reason} The tool only reads, so it is safe to call again.")
    else:
        records.finish(tx, call, "unknown", code, f"{reason} {MAY_HAVE_RUN}")


def _digest_of(send_result: Answered) -> ReadyDigest | None:
    return send_result.digest if isinstance(send_result, LargeReply) else None


def _answer(call: CallData, send_result: Answered) -> tuple[str, str | None, str, dict[str, Any] | None]:
    match send_result:
        case Replied(result) if result.get("isError") is True:
            return "failed", "tool_error", _TOOL_ERROR, result
        case Replied(result):
            return "succeeded", None, "", result
        case Withheld():
            return "failed", "result_withheld", _WITHHELD, None
        case Refused(code, message, data):
            call.refusal = jsontext.clean({"code": code, "message": message[:2000], "data": data})
            return "failed", "server_error", jsontext.clean(f"The server answered {code}: {message[:2000]}"), None
