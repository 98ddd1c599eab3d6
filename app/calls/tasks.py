"""The changes of state of a call that its server runs as a task. `task_poller.py` follows the task.

Such a call stays in flight, so it is never sent again. It is parked, and is `running` unless it waits for a person.
"""

import json
from dataclasses import asdict
from datetime import timedelta

from app.calls import inputs, outcomes, records
from app.calls.context import CallContext
from app.calls.models import Call, UpstreamTask
from app.calls.schemas import Progress, ToolProgress
from app.connections.reauthorization import NeedsAuthorization, still_needs
from app.core import jsontext
from app.core.db.transaction import UserTransaction
from app.core.ids import now
from app.core.jsontext import Json
from app.core.sealing import Sealer
from app.upstream.messages import SessionRef, TaskState
from app.upstream.tasks import TaskHandle
from app.work import events, leases
from app.work.leases import LeaseLost

FIRST_POLL_SECONDS = 0.1
"""Many tasks end at once, and a server's interval is meant for those that do not."""

_MAX_ANSWERED_KEYS = 200


async def start(id: str, state: TaskState, ms: int, context: CallContext) -> None:
    """Stores the task, and parks its call. If the call has ended meanwhile, the task is stored to be cancelled."""
    services, sent = context.services, context.call
    limit = services.settings.max_task_seconds
    handle = json.dumps(asdict(TaskHandle(state.id, state.created_at, state.session)))

    def store(tx: UserTransaction, call: Call) -> None:
        task = UpstreamTask(
            id=id,
            user_id=call.user_id,
            call_id=call.id,
            attempt=sent.attempts,
            connection_id=call.connection_id or "",
            flow_session_id=context.session_flow.session_id if context.session_flow else None,
            process_id=services.heartbeat.id,
            expires_at=now() + timedelta(seconds=min(limit, context.timeout or limit)),
        )
        services.sealer.put(task, "handle", handle)
        records.poll_task_in(tx, task, FIRST_POLL_SECONDS)
        tx.add(task)
        if is_call_of(task, call):
            call.questions = call.answers = call.server_state = None
            call.duration_ms = (call.duration_ms or 0) + ms
            records.log(tx, "call.task_started", call, {"attempt": call.attempts}, {"task_id": state.id})
            report(tx, call, state.message)
            _park(tx, call)

    def store_late(tx: UserTransaction) -> None:
        if (call := tx.get(Call, sent.id)) and not tx.get(UpstreamTask, id):
            store(tx, call)

    try:
        await context.update(store)
    except LeaseLost:
        await services.db.write_for(sent.user_id, store_late)
        raise


def handle_of(sealer: Sealer, task: UpstreamTask) -> TaskHandle:
    fields = json.loads(sealer.get(task, "handle"))
    return TaskHandle(**fields | {"session": SessionRef(**fields["session"])})


def is_call_of(task: UpstreamTask, call: Call) -> bool:
    """Whether the call still waits for this task."""
    return call.in_flight and call.attempts == task.attempt


def resume(tx: UserTransaction, call: Call) -> None:
    """For a call that was woken: by an answer, a deadline, or a change to its connection. The next poll acts on it."""
    if not leases.has_timed_out(call):
        _park(tx, call)
        records.poll_task_of(tx, call)
    elif open_questions(call):
        give_up(tx, call, "input_expired", "The task asked for input, and nobody answered in time.")
    else:
        give_up(tx, call, "authorization_expired", "The connection needs authorization, and got none in time.")


def report(tx: UserTransaction, call: Call, message: str | None) -> None:
    message = jsontext.clean(message)
    if call.progress is not None and message == call.progress["message"]:
        return
    progress = Progress(message=message, updated_at=now())
    call.progress = progress.model_dump(mode="json")
    leases.notify_waiters(tx, call)
    if call.run_id:
        fields = call.model_dump(include={"tool_call_id", "parent_call_id", "tool"})
        events.emit(tx, call.source, ToolProgress(call_id=call.id, message=message, **fields))


def open_questions(call: Call) -> Json:
    return {key: each for key, each in (call.questions or {}).items() if key not in (call.answers or {})}


def note_state(tx: UserTransaction, call: Call, task: UpstreamTask, state: TaskState) -> None:
    """Puts the task's new questions to a person, and takes back those that it no longer asks."""
    # A server may go on showing a question for a moment after it has the answer.
    requests = {key: each for key, each in jsontext.clean(state.requests).items() if key not in task.answered}
    if isinstance(questions := inputs.read_questions(requests), str):
        give_up(tx, call, "unsupported_input", questions)
        return
    if not state.session.is_modern and state.status == "input_required":
        questions = (call.questions or {}) | questions  # An older server asks each only once.
    was_open = open_questions(call).keys() if call.status == "awaiting_input" else set[str]()
    call.questions = questions or None
    call.answers = {key: answer for key, answer in (call.answers or {}).items() if key in questions} or None
    if questions and not call.may_wait:
        # The task then goes on without them, or fails. Either way its outcome is known.
        call.answers = {key: {"action": "cancel"} for key in questions}
    if (now_open := open_questions(call).keys()) == was_open:
        return
    if now_open:
        records.wait(tx, call, "awaiting_input", below=call.id, at_most=_seconds_left(task))
    else:
        _park(tx, call)
    _wake_run(tx, call)


def note_answers_sent(call: Call, task: UpstreamTask) -> None:
    task.answered = [*task.answered, *(call.answers or ())][-_MAX_ANSWERED_KEYS:]
    call.questions = call.answers = None


def await_authorization(tx: UserTransaction, call: Call, task: UpstreamTask, need: NeedsAuthorization) -> None:
    if not still_needs(tx, need):
        return
    if call.may_wait:
        records.wait(tx, call, "awaiting_authorization", at_most=_seconds_left(task))
        _wake_run(tx, call)
    else:
        give_up(tx, call, "needs_authorization", f"This run may not wait for a reconnection. {need.reason}")


def give_up(tx: UserTransaction, call: Call, code: str, reason: str) -> None:
    """Ends the call with no result. The poller then asks the server to cancel the task."""
    outcomes.lost(tx, call, code, f"{reason} The task had started.", is_worth_retrying=False)


def _park(tx: UserTransaction, call: Call) -> None:
    call.waits_until = None
    leases.park(tx, call, "running", on=f"{call.connection_id}/{call.id}", until=None)


def _wake_run(tx: UserTransaction, call: Call) -> None:
    """The run parks again, with the status of what it now waits for."""
    if call.run_id:
        leases.wake(tx, call.run_id)


def _seconds_left(task: UpstreamTask) -> float:
    return max((task.expires_at - now()).total_seconds(), 1)
