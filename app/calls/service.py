"""The one road to a tool.

Resolve the tool, validate the arguments, apply policy, and park if a person must decide. Commit the claim with its
ledger entry; send; commit the outcome with its usage and ledger entry. A new call, a woken one and one found after
a crash all start at the top.
"""

import asyncio
from functools import partial
from time import monotonic

import structlog

from app.calls import executing, outcomes, records, sending
from app.calls.built_in import BuiltIn
from app.calls.clearance import Clearance, Stopped, argument_faults, survey
from app.calls.errand import Errand
from app.calls.models import Call
from app.connections.line import Line, NeedsAuthorization, open_line
from app.core.db.transaction import Tx
from app.core.errors import Unavailable
from app.policy import service as policy
from app.policy.hooks import Hooks
from app.upstream.exchange import NotSent
from app.usage import quotas
from app.work import leases
from app.work.leases import LeaseLost
from app.work.presence import Presence

log = structlog.get_logger()

_MOST_TRIES = 20

Route = Line | BuiltIn | NeedsAuthorization | NotSent


async def carry_out(errand: Errand) -> Call:
    """Takes the call as far as it can go: to its end, or to a wait for a person."""
    try:
        for _ in range(_MOST_TRIES):
            if errand.suspended or not errand.call.is_underway:
                return errand.call
            await _try_once(errand)
        stopped = Stopped("failed", "too_many_attempts", "The server kept turning the call away. Try again later.")
    except (LeaseLost, Unavailable):
        raise
    except Exception:
        log.exception("call failed", call_id=errand.call.id)
        stopped = Stopped("failed", "internal_error", f"This is our fault. The log has more, at {errand.call.id}.")
    if errand.call.is_underway:
        await errand.change(partial(_end, stopped))
    return errand.call


async def _try_once(errand: Errand) -> None:
    rt, call = errand.rt, errand.call
    if call.in_flight:
        return await errand.change(outcomes.interrupted)
    if leases.ran_out(call):
        return await errand.change(outcomes.wait_ran_out)

    presumed, errand.presumed = errand.presumed, None
    clearance: Clearance | Stopped = presumed or await rt.db.read(lambda session: survey(rt, session, call))
    if isinstance(clearance, Stopped):
        return await errand.change(partial(_end, clearance))
    if call.unfiltered is not None:
        return await executing.release_result(errand, clearance)
    if not presumed and (faults := argument_faults(clearance.subject.tool, call.arguments)):
        return await errand.change(partial(_end, Stopped("failed", "invalid_arguments", faults)))
    if not call.has_begun and (reason := await rt.shared(Hooks).before_tool(clearance.for_hooks(call))):
        return await errand.change(partial(_end, Stopped("denied", "blocked", f"The call was denied. {reason}")))
    if clearance.needs_approval:
        return await errand.change(partial(_commit, errand, clearance, None))
    if call.built_in is not None:
        return await _claim_and_execute(errand, clearance)

    # Refreshing and connecting come before the claim, so that failing at either leaves nothing in doubt.
    route = await _open_route(errand, clearance)
    going = _claim_and_send(errand, clearance, route)
    # Once a write is claimed, neither a cancelled run nor a shutdown may keep us from learning its outcome.
    return await (going if errand.is_seen_through or _is_read_only(errand, clearance) else rt.to_the_end(going))


async def _open_route(errand: Errand, clearance: Clearance) -> Route:
    began, left = monotonic(), sending.seconds_left(errand, clearance)
    try:
        async with asyncio.timeout(left):
            return await open_line(
                errand.rt, clearance.subject.connection, is_current=not errand.rt.config.hooks.before_tool
            )
    except TimeoutError:
        return NotSent("unreachable", f"The server did not answer within {left:.3g} s, so the call was not sent.")
    except Unavailable as error:
        if error.code != "secret_damaged":
            raise  # An outage passes, and the operator can still supply a missing key.
        return NotSent("blocked", f"The call was not sent. {error.detail}")
    finally:
        errand.seconds_spent += monotonic() - began


async def _claim_and_send(errand: Errand, clearance: Clearance, route: Route) -> None:
    with errand.rt.shared(Presence).working_on(errand.call.run_id or errand.call.id):
        await errand.change(partial(_commit, errand, clearance, route))
        if errand.call.in_flight and isinstance(route, Line):
            await sending.send(errand, clearance, route)


async def _claim_and_execute(errand: Errand, clearance: Clearance) -> None:
    if errand.built_in is None:
        return await errand.change(partial(_end, Stopped("failed", "unknown_tool", "The run no longer has this tool.")))
    if not errand.call.attempts:
        await errand.change(partial(_commit, errand, clearance, errand.built_in))
    if errand.call.attempts and errand.call.is_underway:
        await executing.execute(errand, errand.built_in)
    return None


def _commit(errand: Errand, seen: Clearance, route: Route | None, tx: Tx, call: Call) -> None:
    """Decides again under the lock, so that an old approval never beats a new rule."""
    if errand.is_withdrawn():
        return records.stop(tx, call, records.CANCELLED, call.actor)
    rt, clearance = tx.rt, survey(tx.rt, tx, call)
    if isinstance(clearance, Stopped):
        return _end(clearance, tx, call)
    if not clearance.is_like(seen):
        return None  # The next try starts from what is true now.
    connection, tool = clearance.subject.connection, clearance.subject.tool
    match route:
        case None if not call.patience:
            detail = "The call was denied, because it needs approval and this run may not wait for a person."
            return records.finish(tx, call, "denied", "approval_required", detail)
        case None:
            return records.ask(tx, call, tool, clearance.verdict, clearance.subject.owner.team_id)
        case NeedsAuthorization():
            return outcomes.needs_authorization(tx, call, route)
        case NotSent():
            return records.finish(tx, call, "failed", route.code, route.reason)
    if refusal := call.attempts == 0 and quotas.admit_call(tx, call.source, call.id):
        return records.finish(tx, call, "denied", "quota_exceeded", f"The call was denied. {refusal}")
    call.read_only, call.repeatable = policy.is_read_only(rt, connection, tool), policy.may_repeat(rt, connection, tool)
    return records.claim(tx, call, tool, clearance.verdict)


def _is_read_only(errand: Errand, clearance: Clearance) -> bool:
    return policy.is_read_only(errand.rt, clearance.subject.connection, clearance.subject.tool)


def _end(why: Stopped, tx: Tx, call: Call) -> None:
    call.maybe_ran |= call.in_flight and not call.read_only
    stands = " Whatever the call had already done stands, so do not repeat it." if call.has_begun else ""
    records.finish(tx, call, why.status, why.code, why.detail + stands, rule_id=why.rule_id)
