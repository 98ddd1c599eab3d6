"""A run's waits as the protocol's interrupts, and the frontend's answers as decisions."""

from collections.abc import Sequence
from typing import Any

from app.auth.principal import Principal
from app.calls import approvals, inputs
from app.calls.schemas import Consent, Denial, HostResult, InputAnswer, Wait
from app.core.errors import Invalid
from app.core.runtime import Runtime
from app.runs.agui.schemas import AguiResume, RunAgentInput
from app.work.events import timestamp

Json = dict[str, Any]

_DECISION = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object"},
        "note": {"type": "string"},
        "remember": {"enum": ["session", "always"]},
    },
    "required": ["approved"],
}


def outcome(run_id: str, waits: Sequence[Wait]) -> Json:
    """To the protocol, a run that waits only for the frontend's own tools has succeeded."""
    interrupts = [_interrupt(run_id, wait) for wait in waits if not _is_frontends(run_id, wait)]
    if interrupts:
        return {"type": "interrupt", "interrupts": interrupts}
    return {"type": "success", "pendingToolCallIds": [wait.tool_call_id for wait in waits]}


async def answer(rt: Runtime, principal: Principal, run_id: str, waits: Sequence[Wait], body: RunAgentInput) -> None:
    """An answer to what no longer waits is passed over: someone got there first, and the stream shows how it went."""
    resumes = {resume.interrupt_id: resume for resume in body.resume or ()}
    results = {message.tool_call_id: message for message in body.messages if message.role == "tool"}
    for wait in waits:
        if resume := resumes.get(_id(wait)):
            await _resume(rt, principal, wait, resume)
        elif wait.call_id and _is_frontends(run_id, wait) and (message := results.get(wait.tool_call_id)):
            result = HostResult(content=message.error or _as_content(message.content), is_error=bool(message.error))
            await inputs.post_result(rt, principal, wait.call_id, result)


async def _resume(rt: Runtime, principal: Principal, wait: Wait, resume: AguiResume) -> None:
    resolved, payload = resume.status == "resolved", resume.payload
    if wait.approval_id:
        decision = payload if isinstance(payload, dict) else {"approved": payload}
        if resolved and not isinstance(decision.get("approved"), bool):
            raise Invalid("invalid_resume", "An approval's `payload` needs `approved`, as true or false.")
        if resolved and decision["approved"]:
            consent = Consent(
                arguments=decision.get("editedArgs"), note=decision.get("note"), remember=decision.get("remember")
            )
            await approvals.decide(rt, principal, wait.approval_id, consent, approve=True)
        else:
            await approvals.decide(rt, principal, wait.approval_id, Denial(note=decision.get("note")), approve=False)
    elif wait.call_id and wait.by_host:
        result = HostResult(content=_as_content(payload) if resolved else "It was cancelled.", is_error=not resolved)
        await inputs.post_result(rt, principal, wait.call_id, result)
    elif wait.call_id and wait.type == "input":
        given = InputAnswer(action="accept" if resolved else "cancel", content=payload, key=wait.key)
        await inputs.answer(rt, principal, wait.call_id, given)


def _interrupt(run_id: str, wait: Wait) -> Json:
    reason, message = {
        "approval": ("tool_call", f"Allow {wait.tool} to run?"),
        "authorization": ("authorization_required", "A connection needs to be authorized again."),
        "input": ("input_required", wait.prompt),
    }[wait.type]
    fields = {
        "id": _id(wait),
        "reason": reason,
        "message": message,
        "toolCallId": wait.tool_call_id if wait.run_id == run_id else None,
        "responseSchema": _DECISION if wait.approval_id else wait.schema_,
        "expiresAt": wait.expires_at and timestamp(wait.expires_at),
        "metadata": wait.model_dump(mode="json", exclude_none=True),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _id(wait: Wait) -> str:
    return wait.approval_id or "/".join(filter(None, (wait.call_id or wait.connection_id, wait.key)))


def _is_frontends(run_id: str, wait: Wait) -> bool:
    return wait.by_host and wait.run_id == run_id and wait.tool_call_id is not None


def _as_content(value: Any) -> str | Json:
    return value if isinstance(value, str | dict) else {"result": value}
