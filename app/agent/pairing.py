"""Every tool call gets exactly one result, in the order of the calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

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


def next_batch(open_calls: Sequence[OpenCall], runs_together: Callable[[str], bool]) -> list[OpenCall]:
    """The reads at the front, or else the one write there. So a write waits for all that comes before it."""
    return list(takewhile(lambda each: runs_together(each.call.name), open_calls)) or list(open_calls[:1])


def final_turn(entries: Sequence[Entry], ends_turn: Callable[[str], bool]) -> AssistantEntry | None:
    """The last turn, if nothing is left for the model to answer. Its calls must all have their results."""
    is_ended = None
    for entry in reversed(entries):
        if not isinstance(entry, ToolEntry):
            return entry if isinstance(entry, AssistantEntry) and is_ended is not False else None
        is_ended = bool(is_ended) or (ends_turn(entry.name) and not entry.is_error)
    return None
