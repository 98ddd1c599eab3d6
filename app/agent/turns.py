"""Reads the end of a transcript: which tool calls have no result yet, and whether the model's turn was complete.

Every tool call gets exactly one result, in the order of the calls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from app.agent.transcript import AssistantEntry, ToolCall, ToolEntry, TranscriptEntry, UserEntry


@dataclass(frozen=True)
class IncompleteCause:
    """Why the provider did not complete a turn, in words for the model and for the user."""

    code: str
    what: str
    advice_to_model: str
    advice_to_user: str

    @property
    def call_error(self) -> str:
        return f"This call was not run, and changed nothing: the turn that made it {self.what}. {self.advice_to_model}"

    @property
    def answer_warning(self) -> dict[str, str]:
        return {"code": self.code, "detail": f"The answer is incomplete: it {self.what}. {self.advice_to_user}"}


_CAUSES = {
    "length": IncompleteCause(
        "output_cut_short",
        "reached the model's token limit",
        "Make fewer or shorter calls in one turn.",
        "Raise `max_tokens`, or ask for less.",
    ),
    "refusal": IncompleteCause(
        "model_refused",
        "was stopped by the provider under its content rules",
        "Tell the user so.",
        "Change the request.",
    ),
}
_OTHER_CAUSE = IncompleteCause(
    "output_incomplete",
    "was ended early by the provider",
    "Make the call again if it is still needed.",
    "Try again, or use another model.",
)
INCOMPLETE_CODES = tuple(cause.code for cause in (*_CAUSES.values(), _OTHER_CAUSE))


def incomplete_cause(turn: AssistantEntry) -> IncompleteCause | None:
    """None for a complete turn."""
    return None if turn.is_complete else _CAUSES.get(turn.stop_reason, _OTHER_CAUSE)


@dataclass(frozen=True)
class OpenCall:
    slot: str
    """The call's position in the transcript, which identifies it across restarts."""
    call: ToolCall
    incomplete: IncompleteCause | None = None
    """Set when the turn that made the call is incomplete. Such a call must never run."""


def unanswered_calls(entries: Sequence[TranscriptEntry], *, first_position: int = 0) -> list[OpenCall]:
    """The last turn's calls that have no result yet. `entries` may be a transcript's tail."""
    index = len(entries) - 1
    while index >= 0 and isinstance(entries[index], ToolEntry):
        index -= 1
    if index < 0 or not isinstance(turn := entries[index], AssistantEntry):
        return []
    position, cause = first_position + index, incomplete_cause(turn)
    calls = [OpenCall(f"{position}.{number}", call, cause) for number, call in enumerate(turn.tool_calls)]
    return calls[len(entries) - 1 - index :]


def next_batch(open_calls: Sequence[OpenCall], runs_together: Callable[[str], bool]) -> list[OpenCall]:
    """The leading reads, or else the first call alone. So a write waits for every call before it."""
    return list(takewhile(lambda each: runs_together(each.call.name), open_calls)) or list(open_calls[:1])


def latest_incomplete_turns(entries: Sequence[TranscriptEntry]) -> list[IncompleteCause]:
    """The causes of the incomplete turns since the last complete one or the last message, latest first."""
    causes = []
    for entry in takewhile(lambda entry: not isinstance(entry, UserEntry), reversed(entries)):
        if isinstance(entry, AssistantEntry):
            if (cause := incomplete_cause(entry)) is None:
                break
            causes.append(cause)
    return causes


def final_turn(entries: Sequence[TranscriptEntry], ends_turn: Callable[[str], bool]) -> AssistantEntry | None:
    """The last turn, if nothing is left for the model to answer. Its calls must all have their results."""
    is_ended = None
    for entry in reversed(entries):
        if not isinstance(entry, ToolEntry):
            return entry if isinstance(entry, AssistantEntry) and is_ended is not False else None
        is_ended = bool(is_ended) or (ends_turn(entry.name) and not entry.is_error)
    return None
