"""A run's events as the protocol's. No I/O."""

from collections.abc import Iterator, Sequence
from typing import Any

from app.agent.results import full_text
from app.core import jsontext
from app.runs.agui.schemas import AguiMessage

Json = dict[str, Any]

_TOO_LARGE = "[The result is too large for this stream. GET /v1/calls/{id} has it.]"
_PASSED_ON = ("approval.decided", "child.started", "child.finished", "compaction")


class Translator:
    """Is given the run from its start, and passes over what the frontend already has."""

    def __init__(self, messages: Sequence[AguiMessage]) -> None:
        self._messages = {each.id: each.model_dump(by_alias=True, exclude_unset=True) for each in messages}
        """The conversation as the frontend holds it, for when a message must be taken back."""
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
                yield from self._bring_up_to(data["attempt_id"], data["text"])
            case "retry":
                yield from self._take_back(data["attempt_id"], f"{data['attempt_id']}-reasoning")
            case "message.completed":
                yield from self._complete(data)
            case "tool.result" if data["tool_call_id"] and data["tool_call_id"] not in self._answered:
                yield from self._result(data)
            case kind if kind in _PASSED_ON:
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

    def _bring_up_to(self, id: str, text: str) -> Iterator[Json]:
        if not text.startswith(self._text_of(id)):
            yield from self._take_back(id)
        yield from self._append("assistant", id, text[len(self._text_of(id)) :])

    def _take_back(self, *ids: str) -> Iterator[Json]:
        if [id for id in ids if self._messages.pop(id, None)]:
            yield from self.close()
            yield {"type": "MESSAGES_SNAPSHOT", "messages": list(self._messages.values())}

    def _complete(self, data: Json) -> Iterator[Json]:
        id = data["attempt_id"]
        yield from self._bring_up_to(id, data["text"])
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
