"""The steps of a tool call. REST, runs, sub-agents, code mode and the gateway all come through here.

A new call, one that a person has answered, and one that is found after a crash all start at the first step.
"""

from collections.abc import Callable
from functools import partial

import structlog

from app.auth import credentials
from app.calls import built_in_runner, flow, outcomes, records, tasks
from app.calls.access import Access, StaleAccess, TeamSuspended
from app.calls.authorization import Authorization, CallRefusal, authorize, check_arguments, still_holds
from app.calls.built_in import BuiltIn
from app.calls.context import CallContext
from app.calls.models import Call, CallData
from app.calls.schemas import RunRequestSummary
from app.calls.sending import CallSender
from app.connections.client import UpstreamClient
from app.connections.reauthorization import NeedsAuthorization
from app.core.db.models import SYSTEM
from app.core.db.transaction import Changes, UserTransaction
from app.core.errors import Unavailable
from app.upstream.messages import NotSent
from app.usage import quotas
from app.work import leases
from app.work.leases import LeaseLost

log = structlog.get_logger()

_MAX_ATTEMPTS = 20


async def execute_call(context: CallContext, access: Access, built_in: BuiltIn | None = None) -> CallData:
    """Takes the call to its end, or until it waits. Raises StaleAccess if `access` may be out of date."""
    sender = CallSender(context)
    try:
        for _ in range(_MAX_ATTEMPTS):
            if context.call.is_underway:
                await _attempt(context, access, sender, built_in)
            if not context.call.is_underway:
                return context.call
            access = await context.services.access_cache.verified(access.user_id)
        refusal = CallRefusal("failed", "too_many_attempts", "The server kept turning the call away. Try again later.")
    except built_in_runner.ToolSuspended:
        return context.call
    except (LeaseLost, StaleAccess, TeamSuspended, Unavailable):
        raise
    except Exception:
        log.exception("call failed", call_id=context.call.id)
        refusal = CallRefusal("failed", "internal_error", f"This is our fault. The log has more, at {context.call.id}.")
    if context.call.is_underway:
        await context.update(partial(outcomes.refuse, refusal))
    return context.call


async def _attempt(context: CallContext, access: Access, sender: CallSender, built_in: BuiltIn | None) -> None:
    services, call = context.services, context.call

    # 1. Recover. A call that was claimed and has no outcome may have run. If it is a task, it is still followed.
    if call.in_flight:
        return await context.update(tasks.resume if call.is_task else outcomes.interrupted)
    if leases.has_timed_out(call):
        return await context.update(outcomes.wait_expired)
    if access.is_suspended and (context.run_lease or context.is_stored):  # A new direct call is denied below.
        return await _wait_while_suspended(context, access)

    # 2. Resolve the tool and apply policy. Then check the arguments, and ask the operator's hooks.
    authorization = await authorize(
        services, access, call, context.session_flow.session_id if context.session_flow else None
    )
    if isinstance(authorization, CallRefusal):
        return await _refuse(context, access, authorization)
    if call.unfiltered is not None:
        return await built_in_runner.filter_result(context, authorization)
    if refusal := await _check(context, authorization):
        return await _refuse(context, access, refusal)

    # 3. Park it if a person must decide.
    if authorization.needs_approval:
        description = built_in.description if built_in else authorization.subject.tool.description
        request = await _read_run_request(context, access)
        ask = partial(_request_approval, authorization, description, request)
        return await _park(context, authorization, ask)

    if call.built_in is not None:
        return await _run_built_in(context, authorization, built_in)

    # 4. Refresh and connect. These come before the claim, so that failing at either leaves nothing in doubt.
    client = await sender.connect(authorization)
    if isinstance(client, NeedsAuthorization | NotSent):
        update = _update_if_authorized if isinstance(client, NotSent) else _park
        return await update(context, authorization, partial(outcomes.not_connected, client))

    # 5. Claim, send, and store the outcome. For a write, neither a cancel nor a shutdown interrupts these.
    sending = _claim_and_send(context, authorization, sender, client)
    return await (sending if authorization.is_read_only else services.tasks.shield(sending))


async def _check(context: CallContext, authorization: Authorization) -> CallRefusal | None:
    """Checks the arguments against the tool's schema, and then asks the operator's `before_tool` hooks."""
    call, hooks, tool = context.call, context.services.hooks, authorization.subject.tool
    if context.checked_against != tool.digest and (
        refusal := await check_arguments(context.services, call.user_id, tool, call.arguments)
    ):
        return refusal
    if context.services.config.hooks.before_tool and not call.has_begun:
        authorization.access.require_verified()
        if reason := await hooks.before_tool(authorization.for_hooks(context.services.sealer, call)):
            return CallRefusal("denied", "blocked", f"The call was denied. {reason}")
    return None


async def _wait_while_suspended(context: CallContext, access: Access) -> None:
    access.require_verified()
    if context.run_lease:
        raise TeamSuspended
    await context.update(lambda tx, call: leases.park(tx, call, "queued", on=leases.TEAM_SUSPENDED, until=None))


async def _refuse(context: CallContext, access: Access, refusal: CallRefusal) -> None:
    access.require_verified()
    await context.update(partial(outcomes.refuse, refusal))


async def _park(
    context: CallContext, authorization: Authorization, wait: Callable[[UserTransaction, Call], None]
) -> None:
    limit = context.services.settings.max_waiting_calls

    def wait_if_room(tx: UserTransaction, call: Call) -> None:
        if not call.may_wait or records.has_room_to_wait(tx, call, limit):
            return wait(tx, call)
        detail = (
            f"The call was denied, because {limit:,} of the user's calls already wait for a person "
            "(DEPUTIZE_MAX_WAITING_CALLS). Decide or cancel some."
        )
        return records.finish(tx, call, "denied", "too_many_waiting_calls", detail)

    await _update_if_authorized(context, authorization, wait_if_room)


async def _read_run_request(context: CallContext, access: Access) -> RunRequestSummary | None:
    """What the user asked of the call's run, which the approval shows."""
    if context.read_request is None or not context.call.may_wait:
        return None
    access.require_verified()  # Parking needs it, so otherwise this would be read twice.
    return await context.services.db.scan(context.read_request, for_call_of=access.user_id)


def _request_approval(
    authorization: Authorization, description: str, request: RunRequestSummary | None, tx: UserTransaction, call: Call
) -> None:
    if call.may_wait:
        return records.request_approval(
            tx, call, authorization.subject, authorization.verdict, description, request, authorization.origins
        )
    detail = "The call was denied, because it needs approval and this run may not wait for a person."
    if authorization.verdict.new_hosts:
        detail += f" {authorization.verdict.reason}"
    if call.restored_at:
        detail += " The database was restored, so the call may already have run."
    return records.finish(tx, call, "denied", "approval_required", detail)


async def _run_built_in(context: CallContext, authorization: Authorization, tool: BuiltIn | None) -> None:
    if tool is None:
        refusal = CallRefusal("failed", "unknown_tool", "The run no longer has this tool.")
        return await _refuse(context, authorization.access, refusal)
    if context.call.has_begun:
        authorization.access.require_verified()  # A resumed call has no new claim to check the versions.
    else:
        await _claim(context, authorization)
    if context.call.has_begun and context.call.is_underway:
        await built_in_runner.run(context, authorization, tool)
    return None


async def _claim_and_send(
    context: CallContext, authorization: Authorization, sender: CallSender, client: UpstreamClient
) -> None:
    with context.services.heartbeat.working_on(context.call.run_id or context.call.id):
        await _claim(context, authorization)
        if context.call.in_flight:
            if context.requester.stops_at_claim:
                context.requester.reply_early()
            await sender.send(authorization, client)


async def _claim(context: CallContext, authorization: Authorization) -> None:
    """Commits the intent to send, unless something that the call was authorized on has changed."""
    access, subject = authorization.access, authorization.subject
    needs_quota_locks = False
    read, record_flow = await flow.prepare_claim(context.services, access, subject, context.call, context.session_flow)

    def claim(changes: Changes, call: CallData) -> None:
        call.read_only, call.repeatable = authorization.is_read_only, authorization.tool_policy.may_repeat
        records.claim(changes, call, subject.tool, authorization.verdict)
        if read:
            changes.stage(read)
            changes.after_commit(partial(flow.note_stored, context.session_flow, read))

    def claim_and_record(tx: UserTransaction, call: Call) -> None:
        claim(tx, call)
        if record_flow:
            record_flow(tx)

    def claim_from_allowance(tx: UserTransaction, call: Call) -> None:
        nonlocal needs_quota_locks
        needs_quota_locks = call.attempts == 0 and not quotas.admit_from_allowance(tx, call.source, call.id)
        if not needs_quota_locks:
            claim_and_record(tx, call)

    def count_and_claim(tx: UserTransaction, call: Call) -> None:
        if call.attempts == 0 and (why := quotas.admit_call(tx, call.source, call.id)):
            return records.finish(tx, call, "denied", "quota_exceeded", f"The call was denied. {why}")
        return claim_and_record(tx, call)

    needs_query = access.quotas.limit_calls or record_flow or authorization.unmet_rules
    if not needs_query and await context.try_conditional_write(claim, authorized_at=access.versions):
        return
    if access.quotas.call_locks:
        # First try without the shared quotas' locks. They cannot be added to this write, which could deadlock.
        await _update_if_authorized(context, authorization, claim_from_allowance)
        if not needs_quota_locks:
            return
    await _update_if_authorized(context, authorization, count_and_claim, *access.quotas.call_locks)


async def _update_if_authorized(
    context: CallContext, authorization: Authorization, apply: Callable[[UserTransaction, Call], None], *locks: str
) -> None:
    """If the decision no longer holds, this leaves the call as it is, and the next attempt decides again."""
    authorization.access.require_verified()
    decided = context.call

    def checked(tx: UserTransaction, call: Call) -> None:
        if context.requester.has_cancelled():
            records.cancel(tx, call, records.CANCELLED, call.actor)
        elif credentials.is_withdrawn(tx, call.credential_id, call.key_id):
            records.cancel(tx, call, records.REVOKED, SYSTEM)
        elif call.restored_at == decided.restored_at and still_holds(context.services, tx, authorization, call):
            apply(tx, call)

    await context.update(checked, also_lock=locks)
