"""Turns a transcript, whichever providers wrote it, into messages that one provider accepts.

Providers need some fields back with each part of their replies. `Opaque.data` holds them, and is a stored format:
`{"parts": {INDEX: {"type": ..., FIELD: ...}}}`. INDEX and `type` name a part of the entry's content, and each FIELD is
one of `_ATTRIBUTES` or `_DETAILS`. `"new_start": true` beside `parts` means that the provider refused the fields of
earlier entries, which are then never sent to it again.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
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

from app.agent.aliases import MAX_LENGTH, is_safe
from app.agent.reminders import NOTICE_ORIGIN
from app.agent.results import EMPTY, clean_text
from app.agent.transcript import AssistantEntry, Image, Opaque, Text, Thinking, ToolEntry, TranscriptEntry, UserEntry
from app.core import jsontext
from app.llm.property_aliases import rename_keys
from app.llm.sdk.tools import PropertyAliases

_CONTINUE = "[Continue.]"
_NO_ANSWER = "[The run ended here, with no answer.]"
_BLANK = "[This message is empty.]"

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
CALL_ID_LENGTH = 9  # Mistral's servers take no other length.
_MAX_DEPTH = 64

_ATTRIBUTES = ("id", "signature")
SIGNED_REASONING = ("reasoning_details", "thinking_blocks")
"""The fields of a chat message in which OpenRouter and LiteLLM pass on another provider's signed thinking."""
_DETAILS = ("thought_signature", "phase", "namespace", "raw_content", "extra_content", *SIGNED_REASONING)

_OpaqueFields = dict[str, Any]


class CallIds:
    """Assigns unique call ids that every provider accepts. The same transcript gives the same ids, so caches hit."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, wanted: str) -> str:
        claimed = wanted
        while claimed in self._taken or not _PORTABLE_ID.fullmatch(claimed):
            claimed = hashlib.sha256(f"{claimed!a}{len(self._taken)}".encode()).hexdigest()[:CALL_ID_LENGTH]
        self._taken.add(claimed)
        return claimed


def to_messages(
    entries: Sequence[TranscriptEntry], *, provider: str, system: str, aliases: PropertyAliases
) -> list[ModelMessage]:
    """`provider` is the receiver's `Endpoint.account`, and `system` is pydantic-ai's.

    Turns alternate, and begin and end with the user's. The agent loop has already given every call a result.
    """
    messages: list[ModelMessage] = []
    ids = CallIds()
    calls: list[tuple[str, ToolCallPart]] = []
    waiting: list[UserEntry | ToolEntry] = []
    start = max((position for position, entry in enumerate(entries) if _is_new_start(provider, entry)), default=0)
    for position, entry in enumerate(entries):
        if isinstance(entry, UserEntry) and entry.origin == NOTICE_ORIGIN and waiting:
            # Without a turn between them, the stopped request and the next would be sent as one message.
            messages += [_request(waiting, calls), ModelResponse([TextPart(_NO_ANSWER)])]
            calls, waiting = [], []
        if not isinstance(entry, AssistantEntry):
            waiting.append(entry)
            continue
        if position < start:
            entry = entry.model_copy(update={"opaque": None})
        parts = list(_response_parts(entry, provider, system, ids, aliases))
        if all(isinstance(part, ThinkingPart) for part in parts):
            continue
        messages.append(_request(waiting, calls))
        model_id = entry.model.partition(":")[2]
        own = entry.model.partition(":")[0] == provider.partition("@")[0]
        messages.append(ModelResponse(parts, model_name=model_id, provider_name=system if own else None))
        sent = [part for part in parts if isinstance(part, ToolCallPart)]
        calls, waiting = [(call.id, part) for call, part in zip(entry.tool_calls, sent, strict=True)], []
    return [*messages, _request(waiting, calls)]


def _is_new_start(provider: str, entry: TranscriptEntry) -> bool:
    opaque = entry.opaque if isinstance(entry, AssistantEntry) else None
    return opaque is not None and opaque.provider == provider and "new_start" in opaque.data


def _response_parts(
    entry: AssistantEntry, provider: str, system: str, ids: CallIds, aliases: PropertyAliases
) -> Iterator[ModelResponsePart]:
    for index, part in enumerate(entry.content):
        kept = _unpack_opaque(provider, entry, index)
        origin: dict[str, Any] = {
            "id": kept.get("id"),
            "provider_name": system if kept else None,
            "provider_details": _provider_details(kept),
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
            if part.name in aliases:
                arguments = rename_keys(arguments, aliases[part.name])
            yield ToolCallPart(_portable_name(part.name), arguments, ids.claim(part.id), **origin)


def _request(entries: list[UserEntry | ToolEntry], calls: list[tuple[str, ToolCallPart]]) -> ModelRequest:
    """Results come first and in the order of their calls, then all that the user said, as one message."""
    results = [entry for entry in entries if isinstance(entry, ToolEntry)]
    parts: list[ModelRequestPart] = []
    for stored_id, call in calls:
        index = next((index for index, result in enumerate(results) if result.tool_call_id == stored_id), None)
        if index is not None:
            parts.append(_result(results.pop(index), call.tool_name, call.tool_call_id))
    parts += [_result(stray, _portable_name(stray.name), stray.tool_call_id) for stray in results]
    users = [entry for entry in entries if isinstance(entry, UserEntry)]
    if content := _content([part for entry in users for part in entry.content]):
        parts.append(UserPromptPart(content[0] if len(content) == 1 and isinstance(content[0], str) else content))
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


def _portable_name(name: str) -> str:
    """A model can call a name that was never offered, and providers refuse a history that holds an invalid one."""
    return name if is_safe(name) else f"_{re.sub('[^A-Za-z0-9_-]', '_', name)}"[:MAX_LENGTH]


def parse_arguments(arguments: str | Mapping[str, object] | None) -> dict[str, Any] | str:
    """The arguments as an object, or the model's own text when that is not one that we can store."""
    text = json.dumps(arguments) if isinstance(arguments, Mapping) else clean_text(arguments or "")
    if not text.strip():
        return {}
    try:
        value = jsontext.loads_strict(text, _MAX_DEPTH)
    except ValueError:
        return text
    return value if isinstance(value, dict) else text


def opaque_fields(part: TextPart | ThinkingPart | ToolCallPart) -> _OpaqueFields:
    details = part.provider_details or {}
    kept = {key: getattr(part, key, None) for key in _ATTRIBUTES} | {key: details.get(key) for key in _DETAILS}
    return {key: value for key, value in kept.items() if value}


def pack_opaque(provider: str, parts: Sequence[tuple[str, _OpaqueFields]], *, is_new_start: bool) -> Opaque | None:
    data = {str(index): {"type": kind, **kept} for index, (kind, kept) in enumerate(parts) if kept}
    if is_new_start:
        return Opaque(provider=provider, data={"parts": data, "new_start": True})
    return Opaque(provider=provider, data={"parts": data}) if data else None


def _unpack_opaque(provider: str, entry: AssistantEntry, index: int) -> _OpaqueFields:
    """What was kept for one part of the entry, if it was this provider that sent it."""
    if entry.opaque is None or entry.opaque.provider != provider:
        return {}
    kept: _OpaqueFields = entry.opaque.data.get("parts", {}).get(str(index), {})
    return kept if kept.get("type") == entry.content[index].type else {}


def _provider_details(kept: _OpaqueFields) -> dict[str, Any] | None:
    return {key: kept[key] for key in _DETAILS if key in kept} or None
