"""Changes to a request, for when a server has refused a part that the request can do without.

We cannot know ahead what a compatible server or a new model takes. Its refusal says, and costs nothing.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from enum import StrEnum, auto
from typing import Any

from app.agent.prompt import Prompt
from app.agent.transcript import AssistantEntry

SETTING = "deputize_adjustments"
"""The key in pydantic-ai's settings that carries them to `ChatModel`."""


class Adjustment(StrEnum):
    NO_STALE_THINKING = auto()
    NO_OUTPUT_CONSTRAINT = auto()
    NO_EARLIER_THINKING = auto()
    NO_THINKING_SETTING = auto()
    NO_THINKING_CONTROLS = auto()
    NO_SAMPLING = auto()
    NO_STREAM_OPTIONS = auto()
    MAX_COMPLETION_TOKENS = auto()
    REASONING_ON_EVERY_CALL = auto()
    ASSISTANT_AFTER_TOOL = auto()


ABOUT_ONE_PROMPT = frozenset({Adjustment.NO_STALE_THINKING, Adjustment.NO_OUTPUT_CONSTRAINT})
"""The others are about the server, and so hold for later requests too."""
_WITHOUT_THINKING = {Adjustment.NO_STALE_THINKING, Adjustment.NO_EARLIER_THINKING, Adjustment.NO_THINKING_CONTROLS}

_UNSUPPORTED = (
    r"(unsupported|not support|unknown (field|name|parameter)|unrecognized|not permitted|not allowed|unavailable)"
)


def _unsupported(name: str) -> str:
    return rf"\b({name})\b.{{0,60}}{_UNSUPPORTED}|{_UNSUPPORTED}.{{0,40}}\b({name})\b"


_ON_ANY_API = {
    Adjustment.NO_STALE_THINKING: (
        r"bound to a different conversation|invalid .?signature.? in .?thinking|invalid_encrypted_content"
        r"|encrypted content.{0,200}could not be (verified|decrypted)|corrupted thought signature"
        r"|thought signature is not valid"
    ),
    # A gateway in front of Claude may not know these.
    Adjustment.NO_THINKING_CONTROLS: r"block_binding|thinking-binding|invalid beta flag|thinking\.(adaptive\.)?display",
    Adjustment.NO_SAMPLING: _unsupported("temperature|top_p") + r"|(temperature|top_p).? is deprecated",
}
_ON_CHAT = {
    Adjustment.MAX_COMPLETION_TOKENS: r"use .?max_completion_tokens",
    Adjustment.NO_STREAM_OPTIONS: _unsupported("stream_options"),
    Adjustment.NO_OUTPUT_CONSTRAINT: _unsupported("response_format|json_schema"),
    Adjustment.NO_THINKING_SETTING: _unsupported("reasoning_effort") + "|does not support thinking",
    Adjustment.NO_EARLIER_THINKING: _unsupported("reasoning|reasoning_content|reasoning_details|thinking_blocks"),
    Adjustment.REASONING_ON_EVERY_CALL: (
        r"reasoning_content.{0,60}(must be passed back|is missing)|missing .?reasoning_content"
    ),
    Adjustment.ASSISTANT_AFTER_TOOL: r"unexpected role .?user.? after role .?tool",
}


def asked_for(message: str, format: str) -> frozenset[Adjustment]:
    """Those that the words of a refusal call for."""
    patterns = _ON_ANY_API | _ON_CHAT if format == "openai-chat" else _ON_ANY_API
    return frozenset(each for each, pattern in patterns.items() if re.search(pattern, message, re.I))


def adjust_prompt(prompt: Prompt, adjustments: Collection[Adjustment]) -> Prompt:
    unset: dict[str, None] = {}
    if Adjustment.NO_SAMPLING in adjustments:
        unset |= {"temperature": None, "top_p": None}
    if Adjustment.NO_THINKING_SETTING in adjustments:
        unset["thinking"] = None
    if not _WITHOUT_THINKING.isdisjoint(adjustments):
        prompt = without_thinking(prompt)
    return replace(prompt, settings=prompt.settings.model_copy(update=unset)) if unset else prompt


def without_thinking(prompt: Prompt) -> Prompt:
    entries = [
        entry.model_copy(update={"opaque": None}) if isinstance(entry, AssistantEntry) and entry.opaque else entry
        for entry in prompt.entries
    ]
    return replace(prompt, entries=entries)


def adjust_chat_settings(settings: dict[str, Any], adjustments: Collection[Adjustment]) -> dict[str, Any]:
    from openai import omit

    body: dict[str, Any] = {"stream_options": omit} if Adjustment.NO_STREAM_OPTIONS in adjustments else {}
    if Adjustment.MAX_COMPLETION_TOKENS in adjustments and "max_tokens" in settings:
        body |= {"max_tokens": omit, "max_completion_tokens": settings["max_tokens"]}
    if Adjustment.NO_OUTPUT_CONSTRAINT in adjustments:  # The schema is in the instructions too.
        body["response_format"] = omit
    return settings | {"extra_body": body, SETTING: adjustments}


def adjust_messages(messages: list[Any], adjustments: Collection[Adjustment]) -> list[Any]:
    adjusted: list[Any] = []
    for message in messages:
        if Adjustment.REASONING_ON_EVERY_CALL in adjustments and message.get("tool_calls"):
            message = message | {"reasoning_content": message.get("reasoning_content") or " "}
        follows_tool = adjusted and adjusted[-1]["role"] == "tool"
        if Adjustment.ASSISTANT_AFTER_TOOL in adjustments and follows_tool and message["role"] == "user":
            adjusted.append({"role": "assistant", "content": "[I have the results.]"})
        adjusted.append(message)
    return adjusted
