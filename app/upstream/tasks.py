"""Follows a task that a server made of a `tools/call`: its status, its questions, its result, and its cancellation.

A modern server puts questions and the result in its answer to `tasks/get`. An older one gives both through
`tasks/result`, which blocks. So that is only asked when there is something to fetch, and is never left open.
"""

import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace

from mcp_types.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND
from msgspec import structs

from app.core.jsontext import Json
from app.upstream.messages import (
    InputRequired,
    Lost,
    Refused,
    Replied,
    RequestOutcome,
    ServerInfo,
    SessionRef,
    Slot,
    TaskFailed,
    TaskState,
    UpstreamRequest,
    object_at,
    same_question,
)

Send = Callable[[UpstreamRequest], Awaitable[RequestOutcome]]

_WAIT_FOR_QUESTION_SECONDS = 5
_WAIT_FOR_REPEAT_SECONDS = 1
_UNKNOWN_TASK = re.compile(r"task.{0,80}(not found|expired|unknown)|(unknown|no such) task", re.IGNORECASE)
_CANCEL: Json = {"action": "cancel"}


@dataclass(frozen=True)
class TaskHandle:
    """What any process needs to follow a task. A stored format."""

    id: str
    created_at: str | None
    session: SessionRef


def takes_task_requests(server: ServerInfo) -> bool:
    """An older server makes a task only when it is asked to. A modern one decides by itself."""
    return "call" in object_at(object_at(object_at(server.capabilities, "tasks"), "requests"), "tools")


def is_final(outcome: object) -> bool:
    """Whether following the task has come to an end. After any other failure, it may still be running."""
    is_gone = isinstance(outcome, Lost) and outcome.code in ("task_lost", "task_cancelled", "reply_too_large")
    return is_gone or isinstance(outcome, Replied | TaskFailed)


@dataclass(frozen=True)
class TaskRequests:
    """Each method returns the task's state, or an outcome that `is_final`, or a failure to reach the task."""

    task: TaskHandle
    timeout: float
    slot: Slot | None = None

    async def poll(self, send: Send, *, knows_questions: bool, answered: Collection[str]) -> RequestOutcome:
        state = await self._get(send)
        if not isinstance(state, TaskState) or state.session.is_modern:
            return state
        if state.status in ("completed", "failed"):
            return await self._fetch_result(send, state)
        if state.status == "input_required" and not (knows_questions or state.requests.keys() - answered):
            asked = await send(self._request("tasks/result", timeout=_WAIT_FOR_QUESTION_SECONDS))
            if isinstance(asked, InputRequired):
                return replace(state, requests=asked.requests)
            return asked if isinstance(asked, Replied) else state
        return state

    async def answer(self, send: Send, *, answers: Json) -> RequestOutcome:
        """Returns a state once the server has been given the answers."""
        if not isinstance(state := await self._get(send), TaskState):
            return state
        unsent, asked = dict(answers), Json()

        def take_answer(key: str) -> Json | None:
            return next((unsent.pop(earlier) for earlier in unsent if same_question(earlier, key)), None)

        if not state.session.is_modern and state.status == "input_required":
            # Some servers withdraw a question with the request that carried it, and ask it again on the next.
            again = self._request("tasks/result", timeout=_WAIT_FOR_REPEAT_SECONDS)
            if isinstance(outcome := await send(structs.replace(again, answer_for=take_answer)), Replied):
                return outcome
            asked = outcome.requests if isinstance(outcome, InputRequired) else {}
        if unsent:
            outcome = await send(self._request("tasks/update", {"inputResponses": unsent}))
            # The server may have stopped waiting for them, which the next poll shows.
            if not (isinstance(outcome, Replied) or (isinstance(outcome, Refused) and outcome.code == INVALID_PARAMS)):
                return outcome
        return replace(state, status="working", message=None, requests=asked)

    async def cancel(self, send: Send) -> RequestOutcome:
        if not self.task.session.is_modern and not isinstance(state := await self._get(send), TaskState):
            return state
        outcome = await send(self._request("tasks/cancel"))
        has_ended = isinstance(outcome, Refused) and outcome.code in (INVALID_PARAMS, METHOD_NOT_FOUND)
        return Replied({}) if has_ended else outcome

    async def _get(self, send: Send) -> RequestOutcome:
        outcome, task = await send(self._request("tasks/get")), self.task
        if isinstance(outcome, Refused) and _is_unknown_task(outcome):
            return self._lost(outcome.message)
        if not isinstance(outcome, TaskState):
            return outcome
        # A server that counts its tasks from 1 in each session has another task under this id.
        is_elsewhere = not task.session.is_modern and outcome.session.uid != task.session.uid
        if is_elsewhere and outcome.created_at != task.created_at:
            return self._lost("Its id is now another task's")
        if outcome.status == "cancelled":
            return Lost("task_cancelled", f"The server cancelled the task. {outcome.message or ''}".strip())
        return outcome

    async def _fetch_result(self, send: Send, state: TaskState) -> RequestOutcome:
        # Questions that the server gave up on may still be queued ahead of the result.
        outcome = await send(structs.replace(self._request("tasks/result"), answer_for=lambda key: _CANCEL))
        if isinstance(outcome, InputRequired):
            return Lost("timeout", "The task has ended, but the server did not send its result in time.")
        if not isinstance(outcome, Refused) or 300 <= outcome.code < 600:
            return outcome
        if state.status == "completed":
            return self._lost(outcome.message) if _is_unknown_task(outcome) else outcome
        is_same = not state.message or state.message in outcome.message
        return TaskFailed(
            outcome.code, outcome.message if is_same else f"{state.message} ({outcome.message})", outcome.data
        )

    def _request(self, method: str, params: Json | None = None, *, timeout: float | None = None) -> UpstreamRequest:
        params = {"taskId": self.task.id} | (params or {})
        return UpstreamRequest(method, params, timeout or self.timeout, slot=self.slot, session=self.task.session)

    def _lost(self, said: str) -> Lost:
        why = "It has expired, or was lost in a restart"
        if not self.task.session.is_modern:
            why = "It has expired, or ended with the MCP session or the process that it ran in"
        return Lost("task_lost", f"The server no longer knows the task ({said[:200].rstrip('.')}). {why}.")


def _is_unknown_task(refusal: Refused) -> bool:
    if isinstance(refusal, TaskFailed):
        return False
    return refusal.code in (INVALID_PARAMS, METHOD_NOT_FOUND) or bool(_UNKNOWN_TASK.search(refusal.message[:300]))
