"""Reads a long reply a batch of tokens at a time, and joins each batch's deltas into one event.

An SDK, pydantic-ai, the bus and each reader's socket all cost about as much for a batch as for one token.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass
from time import monotonic
from typing import Any, cast

from app.core import jsontext
from app.core.jsontext import Json
from app.core.outbound import ReplyTooLarge

_BATCH_SECONDS = 0.035
_TIMER_ERROR_SECONDS = 0.001
UNBATCHED_READS = 8
"""A reply's first tokens never wait, and neither does the end of a short reply."""
_MAX_JOINED_BYTES = 32 * 1024

_EVENT = re.compile(rb"((?:event: [\w.]+\n)?data: )(\{[^\r\n]*)")
_ANTHROPIC_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_RESPONSES_TYPES = tuple(
    f"response.{name}.delta"
    for name in ("output_text", "reasoning_summary_text", "reasoning_text", "function_call_arguments")
)
_CHAT_FIELDS = ("content", "reasoning_content", "reasoning")
_UNREAD_FIELDS = ("sequence_number", "obfuscation")
"""They differ in each event."""


@dataclass(slots=True)
class _TextEvent:
    """An event that adds text to the reply, with that text taken out of `holder[field]`."""

    head: bytes
    data: Json
    holder: Json
    field: str
    texts: list[str]

    def encode(self) -> bytes:
        self.holder[self.field] = "".join(self.texts)
        return self.head + jsontext.encode(self.data)


async def in_batches(body: AsyncIterable[bytes], max_bytes: int | None = None) -> AsyncGenerator[bytes]:
    """Takes and gives server-sent events. Each piece of `body` must hold all that has arrived."""
    size, reads, is_between_events = 0, 0, True
    async with aclosing(cast(AsyncGenerator[bytes], aiter(body))) as pieces:
        async for piece in pieces:
            if max_bytes and (size := size + len(piece)) > max_bytes:
                raise ReplyTooLarge(max_bytes)
            read_at, joined, ends_with_text = monotonic(), piece, False
            if len(piece) <= _MAX_JOINED_BYTES:
                events = piece.split(b"\n\n")
                if reads >= UNBATCHED_READS:
                    joined, ends_with_text = _join(events, is_between_events=is_between_events)
                elif len(events) > 1 and _as_text_event(events[-2]):
                    reads += 1
            is_between_events = piece.endswith(b"\n\n")
            yield joined
            if ends_with_text:
                await asyncio.sleep(_next_batch_after(read_at) - monotonic())


def _next_batch_after(time: float) -> float:
    """All streams are read at the same times, so that they share a turn of the loop and a write to Redis."""
    return ((time + _TIMER_ERROR_SECONDS) // _BATCH_SECONDS + 1) * _BATCH_SECONDS


def _join(events: list[bytes], *, is_between_events: bool) -> tuple[bytes, bool]:
    """Joins neighbours that are the same but for their text. Also says whether the last whole event had text."""
    *whole, unfinished = events
    kept: list[bytes | _TextEvent] = []
    last: _TextEvent | None = None
    for raw in whole:
        event = _as_text_event(raw) if kept or is_between_events else None
        if event and last and event.data == last.data and (event.head, event.field) == (last.head, last.field):
            last.texts += event.texts
        else:
            kept.append(event or raw)
            last = event
    joined = [each if isinstance(each, bytes) else each.encode() for each in kept]
    return b"\n\n".join([*joined, unfinished]), last is not None


def _as_text_event(raw: bytes) -> _TextEvent | None:
    if not (match := _EVENT.fullmatch(raw)):
        return None
    try:
        data = jsontext.loads(match[2])
        holder, field = _place_of_text(data)
        text = holder[field]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None  # Whatever else it is, the stream's own reader judges it.
    if not (text and type(text) is str):
        return None
    holder[field] = ""
    for name in _UNREAD_FIELDS:
        if name in data:
            data[name] = type(data[name])()
    return _TextEvent(match[1], data, holder, field, [text])


def _place_of_text(data: Json) -> tuple[Json, str]:
    """Raises unless the event adds one text and nothing else."""
    kind: Any = data.get("type")
    if kind == "content_block_delta":
        return data["delta"], _ANTHROPIC_FIELDS[data["delta"]["type"]]
    if kind in _RESPONSES_TYPES:
        return data, "delta"
    [choice] = data["choices"]
    [field] = [name for name, value in choice["delta"].items() if value and name != "role"]
    if field not in _CHAT_FIELDS:
        raise KeyError(field)
    return choice["delta"], field
