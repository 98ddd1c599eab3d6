"""Turns a transcript, whichever providers wrote it, into messages that one provider accepts."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from app.agent.results import EMPTY, clean_text
from app.agent.transcript import AssistantEntry, Entry, Image, Text, Thinking, ToolEntry, UserEntry
from app.llm.tool_calls import CallIds, parse_arguments, portable_name
from app.llm.wire import opaque

_CONTINUE = "[Continue.]"
_BLANK = "[This message is empty.]"


def to_messages(entries: Sequence[Entry], *, provider: str, system: str) -> list[ModelMessage]:
    """`provider` is our name for the receiver, and `system` is pydantic-ai's.

    Turns alternate, and begin and end with the user's. A call without a result is the loop's to settle, not ours.
    """
    messages: list[ModelMessage] = []
    ids = CallIds()
    calls: list[tuple[str, ToolCallPart]] = []
    waiting: list[UserEntry | ToolEntry] = []
    for entry in entries:
        if not isinstance(entry, AssistantEntry):
            waiting.append(entry)
            continue
        parts = list(_response_parts(entry, provider, system, ids))
        if all(isinstance(part, ThinkingPart) for part in parts):
            continue
        messages.append(_request(waiting, calls))
        model_id = entry.model.partition(":")[2]
        own = entry.model.startswith(f"{provider}:")
        messages.append(ModelResponse(parts, model_name=model_id, provider_name=system if own else None))
        sent = [part for part in parts if isinstance(part, ToolCallPart)]
        calls, waiting = [(call.id, part) for call, part in zip(entry.tool_calls, sent, strict=True)], []
    return [*messages, _request(waiting, calls)]


def _response_parts(entry: AssistantEntry, provider: str, system: str, ids: CallIds) -> Iterator[ModelResponsePart]:
    for index, part in enumerate(entry.content):
        kept = opaque.unpack(provider, entry, index)
        origin: dict[str, Any] = {
            "id": kept.get("id"),
            "provider_name": system if kept else None,
            "provider_details": opaque.details(kept),
        }
        if isinstance(part, Text):
            if part.text.strip() or "thought_signature" in kept:
                yield TextPart(clean_text(part.text), **origin)
        elif isinstance(part, Thinking):
            if kept:  # Another model's thinking would be sent as if it were an answer.
                yield ThinkingPart(part.text, signature=kept.get("signature"), **origin)
        else:
            parsed = parse_arguments(part.arguments)
            arguments = {"invalid_json": parsed} if isinstance(parsed, str) else parsed
            yield ToolCallPart(portable_name(part.name), arguments, ids.claim(part.id), **origin)


def _request(entries: list[UserEntry | ToolEntry], calls: list[tuple[str, ToolCallPart]]) -> ModelRequest:
    """Results come first and in the order of their calls, then all that the user said, as one message."""
    results = [entry for entry in entries if isinstance(entry, ToolEntry)]
    parts: list[ModelRequestPart] = []
    for stored_id, call in calls:
        index = next((index for index, result in enumerate(results) if result.tool_call_id == stored_id), None)
        if index is not None:
            parts.append(_result(results.pop(index), call.tool_name, call.tool_call_id))
    parts += [_result(stray, portable_name(stray.name), stray.tool_call_id) for stray in results]
    users = [entry for entry in entries if isinstance(entry, UserEntry)]
    if said := _content([part for entry in users for part in entry.content]):
        parts.append(UserPromptPart(said[0] if len(said) == 1 and isinstance(said[0], str) else said))
    return ModelRequest(parts or [UserPromptPart(_BLANK if users else _CONTINUE)])


def _result(entry: ToolEntry, name: str, call_id: str) -> ToolReturnPart:
    content = _content(entry.content)
    text = "\n".join(item for item in content if isinstance(item, str))
    images = [item for item in content if isinstance(item, BinaryContent)]
    text = text or ("[The tool returned only images.]" if images else EMPTY)
    return ToolReturnPart(
        name, [text, *images] if images else text, call_id, outcome="failed" if entry.is_error else "success"
    )


def _content(parts: Sequence[Text | Image]) -> list[str | BinaryContent]:
    """Adjacent texts are joined, since many compatible servers take only a string."""
    content: list[str | BinaryContent] = []
    for part in parts:
        if isinstance(part, Image):
            content.append(BinaryContent(base64.b64decode(part.data), media_type=part.media_type))
        elif part.text.strip():
            text = clean_text(part.text)
            if content and isinstance(content[-1], str):
                content[-1] += f"\n\n{text}"
            else:
                content.append(text)
    return content
