"""Token counts without a tokenizer, for quota holds before a request and for replies that report none."""

import json
from collections.abc import Callable, Iterable
from time import monotonic

from app.agent.prompt import Delta, Prompt
from app.agent.transcript import Image, Text, Thinking, ToolCall

_BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 1_600
_FRAMING_TOKENS = 4
_THINKING_TOKENS_PER_SECOND = 50


class OutputEstimate:
    """The output of one request so far, for when it is cut off before the provider reports it.

    Providers hide thinking or send a summary of it, and bill all of it. So thinking is estimated by its time.
    """

    def __init__(self, max_tokens: int | None, *, clock: Callable[[], float] = monotonic) -> None:
        self._max_tokens = max_tokens
        self._clock = clock
        self._answer: list[str] = []
        self._thinking: list[str] = []
        self._thinking_since: float | None = None
        self._seconds_thought = 0.0

    def begin_thinking(self, seconds_ago: float = 0) -> None:
        if self._thinking_since is None:
            self._thinking_since = self._clock() - seconds_ago

    def add(self, delta: Delta) -> None:
        if delta.kind == "thinking":
            self.begin_thinking()
            self._thinking.append(delta.text)
        else:
            self._seconds_thought, self._thinking_since = self._seconds, None
            self._answer.append(delta.text)

    @property
    def tokens(self) -> int:
        thinking = max(estimate_text("".join(self._thinking)), int(self._seconds * _THINKING_TOKENS_PER_SECOND))
        total = estimate_text("".join(self._answer)) + thinking
        return min(total, self._max_tokens or total)

    @property
    def _seconds(self) -> float:
        return self._seconds_thought + (0 if self._thinking_since is None else self._clock() - self._thinking_since)


def estimate_text(text: str) -> int:
    # Counting bytes keeps scripts that take about a token for each character from being far undercounted.
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // _BYTES_PER_TOKEN)


def estimate_content(content: Iterable[Text | Image | Thinking | ToolCall]) -> int:
    total = 0
    for part in content:
        if isinstance(part, Image):
            total += _IMAGE_TOKENS
        elif isinstance(part, ToolCall):
            total += _FRAMING_TOKENS + estimate_text(part.name) + _estimate_json(part.arguments)
        else:
            total += estimate_text(part.text)
    return total


def estimate_input(prompt: Prompt) -> int:
    entries = sum(_FRAMING_TOKENS + estimate_content(entry.content) for entry in prompt.entries)
    tools = sum(
        _FRAMING_TOKENS + estimate_text(tool.name + tool.description) + _estimate_json(tool.input_schema)
        for tool in prompt.tools
    )
    output_schema = _estimate_json(prompt.output_schema) if prompt.output_schema else 0
    return estimate_text(prompt.instructions) + entries + tools + output_schema


def _estimate_json(value: object) -> int:
    return estimate_text(json.dumps(value, ensure_ascii=False))
