"""Carries out a claimed built-in tool, and commits its effect with its outcome."""

from functools import partial
from time import monotonic

from app.calls import outcomes, records, sending
from app.calls.built_in import ANSWER, Ask, BuiltIn, Done, Effect, Outcome, Suspended, done
from app.calls.clearance import Clearance
from app.calls.errand import Errand
from app.calls.models import Call
from app.core import jsontext
from app.core.db.transaction import Tx
from app.core.errors import DeputizeError, Unavailable
from app.upstream.exchange import Replied


async def execute(errand: Errand, tool: BuiltIn) -> None:
    began = monotonic()

    def commit(step: Outcome | Effect, tx: Tx, call: Call) -> None:
        outcome = step(tx, call) if callable(step) else step
        errand.suspended = isinstance(outcome, Suspended)
        call.duration_ms = (call.duration_ms or 0) + round((monotonic() - began) * 1000)
        _settle(tx, call, outcome, errand.timeout)

    try:
        with errand.span():
            await errand.change(partial(commit, await tool.execute(errand)))
    except Unavailable:
        raise
    except DeputizeError as error:
        await errand.change(partial(_fail, error))


async def release_result(errand: Errand, clearance: Clearance) -> None:
    """Hooks cannot run inside the effect's transaction, so the result waits for them on the call."""
    ending = await sending.filtered(errand, clearance, Replied(errand.call.unfiltered or {}))
    await errand.change(lambda tx, call: outcomes.settle(tx, call, ending, may_go_again=False))


def _settle(tx: Tx, call: Call, outcome: Outcome, timeout: float | None) -> None:
    match outcome:
        case Done(result) if sending.has_filters(tx.rt, call.own_name):
            call.unfiltered = jsontext.clean(result)
        case Done(result):
            outcomes.settle(tx, call, Replied(jsontext.clean(result)), may_go_again=False)
        case Ask() if not call.patience:
            detail = "The call was denied, because it needs an answer and this run may not wait for one."
            records.finish(tx, call, "denied", "input_required", detail)
        case Ask(prompt, schema):
            call.questions, call.answers = {ANSWER: {"prompt": prompt, "schema": schema}}, None
            records.wait(tx, call, "awaiting_input", below=call.id, at_most=timeout)


def _fail(error: DeputizeError, tx: Tx, call: Call) -> None:
    if sending.has_filters(tx.rt, call.own_name):  # An error can quote what a hook is there to remove.
        call.unfiltered = jsontext.clean(done(error.detail, is_error=True).result)
    else:
        records.finish(tx, call, "failed", error.code, error.detail)
