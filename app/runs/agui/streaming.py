"""Streams a run as AG-UI events, until it ends or needs a person."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence

from app.agent.results import full_text
from app.auth.principal import Principal
from app.calls.schemas import ApprovalRequested, RunWaiting, ToolStarted
from app.core import jsontext
from app.core.deps import CoreServices
from app.core.jsontext import Json
from app.core.streams import OpenStream
from app.runs import lifecycle, streams
from app.runs.agui import service as agui
from app.runs.agui.schemas import AguiMessage, RunAgentInput
from app.runs.event_schemas import RunFinished
from app.runs.models import Run, RunData
from app.work import events

_STREAM_CLOSED = {
    "type": "RUN_ERROR",
    "code": "stream_closed",
    "message": "The run goes on. Send the request again to follow it.",
}
_TOO_LARGE = "[The result is too large for this stream. GET /v1/calls/{id} has it.]"
_NOT_TRANSLATED = (ApprovalRequested.type, RunWaiting.type, ToolStarted.type)
"""They hold a call's arguments, which can be large, so they are not even parsed."""
_CUSTOM_EVENTS = ("approval.decided", "tool.progress", "child.started", "child.finished", "compaction")

Emit = Callable[[Json | None], Awaitable[None]]
"""Writes an event, or for None a keep-alive."""


async def follow(
    services: CoreServices, principal: Principal, stream: OpenStream, run: RunData, body: RunAgentInput, emit: Emit
) -> None:
    reader = _AguiReader(services, stream, run.id, body, emit)
    await emit({"type": "RUN_STARTED", **reader.ids, "metadata": {"run_id": run.id, "session_id": run.session_id}})
    await streams.Follower(services, principal, stream, [streams.Position("run", run.id, 0)], reader).follow()
    await reader.finish()


class _AguiReader:
    """An `EventReader` that also ends the stream when the run needs a person."""

    def __init__(
        self, services: CoreServices, stream: OpenStream, run_id: str, body: RunAgentInput, emit: Emit
    ) -> None:
        self.ids = {"threadId": body.thread_id, "runId": body.run_id}
        self._services, self._stream, self._run_id, self._emit = services, stream, run_id, emit
        self._translator = _EventTranslator(body.messages)
        self._resumed = {each.interrupt_id for each in body.resume or ()}
        self._step = 0
        self._may_wait = False
        self._last: Json = _STREAM_CLOSED

    async def send(self, item: streams.StreamItem) -> None:
        self._step = item.step or self._step
        for event in self._translator.translate(item):
            await self._emit(event)
        if item.type == RunWaiting.type:
            self._may_wait = True
        elif item.type == RunFinished.type:
            finished, self._may_wait = item.parse_data(), False
            self._last = _final_event(self.ids, finished) | {"metadata": {"warnings": finished.get("warnings", [])}}

    async def caught_up(self) -> None:
        if self._may_wait:
            async with self._stream.reading():
                outcome = await _wait_at(self._services, self._run_id, self._step, self._resumed)
            if outcome:
                self._last = {"type": "RUN_FINISHED", **self.ids, "outcome": outcome}
                self._stream.end("done")

    async def keep_alive(self) -> None:
        await self._emit(None)

    async def finish(self) -> None:
        for event in (*self._translator.close(), self._last):
            await self._emit(event)


async def _wait_at(services: CoreServices, run_id: str, step: int, resumed: Collection[str]) -> Json | None:
    """What the run needs of the frontend now, or None while the stream has events left to send.

    An approver's decision interrupts once. Resumed, the stream stays open until that decision is made.
    """
    db, public_url = services.db, services.settings.public_url
    waits = await db.read(lambda session: lifecycle.waits(session, session.get_one(Run, run_id), public_url))
    waits = [wait for wait in waits if not (wait.approver == "team" and wait.approval_id in resumed)]
    return agui.waiting_outcome(run_id, waits) if waits and step == await events.last_step(db, "run", run_id) else None


def _final_event(ids: Json, finished: Json) -> Json:
    if finished["status"] == "cancelled":
        return {"type": "RUN_FINISHED", **ids, "outcome": {"type": "cancelled"}}
    if error := finished["error"]:
        return {"type": "RUN_ERROR", "code": error["code"], "message": error["detail"]}
    result = {} if finished["output"] is None else {"result": finished["output"]}
    return {"type": "RUN_FINISHED", **ids, "outcome": {"type": "success"}, **result}


class _EventTranslator:
    """Turns a run's events, from its start, into AG-UI events. Skips what the frontend already has."""

    def __init__(self, messages: Sequence[AguiMessage]) -> None:
        self._messages = {each.id: each.model_dump(by_alias=True, exclude_unset=True) for each in messages}
        """The conversation as the frontend holds it, for when a message must be retracted."""
        self._answered = {each.tool_call_id for each in messages if each.role == "tool"}
        self._open: tuple[str, str] | None = None
        """The kind and id of the message that is streaming."""

    def translate(self, item: streams.StreamItem) -> Iterator[Json]:
        if item.type in _NOT_TRANSLATED:
            return
        data = item.parse_data()
        match item.type:
            case "thinking.delta":
                yield from self._append("reasoning", f"{data['attempt_id']}-reasoning", data["text"])
            case "text.delta":
                yield from self._append("assistant", data["attempt_id"], data["text"])
            case "text.snapshot":
                yield from self._sync_text(data["attempt_id"], data["text"])
            case "retry":
                yield from self._retract(data["attempt_id"], f"{data['attempt_id']}-reasoning")
            case "message.completed":
                yield from self._complete(data)
            case "tool.result" if data["tool_call_id"] and data["tool_call_id"] not in self._answered:
                yield from self._result(data)
            case kind if kind in _CUSTOM_EVENTS:
                yield {"type": "CUSTOM", "name": kind, "value": data}

    def close(self) -> Iterator[Json]:
        match self._open:
            case ("assistant", id):
                yield {"type": "TEXT_MESSAGE_END", "messageId": id}
            case ("reasoning", id):
                yield {"type": "REASONING_MESSAGE_END", "messageId": id}
                yield {"type": "REASONING_END", "messageId": id}
        self._open = None

    def _append(self, role: str, id: str, text: str) -> Iterator[Json]:
        if not text:
            return
        prefix = "TEXT_MESSAGE" if role == "assistant" else "REASONING_MESSAGE"
        if self._open != (role, id):
            yield from self.close()
            self._open = (role, id)
            if role == "reasoning":
                yield {"type": "REASONING_START", "messageId": id}
            yield {"type": f"{prefix}_START", "messageId": id, "role": role}
        message = self._messages.setdefault(id, {"id": id, "role": role})
        message["content"] = self._text_of(id) + text
        yield {"type": f"{prefix}_CONTENT", "messageId": id, "delta": text}

    def _sync_text(self, id: str, text: str) -> Iterator[Json]:
        if not text.startswith(self._text_of(id)):
            yield from self._retract(id)
        yield from self._append("assistant", id, text[len(self._text_of(id)) :])

    def _retract(self, *ids: str) -> Iterator[Json]:
        if [id for id in ids if self._messages.pop(id, None)]:
            yield from self.close()
            yield {"type": "MESSAGES_SNAPSHOT", "messages": list(self._messages.values())}

    def _complete(self, data: Json) -> Iterator[Json]:
        id = data["attempt_id"]
        yield from self._sync_text(id, data["text"])
        yield from self.close()
        if self._messages.get(id, {}).get("toolCalls"):
            return
        for part in data["content"]:
            if part["type"] == "tool_call":
                given, about = part["arguments"], {"toolCallId": part["id"]}
                function = {
                    "name": part["name"],
                    "arguments": given if isinstance(given, str) else jsontext.dumps(given),
                }
                message = self._messages.setdefault(id, {"id": id, "role": "assistant"})
                message["toolCalls"] = [
                    *(message.get("toolCalls") or ()),
                    {"id": part["id"], "type": "function", "function": function},
                ]
                yield {"type": "TOOL_CALL_START", **about, "toolCallName": part["name"], "parentMessageId": id}
                yield {"type": "TOOL_CALL_ARGS", **about, "delta": function["arguments"]}
                yield {"type": "TOOL_CALL_END", **about}

    def _result(self, data: Json) -> Iterator[Json]:
        id, result, error = data["call_id"], data["result"], data["error"]
        text = full_text(result) if result is not None else error["detail"] if error else _TOO_LARGE.format(id=id)
        fields = {"role": "tool", "toolCallId": data["tool_call_id"], "content": text}
        self._messages[id] = {"id": id, **fields}
        yield {
            "type": "TOOL_CALL_RESULT",
            "messageId": id,
            **fields,
            "metadata": {"status": data["status"], "result": result},
        }

    def _text_of(self, id: str) -> str:
        content = self._messages.get(id, {}).get("content")
        return content if isinstance(content, str) else ""
