"""Connects to a call's server, sends the call once it is claimed, and stores what came of it."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TypeGuard

from mcp_types.jsonrpc import METHOD_NOT_FOUND
from msgspec import structs

from app.agent.results import full_text
from app.calls import flow, inputs, outcomes, tasks
from app.calls.authorization import Authorization
from app.calls.context import CallContext
from app.calls.models import TOOLS_CALL, Call, CallData
from app.calls.outcomes import Answered, LargeReply, SendResult, Withheld
from app.catalog.service import Snapshot
from app.connections.client import UpstreamClient, if_ready, open_client
from app.connections.reauthorization import NeedsAuthorization
from app.core import jsontext, tracing
from app.core.config import Config
from app.core.db.transaction import Changes, UserTransaction
from app.core.deps import CoreServices
from app.core.errors import DeputizeError, NotFound, Unavailable
from app.core.ids import new_id
from app.ledger.digests import digest_json, digest_long_texts, is_few_long_texts
from app.policy.hooks import HookFailed
from app.policy.patterns import matches
from app.upstream.large_replies import LargeReplySlot, Unreadable
from app.upstream.messages import Lost, NotSent, OutOfDate, Refused, Replied, SendAgain, TaskState, UpstreamRequest
from app.upstream.tasks import takes_task_requests
from app.work import leases
from app.work.leases import LeaseLost

_MAX_TURNED_AWAY = 3
_PAUSE_FACTOR, _MAX_PAUSE_SECONDS = 7, 5
"""Other writes wait while a large result is stored, so one user's large results get an eighth of the time at most."""
_CANCEL_WATCH_DELAY_SECONDS = 0.1
"""Most calls end sooner, and so avoid the cost of watching for a cancel."""
_WANTS_TASK = re.compile(r"-32601|requires? (a )?task|task.?augment|only as a task", re.IGNORECASE)
"""The TypeScript SDK's server turns its own refusal into a tool's error, so only the words show it."""


class CallSender:
    """Connects and sends for one call. Its attempts share one timeout and one token refresh."""

    def __init__(self, context: CallContext) -> None:
        self._context, self._services = context, context.services
        self._seconds_spent = 0.0
        self._times_turned_away = 0
        self._needs_finished_event = False
        self._has_refreshed = False
        self._has_relisted = False

    async def connect(self, authorization: Authorization) -> UpstreamClient | NeedsAuthorization | NotSent:
        try:
            return await self._connect(authorization)
        except Unavailable as error:
            if error.code != "secret_damaged":
                raise  # Not final: an outage ends, and the operator can supply a missing key.
            return NotSent("blocked", f"The call was not sent. {error.detail}")

    async def _connect(self, authorization: Authorization) -> UpstreamClient | NeedsAuthorization | NotSent:
        services, connection = self._services, authorization.subject.connection
        access, has_hooks = authorization.access, bool(services.config.hooks.before_tool)
        user_id, servers = access.user_id, access.rules.servers
        if not has_hooks and (client := if_ready(services, connection, user_id, servers, access.derived)):
            return client
        access.require_verified()  # A connection that has been deleted must not be opened.
        began, timeout = monotonic(), self._seconds_left(authorization)
        try:
            async with asyncio.timeout(timeout):
                return await open_client(services, connection, user_id, is_current=not has_hooks)
        except TimeoutError:
            return NotSent(
                "unreachable", f"The server did not answer within {timeout:.3g} s, so the call was not sent."
            )
        finally:
            self._seconds_spent += monotonic() - began

    async def send(self, authorization: Authorization, client: UpstreamClient) -> None:
        """Sends a claimed call once, and stores what came of it."""
        has_webhook = "call.finished" in authorization.access.webhook_types
        self._needs_finished_event = has_webhook and self._context.call.run_id is None
        with LargeReplySlot(self._services.pool.large_replies, self._context.call.user_id) as slot:
            await self._send(authorization, client, slot)

    async def _send(self, authorization: Authorization, client: UpstreamClient, slot: LargeReplySlot) -> None:
        context, call, tool = self._context, self._context.call, authorization.subject.tool
        params = {"name": tool.name, "arguments": call.arguments} if call.method == TOOLS_CALL else call.arguments
        if tool.task_support and takes_task_requests(client.info):
            params["task"] = {"ttl": round(self._services.settings.max_task_seconds * 1000)}
        request = UpstreamRequest(
            call.method,
            params,
            timeout=self._seconds_left(authorization),
            tool_schema=tool.input_schema,
            tool_annotations=tool.annotations,
            input_responses=call.answers,
            request_state=call.server_state,
            on_progress=context.requester.on_progress,
            on_input=partial(inputs.hold_open, context),
            slot=slot,
        )
        began = monotonic()
        with context.span():
            if traceparent := tracing.traceparent():
                request = structs.replace(request, traceparent=traceparent)
            async with _until_cancelled(context) if call.read_only and not call.run_id else nullcontext():
                send_result = await client.send(request, may_refresh=not self._has_refreshed)
        if _is_error(send_result) and await self._was_out_of_date(authorization, client, send_result):
            send_result = SendAgain("The tool's definition was out of date.")
        seconds = monotonic() - began
        self._seconds_spent += seconds
        if isinstance(send_result, SendAgain):
            self._times_turned_away += 1
            self._has_refreshed |= send_result.refreshed
        if not isinstance(send_result, TaskState):
            return await self.settle(authorization, send_result, seconds, slot)
        if has_after_hooks(self._services.config, tool.name):  # A status can quote what a hook is there to remove.
            send_result = replace(send_result, message=None)
        return await self._store_or_retry_later(
            partial(tasks.start, new_id("task"), send_result, round(seconds * 1000))
        )

    async def settle(
        self, authorization: Authorization, send_result: SendResult, seconds: float, slot: LargeReplySlot
    ) -> None:
        """Filters and stores the reply to the call, or the end of its task."""
        send_result = await run_after_hooks(self._context, authorization, send_result)
        record_flow = None
        if isinstance(send_result, Replied):
            record_flow = await flow.prepare_result(
                self._services, authorization.access, authorization.subject, send_result.result
            )
            send_result = await self._digest_if_large(send_result, slot)
        began = monotonic()
        await self._store_or_retry_later(partial(self._store, send_result, round(seconds * 1000), record_flow))
        slot.release(after=min((monotonic() - began) * _PAUSE_FACTOR, _MAX_PAUSE_SECONDS))

    async def _store_or_retry_later(self, store: Callable[[CallContext], Awaitable[None]]) -> None:
        try:
            await store(self._context)
        except Unavailable:
            # With a copy, so that the caller still sees a call that was sent and has no outcome.
            _store_later(self._services, self._context.call, partial(store, replace(self._context)))
            raise

    async def _was_out_of_date(
        self, authorization: Authorization, client: UpstreamClient, refusal: Refused | Replied
    ) -> bool:
        """Whether the server refused before the tool ran, because our listing of the tool was out of date."""
        if isinstance(refusal, OutOfDate):
            return await self._relist(authorization) is not None
        tool = authorization.subject.tool
        if tool.task_support or not takes_task_requests(client.info) or not _may_want_task(refusal):
            return False
        listing = await self._relist(authorization) if tool.method == TOOLS_CALL else None
        return bool(listing and (listed := listing.tools.get(tool.name)) and listed.task_support == "required")

    async def _relist(self, authorization: Authorization) -> Snapshot | None:
        """Lists the tools again, once for a call. The next attempt is authorized on what was listed."""
        if self._has_relisted:
            return None
        self._has_relisted = True
        connection, seconds = authorization.subject.connection, self._seconds_left(authorization)
        try:
            return await self._services.catalog.listing(connection, refresh=True, timeout=seconds)
        except DeputizeError:
            return None

    async def _digest_if_large(self, reply: Replied, slot: LargeReplySlot) -> SendResult:
        if len(text := jsontext.encode(reply.result)) <= jsontext.LARGE_BYTES:
            return reply
        await slot.acquire()
        if is_few_long_texts(reply.result):
            user_id = self._context.call.user_id
            digest = await self._services.tasks.in_thread(user_id, digest_long_texts, "result", reply.result)
            return LargeReply(reply.result, digest)
        try:
            digest = await self._services.pool.large_replies.compute(
                self._context.call.user_id, digest_json, "result", text
            )
        except Unreadable as error:
            return error.outcome
        return LargeReply(reply.result, digest)

    async def _store(
        self, send_result: SendResult, ms: int, record_flow: flow.Write | None, context: CallContext
    ) -> None:
        sent = context.call

        def settle_answered(answer: Answered, changes: Changes, call: CallData) -> None:
            call.duration_ms = (call.duration_ms or 0) + ms
            outcomes.settle_answered(changes, call, answer)

        def settle(tx: UserTransaction, call: Call) -> None:
            call.duration_ms = (call.duration_ms or 0) + ms
            outcomes.settle(tx, call, send_result, may_retry=self._times_turned_away <= _MAX_TURNED_AWAY)
            if record_flow:
                record_flow(tx)

        def settle_late(tx: UserTransaction) -> None:
            if outcomes.settle_late(tx, sent, send_result, ms) and record_flow:
                record_flow(tx)

        if (
            not (record_flow or self._needs_finished_event)
            and outcomes.needs_no_query(send_result, sent)
            and await context.try_conditional_write(partial(settle_answered, send_result))
        ):
            return
        try:
            await context.update(settle)
        except LeaseLost:
            await self._services.db.write_for(sent.user_id, settle_late)
            raise

    def _seconds_left(self, authorization: Authorization) -> float:
        allowed = authorization.tool_policy.timeout
        return max(min(allowed, self._context.timeout or allowed) - self._seconds_spent, 0.001)


def _is_error(outcome: object) -> TypeGuard[Refused | Replied]:
    return outcome.result.get("isError") is True if isinstance(outcome, Replied) else isinstance(outcome, Refused)


def _may_want_task(refusal: Refused | Replied) -> bool:
    if isinstance(refusal, Refused):
        return refusal.code == METHOD_NOT_FOUND
    match refusal.result.get("content"):
        case [{"text": str(text)}]:
            return _WANTS_TASK.search(text[:500]) is not None
    return False


def _store_later(services: CoreServices, call: CallData, store: Callable[[], Awaitable[None]]) -> None:
    """Keeps the lease until the outcome is stored, so that nobody finds the call abandoned and marks it `unknown`."""
    lease = ExitStack()
    lease.enter_context(services.heartbeat.working_on(call.run_id or call.id))

    async def retry() -> None:
        with lease, suppress(LeaseLost):
            await services.tasks.retry_until_stored(store, what=f"the outcome of {call.id}")

    services.tasks.spawn_shielded(retry())


@asynccontextmanager
async def _until_cancelled(context: CallContext) -> AsyncIterator[None]:
    """Stops a read when its call is cancelled. Not for writes, whose late reply can replace `unknown`."""
    services, call = context.services, context.call
    watcher: asyncio.TimerHandle | asyncio.Task[None]

    async def watch(clock: asyncio.Timeout) -> None:
        with suppress(NotFound):  # Erased, which ends it too.
            await leases.wait_until(services, Call, call, lambda row: row.finished_at is not None, seconds=math.inf)
        if not services.tasks.stopping.is_set():
            clock.reschedule(0)

    def start_watching() -> None:
        nonlocal watcher
        watcher = services.tasks.spawn(watch(clock))

    try:
        async with asyncio.timeout(None) as clock:
            watcher = asyncio.get_running_loop().call_later(_CANCEL_WATCH_DELAY_SECONDS, start_watching)
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if clock.expired():
            raise LeaseLost(call.id) from None
        raise


async def run_after_hooks(context: CallContext, authorization: Authorization, send_result: SendResult) -> SendResult:
    if isinstance(send_result, Refused):
        return await _filter_error(context, authorization, send_result)
    if isinstance(send_result, Lost) and has_after_hooks(context.services.config, authorization.subject.tool.name):
        return send_result.without_quote()  # A hook is not asked, since its failure must not hide `unknown`.
    if not (isinstance(send_result, Replied) and context.services.config.hooks.after_tool):
        return send_result
    try:
        result = await context.services.hooks.after_tool(
            authorization.for_hooks(context.services.sealer, context.call), send_result.result
        )
    except HookFailed:
        return Withheld()
    return Replied(result)


async def _filter_error(context: CallContext, authorization: Authorization, refusal: Refused) -> SendResult:
    """An error can quote what a hook is there to remove. The hook sees its text, so its data is dropped."""
    if not has_after_hooks(context.services.config, authorization.subject.tool.name):
        return refusal
    as_result = Replied({"content": [{"type": "text", "text": refusal.message}], "isError": True})
    seen = await run_after_hooks(context, authorization, as_result)
    return replace(refusal, message=full_text(seen.result), data=None) if isinstance(seen, Replied) else seen


def has_after_hooks(config: Config, tool: str) -> bool:
    return any(matches(hook.tool, tool) for hook in config.hooks.after_tool)
