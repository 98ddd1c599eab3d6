"""What each way that an attempt can end means for its call. This is where a write is kept from going twice."""

from dataclasses import dataclass
from typing import Any

from app.calls import inputs, records
from app.calls.models import Call
from app.calls.records import MAY_HAVE_RUN
from app.connections.line import NeedsAuthorization, still_needs
from app.core import jsontext
from app.core.db.transaction import Tx
from app.upstream.exchange import InputRequired, Lost, NotSent, Refused, Replied, SendAgain
from app.work import leases

_MOST_ATTEMPTS_WHEN_LOST = 2
_TOOL_ERROR = "The tool reported an error. Its result says more."
_WITHHELD = "The tool ran, but its result is withheld, because the operator's after_tool hook failed."


@dataclass(frozen=True)
class Withheld:
    """The server replied, but the reply could not be filtered."""


Ending = Replied | Withheld | Refused | InputRequired | SendAgain | NotSent | Lost | NeedsAuthorization


def settle(tx: Tx, call: Call, ending: Ending, *, may_go_again: bool) -> None:
    match ending:
        case Replied() | Withheld() | Refused():
            status, code, detail, result = _answer(ending)
            if isinstance(ending, Refused):
                call.refusal = jsontext.clean(
                    {"code": ending.code, "message": ending.message[:2000], "data": ending.data}
                )
            records.finish(tx, call, status, code, detail, result=result)
        case NotSent():
            records.finish(tx, call, "failed", ending.code, ending.reason)
        case SendAgain() if may_go_again:
            records.release(tx, call, "turned_away")
        case SendAgain():
            records.finish(tx, call, "failed", "turned_away", f"The server kept refusing the call. {ending.reason}")
        case NeedsAuthorization():
            records.release(tx, call, "needs_authorization")
            needs_authorization(tx, call, ending)
        case InputRequired():
            records.release(tx, call, "needs_input")
            inputs.park(tx, call, ending)
        case Lost():
            _lost(tx, call, ending.code, ending.reason, worth_repeating=ending.code in ("disconnected", "server_error"))


def interrupted(tx: Tx, call: Call) -> None:
    """The process that sent it is gone."""
    _lost(tx, call, "interrupted", "The service stopped before the reply came.", worth_repeating=True)


def settle_late(sent: Call, ending: Ending, ms: int, tx: Tx) -> None:
    """A reply that comes after the call was given up replaces `unknown`. The transcript stays as it is."""
    call = tx.get(Call, sent.id)
    if call and call.status == "unknown" and call.attempts == sent.attempts and isinstance(ending, Replied | Withheld):
        call.status, code, detail, call.result = _answer(ending)
        call.error, call.duration_ms = {"code": code, "detail": detail} if code else None, ms
        facts = {"status": call.status, "code": code, "attempt": call.attempts, "duration_ms": ms, "late": True}
        records.log(tx, "call.outcome", call, facts, {"result": call.result, "error": call.error})
        leases.announce(tx, call)


def needs_authorization(tx: Tx, call: Call, need: NeedsAuthorization) -> None:
    if not still_needs(tx, need):
        return
    if call.patience:
        records.wait(tx, call, "awaiting_authorization")
    else:
        detail = f"The call was denied, because this run may not wait for the user to reconnect. {need.reason}"
        records.finish(tx, call, "denied", "needs_authorization", detail)


def wait_ran_out(tx: Tx, call: Call) -> None:
    if (approval := records.approval_of(tx, call)) and approval.status == "pending":
        records.finish(tx, call, "denied", "approval_expired", "The call was denied: its approval expired undecided.")
    elif call.questions:
        records.finish(tx, call, "failed", "input_expired", "The tool asked for input, and nobody answered in time.")
    else:
        detail = "The connection needs authorization, and the user did not reconnect in time."
        records.finish(tx, call, "failed", "authorization_expired", detail)


def _lost(tx: Tx, call: Call, code: str, reason: str, *, worth_repeating: bool) -> None:
    if call.repeatable and worth_repeating and call.attempts < _MOST_ATTEMPTS_WHEN_LOST:
        call.maybe_ran = not call.read_only
        records.release(tx, call, code)
    elif call.read_only:
        records.finish(tx, call, "failed", code, f"{reason} The tool only reads, so it is safe to call again.")
    else:
        records.finish(tx, call, "unknown", code, f"{reason} {MAY_HAVE_RUN}")


def _answer(ending: Replied | Withheld | Refused) -> tuple[str, str | None, str, dict[str, Any] | None]:
    match ending:
        case Replied(result) if result.get("isError") is True:
            return "failed", "tool_error", _TOOL_ERROR, result
        case Replied(result):
            return "succeeded", None, "", result
        case Withheld():
            return "failed", "result_withheld", _WITHHELD, None
        case Refused(code, message):
            return "failed", "server_error", jsontext.clean(f"The server answered {code}: {message[:2000]}"), None
