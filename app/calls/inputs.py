"""A server's requests for input. Newer servers let go of the call meanwhile; older ones need it held open."""

from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from sqlmodel import col, select

from app.auth.principal import Principal
from app.calls import records
from app.calls.built_in import ANSWER, done
from app.calls.errand import Errand
from app.calls.models import Call
from app.calls.schemas import HostResult, InputAnswer, RunWaiting, waits_of
from app.core import jsontext, validation
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.upstream import elicitation
from app.upstream.exchange import InputRequired, Json
from app.work import events, leases, watching
from app.work.leases import LeaseLost

_CANCELLED = {"action": "cancel"}


def park(tx: Tx, call: Call, required: InputRequired) -> None:
    questions = {key: _read_question(request) for key, request in jsontext.clean(required.requests).items()}
    call.questions, call.answers, call.server_state = questions or None, None, required.state
    if None in questions.values():
        records.finish(tx, call, "failed", "unsupported_input", "The server asked for input that we cannot give.")
    elif questions and not call.patience:
        detail = "The call was denied, because the server asked for input and this run may not wait for a person."
        records.finish(tx, call, "denied", "input_required", detail)
    elif questions:
        records.wait(tx, call, "awaiting_input", below=call.id)


async def hold_open(errand: Errand, params: Json) -> Json:
    """Waits, for a bounded time, for the answer to an older server's `elicitation/create`."""
    rt, key = errand.rt, new_id("input")
    question = _read_question({"method": "elicitation/create", "params": jsontext.clean(params)})
    seconds = min(errand.call.patience, rt.settings.held_input_seconds)
    if question is None or not seconds:
        return _CANCELLED

    def ask(tx: Tx, call: Call) -> None:
        call.questions, call.answers, call.waits_until = {key: question}, None, now() + timedelta(seconds=seconds)
        _show_held("awaiting_input", tx, call)
        if errand.run:
            events.emit(tx, call.source, RunWaiting(status=call.status, waiting_on=waits_of(call)))

    try:
        await errand.change(ask)
        if errand.on_held_question:
            errand.on_held_question()
        await watching.until(rt, errand.call, lambda call: call.status != "awaiting_input", seconds=seconds)
        await errand.change(partial(_show_held, "running"))
    except (LeaseLost, NotFound):
        return _CANCELLED
    answer: Json = (errand.call.answers or {}).get(key, _CANCELLED)
    return answer


async def answer(rt: Runtime, principal: Principal, id: str, body: InputAnswer) -> Call:
    principal.require("approvals")
    owner_id = (await rt.db.read(lambda session: principal.find(session, Call, id))).user_id

    def apply(tx: Tx) -> Call:
        call = principal.find(tx, Call, id)
        wait = next((wait for wait in waits_of(call) if wait.key is not None and body.key in (None, wait.key)), None)
        if wait is None or wait.key is None:
            raise Conflict("not_awaiting_input", f"The call is {call.status}, with no such request open.")
        reply = {"action": body.action} | _content(wait.schema_, body)
        if call.by_host and body.action == "accept":
            reply["content"] = body.content or {}
        call.answers = (call.answers or {}) | {wait.key: reply}
        records.log(tx, "call.input", call, {"action": body.action}, {"content": reply.get("content")}, principal.actor)
        if call.in_flight:
            _show_held("running", tx, call)
        elif wait.url and body.action != "accept" and call.server_state is None:
            # Sent again, the server would only ask again.
            records.stop(tx, call, "The user declined to open the page that the server asked for.", principal.actor)
            leases.wake(tx, call.run_id or call.id)
        elif not waits_of(call):
            call.parked_until = None
            leases.queue(tx, call)
        return call

    return await rt.db.write(apply, lock=owner_id)


async def post_result(rt: Runtime, principal: Principal, id: str, body: HostResult) -> Call:
    """Whoever may start a run may answer for the tools that it declared. Posting the same result again is harmless."""
    principal.require("runs", "approvals")
    owner_id = (await rt.db.read(lambda session: principal.find(session, Call, id))).user_id
    reply = {"action": "accept"} | body.model_dump()

    def apply(tx: Tx) -> Call:
        call = principal.find(tx, Call, id)
        if not call.by_host:
            raise Conflict("not_a_host_tool", "This call is not to one of the run's `host_tools`. Use /input for it.")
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

    return await rt.db.write(apply, lock=owner_id)


def _show_held(status: str, tx: Tx, call: Call) -> None:
    """The call and its run keep their leases. The run waits for as long as any of its calls is held."""
    call.status = status
    leases.announce(tx, call)
    if call.run_id and (run := leases.find(tx, call.run_id)) and run.holder:
        held = select(Call.id).where(Call.run_id == run.id, col(Call.in_flight), Call.status == "awaiting_input")
        run.status = "awaiting_input" if tx.exec(held).first() else "running"
        leases.announce(tx, run)


def _content(schema: Json | None, body: InputAnswer) -> Json:
    if body.action != "accept" or schema is None:
        return {}
    answer = elicitation.with_defaults({"requestedSchema": schema}, {"action": "accept", "content": body.content})
    content = answer["content"] or {}
    if faults := validation.problems(schema, content):
        raise Invalid("invalid_input", f"`content` does not fit the form: {'; '.join(faults)}. Correct it.")
    return {"content": content}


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
