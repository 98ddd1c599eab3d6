"""A server's requests for input (elicitation).

A 2026-07-28 server ends its reply, and the call is sent again with the answer. An older one keeps the request open.
"""

from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import column, table, update
from sqlmodel import col, select

from app.auth.principal import Principal
from app.calls import reading, records
from app.calls.built_in import ANSWER, done
from app.calls.context import CallContext
from app.calls.models import Call, CallData
from app.calls.schemas import HostResult, InputAnswer, RunWaiting, Wait, waits_of
from app.core import jsontext
from app.core.db.database import Database
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.jsontext import Json
from app.upstream.messages import InputRequired, with_form_defaults
from app.work import events, leases
from app.work.leases import LeaseLost

_RUNS = table("runs", column("id"), column("holder"), column("status"))  # Its model is in a package above this one.
_CANCELLED = {"action": "cancel"}
_MAX_QUESTIONS, _MAX_QUESTION_BYTES = 100, 256 * 1024


def park(tx: UserTransaction, call: Call, required: InputRequired) -> None:
    if isinstance(questions := read_questions(jsontext.clean(required.requests)), str):
        records.finish(tx, call, "failed", "unsupported_input", questions)
        return
    call.questions, call.answers, call.server_state = questions or None, None, required.state
    if questions and not call.may_wait:
        detail = "The call was denied, because the server asked for input and this run may not wait for a person."
        records.finish(tx, call, "denied", "input_required", detail)
    elif questions:
        records.wait(tx, call, "awaiting_input", below=call.id)


def read_questions(requests: Json) -> Json | str:
    """The questions as a call stores them, or why they cannot be put to a person."""
    questions = {key: _read_question(request) for key, request in requests.items()}
    if _is_too_much(questions):
        return f"The server asked over {_MAX_QUESTIONS} questions, or over {_MAX_QUESTION_BYTES:,} bytes of them."
    return "The server asked for input that we cannot give." if None in questions.values() else questions


async def hold_open(context: CallContext, params: Json) -> Json:
    """Waits, for a bounded time, for the answer to an older server's `elicitation/create`."""
    services, key = context.services, new_id("input")
    question = _read_question({"method": "elicitation/create", "params": jsontext.clean(params)})
    seconds = min(context.call.patience, services.settings.held_input_seconds)
    if question is None or not seconds or _is_too_much({key: question}):
        return _CANCELLED

    def ask(tx: UserTransaction, call: Call) -> None:
        call.questions, call.answers, call.waits_until = {key: question}, None, now() + timedelta(seconds=seconds)
        _set_held_status("awaiting_input", tx, call)
        tx.stage(records.QuestionAsked(call.user_id, call.id))
        if context.run_lease:
            events.emit(tx, call.source, RunWaiting(status=call.status, waiting_on=waits_of(call)))
            context.on_held_for_input(tx)

    try:
        await context.update(ask)
        context.requester.reply_early()
        await leases.wait_until(
            services, Call, context.call, lambda call: call.status != "awaiting_input", seconds=seconds
        )
        await context.update(partial(_set_held_status, "running"))
    except (LeaseLost, NotFound):
        return _CANCELLED
    answer: Json = (context.call.answers or {}).get(key, _CANCELLED)
    return answer


async def answer(services: CoreServices, principal: Principal, id: str, body: InputAnswer) -> Call:
    principal.require("approvals")
    found = await reading.state(services.db, id, principal.owns(Call))
    if found.finished_at:
        raise _no_open_request(found)
    found = await services.db.read(lambda session: principal.find(session, Call, id))
    principal.require_may_act_for(found)
    key, wait = _open_question(found, body.key)
    content = await _content(services, found.user_id, wait.schema_, body)

    def apply(tx: UserTransaction) -> Call:
        call = principal.find(tx, Call, id)
        if _open_question(call, key)[1].schema_ != wait.schema_:
            raise Conflict("not_awaiting_input", "The server has asked another question since. Read the call again.")
        reply = {"action": body.action} | content
        if call.by_host and body.action == "accept":
            reply["content"] = body.content or {}
        call.answers = (call.answers or {}) | {key: reply}
        records.log(tx, "call.input", call, {"action": body.action}, {"content": reply.get("content")}, principal.actor)
        if call.in_flight and not call.is_task:
            _set_held_status("running", tx, call)
        elif wait.url and body.action != "accept" and call.server_state is None and not call.is_task:
            # Sent again, the server would only ask again.
            records.cancel(tx, call, "The user declined to open the page that the server asked for.", principal.actor)
            leases.wake(tx, call.run_id or call.id)
        elif not waits_of(call):
            call.parked_until = None
            leases.queue(tx, call)
        leases.notify_waiters(tx, call)
        return call

    return await services.db.write_for(found.user_id, apply)


async def post_result(db: Database, principal: Principal, id: str, body: HostResult) -> Call:
    """Whoever may start a run may answer for the tools that it declared. Posting the same result again is harmless."""
    principal.require("runs", "approvals")
    found = await reading.state(db, id, principal.owns(Call))
    if found.connection_id:
        raise _not_a_host_tool()
    reply = {"action": "accept"} | body.model_dump()

    def apply(tx: UserTransaction) -> Call:
        call = principal.find(tx, Call, id)
        principal.require_may_act_for(call)
        if not call.by_host:
            raise _not_a_host_tool()
        if call.status == "awaiting_input":
            call.answers, call.parked_until = {ANSWER: reply}, None
            records.log(tx, "call.input", call, {"action": "accept"}, {"content": body.content}, principal.actor)
            leases.queue(tx, call)
        elif (
            call.answers != {ANSWER: reply}
            and call.result != done(body.content, is_error=body.is_error, ui=body.ui).result
        ):
            raise Conflict("not_awaiting_input", f"The call is {call.status}, and takes no result.")
        return call

    return await db.write_for(found.user_id, apply)


def _no_open_request(call: CallData) -> Conflict:
    return Conflict("not_awaiting_input", f"The call is {call.status}, with no such request open.")


def _not_a_host_tool() -> Conflict:
    return Conflict("not_a_host_tool", "This call is not to one of the run's `host_tools`. Use /input for it.")


def _set_held_status(status: str, tx: UserTransaction, call: Call) -> None:
    """For a call whose request is held open. It keeps its lease, and its run shows `awaiting_input` meanwhile."""
    call.status = status
    leases.notify_waiters(tx, call)
    if call.run_id:
        is_held = col(Call.in_flight) & col(Call.parked_on).is_(None)
        held = select(Call.id).where(Call.run_id == call.run_id, is_held, Call.status == "awaiting_input")
        status = "awaiting_input" if tx.exec(held).first() else "running"
        tx.execute(update(_RUNS).where(_RUNS.c.id == call.run_id, _RUNS.c.holder.is_not(None)).values(status=status))
        tx.publish(call.run_id)


def _open_question(call: Call, key: str | None) -> tuple[str, Wait]:
    for wait in waits_of(call):
        if wait.key is not None and key in (None, wait.key):
            return wait.key, wait
    raise _no_open_request(call)


async def _content(services: CoreServices, user_id: str, schema: Json | None, body: InputAnswer) -> Json:
    if body.action != "accept" or schema is None:
        return {}
    answer = with_form_defaults({"requestedSchema": schema}, {"action": "accept", "content": body.content})
    content = answer["content"] or {}
    if faults := await services.validator.problems_for_server(user_id, schema, content):
        raise Invalid("invalid_input", f"`content` does not fit the form: {'; '.join(faults)}. Correct it.")
    return {"content": content}


def _is_too_much(questions: Json) -> bool:
    """They are part of each reply and event that shows the call or its run."""
    return len(questions) > _MAX_QUESTIONS or len(jsontext.encode(questions)) > _MAX_QUESTION_BYTES


def _read_question(request: Any) -> Json | None:
    """The fields of a `Wait`, or None for what a person cannot safely be shown."""
    match request:
        case {"method": "elicitation/create", "params": {"mode": "url", "url": str(url), **params}}:
            return {"prompt": str(params.get("message", "")), "url": url} if _is_web_page(url) else None
        case {"method": "elicitation/create", "params": {"requestedSchema": dict(schema), **params}}:
            return {"prompt": str(params.get("message", "")), "schema": schema}
    return None


def _is_web_page(url: str) -> bool:
    try:
        return url.startswith(("https://", "http://")) and bool(urlsplit(url).hostname)
    except ValueError:
        return False
