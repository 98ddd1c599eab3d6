"""Gives a client a task in place of a result, and answers its requests about that task.

A task is a view of a call, under the call's id, so any replica can serve it. A modern client gets one when its call has
to wait. A 2025-11-25 client gets one whenever it asks.
"""

import math
from contextlib import nullcontext
from datetime import timedelta
from time import monotonic

from mcp_types.jsonrpc import INTERNAL_ERROR, MISSING_REQUIRED_CLIENT_CAPABILITY
from sqlalchemy import ColumnElement, delete, exists, or_
from sqlmodel import col, select

from app.calls import direct
from app.calls.models import WAITING, Call, CallData, DetachedCall
from app.core.db.database import Database
from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.ids import now
from app.core.jsontext import Json
from app.core.streams import OpenStream
from app.gateway import calls, deduplication, rpc, waiting
from app.gateway.models import GatewayTask, UncollectedCall
from app.gateway.request import TASKS_VERSION, McpRequest
from app.gateway.rpc import RpcError
from app.gateway.waiting import Elicitation
from app.upstream.jsonrpc import notification
from app.upstream.messages import ELICITATION_METHOD, RELATED_TASK, TASKS_EXTENSION, object_at
from app.work import leases
from app.work.events import timestamp

_RETENTION = timedelta(days=1)
"""Counted from the call's end."""
_PAGE_SIZE = 100
_MAX_ID_LENGTH = 100
_QUICK_POLL_MS, _POLL_MS, _QUICK_FOR = 250, 2000, timedelta(seconds=5)
_SHOWN_COLUMNS = table_of(Call).c[
    *("id", "status", "tool", "connection_id", "approval_id", "approval_details", "progress", "error", "finished_at")
]


def with_capability(request: McpRequest, others: Json) -> Json:
    if request.is_modern:
        return others | {"extensions": others["extensions"] | {TASKS_EXTENSION: {}}}
    declared: Json = {"tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}}
    return others | declared if request.capabilities.version == TASKS_VERSION else others


def tool_fields(request: McpRequest) -> Json:
    """Any call may have to wait, if only for a reconnection. None requires a task, since we follow a server's own."""
    return {"execution": {"taskSupport": "optional"}} if request.capabilities.version == TASKS_VERSION else {}


async def create(request: McpRequest, call: CallData) -> Json:
    """A repeated request that joined a call gets that call's task."""

    def store(tx: UserTransaction) -> GatewayTask:
        new = GatewayTask(
            id=call.id,
            user_id=call.user_id,
            credential_id=request.caller.principal.credential_id,
            is_repeat=request.is_repeat,
        )
        tx.add(task := tx.get(GatewayTask, call.id) or new)
        return task

    # Each task begins as `working`. A client learns more, such as questions or the result, by asking.
    shown = _describe(request, await request.services.db.write_for(call.user_id, store), call) | {"status": "working"}
    return {"resultType": "task"} | shown if request.is_modern else {"task": shown}


async def get(request: McpRequest) -> Json:
    task, call = await _find(request)
    shown = _describe(request, task, call)
    # An older client need not ask for the result of a task that failed, and its status message says why.
    if call.finished_at and (request.is_modern or shown["status"] != "completed"):
        await _mark_collected(request, call)
    if not request.is_modern or shown["status"] == "cancelled":
        return shown
    if call.finished_at:
        try:
            return shown | {"result": {"resultType": "complete"} | calls.tool_result(request, call)}
        except RpcError as refusal:
            return shown | {"status": "failed", "error": refusal.error}
    questions = _questions(request, task, call)
    asked = {key: {"method": ELICITATION_METHOD, "params": each.params} for key, each in questions.items()}
    return shown | {"status": "input_required", "inputRequests": asked} if asked else shown


async def update(request: McpRequest) -> Json:
    """Takes a modern client's answers. One to a question that is not open is ignored."""
    task, call = await _find(request)
    responses = rpc.optional_object(request.params, "inputResponses")
    for key, question in _questions(request, task, call).items():
        if key in responses:
            await _apply_answer(request, task, call, key, question, responses[key])
    return {}


async def result(request: McpRequest) -> Json:
    """Holds an older client's request until the call ends, and puts the call's questions to it meanwhile."""
    task, call = await _find(request)
    if not call.finished_at:
        with request.caller.open_stream() as stream:
            call = await _ResultWait(request, task, stream).until_finished(call)
    if not request.is_abandoned:
        await _mark_collected(request, call)
    ended = calls.tool_result(request, call)
    return ended | {"_meta": object_at(ended, "_meta") | _related(task)}


async def cancel(request: McpRequest) -> Json:
    _, call = await _find(request)
    if call.finished_at and not request.is_modern:
        raise rpc.bad_params("The task has already ended, so it cannot be cancelled.")
    await direct.cancel(request.services.db, request.caller.principal, call.id)
    task, call = await _find(request)
    shown = _describe(request, task, call)
    if shown["status"] == "cancelled":
        await _change(request, task, is_cancelled=True)
    if call.status == "cancelled":  # A write that may have run stays uncollected, so that a repeat is told of it.
        await _mark_collected(request, call)
    return {} if request.is_modern else shown


async def list_all(request: McpRequest) -> Json:
    """Newest first."""
    found = select(GatewayTask, *_SHOWN_COLUMNS).join(Call, col(Call.id) == GatewayTask.id).where(_is_visible(request))
    if cursor := rpc.read_cursor(request.params):
        found = found.where(GatewayTask.id < _checked_id(cursor[0]))
    page = found.order_by(col(GatewayTask.id).desc()).limit(_PAGE_SIZE + 1)
    rows = await request.services.db.scan(lambda session: session.execute(page).all())
    shown = [
        _describe(request, task, DetachedCall.of(dict(zip(_SHOWN_COLUMNS.keys(), values, strict=True))))
        for task, *values in rows[:_PAGE_SIZE]
    ]
    return {"tasks": shown} | rpc.next_cursor((shown[-1]["taskId"], None) if len(rows) > _PAGE_SIZE else None)


async def delete_expired(db: Database) -> None:
    long_ago = now() - _RETENTION
    is_wanted = exists().where(col(Call.id) == GatewayTask.id, _is_recent())
    expired = delete(GatewayTask).where(col(GatewayTask.created_at) < long_ago, ~is_wanted)
    await db.write(lambda tx: tx.connection().execute(expired), lock="gateway_tasks")


def _is_recent() -> ColumnElement[bool]:
    return or_(col(Call.finished_at).is_(None), col(Call.finished_at) > now() - _RETENTION)


def _is_visible(request: McpRequest) -> ColumnElement[bool]:
    caller = request.caller
    is_own = (col(GatewayTask.user_id) == caller.user_id) & (
        col(GatewayTask.credential_id) == caller.principal.credential_id
    )
    return is_own & caller.principal.owns(Call) & _is_recent()


def _checked_id(id: str) -> str:
    """Any other text names no task, and some of it could not be sent to the database."""
    return id if id.isascii() and id.isprintable() and len(id) <= _MAX_ID_LENGTH else ""


async def _find(request: McpRequest) -> tuple[GatewayTask, CallData]:
    if request.is_modern and not request.declares_tasks:
        needed: Json = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
        message = f"Declare the extension {TASKS_EXTENSION} in this request's capabilities."
        raise RpcError(MISSING_REQUIRED_CLIENT_CAPABILITY, message, needed, status=400)
    id = _checked_id(rpc.required_text(request.params, "taskId"))
    both = select(GatewayTask, Call).join(Call, col(Call.id) == GatewayTask.id)
    found = await request.services.db.read(
        lambda session: session.exec(both.where(GatewayTask.id == id, _is_visible(request))).first()
    )
    if found is None:
        raise rpc.bad_params("Task not found. It ended over a day ago, or was made with another key or sign-in.")
    request.is_repeat = found[0].is_repeat
    return found[0], found[1]


def _describe(request: McpRequest, task: GatewayTask, call: CallData) -> Json:
    changed_at = timestamp(call.finished_at or task.created_at)
    kept_ms = call.finished_at and round((call.finished_at + _RETENTION - task.created_at).total_seconds() * 1000)
    is_quick = call.status not in WAITING and now() - task.created_at < _QUICK_FOR
    ttl, interval = ("ttlMs", "pollIntervalMs") if request.is_modern else ("ttl", "pollInterval")
    message = _status_message(request, call)
    return {
        "taskId": task.id,
        "status": _status(request, task, call),
        "createdAt": timestamp(task.created_at),
        "lastUpdatedAt": call.progress["updated_at"] if call.progress else changed_at,
        ttl: kept_ms,
        interval: _QUICK_POLL_MS if is_quick else _POLL_MS,
    } | ({"statusMessage": message} if message else {})


def _status(request: McpRequest, task: GatewayTask, call: CallData) -> str:
    if task.is_cancelled or (call.error and call.error["code"] == "cancelled"):
        return "cancelled"
    if call.finished_at:
        return "completed" if request.is_modern or call.status == "succeeded" else "failed"
    # An older client would answer this with `tasks/result`, which it gives up on long before an approval expires.
    can_answer = call.status == "awaiting_input" and request.capabilities.elicitation and not request.is_modern
    return "input_required" if can_answer else "working"


def _status_message(request: McpRequest, call: CallData) -> str | None:
    if call.error:
        return call.error["detail"]
    if call.status not in WAITING:
        return call.progress["message"] if call.progress else None
    need, url = waiting.describe_wait(request, call)
    if call.status == "awaiting_approval":
        is_for_team = (call.approval_details or {}).get("approver") == "team"
        need += f" {'Another person, an approver of the team,' if is_for_team else 'The user'} must decide."
    return f"{need} The link: {url}"


def _questions(request: McpRequest, task: GatewayTask, call: CallData) -> dict[str, Elicitation]:
    """Those that the client can show. A key is never used twice, though a server's own may be in each attempt."""
    keyed = {f"{call.attempts}/{each.key}": each for each in waiting.open_questions(request, call)}
    return {key: each for key, each in keyed.items() if request.can_show(each.mode) and key != task.link_shown}


async def _apply_answer(
    request: McpRequest, task: GatewayTask, call: CallData, key: str, question: Elicitation, response: object
) -> CallData:
    if not question.is_ours:
        return await waiting.forward_answer(request, call, question.key, response)
    await _change(request, task, link_shown=key)  # Whatever the answer, the person decides on the page.
    return call


async def _change(request: McpRequest, task: GatewayTask, **values: object) -> None:
    changed = table_of(GatewayTask).update().where(col(GatewayTask.id) == task.id).values(values)
    await request.services.db.write_for(task.user_id, lambda tx: tx.execute(changed))
    task.sqlmodel_update(values)


async def _mark_collected(request: McpRequest, call: CallData) -> None:
    """The same arguments then make a new call."""
    db = request.services.db
    for fingerprint in await db.all(select(UncollectedCall.id).filter_by(user_id=call.user_id, call_id=call.id)):
        await deduplication.mark_collected(db, call.user_id, fingerprint, call.id)


def _related(task: GatewayTask) -> Json:
    return {RELATED_TASK: {"taskId": task.id}}


class _ResultWait:
    def __init__(self, request: McpRequest, task: GatewayTask, stream: OpenStream) -> None:
        self._request, self._task, self._stream = request, task, stream
        self._until = math.inf
        self._visits: list[Json] = []
        request.on_abandoned.append(self._on_abandoned)
        if request.is_abandoned:
            self._on_abandoned(request)

    def _on_abandoned(self, request: McpRequest) -> None:
        """The task goes on. A client that only lost its connection has a while to resume the stream."""
        self._until = monotonic() + (0 if request.is_cancelled else request.services.settings.gateway_hold_seconds)
        self._stream.inbox.put({})

    async def until_finished(self, call: CallData) -> CallData:
        request = self._request
        while not call.finished_at:
            if monotonic() >= self._until or self._stream.end_reason or request.services.tasks.stopping.is_set():
                raise RpcError(
                    INTERNAL_ERROR, "This request was ended, and the task goes on. Ask for its result again."
                )
            call = await self._step(call)
            while self._visits and call.status not in WAITING and request.notify:
                request.notify(notification("notifications/elicitation/complete", self._visits.pop()))
        return call

    async def _step(self, call: CallData) -> CallData:
        """Waits for the call to change, or for the answer to its first open question."""
        request, until, seen = self._request, self._until, (call.epoch, call.status, call.answers)
        key, question = next(iter(_questions(request, self._task, call).items()), ("", None))
        visit = {"elicitationId": f"{call.id}/{key}"} if question and question.mode == "url" else {}
        asking = None
        if question and request.channel and request.notify:
            params = question.params | visit | {"_meta": _related(self._task)}
            router = request.services.message_router
            asking = router.asking(request.channel.id, request.notify, ELICITATION_METHOD, params)
        with asking or nullcontext() as answer:
            if answer:
                answer.add_done_callback(lambda _: self._stream.inbox.put({}))

            def is_ready(found: CallData) -> bool:
                is_over = self._until != until or self._stream.end_reason is not None
                return is_over or (found.epoch, found.status, found.answers) != seen or bool(answer and answer.done())

            latest = await leases.wait_until(
                request.services, Call, call, is_ready, seconds=until - monotonic(), inbox=self._stream.inbox
            )
        if not (question and answer and answer.done()) or latest.epoch != call.epoch:
            return latest
        self._visits += [visit] if question.is_ours else []
        response = object_at(answer.result(), "result") or {"action": "cancel"}
        return await _apply_answer(request, self._task, latest, key, question, response)
