"""Puts a client's request on the road as a call, or finds the call that the same request already made."""

import asyncio
from contextlib import suppress

from app.calls import direct
from app.calls.clearance import Clearance, presume
from app.calls.models import Call
from app.calls.schemas import CallCreate
from app.catalog.service import ToolInfo
from app.connections.models import Connection
from app.core.db.session import Session
from app.core.errors import NotFound
from app.core.ids import new_id
from app.gateway import uncollected
from app.gateway.callers import Caller
from app.gateway.holding import Hold
from app.gateway.questions import State
from app.gateway.request import Request
from app.policy.service import Subject
from app.upstream.exchange import Json

_STORED_WITHIN_SECONDS = 30
_RETRY_SECONDS = 0.1


async def call(request: Request, connection: Connection, tool: ToolInfo, arguments: Json) -> Call:
    """The call once it has ended, or as it stands when the client has been held long enough."""
    rt, caller = request.rt, request.caller
    fingerprint = uncollected.fingerprint(caller.user_id, connection.id, tool.method, tool.name, arguments)
    subject = Subject(caller.principal.acting(), connection, tool, arguments)
    if state := State.of(request, fingerprint):
        id, is_kept, presumed = state.call_id, False, None
    else:
        id, is_kept, presumed = await _choose_id(caller, subject, fingerprint)

    def give_up() -> None:
        rt.spawn(_cancel_if_wanted(request, id, fingerprint))

    request.on_leaving.append(give_up)
    if request.is_abandoned:
        give_up()
    if state:
        made = await direct.get(rt, caller.principal, id)
    else:
        made = await direct.create(
            rt,
            caller.principal,
            _body(caller, subject),
            id=id,
            method=tool.method,
            on_progress=request.report if request.progress_token is not None else None,
            subject=subject,
            presumed=presumed,
            is_withdrawn=lambda: request.is_cancelled,
        )
    if made.finished_at and not (is_kept or state):
        return made
    return await Hold(request, made, fingerprint, state).to_the_end()


async def glance(caller: Caller, connection: Connection, method: str, params: Json) -> Call:
    """For what a client asks by itself, such as a list. Nobody is there to wait for, so it never stays parked."""
    subject = Subject(caller.principal.acting(), connection, ToolInfo.reading(method), params)
    body = _body(caller, subject)
    made = await direct.create(caller.rt, caller.principal, body, id=new_id("call"), method=method, subject=subject)
    return made if made.finished_at else await direct.cancel(caller.rt, caller.principal, made.id)


def _body(caller: Caller, subject: Subject) -> CallCreate:
    metadata = {"gateway": caller.principal.credential_id}
    return CallCreate(
        tool=f"{subject.connection.name}.{subject.tool.name}", arguments=subject.arguments, metadata=metadata
    )


async def _choose_id(caller: Caller, subject: Subject, fingerprint: str) -> tuple[str, bool, Clearance | None]:
    """A call that will wait has its id settled first, so that repeats which arrive together make one approval."""
    rt = caller.rt

    def look(session: Session) -> tuple[str | None, Clearance | None]:
        return uncollected.find(session, fingerprint), presume(rt, session, subject)

    earlier, presumed = await rt.db.read(look)
    if earlier:
        return earlier, True, None
    if subject.connection.status == "connected" and not (presumed and presumed.needs_approval):
        return new_id("call"), False, presumed
    return await uncollected.keep(rt, caller.user_id, fingerprint, new_id("call")), True, None


async def _cancel_if_wanted(request: Request, id: str, fingerprint: str) -> None:
    """Hanging up is how a modern client cancels, but also how a network fails. So it stops only a read."""
    rt, principal = request.rt, request.caller.principal
    if not (request.is_cancelled or request.terms.is_modern):
        return
    for _ in range(round(_STORED_WITHIN_SECONDS / _RETRY_SECONDS)):
        with suppress(NotFound):  # A call is stored only when its server is ready for it.
            made = await direct.get(rt, principal, id)
            if made.in_flight and not made.read_only:  # Too late, so a repeat must find this call.
                await uncollected.keep(rt, made.user_id, fingerprint, id)
            if not made.finished_at and (request.is_cancelled or (made.in_flight and made.read_only)):
                await direct.cancel(rt, principal, id)
            return
        await asyncio.sleep(_RETRY_SECONDS)
