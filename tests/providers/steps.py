"""What the server can be told to answer.

Unless a step says otherwise, a reply reports 100 input and 20 output tokens, and none cached. Pass `usage` as a
`Usage` or a tuple, or None for a reply that reports nothing.
"""

import asyncio
import json
import uuid
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple


class Usage(NamedTuple):
    """The four counts do not overlap. Gemini has no cache writes, and reports them as input."""

    input: int = 100
    output: int = 20
    cache_read: int = 0
    cache_write: int = 0

    @property
    def prompt(self):
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self):
        return self.prompt + self.output


@dataclass(kw_only=True)
class _Streamed:
    thinking: str | None = None
    usage: Usage | tuple | None = Usage()  # noqa: RUF009 - A tuple cannot change.
    only_in_total: int = 0
    """Reasoning tokens that a server leaves out of every count but its total. Anthropic reports no total."""
    hold: asyncio.Event | None = None
    """Pauses the stream after its first piece of content, until the event is set."""
    hold_early: bool = False
    """The pause comes before that piece, as when thinking is hidden."""
    stop: str = "end"
    """Or `length`, or `refusal`, or the provider's own word for a finish reason."""


@dataclass
class Say(_Streamed):
    text: str


@dataclass
class Call(_Streamed):
    """A list of these, perhaps after a `Say`, is one turn. Its first step gives the thinking, usage, hold and stop."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    """A string is sent as it is, so it need not be JSON."""
    id: str | None = None


@dataclass
class Cut(_Streamed):
    text: str = ""
    _: KW_ONLY
    how: str = "end"
    """`end` closes the response cleanly, `drop` closes the socket, and `overloaded` sends an error event."""


@dataclass
class Fail:
    status: int
    retry_after: float | None = None
    message: str = "The scripted request failed."
    body: dict | None = None
    """Sent in place of the provider's usual error."""


@dataclass
class Sloppy:
    """A reply that breaks the provider's format on purpose, and so is not checked against the SDK's types."""

    body: str | bytes
    status: int = 200
    content_type: str = "text/event-stream"
    _: KW_ONLY
    headers: dict = field(default_factory=dict)
    keep_alive: str = ""
    """Sent every 20 ms before the body, `keep_alives` times."""
    keep_alives: int = 0
    drop: bool = False
    """Closes the socket after the body."""

    @classmethod
    def events(cls, *events, **fields):
        """Each is JSON for a `data` line, or text to send as it is."""
        lines = (each if isinstance(each, str) else f"data: {json.dumps(each)}" for each in events)
        return cls("".join(f"{line}\n\n" for line in lines), **fields)

    @classmethod
    def json(cls, body, status=200):
        return cls(json.dumps(body), status, "application/json")


@dataclass
class Turn:
    """A step, in the one form that every format renders."""

    text: str
    thinking: str | None
    calls: list[Call]
    usage: Usage | None
    only_in_total: int
    hold: asyncio.Event | None
    hold_early: bool
    stop: str
    cut: str | None

    @classmethod
    def of(cls, step):
        steps = list(step) if isinstance(step, list | tuple) else [step]
        first = steps[0]
        calls = [
            Call(
                item.name,
                item.arguments if isinstance(item.arguments, str) else json.dumps(item.arguments),
                item.id or new_id("call"),
            )
            for item in steps
            if isinstance(item, Call)
        ]
        return cls(
            text="".join(item.text for item in steps if not isinstance(item, Call)),
            thinking=first.thinking,
            calls=calls,
            usage=None if first.usage is None else Usage(*first.usage),
            only_in_total=first.only_in_total,
            hold=first.hold,
            hold_early=first.hold_early,
            stop="tool_calls" if calls and first.stop == "end" else first.stop,
            cut=getattr(first, "how", None),
        )


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"
