"""Streams a run as AG-UI events, until it ends or needs a person."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing

from app.agent.results import full_text
from app.auth.principal import Principal
from app.calls.schemas import RunWaiting
from app.core import jsontext
from app.core.db.database import Database
from app.core.deps import CoreServices
from app.core.jsontext import Json
from app.runs import lifecycle, streams
from app.runs.agui import service as agui
from app.runs.agui.schemas import AguiMessage, RunAgentInput
from app.runs.event_schemas import RunFinished
from app.runs.models import Run
from app.work import events

_STREAM_CLOSED = {
    "type": "RUN_ERROR",
    "code": "stream_closed",
    "message": "The run goes on. Send the request again to follow it.",
}
_TOO_LARGE = "[The result is too large for this stream. GET /v1/calls/{id} has it.]"
_CUSTOM_EVENTS = ("approval.decided", "child.started", "child.finished", "compaction")


async def follow(
    services: CoreServices, principal: Principal, run: Run, body: RunAgentInput
) -> AsyncGenerator[Json | None, None]:
    """Yields None when nothing has happened for a while."""
    ids, translator, step = {"threadId": body.thread_id, "runId": body.run_id}, _EventTranslator(body.messages), 0
    yield {"type": "RUN_STARTED", **ids, "metadata": {"run_id": run.id, "session_id": run.session_id}}
    last: Json = _STREAM_CLOSED
    async with aclosing(streams.follow(services, principal, "run", run.id, after=0)) as items:
        async for item in items:
            kind, step = item and item.envelope["type"], (item and item.step) or step
            for event in translator.translate(item.envelope) if item else [None]:
                yield event
            if item and kind == RunFinished.type:
                finished = item.envelope["data"]
                last = _final_event(ids, finished) | {"metadata": {"warnings": finished.get("warnings", [])}}
            elif kind in (None, RunWaiting.type) and (outcome := await _wait_at(services.db, run.id, step)):
                last = {"type": "RUN_FINISHED", **ids, "outcome": outcome}
                break
    for event in (*translator.close(), last):
        yield event


async def _wait_at(db: Database, run_id: str, step: int) -> Json | None:
    """What the run waits for now, or None while the stream has events left to send."""
    waits = await db.read(lambda session: lifecycle.waits(session, session.get_one(Run, run_id)))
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

    def translate(self, event: Json) -> Iterator[Json]:
        data = event["data"]
        match event["type"]:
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
