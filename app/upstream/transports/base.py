"""What all transports share: the state of a request in flight, and the dispatch of incoming messages."""

import asyncio
import logging
import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, ClassVar

from mcp_types.jsonrpc import METHOD_NOT_FOUND

from app.core.backoff import backoff
from app.core.jsontext import LARGE_BYTES, Json
from app.core.outbound import Outbound
from app.core.reply_timer import ReplyTimer
from app.upstream.jsonrpc import decode, outcome_of
from app.upstream.large_replies import LargeReplies, Unreadable
from app.upstream.messages import (
    ELICITATION_METHOD,
    RELATED_TASK,
    Lost,
    NotSent,
    RequestOutcome,
    SendAgain,
    SessionRef,
    UpstreamRequest,
    UpstreamTarget,
    object_at,
    question_key,
    request_id_of,
    text_at,
    with_form_defaults,
)

log = logging.getLogger(__name__)

_POST_SECONDS = 30
_MAX_PAUSES_FOR_LARGE_MESSAGES = 100
"""Or a server that kept sending them would keep a call from ever timing out."""
_ELICITING_METHODS = ("tools/call", "prompts/get", "resources/read")
_CHANGE_NOTIFICATIONS = (
    "notifications/prompts/list_changed",
    "notifications/resources/list_changed",
    "notifications/resources/updated",
)
_MAX_SERVER_REQUESTS = 64
_MAX_UNANSWERED_QUESTIONS = 3
"""A question pauses the call's timer, so a server that keeps asking could hold the call open for ever."""
_WAIT_FOR_MORE_QUESTIONS_SECONDS = 0.1
_CANCEL: Json = {"action": "cancel"}


class PendingRequest:
    """A request in flight. `sent` says whether any of it has left this process, which decides what a failure means."""

    def __init__(
        self, id: int, target: UpstreamTarget, request: UpstreamRequest, body: bytes, version: str | None
    ) -> None:
        self.id = id
        self.target = target
        self.request = request
        self.body = body
        self.version = version
        """The protocol revision of a modern request. None for an older server."""
        self.sent = False
        self.questions: dict[str, asyncio.Task[None]] = {}
        self.unanswered = 0
        self.large_messages = 0
        self._loop = asyncio.get_running_loop()
        self.outcome: asyncio.Future[RequestOutcome] = self._loop.create_future()
        self._timer: ReplyTimer | None = None
        self._pauses = 0
        self._seconds_left: float | None = None

    async def make_room(self) -> None:
        """Call before reading on in a large reply. The wait for the user's other large replies does not count."""
        if self.request.slot is not None and not self.outcome.done():
            with self.timer_paused():
                await self.request.slot.acquire()
            if self.outcome.done():  # Its caller has gone, and will release nothing.
                self.request.slot.release()

    def mark_sent(self) -> None:
        """Call just before the first byte is written. Raises if the request was already reported as not sent."""
        if self.outcome.done():
            raise asyncio.CancelledError
        self.sent = True

    def settle(self, outcome: RequestOutcome) -> None:
        """Only the first outcome counts."""
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def fail(self, lost: Lost) -> None:
        self.settle(lost if self.sent else NotSent("unreachable", lost.reason))

    def start_timer(self, seconds: float) -> None:
        self._timer = ReplyTimer(seconds, self._expire, lambda: self.sent)

    def stop_timer(self) -> None:
        if self._timer is not None:
            self._seconds_left = self._timer.cancel()
            self._timer = None

    @contextmanager
    def timer_paused(self) -> Iterator[None]:
        self._pauses += 1
        self.stop_timer()
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses and self._seconds_left is not None and not self.outcome.done():
                self.start_timer(self._seconds_left)

    def _expire(self) -> None:
        what = "reply" if self.sent else "accept a connection"
        self.fail(Lost("timeout", f"The server did not {what} within {self.request.timeout:.3g} seconds."))


class Transport(ABC):
    name: ClassVar[str]

    def __init__(self, outbound: Outbound, target: UpstreamTarget, replies: LargeReplies) -> None:
        self.outbound = outbound
        self.target = target
        """The latest target. Its credentials are used for messages that belong to no call."""
        self.replies, self.max_reply_bytes = replies, replies.max_bytes
        self.dispatcher = MessageDispatcher(self.post_with_timeout, self.spawn)
        self.handshake_version: str | None = None
        self.ended = False
        self.server_tasks: set[str] = set()
        """The ids of the server's tasks that would end with this session."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing: asyncio.Task[None] | None = None

    @abstractmethod
    async def connect(self) -> RequestOutcome | None:
        """Returns why it failed, if it did."""

    @abstractmethod
    async def deliver(self, call: PendingRequest) -> None:
        """Writes the request, calling `call.mark_sent()` first. Settles the call with any failure."""

    @abstractmethod
    async def post(self, message: Json) -> RequestOutcome | None:
        """Writes a notification or a response. Returns why it failed, if it did."""

    @abstractmethod
    async def disconnect(self) -> None:
        """Ends the session with the server, in bounded time."""

    async def listen(self, *, for_changes: bool) -> None:
        """Opens an older server's stream for messages outside any call, if the transport has a separate one."""
        return

    def describe(self, session: SessionRef) -> SessionRef:
        """Adds what it takes to resume the session from elsewhere, if this transport allows that."""
        return session

    def has_lost_session(self, outcome: RequestOutcome) -> bool:
        """Whether an error says that the session is gone, though not in a way that makes it safe to send again."""
        return False

    def reuse_for(self, target: UpstreamTarget) -> bool:
        """Switches to the target's credentials. False means that the target needs a new transport."""
        if self.ended or target.address != self.target.address or target.revision != self.target.revision:
            return False
        self.target = target
        return True

    async def receive(self, data: bytes | str, origin: PendingRequest | None = None) -> None:
        """Dispatches the messages in `data`. With an `origin`, the caller holds its slot if `data` is large."""
        if len(data) <= LARGE_BYTES:
            messages = decode(data)
        else:
            try:
                with origin.timer_paused() if origin else self._timers_paused():
                    async with nullcontext() if origin else self.replies.lock_of(self.target.user_id):
                        messages = await self.replies.decode(self.target.user_id, data)
            except Unreadable as error:
                return (origin.settle if origin else self.end)(error.outcome)
        for message in messages:
            self.dispatcher.receive(message, origin)
        return None

    @contextmanager
    def _timers_paused(self) -> Iterator[None]:
        """On a stream that calls share, a large message may be any call's reply, and holds up those behind it."""
        with ExitStack() as pauses:
            for call in self.dispatcher.calls.values():
                call.large_messages += 1
                if call.large_messages <= _MAX_PAUSES_FOR_LARGE_MESSAGES:
                    pauses.enter_context(call.timer_paused())
            yield

    async def post_with_timeout(self, message: Json) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_POST_SECONDS):
                await self.post(message)

    def spawn(self, work: Coroutine[Any, Any, None], call: PendingRequest | None = None) -> asyncio.Task[None]:
        """Runs `work` until the transport closes. If it raises, `call` fails, or else every call does."""

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) is not None:
                # The error's own text is left out: it could quote a header.
                log.error(
                    "%s on an MCP transport\n%s",
                    type(error).__name__,
                    "".join(traceback.format_tb(error.__traceback__)),
                )
                (call.fail if call else self.end)(Lost("bad_reply", "The exchange with the server broke down."))

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    def end(self, lost: Lost) -> None:
        self.ended = True
        for call in self.dispatcher.calls.values():
            call.settle(lost if call.sent else SendAgain("The connection to the server had closed."))

    async def aclose(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        self.end(Lost("disconnected", "The connection was closed before the server replied."))
        try:
            await self.disconnect()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)


class Backoff:
    """The delay before a long-lived stream is reopened. It doubles, and resets after a stream that lasted."""

    def __init__(self) -> None:
        self._retry = -1

    async def wait(self, lasted: float, at_least: float = 0) -> None:
        self._retry = 0 if lasted > 10 else self._retry + 1
        await asyncio.sleep(backoff(self._retry, first=0.75, cap=90, jitter=(2 / 3, 1), at_least=at_least))


class MessageDispatcher:
    """Passes replies and progress to their calls, and answers the server's own requests."""

    def __init__(
        self,
        post: Callable[[Json], Awaitable[object]],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
    ) -> None:
        # Keyed by the id as text, since some servers turn 7 into "7".
        self.calls: dict[str, PendingRequest] = {}
        self.on_tools_changed: Callable[[], None] | None = None
        self.on_change: Callable[[Json], None] | None = None
        """Called with `{method, uri?}` when the server's prompts or resources change."""
        self.acknowledged = asyncio.Event()
        self.task_questions: dict[str, tuple[str, Json]] = {}
        """An older server's open questions for its tasks: by key, the task's id and the question's params."""
        self._post = post
        self._spawn = spawn
        self._answering: set[asyncio.Task[None]] = set()

    def receive(self, message: Json, origin: PendingRequest | None = None) -> None:
        """`origin` is the call whose own stream carried the message, where the transport has such streams."""
        method, id = message.get("method"), message.get("id")
        # Some servers repeat the method in a reply, or turn 7 into 7.0.
        if (
            not isinstance(method, str)
            or message.get("result") is not None
            or (id is not None and message.get("error"))
        ):
            call = origin if id is None else self.calls.get(str(id).removesuffix(".0"))
            # A log line or a web API's error may be JSON too, and may even have an id.
            is_reply = "jsonrpc" in message or (id is not None and ("result" in message or "error" in message))
            if is_reply and call is not None and call.sent:
                call.settle(outcome_of(message, call.request.method, is_modern=call.version is not None))
        elif id is None:
            self._on_notification(method, object_at(message, "params"))
        elif method == ELICITATION_METHOD and (task_id := _task_asking(object_at(message, "params"), origin)):
            self._on_task_question(task_id, id, object_at(message, "params"))
        elif len(self._answering) < _MAX_SERVER_REQUESTS:
            call = (origin or self._only_eliciting_call()) if method == ELICITATION_METHOD else None
            task = self._spawn(self._answer(id, method, object_at(message, "params"), call))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
            if call is not None:
                call.questions[str(id)] = task

    def _on_task_question(self, task_id: str, id: Any, params: Json) -> None:
        """Keeps the question for the next poll. A request that waits for one ends, since a person will take time."""
        key, wanted = question_key(id, params), ("tasks/result", task_id)
        waiting = next(
            (
                each
                for each in self.calls.values()
                if (each.request.method, each.request.params.get("taskId")) == wanted
            ),
            None,
        )
        if waiting and waiting.request.answer_for and (answer := waiting.request.answer_for(key)):
            if waiting.unanswered < _MAX_SERVER_REQUESTS:
                waiting.unanswered += 1
                self._spawn(self._respond(task_response(task_id, key, answer)))
        elif len(self.task_questions) < _MAX_SERVER_REQUESTS:
            self.task_questions[key] = task_id, params
            if waiting:
                waiting.stop_timer()
                waiting.start_timer(_WAIT_FOR_MORE_QUESTIONS_SECONDS)

    async def _respond(self, response: Json) -> None:
        await self._post(response)

    def _on_notification(self, method: str, params: Json) -> None:
        if method == "notifications/progress":
            call = self.calls.get(str(params.get("progressToken")))
            if call is not None and call.request.on_progress is not None:
                _call_listener(
                    call.request.on_progress, {key: value for key, value in params.items() if key != "progressToken"}
                )
        elif method == "notifications/tools/list_changed" and self.on_tools_changed is not None:
            _call_listener(self.on_tools_changed)
        elif method in _CHANGE_NOTIFICATIONS and self.on_change is not None:
            _call_listener(self.on_change, {"method": method, "uri": text_at(params, "uri")})
        elif method == "notifications/subscriptions/acknowledged":
            self.acknowledged.set()
        elif method == "notifications/cancelled":
            for key in [key for key in self.task_questions if request_id_of(key) == params.get("requestId")]:
                del self.task_questions[key]
            for call in self.calls.values():
                if question := call.questions.pop(str(params.get("requestId")), None):
                    question.cancel()

    def _only_eliciting_call(self) -> PendingRequest | None:
        """On a shared stream a question names no call. A guess could show it under the wrong tool, so none is made."""
        running = [call for call in self.calls.values() if call.sent and call.request.method in _ELICITING_METHODS]
        candidates = [call for call in running if not call.questions] or running
        return candidates[0] if len(candidates) == 1 else None

    async def _answer(self, id: Any, method: str, params: Json, call: PendingRequest | None) -> None:
        answer: Json
        if method == "ping":
            answer = {"result": {}}
        elif method == ELICITATION_METHOD:
            answer = {"result": _CANCEL if call is None else await _elicit(call, str(id), params)}
        else:
            answer = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
        await self._post({"jsonrpc": "2.0", "id": id} | answer)


def _task_asking(params: Json, origin: PendingRequest | None) -> str | None:
    """The id of the task that a question is for. One on the stream of a call that is still open is the call's."""
    if origin is not None:
        return text_at(origin.request.params, "taskId") if origin.request.session else None
    return text_at(object_at(params.get("_meta"), RELATED_TASK), "taskId")


def task_response(task_id: str, key: str, answer: Json) -> Json:
    result = answer | {"_meta": {RELATED_TASK: {"taskId": task_id}}}
    return {"jsonrpc": "2.0", "id": request_id_of(key), "result": result}


async def _elicit(call: PendingRequest, question: str, params: Json) -> Json:
    try:
        if call.request.on_input is None or call.outcome.done() or call.unanswered >= _MAX_UNANSWERED_QUESTIONS:
            return _CANCEL
        call.unanswered += 1  # Counted first, since the server may withdraw the question.
        with call.timer_paused():
            answer = await call.request.on_input(params)
        call.unanswered -= answer.get("action") != "cancel"
        return with_form_defaults(params, answer)
    except Exception:
        log.exception("A server's request for input could not be answered")
        return _CANCEL
    finally:
        call.questions.pop(question, None)


def _call_listener(listener: Callable[..., None], *arguments: Json) -> None:
    try:
        listener(*arguments)
    except Exception:
        log.exception("A listener failed on a server's notification")
