"""Runs a claimed built-in tool, and commits its effect with its outcome."""

from functools import partial
from time import monotonic

from app.calls import flow, outcomes, records, sending
from app.calls.authorization import Authorization
from app.calls.built_in import ANSWER, Ask, BuiltIn, BuiltInOutcome, BuiltInWrite, Done, Suspended, done
from app.calls.context import CallContext
from app.calls.models import Call
from app.core import jsontext
from app.core.config import Config
from app.core.db.transaction import UserTransaction
from app.core.errors import DeputizeError, Unavailable
from app.upstream.messages import Replied


class ToolSuspended(Exception):
    """The tool waits for its nested calls or its sub-agents. Its call stays open, and its run parks."""


async def run(context: CallContext, authorization: Authorization, tool: BuiltIn) -> None:
    began = monotonic()
    outcome: BuiltInOutcome | None = None

    def commit(step: BuiltInOutcome | BuiltInWrite, record: flow.Write | None, tx: UserTransaction, call: Call) -> None:
        nonlocal outcome
        outcome = step(tx, call) if callable(step) else step
        call.duration_ms = (call.duration_ms or 0) + round((monotonic() - began) * 1000)
        _settle(context.services.config, tx, call, outcome, context.timeout)
        if isinstance(outcome, Done):
            flow.record_built_in_read(tx, authorization.subject, call, outcome)
        if record:
            record(tx)

    try:
        with context.span():
            step, record = await tool.execute(context), None
            if isinstance(step, Done):
                record = await flow.prepare_built_in_result(
                    context.services, authorization.access, authorization.subject, step
                )
            await context.update(partial(commit, step, record))
    except Unavailable:
        raise
    except DeputizeError as error:
        await context.update(partial(_fail, context.services.config, error))
        return
    if isinstance(outcome, Suspended):
        raise ToolSuspended


async def filter_result(context: CallContext, authorization: Authorization) -> None:
    """Hooks cannot run inside the effect's transaction, so the result waits for them on the call."""
    ending = await sending.run_after_hooks(context, authorization, Replied(context.call.unfiltered or {}))
    await context.update(lambda tx, call: outcomes.settle(tx, call, ending, may_retry=False))


def _settle(config: Config, tx: UserTransaction, call: Call, outcome: BuiltInOutcome, timeout: float | None) -> None:
    match outcome:
        case Done(result) if sending.has_after_hooks(config, call.own_name):
            call.unfiltered = jsontext.clean(result)
        case Done(result):
            outcomes.settle(tx, call, Replied(jsontext.clean(result)), may_retry=False)
        case Ask() if not call.may_wait:
            detail = "The call was denied, because it needs an answer and this run may not wait for one."
            records.finish(tx, call, "denied", "input_required", detail)
        case Ask(prompt, schema):
            call.questions, call.answers = {ANSWER: {"prompt": prompt, "schema": schema}}, None
            records.wait(tx, call, "awaiting_input", below=call.id, at_most=timeout)


def _fail(config: Config, error: DeputizeError, tx: UserTransaction, call: Call) -> None:
    if sending.has_after_hooks(config, call.own_name):  # An error can quote what a hook is there to remove.
        call.unfiltered = jsontext.clean(done(error.detail, is_error=True).result)
    else:
        records.finish(tx, call, "failed", error.code, error.detail)
