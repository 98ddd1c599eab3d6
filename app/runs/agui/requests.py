"""Does what a frontend's request asks: starts a run, answers its waits, or steers it."""

from itertools import takewhile
from typing import Any

from pydantic import ValidationError
from sqlmodel import select

from app.auth.principal import Principal
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Invalid
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.runs import service as runs
from app.runs.agui import interrupts
from app.runs.agui.models import Thread
from app.runs.agui.schemas import AguiMessage, RunAgentInput
from app.runs.models import Conversation, Run
from app.runs.schemas import RunCreate, Steer

Json = dict[str, Any]


async def take(rt: Runtime, principal: Principal, body: RunAgentInput, agent: str | None) -> Run:
    """The run to stream. Sending the same request again starts nothing new."""
    principal.require("runs")
    try:
        return await _take(rt, principal, body, agent)
    except ValidationError as error:
        faults = [f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:10]]
        raise Invalid("invalid_request", f"Fix the request. {'; '.join(faults)}.") from None


async def _take(rt: Runtime, principal: Principal, body: RunAgentInput, agent: str | None) -> Run:
    owner = principal.acting()
    thread, run = await rt.db.read(lambda session: _find(session, owner.user_id, body.thread_id))
    seen = thread.last_message_id if thread else None
    said = list(takewhile(lambda each: each.role == "user" and each.id != seen, reversed(body.messages)))[::-1]
    if run and run.finished_at is None:
        await runs.require_agent(rt, principal, run.agent)
        await interrupts.answer(rt, principal, run.id, (await runs.show(rt, run)).waiting_on, body)
    if not said:
        if run is None:
            raise Invalid("no_message", "This thread has no run yet, so `messages` must end with one from the user.")
        return run
    parts = [part for message in said for part in _parts(message)]
    if run and run.finished_at is None:
        act = await runs.prepare_steer(rt, principal, run, Steer.model_validate({"input": parts}))
    else:
        request = _request(principal, body, agent, parts, run.session_id if run else None)
        await runs.require_allowed(rt, principal, request)
        act = await runs.prepare(rt, owner, principal.actor, request, id=new_id("run"))

    def once(tx: Tx) -> Run:
        thread, latest = _find(tx, owner.user_id, body.thread_id)
        if thread and latest and thread.last_message_id == said[-1].id:
            return latest
        if (thread.last_message_id if thread else None) != seen:
            raise Conflict("session_busy", "Another message for this thread came first. Send this one again.")
        taken = act(tx)
        thread = thread or Thread(id=new_id("thread"), user_id=owner.user_id, name=body.thread_id, session_id="")
        thread.session_id, thread.last_message_id = taken.session_id, said[-1].id
        tx.add(thread)
        return taken

    return await rt.db.write(once, lock=owner.user_id)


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
