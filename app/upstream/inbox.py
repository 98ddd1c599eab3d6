"""Routes what a server sends: replies and progress to their calls, and its own requests to an answer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from mcp_types.jsonrpc import METHOD_NOT_FOUND

from app.upstream import elicitation
from app.upstream.call import Call
from app.upstream.exchange import Json
from app.upstream.messages import object_at, outcome_of, text_at

log = logging.getLogger(__name__)

_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_NEWS = (
    "notifications/prompts/list_changed",
    "notifications/resources/list_changed",
    "notifications/resources/updated",
)
_MOST_OPEN_REQUESTS = 64
_MOST_UNANSWERED = 3
"""A question stops the call's clock, so a server that asks until it is answered would hold the call for ever."""
_CANCEL: Json = {"action": "cancel"}


class Inbox:
    def __init__(
        self,
        post: Callable[[Json], Awaitable[object]],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
    ) -> None:
        # Keyed by the id as text, since some servers turn 7 into "7".
        self.calls: dict[str, Call] = {}
        self.on_tools_changed: Callable[[], None] | None = None
        self.on_news: Callable[[Json], None] | None = None
        """Hears `{method, uri?}` when the server's prompts or resources change."""
        self.acknowledged = asyncio.Event()
        self._post = post
        self._spawn = spawn
        self._answering: set[asyncio.Task[None]] = set()

    def receive(self, message: Json, origin: Call | None = None) -> None:
        """`origin` is the call whose own stream carried the message, where the transport has such streams."""
        method, id = message.get("method"), message.get("id")
        if not isinstance(method, str):
            call = origin if id is None else self.calls.get(str(id))
            # A log line or a web API's error may be JSON too, and may even have an id.
            is_reply = "jsonrpc" in message or (id is not None and ("result" in message or "error" in message))
            if is_reply and call is not None and call.sent:
                call.settle(outcome_of(message))
        elif id is None:
            self._notice(method, object_at(message, "params"))
        elif len(self._answering) < _MOST_OPEN_REQUESTS:
            call = (origin or self._only_asker()) if method == elicitation.METHOD else None
            task = self._spawn(self._answer(id, method, object_at(message, "params"), call))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
            if call is not None:
                call.questions[str(id)] = task

    def _notice(self, method: str, params: Json) -> None:
        if method == "notifications/progress":
            call = self.calls.get(str(params.get("progressToken")))
            if call is not None and call.request.on_progress is not None:
                _tell(call.request.on_progress, {key: value for key, value in params.items() if key != "progressToken"})
        elif method == "notifications/tools/list_changed" and self.on_tools_changed is not None:
            _tell(self.on_tools_changed)
        elif method in _NEWS and self.on_news is not None:
            _tell(self.on_news, {"method": method, "uri": text_at(params, "uri")})
        elif method == "notifications/subscriptions/acknowledged":
            self.acknowledged.set()
        elif method == "notifications/cancelled":
            for call in self.calls.values():
                if question := call.questions.pop(str(params.get("requestId")), None):
                    question.cancel()

    def _only_asker(self) -> Call | None:
        """On a shared stream a question names no call. A guess could show it under the wrong tool, so none is made."""
        running = [call for call in self.calls.values() if call.sent and call.request.method in _MAY_ASK]
        candidates = [call for call in running if not call.questions] or running
        return candidates[0] if len(candidates) == 1 else None

    async def _answer(self, id: Any, method: str, params: Json, call: Call | None) -> None:
        answer: Json
        if method == "ping":
            answer = {"result": {}}
        elif method == elicitation.METHOD:
            answer = {"result": _CANCEL if call is None else await _ask(call, str(id), params)}
        else:
            answer = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
        await self._post({"jsonrpc": "2.0", "id": id} | answer)


async def _ask(call: Call, question: str, params: Json) -> Json:
    try:
        if call.request.on_input is None or call.outcome.done() or call.unanswered >= _MOST_UNANSWERED:
            return _CANCEL
        call.unanswered += 1  # Until we know better, since the server may withdraw the question.
        with call.paused():
            answer = await call.request.on_input(params)
        call.unanswered -= answer.get("action") != "cancel"
        return elicitation.with_defaults(params, answer)
    except Exception:
        log.exception("A server's request for input could not be answered")
        return _CANCEL
    finally:
        call.questions.pop(question, None)


def _tell(listener: Callable[..., None], *news: Json) -> None:
    try:
        listener(*news)
    except Exception:
        log.exception("A listener failed on a server's notification")
