"""Sends a claimed call, once, and commits what came of it."""

from functools import partial
from time import monotonic

from app.calls import inputs, outcomes
from app.calls.clearance import Clearance
from app.calls.errand import Errand
from app.calls.models import TOOLS_CALL, Call
from app.calls.outcomes import Ending, Withheld
from app.connections.line import Line
from app.core import jsontext
from app.core.db.transaction import Tx
from app.policy import service as policy
from app.policy.hooks import HookFailed, Hooks
from app.upstream.exchange import Replied, Request, SendAgain
from app.work.leases import LeaseLost

_MOST_TURNED_AWAY = 3


def seconds_left(errand: Errand, clearance: Clearance) -> float:
    allowed = policy.timeout_for(errand.rt, clearance.subject.connection, clearance.subject.tool)
    return max(allowed - errand.seconds_spent, 0.001)


async def send(errand: Errand, clearance: Clearance, line: Line) -> None:
    rt, call, tool = errand.rt, errand.call, clearance.subject.tool
    request = Request(
        call.method,
        {"name": tool.name, "arguments": call.arguments} if call.method == TOOLS_CALL else call.arguments,
        timeout=seconds_left(errand, clearance),
        tool_schema=tool.input_schema,
        input_responses=call.answers,
        request_state=call.server_state,
        on_progress=errand.on_progress,
        on_input=partial(inputs.hold_open, errand),
    )
    began = monotonic()
    ending: Ending = await line.send(request, may_refresh=not errand.refreshed)
    seconds = monotonic() - began
    errand.seconds_spent += seconds
    if isinstance(ending, SendAgain):
        errand.turned_away += 1
        errand.refreshed |= ending.refreshed
    ending = await _filtered(errand, clearance, ending)

    def commit(tx: Tx, call: Call) -> None:
        call.duration_ms = (call.duration_ms or 0) + round(seconds * 1000)
        outcomes.settle(tx, call, ending, may_go_again=errand.turned_away <= _MOST_TURNED_AWAY)

    try:
        await errand.change(commit)
    except LeaseLost:
        await rt.db.write(partial(outcomes.settle_late, call, ending, round(seconds * 1000)), lock=call.user_id)
        raise


async def _filtered(errand: Errand, clearance: Clearance, ending: Ending) -> Ending:
    if not isinstance(ending, Replied):
        return ending
    try:
        result = await errand.rt.shared(Hooks).after_tool(clearance.for_hooks(errand.call), ending.result)
    except HookFailed:
        return Withheld()
    return Replied(jsontext.clean(result))
