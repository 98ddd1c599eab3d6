"""Sends a claimed call, once, and commits what came of it."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from time import monotonic

from app.agent.results import full_text
from app.calls import inputs, outcomes
from app.calls.clearance import Clearance
from app.calls.errand import Errand
from app.calls.models import TOOLS_CALL, Call
from app.calls.outcomes import Ending, Withheld
from app.connections.line import Line
from app.core import jsontext
from app.core.db.transaction import Tx
from app.core.errors import NotFound
from app.core.runtime import Runtime
from app.policy import service as policy
from app.policy.hooks import HookFailed, Hooks
from app.policy.patterns import matches
from app.upstream.exchange import Refused, Replied, Request, SendAgain
from app.work import watching
from app.work.leases import LeaseLost

_MOST_TURNED_AWAY = 3
_UNWATCHED_SECONDS = 0.1
"""Most calls are over by then, and so never pay for listening for a cancel."""


def seconds_left(errand: Errand, clearance: Clearance) -> float:
    allowed = policy.timeout_for(errand.rt, clearance.subject.connection, clearance.subject.tool)
    return max(min(allowed, errand.timeout or allowed) - errand.seconds_spent, 0.001)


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
    with errand.span():
        async with _given_up_if_cancelled(errand):
            ending: Ending = await line.send(request, may_refresh=not errand.refreshed)
    seconds = monotonic() - began
    errand.seconds_spent += seconds
    if isinstance(ending, SendAgain):
        errand.turned_away += 1
        errand.refreshed |= ending.refreshed
    ending = await filtered(errand, clearance, ending)

    def commit(tx: Tx, call: Call) -> None:
        call.duration_ms = (call.duration_ms or 0) + round(seconds * 1000)
        outcomes.settle(tx, call, ending, may_go_again=errand.turned_away <= _MOST_TURNED_AWAY)

    try:
        await errand.change(commit)
    except LeaseLost:
        await rt.db.write(partial(outcomes.settle_late, call, ending, round(seconds * 1000)), lock=call.user_id)
        raise


@asynccontextmanager
async def _given_up_if_cancelled(errand: Errand) -> AsyncIterator[None]:
    """Giving up a read is what tells its server. A write goes on, so that its outcome can replace `unknown`."""
    rt, call = errand.rt, errand.call
    if call.run_id or not call.read_only:
        yield
        return

    async def watch(clock: asyncio.Timeout) -> None:
        await asyncio.sleep(_UNWATCHED_SECONDS)
        with suppress(NotFound):  # Erased, which ends it too.
            await watching.until(rt, call, lambda now: now.finished_at is not None, seconds=math.inf)
        if not rt.stopping.is_set():
            clock.reschedule(0)

    try:
        async with asyncio.timeout(None) as clock:
            watcher = rt.spawn(watch(clock))
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if clock.expired():
            raise LeaseLost(call.id) from None
        raise


async def filtered(errand: Errand, clearance: Clearance, ending: Ending) -> Ending:
    if isinstance(ending, Refused):
        return await _filtered_refusal(errand, clearance, ending)
    if not isinstance(ending, Replied):
        return ending
    try:
        result = await errand.rt.shared(Hooks).after_tool(clearance.for_hooks(errand.call), ending.result)
    except HookFailed:
        return Withheld()
    return Replied(jsontext.clean(result))


async def _filtered_refusal(errand: Errand, clearance: Clearance, refusal: Refused) -> Ending:
    """An error can quote what a hook is there to remove. The hook sees its text, so its data is dropped."""
    if not has_filters(errand.rt, clearance.subject.tool.name):
        return refusal
    as_result = Replied({"content": [{"type": "text", "text": refusal.message}], "isError": True})
    seen = await filtered(errand, clearance, as_result)
    return replace(refusal, message=full_text(seen.result), data=None) if isinstance(seen, Replied) else seen


def has_filters(rt: Runtime, tool: str) -> bool:
    return any(matches(hook.tool, tool) for hook in rt.config.hooks.after_tool)
