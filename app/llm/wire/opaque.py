"""What a provider needs back with each part of its reply.

This is a stored format. `Opaque.data` is `{"parts": {INDEX: {"type": ..., FIELD: ...}}}`, where INDEX and `type` name
a part of the entry's content, and each FIELD is one of those below.
"""

from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import TextPart, ThinkingPart, ToolCallPart

from app.agent.transcript import AssistantEntry, Opaque

_ATTRIBUTES = ("id", "signature")
_DETAILS = ("thought_signature", "phase", "namespace", "raw_content", "extra_content")

Kept = dict[str, Any]


def keep(part: TextPart | ThinkingPart | ToolCallPart) -> Kept:
    details = part.provider_details or {}
    kept = {key: getattr(part, key, None) for key in _ATTRIBUTES} | {key: details.get(key) for key in _DETAILS}
    return {key: value for key, value in kept.items() if value}


def pack(provider: str, parts: Sequence[tuple[str, Kept]]) -> Opaque | None:
    data = {str(index): {"type": kind, **kept} for index, (kind, kept) in enumerate(parts) if kept}
    return Opaque(provider=provider, data={"parts": data}) if data else None


def unpack(provider: str, entry: AssistantEntry, index: int) -> Kept:
    """What was kept for one part of the entry, if it was this provider that sent it."""
    if entry.opaque is None or entry.opaque.provider != provider:
        return {}
    kept: Kept = entry.opaque.data.get("parts", {}).get(str(index), {})
    return kept if kept.get("type") == entry.content[index].type else {}


def details(kept: Kept) -> dict[str, Any] | None:
    return {key: kept[key] for key in _DETAILS if key in kept} or None
