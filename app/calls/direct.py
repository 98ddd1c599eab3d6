"""Calls outside a run. The process that receives one sends it; once it has parked, a worker does."""

import asyncio
import difflib
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from app.auth.principal import Principal
from app.calls import records
from app.calls.clearance import Clearance, argument_faults, presume
from app.calls.errand import Errand
from app.calls.models import TOOLS_CALL, WAITING, Call
from app.calls.schemas import CallCreate, CallPublic
from app.calls.service import carry_out
from app.catalog import service as catalog
from app.catalog.service import ToolInfo
from app.connections import service as connections
from app.core import tracing
from app.core.db.listing import Listing, equal, page
from app.core.db.models import Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Invalid, NotFound, Unavailable
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.policy.service import Subject
from app.upstream.exchange import Json
from app.work import leases, watching
from app.work.leases import LeaseLost
from app.work.presence import Presence


async def create(
    rt: Runtime,
    principal: Principal,
    body: CallCreate,
    *,
    id: str,
    method: str = TOOLS_CALL,
    on_progress: Callable[[Json], None] | None = None,
    subject: Subject | None = None,
    presumed: Clearance | None = None,
    is_withdrawn: Callable[[], bool] = lambda: False,
) -> Call:
    """Returns when the call has ended or waits for a person. If `id` exists, that call is the one.

    A door that has chosen the connection gives the `subject`, since the name may by now be another's.
    """
    principal.require("tools")
    owner = principal.acting()
    call = await rt.db.get(Call, id)
    if call is None:
        chosen = subject or await _resolve(rt, owner, body, method)
        if faults := argument_faults(chosen.tool, body.arguments):
            raise Invalid("invalid_arguments", faults)
        presumed = presumed or await rt.db.read(lambda session: presume(rt, session, chosen))
        draft = Call(
            id=id,
            status="running",
            holder=rt.shared(Presence).id,
            traceparent=tracing.traceparent(),
            patience=body.expires_in or rt.settings.approval_seconds,
            connection_id=chosen.connection.id,
            method=method,
            tool=body.tool,
            arguments=body.arguments,
            meta=body.metadata,
            **owner.columns,
        )
        errand = Errand(rt, draft, stored=False, on_progress=on_progress, presumed=presumed, is_withdrawn=is_withdrawn)
        call = await _until_a_person_is_needed(errand)
    return await settled(rt, call, seconds=rt.settings.call_timeout_seconds)


async def resume(rt: Runtime, id: str, user_id: str) -> None:
    def claim(tx: Tx) -> Call | None:
        return tx.get(Call, id) if leases.claim(tx, Call, id) else None

    with rt.shared(Presence).working_on(id), suppress(LeaseLost):
        if call := await rt.db.write(claim, lock=user_id):
            with tracing.span("resume_call", {}, parent=call.traceparent):
                await carry_out(Errand(rt, call, stored=True))


async def get(rt: Runtime, principal: Principal, id: str) -> Call:
    visible = _visible_to(principal)
    return await rt.db.read(lambda session: _find(session, id, visible))


async def settled(rt: Runtime, call: Call, *, seconds: float) -> Call:
    return await watching.until(
        rt, call, lambda call: bool(call.finished_at) or call.status in WAITING, seconds=seconds
    )


async def list_all(
    rt: Runtime,
    principal: Principal,
    listing: Listing,
    *,
    run_id: str | None,
    status: str | None,
    session_id: str | None = None,
) -> Page[CallPublic]:
    where = equal(Call, run_id=run_id, session_id=session_id, status=status)
    return await page(rt.db, Call, listing, _visible_to(principal), *where, show=CallPublic.of)


async def cancel(rt: Runtime, principal: Principal, id: str) -> Call:
    principal.require("tools")
    found = await get(rt, principal, id)
    if found.run_id:
        raise Conflict("call_in_run", "This call belongs to a run. Cancel the run, or deny the call's approval.")

    def stop(tx: Tx) -> Call:
        call = tx.get_one(Call, id)
        records.stop(tx, call, records.CANCELLED, principal.actor)
        return call

    return await rt.db.write(stop, lock=found.user_id)


async def _until_a_person_is_needed(errand: Errand) -> Call:
    """The call goes on in a task of its own, since a client that disconnects cancels nothing."""
    rt = errand.rt

    async def go() -> Call:
        with rt.shared(Presence).working_on(errand.call.id):
            try:
                return await carry_out(errand)
            except LeaseLost:
                return await rt.db.get(Call, errand.call.id) or errand.call
            except Unavailable as error:
                raise _in_doubt(errand.call) or error from error.__cause__

    may_answer = asyncio.Event()
    errand.is_seen_through, errand.on_held_question = True, may_answer.set
    going = rt.see_through(go())
    going.add_done_callback(lambda _: may_answer.set())
    await may_answer.wait()
    return going.result() if going.done() else errand.call


def _in_doubt(call: Call) -> Unavailable | None:
    """The database's own error says to try again, which would repeat a write that was sent."""
    if not (call.maybe_ran or (call.in_flight and not call.read_only)):
        return None
    detail = (
        "The call was sent, and then the database could not be reached. It may have run, so do not repeat it. "
        f"GET /v1/calls/{call.id} will show it once the database is back."
    )
    return Unavailable("outcome_not_stored", detail, call_id=call.id)


async def _resolve(rt: Runtime, owner: Owner, body: CallCreate, method: str) -> Subject:
    """Refuses, before anything is stored, a call that could never be made."""
    name, dot, own_name = body.tool.partition(".")
    if not (name and dot and own_name):
        raise Invalid("invalid_tool_name", "Name the tool as CONNECTION.TOOL, such as `tracker.list_issues`.")
    connection = await connections.named(rt, owner.user_id, name)
    if connection is None:
        raise NotFound("unknown_connection", f"There is no connection `{name}`. GET /v1/connections lists them.")
    if connection.status == "disabled":
        raise Conflict("connection_disabled", f"`{name}` is disabled. Enable it with PATCH /v1/connections/{{id}}.")
    tool = await catalog.find(rt, connection, own_name) if method == TOOLS_CALL else ToolInfo.reading(method)
    if tool is None:
        alike = difflib.get_close_matches(own_name, await catalog.tools(rt, connection), n=1)
        hint = f"Did you mean `{alike[0]}`?" if alike else f"GET /v1/connections/{connection.id}/tools lists them."
        raise NotFound("unknown_tool", f"`{name}` has no tool `{own_name}`. {hint}")
    return Subject(owner, connection, tool, body.arguments)


def _visible_to(principal: Principal) -> ColumnElement[bool]:
    """A credential for tools alone does not see what runs did, nor the other way round."""
    principal.require("tools", "runs:read", "approvals")
    scopes, run_id = principal.scopes, col(Call.run_id)
    if "approvals" in scopes or {"tools", "runs:read"} <= scopes:
        return principal.owns(Call)
    return principal.owns(Call) & (run_id.is_(None) if "tools" in scopes else run_id.is_not(None))


def _find(session: Session, id: str, visible: ColumnElement[bool]) -> Call:
    call = session.exec(select(Call).where(Call.id == id, visible)).first()
    if call is None:
        raise NotFound.of("call")
    return call
