"""Token counts without a tokenizer, for holds before a request and for replies that report none."""

import json
from collections.abc import Iterable

from app.agent.prompt import Prompt
from app.agent.transcript import Image, Text, Thinking, ToolCall

_BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 1_600
_FRAMING_TOKENS = 4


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
