"""Calls outside a run, from the HTTP API or the gateway. After a wait for a person, a worker resumes one."""

import asyncio
from contextlib import suppress
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, select

from app.auth.principal import Principal
from app.calls import reading, records
from app.calls.access import Access
from app.calls.authorization import check_arguments
from app.calls.context import CallContext, Requester
from app.calls.deps import CallServices
from app.calls.models import TOOLS_CALL, Call, CallData, DetachedCall
from app.calls.schemas import CallCreate
from app.calls.service import execute_call
from app.catalog.definitions import ToolInfo
from app.connections.models import Connection
from app.core import tracing
from app.core.db.database import Database
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Invalid, NotFound, RateLimited, Unavailable
from app.core.ids import now
from app.core.shares import Tenant
from app.core.spelling import closest
from app.policy.deps import PolicyServices
from app.work import leases, restores
from app.work.leases import LeaseLost

_WAIT_FOR_SLOT_SECONDS = 2
"""Long enough that a burst of quick calls is served, and not refused."""


async def create(
    services: CallServices,
    principal: Principal,
    body: CallCreate,
    *,
    id: str,
    method: str = TOOLS_CALL,
) -> CallData:
    """Makes a call by the name of its tool."""
    principal.require("tools")

    async def attempt(access: Access) -> CallData:
        connection, tool = await _resolve(services, access, body.tool, method)
        call = new_call(
            services,
            principal,
            connection,
            tool,
            id=id,
            name=body.tool,
            arguments=body.arguments,
            metadata=body.metadata,
            expires_in=body.expires_in,
        )
        return await start(services, access, call, tool, wait_for_task=body.wait_for_task)

    return await services.access_cache.run(principal.acting().user_id, attempt)


def new_call(
    services: CoreServices,
    principal: Principal,
    connection: Connection,
    tool: ToolInfo,
    *,
    id: str,
    name: str,
    arguments: dict[str, Any],
    metadata: dict[str, str],
    expires_in: float | None = None,
) -> CallData:
    values = {
        "id": id,
        "created_at": now(),
        "status": "running",
        "holder": services.heartbeat.id,
        "traceparent": tracing.traceparent(),
        "patience": expires_in or services.settings.approval_seconds,
        "connection_id": connection.id,
        "method": tool.method,
        "tool": name,
        "arguments": arguments,
        "meta": metadata,
    }
    return DetachedCall.of(values | principal.acting().columns | principal.requester_columns)


async def start(
    services: CallServices,
    access: Access,
    call: CallData,
    tool: ToolInfo,
    requester: Requester | None = None,
    *,
    wait_for_task: bool = True,
) -> CallData:
    """Returns when the new call has ended or waits for a person. Invalid arguments are refused, with nothing stored."""
    if refusal := await check_arguments(services, call.user_id, tool, call.arguments):
        access.require_verified()
        raise Invalid(refusal.code, refusal.detail)
    context = CallContext(
        services, call, is_stored=False, requester=requester or Requester(), checked_against=tool.digest
    )
    call = await _execute(context, access)
    if context.requester.stops_at_claim or (call.is_task and not wait_for_task):
        return call
    return await wait_until_stopped(services, call, seconds=services.settings.call_timeout_seconds)


async def resume(services: CallServices, id: str, user_id: str) -> None:
    """On a worker: leases a queued call, such as one that was just approved, and executes it."""

    def acquire(tx: UserTransaction) -> Call | None:
        call = tx.get(Call, id)
        return call if call and leases.acquire(tx, Call, call, holder=services.heartbeat.id) else None

    with services.heartbeat.working_on(id), suppress(LeaseLost):
        if call := await services.db.write_for(user_id, acquire):
            with tracing.span("resume_call", {}, parent=call.traceparent):
                await execute_call(
                    CallContext(services, call, is_stored=True), await services.access_cache.verified(user_id)
                )


async def find_tool(services: PolicyServices, access: Access, connection: Connection, name: str) -> ToolInfo | None:
    """The server is asked again if its stored listing is old, or lacks the tool."""
    if tool := access.tools.get((connection.id, name)):
        return tool
    access.require_verified()
    return await services.catalog.find(connection, name)


async def get(db: Database, principal: Principal, id: str) -> Call:
    visible = reading.visible_to(principal)
    return await db.read(lambda session: _find(session, id, visible))


async def wait_until_stopped(services: CoreServices, call: CallData, *, seconds: float) -> CallData:
    """Returns when the call has ended or waits for a person, or after `seconds`."""
    return await leases.wait_until(services, Call, call, reading.has_stopped, seconds=seconds)


async def cancel(db: Database, principal: Principal, id: str) -> None:
    principal.require("tools")
    found = await reading.state(db, id, reading.visible_to(principal))
    if found.run_id:
        raise Conflict("call_in_run", "This call belongs to a run. Cancel the run, or deny the call's approval.")
    if found.finished_at is None:
        await db.write_for(
            found.user_id, lambda tx: records.cancel(tx, tx.get_one(Call, id), records.CANCELLED, principal.actor)
        )


async def _execute(context: CallContext, access: Access) -> CallData:
    """Runs the call in a task of its own, so that a client's disconnect does not cancel it."""
    services, tenant = context.services, Tenant(context.call.user_id, context.call.team_id)
    if not services.direct_calls.try_acquire(tenant):
        await _wait_for_slot(services, tenant)

    async def execute() -> CallData:
        with services.heartbeat.working_on(context.call.id):
            try:
                return await execute_call(context, access)
            except LeaseLost:
                stored = await services.db.get(Call, context.call.id)
                return stored or await _handle_missing_row(services.db, context.call)
            except Unavailable as error:
                raise _outcome_not_stored(context.call) or error from error.__cause__
            finally:
                services.direct_calls.release(tenant)

    def reply(_: object = None) -> None:
        if not can_reply.done():
            can_reply.set_result(None)

    can_reply: asyncio.Future[None] = asyncio.Future()
    context.requester.reply_early = reply
    task = services.tasks.spawn_shielded(execute())
    task.add_done_callback(reply)
    await can_reply
    return task.result() if task.done() else context.call


async def _wait_for_slot(services: CallServices, tenant: Tenant) -> None:
    try:
        async with asyncio.timeout(_WAIT_FOR_SLOT_SECONDS):
            await services.direct_calls.acquire(tenant)
    except TimeoutError:
        if services.direct_calls.held_by(tenant.user_id) >= (limit := services.settings.max_running_calls):
            cause = f"This user has {limit:,} calls under way (DEPUTIZE_MAX_RUNNING_CALLS)."
        else:
            cause = "The calls under way leave no room in this user's or team's share (DEPUTIZE_WORKER_CAPACITY)."
        detail = f"{cause} This call was not made. Try again when some have ended."
        raise RateLimited("too_many_calls", detail, retry_after=1) from None


async def _handle_missing_row(db: Database, call: CallData) -> CallData:
    """Its user was erased, or a failover lost the row. After a failover, a 404 would invite a second write."""
    restored_at = await db.read(restores.latest)
    if restored_at and restored_at > call.created_at and _outcome_not_stored(call):
        detail = "The call was sent, and then a failover of the database lost it. It may have run, so do not repeat it."
        raise Unavailable("outcome_not_stored", detail, call_id=call.id)
    return call


def _outcome_not_stored(call: CallData) -> Unavailable | None:
    """The error for a write that was sent, or None. An ordinary 503 says to try again, which would repeat it."""
    if not (call.maybe_ran or (call.in_flight and not call.read_only)):
        return None
    detail = (
        "The call was sent, and then the database could not be reached. It may have run, so do not repeat it. "
        f"GET /v1/calls/{call.id} will show it once the database is back."
    )
    return Unavailable("outcome_not_stored", detail, call_id=call.id)


def invalid_tool_name() -> Invalid:
    detail = "Name the tool as CONNECTION.TOOL, such as `tracker.list_issues`, or by its alias in GET /v1/tools."
    return Invalid("invalid_tool_name", detail)


async def _resolve(
    services: PolicyServices, access: Access, tool_name: str, method: str
) -> tuple[Connection, ToolInfo]:
    """Refuses, before anything is stored, a call that could never be made."""
    name, dot, own_name = tool_name.partition(".")
    if not (name and dot and own_name):
        raise invalid_tool_name()
    connection = access.connection_named(name)
    if connection is None or connection.status == "disabled":
        access.require_verified()
    if connection is None:
        raise NotFound("unknown_connection", f"There is no connection `{name}`. GET /v1/connections lists them.")
    if connection.status == "disabled":
        fix = (
            "An admin of the team can enable it." if connection.shared else "Enable it with PATCH /v1/connections/{id}."
        )
        raise Conflict("connection_disabled", f"`{name}` is disabled. {fix}")
    tool = await find_tool(services, access, connection, own_name) if method == TOOLS_CALL else ToolInfo.reading(method)
    if tool is None:
        alike = closest(own_name, await services.catalog.tools(connection))
        hint = f"Did you mean `{alike}`?" if alike else f"GET /v1/connections/{connection.id}/tools lists them."
        raise NotFound("unknown_tool", f"`{name}` has no tool `{own_name}`. {hint}")
    return connection, tool


def _find(session: Session, id: str, visible: ColumnElement[bool]) -> Call:
    call = session.exec(select(Call).where(Call.id == id, visible)).first()
    if call is None:
        raise NotFound.of("call")
    return call
