"""Every tool call gets exactly one result, in the order of the calls."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.agent.transcript import AssistantEntry, Entry, ToolCall, ToolEntry


@dataclass(frozen=True)
class OpenCall:
    slot: str
    """Names the call by its place in the transcript, which no restart changes."""
    call: ToolCall


def unanswered(entries: Sequence[Entry], *, first_position: int = 0) -> list[OpenCall]:
    """The last turn's calls that have no result yet. `entries` may be a transcript's tail."""
    index = len(entries) - 1
    while index >= 0 and isinstance(entries[index], ToolEntry):
        index -= 1
    if index < 0 or not isinstance(turn := entries[index], AssistantEntry):
        return []
    calls = [OpenCall(f"{first_position + index}.{number}", call) for number, call in enumerate(turn.tool_calls)]
    return calls[len(entries) - 1 - index :]
