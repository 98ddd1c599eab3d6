"""Reads the chunks of a Chat Completions stream, as compatible servers really send them, into OpenAI's own form."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from openai.types.chat import ChatCompletionChunk
from pydantic_ai.usage import RequestUsage

from app.agent.results import clean_text
from app.core import jsontext
from app.core.jsontext import Json
from app.llm.sdk.chat_calls import CallAssembler
from app.llm.sdk.error_bodies import is_error, message_in, status_in
from app.llm.sdk.history import SIGNED_REASONING
from app.llm.sdk.response import TOTAL_TOKENS, means_complete, means_cut

_HEAD = {"id": "", "object": "chat.completion.chunk", "created": 0, "model": ""}
_NO_REASON = (None, "", "null", "none")
_TEXT_FIELDS = ("refusal", "reasoning", "reasoning_content")
_REASONING_TEXT = ("text", "summary", "thinking")


class ErrorChunk(Exception):
    def __init__(self, error: Json) -> None:
        self.error = error


class ChunkReader:
    """Reads one stream. Usage, tool calls and signed reasoning are collected here, since any chunk can revise them."""

    def __init__(self, tool_names: Collection[str]) -> None:
        self.calls = CallAssembler(tool_names)
        self.finish_reason: str | None = None
        self.ends_with_usage = False
        """Whether the last chunk had usage and no choice, as only the closing one does."""
        self.has_closed_calls = False
        """Whether the reply came whole, or usage followed its last piece. A cut stream shows neither."""
        self._counts: dict[str, int] = {}
        self._reasoning: dict[str, list[_ReasoningBlock]] = {}
        self._has_content = False

    def read(self, data: str, event: str | None) -> ChatCompletionChunk | None:
        """None for a chunk with nothing to show. Raises `ErrorChunk`, or `ValueError` if the JSON is damaged."""
        if not data.lstrip().startswith(("{", "[")):  # A keep-alive, as a rule.
            self._fail_if(event == "error", data)
            return None
        chunk = json.loads(data)
        if not isinstance(chunk, dict):
            self._fail_if(is_error(chunk), chunk)
            return None
        choice = choices[0] if (choices := chunk.get("choices")) else {}
        if not choice or chunk.get("error") or choice.get("error"):
            failed = choice if choice.get("error") else chunk
            self._fail_if(event == "error" or is_error(failed), failed)
        if usage := chunk.get("usage") or choice.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
            self._count(usage)
        if (reason := choice.get("finish_reason")) not in _NO_REASON:
            self._finish(str(reason), str(choice.get("native_finish_reason")))
        # A server that does not stream sends `message`. Others repeat the whole reply there at the end.
        delta = self._delta(choice.get("delta") or (not self._has_content and choice.get("message")) or {})
        self.ends_with_usage = not choice and self._has_content and bool(usage)
        if not delta:
            self.has_closed_calls |= bool(usage and self._counts.get("output"))
            return None
        self.has_closed_calls = not choice.get("delta")
        self._has_content = True
        return to_chunk(delta)

    @property
    def usage(self) -> RequestUsage:
        counts = self._counts
        return RequestUsage(
            input_tokens=counts.get("input", 0),
            output_tokens=counts.get("output", 0),
            cache_read_tokens=counts.get("cache_read", 0),
            cache_write_tokens=counts.get("cache_write", 0),
            details={TOTAL_TOKENS: counts.get("total", 0)},
        )

    @property
    def signed_reasoning(self) -> Json:
        """By the field of the assistant's message in which the server wants it back."""
        return {name: [block.whole() for block in blocks] for name, blocks in self._reasoning.items() if blocks}

    def _fail_if(self, has_failed: bool, body: object) -> None:
        # OpenRouter follows `length` with an error that says the same.
        if has_failed and not means_cut(self.finish_reason or ""):
            inner = body.get("error") if isinstance(body, dict) else None
            error = (inner if isinstance(inner, dict) else {}) | {"message": message_in(body)}
            raise ErrorChunk(error | {"code": error.get("code") or status_in(body)})

    def _finish(self, reason: str, native_reason: str) -> None:
        """The first reason to distrust the turn stands. Some proxies follow `length` with `tool_calls`."""
        if self.finish_reason is None or means_complete(self.finish_reason):
            is_worse = means_cut(native_reason) or native_reason == "MALFORMED_FUNCTION_CALL"
            self.finish_reason = native_reason if is_worse else reason

    def _count(self, usage: Json) -> None:
        details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
        reported = {
            "input": usage.get("prompt_tokens") or usage.get("input_tokens"),
            "output": usage.get("completion_tokens") or usage.get("output_tokens"),
            "total": usage.get("total_tokens"),
            "cache_read": details.get("cached_tokens")
            or usage.get("prompt_cache_hit_tokens")
            or usage.get("cached_tokens"),
            "cache_write": details.get("cache_write_tokens") or details.get("cache_creation_tokens"),
        }
        for name, count in reported.items():
            if count:  # A last chunk of zeros does not undo an earlier report.
                with suppress(TypeError, ValueError, OverflowError):
                    self._counts[name] = int(count)

    def _delta(self, raw: Json) -> Json:
        delta: Json = {}
        for name, value in raw.items():
            if not value and (name != "content" or type(value) is not int):
                continue
            if name == "content":
                delta[name] = value if isinstance(value, str) else _text_in(value)
            elif name == "tool_calls":
                delta[name] = [self.calls.add(each) for each in _objects(value)]
            elif name == "function_call" and not raw.get("tool_calls"):
                delta["tool_calls"] = [self.calls.add({"function": value})]
            elif name in SIGNED_REASONING:
                blocks = self._reasoning.setdefault(name, [])
                for piece in _objects(value):
                    if not (blocks and blocks[-1].goes_on_with(piece)):
                        blocks.append(_ReasoningBlock())
                    blocks[-1].add(piece)
            elif name in _TEXT_FIELDS and isinstance(value, str):
                delta[name] = value
        return delta


class _ReasoningBlock:
    """Its text streams in pieces, and its signature is valid only for the whole."""

    def __init__(self) -> None:
        self._fields: Json = {}
        self._texts: dict[str, list[str]] = {}

    def goes_on_with(self, piece: Json) -> bool:
        is_closed = self._fields.get("signature") or self._fields.get("data") or piece.get("data")
        return not is_closed and all(piece.get(key) == self._fields.get(key) for key in ("type", "index"))

    def add(self, piece: Json) -> None:
        for key, value in piece.items():
            if key in _REASONING_TEXT and isinstance(value, str):
                texts = self._texts.setdefault(key, [])
                if not (piece.get("signature") and value == "".join(texts)):  # LiteLLM may repeat it all here.
                    texts.append(value)
            elif value not in (None, ""):
                self._fields[key] = value

    def whole(self) -> Json:
        return jsontext.clean(self._fields) | {key: clean_text("".join(texts)) for key, texts in self._texts.items()}


def to_chunk(delta: Json) -> ChatCompletionChunk:
    return ChatCompletionChunk.model_validate(_HEAD | {"choices": [{"index": 0, "delta": delta}]})


def _objects(value: Any) -> list[Json]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _text_in(parts: Any) -> str:
    """Mistral and Databricks send a list, in which thinking has a type of its own."""
    if not isinstance(parts, list | dict):
        return json.dumps(parts)  # Workers AI sends a token that is a number as one.
    return "".join(str(part.get("text") or "") for part in _objects(parts) if part.get("type") == "text")
