"""Handles an AG-UI request, and maps a run's waits to the protocol's interrupts and back."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from pydantic import ValidationError
from sqlmodel import Session, select

from app.auth.principal import Principal
from app.calls import approvals, inputs
from app.calls.approval_text import describe_approval
from app.calls.deps import CallServices
from app.calls.schemas import Consent, Denial, HostResult, InputAnswer, Wait
from app.core.db.transaction import UserTransaction
from app.core.errors import Conflict, Invalid
from app.core.ids import new_id
from app.core.jsontext import Json
from app.runs import agent_lookup, reading
from app.runs import service as runs
from app.runs.agui.schemas import AguiMessage, AguiResume, RunAgentInput
from app.runs.deps import RunServices
from app.runs.models import Conversation, Run, RunData, Thread
from app.runs.schemas import RunCreate, Steer
from app.work.events import timestamp

_DECISION_SCHEMA = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object"},
        "note": {"type": "string"},
        "remember": {"enum": ["session", "always", "host"]},
    },
    "required": ["approved"],
}
_WITHDRAWAL_SCHEMA = {"type": "object", "properties": {"approved": {"const": False}, "note": {"type": "string"}}}


async def handle_request(
    services: RunServices, principal: Principal, body: RunAgentInput, agent: str | None
) -> RunData:
    """Starts, resumes or steers the thread's run, and returns it. Repeating a request starts nothing new."""
    principal.require("runs")
    try:
        return await _handle_request(services, principal, body, agent)
    except ValidationError as error:
        faults = [f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:10]]
        raise Invalid("invalid_request", f"Fix the request. {'; '.join(faults)}.") from None


async def _handle_request(
    services: RunServices, principal: Principal, body: RunAgentInput, agent: str | None
) -> RunData:
    owner = principal.acting()
    thread, run = await services.db.read(lambda session: _find(session, owner.user_id, body.thread_id))
    seen = thread.last_message_id if thread else None
    new_messages = list(takewhile(lambda each: each.role == "user" and each.id != seen, reversed(body.messages)))[::-1]
    if run and run.finished_at is None:
        agent_lookup.require_agent(principal, run.agent_id)
        await _answer_waits(services, principal, run.id, (await reading.show(services, run)).waiting_on, body)
    if not new_messages:
        if run is None:
            raise Invalid("no_message", "This thread has no run yet, so `messages` must end with one from the user.")
        return run
    parts = [part for message in new_messages for part in _parts(message)]
    if run and run.finished_at is None:
        act = await runs.prepare_steer(services, principal, run, Steer.model_validate({"input": parts}))
    else:
        request = _request(principal, body, agent, parts, run.session_id if run else None)
        request = await runs.check_rights(services.db, principal, request)
        access = await services.access_cache.verified(owner.user_id)
        checked = await runs.prepare(
            services, access, owner, principal.actor, request, id=new_id("run"), **principal.requester_columns
        )
        act = checked.queue

    def once(tx: UserTransaction) -> RunData:
        thread, latest = _find(tx, owner.user_id, body.thread_id)
        if thread and latest and thread.last_message_id == new_messages[-1].id:
            return latest
        if (thread.last_message_id if thread else None) != seen:
            raise Conflict("session_busy", "Another message for this thread came first. Send this one again.")
        accepted = act(tx)
        thread = thread or Thread(id=new_id("thread"), user_id=owner.user_id, name=body.thread_id, session_id="")
        thread.session_id, thread.last_message_id = accepted.session_id, new_messages[-1].id
        tx.add(thread)
        return accepted

    return await services.db.write_for(owner.user_id, once)


def _find(session: Session, user_id: str, name: str) -> tuple[Thread | None, Run | None]:
    thread = session.exec(select(Thread).where(Thread.user_id == user_id, Thread.name == name)).first()
    conversation = session.get(Conversation, thread.session_id) if thread else None
    return thread, session.get(Run, conversation.latest_run_id) if conversation else None


def _request(
    principal: Principal, body: RunAgentInput, agent: str | None, parts: list[Json], session_id: str | None
) -> RunCreate:
    fields: Json = {"agent": agent}
    # A token that is limited to agents may change none of their fields, and frontends send their tools unasked.
    if body.tools and principal.agents is None:
        fields["host_tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters or {"type": "object"}}
            for tool in body.tools
        ]
    match body.forwarded_props:
        case {"deputize": dict(given)}:
            fields |= given
    context = [{"type": "text", "text": f"[Context: {each.description}]\n{each.value}"} for each in body.context]
    return RunCreate.model_validate(fields | {"input": [*context, *parts], "session_id": session_id})


def _parts(message: AguiMessage) -> list[Json]:
    given = message.content if isinstance(message.content, list) else [{"type": "text", "text": message.content}]
    return [_part(part) for part in given]


def _part(part: Any) -> Json:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image", "source": {"type": "data", "value": str(data)}} | {"type": "binary", "data": str(data)}:
            return {"type": "image", "data": data}
        case {"type": "image", "source": {"value": str(url)}} if url.startswith("data:"):
            return {"type": "image", "data": url}
    raise Invalid("unsupported_content", "A message may hold text, and images as data. Send nothing else, and no URL.")


def waiting_outcome(run_id: str, waits: Sequence[Wait]) -> Json:
    """The outcome of a waiting run. In AG-UI, a run that waits only for the frontend's own tools has succeeded."""
    # Several sub-agents may wait for one server.
    asked = {_interrupt_id(wait): wait for wait in waits if not _is_frontend_tool(run_id, wait)}
    if asked:
        return {"type": "interrupt", "interrupts": [_interrupt(run_id, wait) for wait in asked.values()]}
    return {"type": "success", "pendingToolCallIds": [wait.tool_call_id for wait in waits]}


async def _answer_waits(
    services: CallServices, principal: Principal, run_id: str, waits: Sequence[Wait], body: RunAgentInput
) -> None:
    """Applies the frontend's answers. One for a wait that has ended is ignored, and the stream shows the outcome."""
    resumes = {resume.interrupt_id: resume for resume in body.resume or ()}
    results = {message.tool_call_id: message for message in body.messages if message.role == "tool"}
    for wait in waits:
        if resume := resumes.get(_interrupt_id(wait)):
            await _resume(services, principal, wait, resume)
        elif wait.call_id and _is_frontend_tool(run_id, wait) and (message := results.get(wait.tool_call_id)):
            result = HostResult(content=message.error or _as_content(message.content), is_error=bool(message.error))
            await inputs.post_result(services.db, principal, wait.call_id, result)


async def _resume(services: CallServices, principal: Principal, wait: Wait, resume: AguiResume) -> None:
    resolved, payload = resume.status == "resolved", resume.payload
    if wait.approval_id:
        decision = payload if isinstance(payload, dict) else {"approved": payload}
        if resolved and wait.approver == "team" and decision.get("approved") is not False:
            return  # The decision is not the requester's, so the stream waits for it.
        if resolved and not isinstance(decision.get("approved"), bool):
            raise Invalid("invalid_resume", "An approval's `payload` needs `approved`, as true or false.")
        if resolved and decision["approved"]:
            consent = Consent(
                arguments=decision.get("editedArgs"), note=decision.get("note"), remember=decision.get("remember")
            )
            await approvals.decide(services, principal, wait.approval_id, consent, approve=True)
        else:
            await approvals.decide(
                services, principal, wait.approval_id, Denial(note=decision.get("note")), approve=False
            )
    elif wait.call_id and wait.by_host:
        result = HostResult(content=_as_content(payload) if resolved else "It was cancelled.", is_error=not resolved)
        await inputs.post_result(services.db, principal, wait.call_id, result)
    elif wait.call_id and wait.type == "input":
        given = InputAnswer(action="accept" if resolved else "cancel", content=payload, key=wait.key)
        await inputs.answer(services, principal, wait.call_id, given)


def _interrupt(run_id: str, wait: Wait) -> Json:
    reason, message, schema = _question(wait)
    fields = {
        "id": _interrupt_id(wait),
        "reason": reason,
        "message": message,
        "toolCallId": wait.tool_call_id if wait.run_id == run_id else None,
        "responseSchema": schema,
        "expiresAt": wait.expires_at and timestamp(wait.expires_at),
        "metadata": wait.model_dump(mode="json", exclude_none=True),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _question(wait: Wait) -> tuple[str, str | None, Json | None]:
    """An interrupt's reason, its message, and the schema of its answer."""
    if wait.type == "authorization" and wait.connection_id is None:
        return "authorization_required", f"Connect {wait.server} to go on.", None
    if wait.type == "authorization":
        by_whom = " by an admin of your team" if wait.needs_team_admin else ""
        return "authorization_required", f"A connection needs to be authorized again{by_whom}.", None
    if wait.type == "input":
        return "input_required", wait.prompt, wait.schema_
    facts = describe_approval(wait.model_dump())
    if wait.approver == "team":
        who = f"Another person, an approver or admin of your team, must approve {wait.tool}. It goes on once they have."
        return "approver_required", "\n".join([who, *facts]), _WITHDRAWAL_SCHEMA
    return "tool_call", "\n".join([f"Allow {wait.tool} to run?", *facts]), _DECISION_SCHEMA


def _interrupt_id(wait: Wait) -> str:
    subject = wait.call_id or wait.connection_id or f"server/{wait.server}"
    return wait.approval_id or "/".join(filter(None, (subject, wait.key)))


def _is_frontend_tool(run_id: str, wait: Wait) -> bool:
    return wait.by_host and wait.run_id == run_id and wait.tool_call_id is not None


def _as_content(value: Any) -> str | Json:
    return value if isinstance(value, str | dict) else {"result": value}
