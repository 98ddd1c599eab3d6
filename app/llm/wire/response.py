"""What pydantic-ai streams and returns, in our own types."""

import secrets
from typing import Literal

from pydantic_ai.messages import (
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
    ToolCallPartDelta,
)
from pydantic_core import to_json

from app.agent.prompt import Delta, Prompt, Tokens
from app.agent.results import clean_text
from app.agent.transcript import AssistantEntry, Text, Thinking, ToolCall
from app.llm.estimate import estimate_content, estimate_input
from app.llm.providers import Target
from app.llm.tool_calls import ID_LENGTH, CallIds, parse_arguments
from app.llm.wire import opaque


class Deltas:
    """Reads the events of one stream."""

    def __init__(self) -> None:
        self._tool_names: dict[int, str] = {}

    def read(self, event: ModelResponseStreamEvent) -> Delta | None:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                return Delta("text", clean_text(text)) if text else None
            case (
                PartStartEvent(part=ThinkingPart(content=thought))
                | PartDeltaEvent(delta=ThinkingPartDelta(content_delta=thought))
            ):
                return Delta("thinking", clean_text(thought)) if thought else None
            case PartStartEvent(index=index, part=ToolCallPart(tool_name=name, args=arguments)):
                self._tool_names[index] = clean_text(name)
            case PartDeltaEvent(index=index, delta=ToolCallPartDelta(args_delta=arguments)) if arguments:
                pass
            case _:
                return None
        text = clean_text(arguments) if isinstance(arguments, str) else to_json(arguments).decode() if arguments else ""
        return Delta("tool_call", text, self._tool_names.get(index))


def to_entry(target: Target, prompt: Prompt, response: ModelResponse) -> AssistantEntry:
    ids = CallIds(call.id for entry in prompt.entries if isinstance(entry, AssistantEntry) for call in entry.tool_calls)
    content: list[Text | Thinking | ToolCall] = []
    kept = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            call_id = ids.claim(_distinct_id(target, part))
            content.append(ToolCall(id=call_id, name=clean_text(part.tool_name), arguments=parse_arguments(part.args)))
        elif isinstance(part, TextPart):
            content.append(Text(text=clean_text(part.content)))
        elif isinstance(part, ThinkingPart):
            content.append(Thinking(text=clean_text(part.content)))
        else:
            continue
        kept.append((content[-1].type, opaque.keep(part)))
    if refusal := (response.provider_details or {}).get("refusal"):
        content.append(Text(text=clean_text(str(refusal))))
    return AssistantEntry(
        content=content,
        model=target.model,
        stop_reason=_stop_reason(response),
        opaque=opaque.pack(target.provider.name, kept),
    )


def to_tokens(prompt: Prompt, response: ModelResponse, entry: AssistantEntry, *, complete: bool) -> Tokens:
    """What the provider reported. Where that is missing or was cut short, a marked estimate."""
    usage = response.usage
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    fresh = max(usage.input_tokens - read - written, 0)
    if complete and usage.input_tokens:
        return Tokens(fresh, usage.output_tokens, read, written)
    output = max(usage.output_tokens, estimate_content(entry.content))
    return Tokens(fresh if usage.input_tokens else estimate_input(prompt), output, read, written, estimated=True)


def _distinct_id(target: Target, call: ToolCallPart) -> str:
    # Some compatible servers number the calls of each reply from zero, which would repeat within a session.
    if target.provider.name == "openai-chat" and (len(call.tool_call_id) < ID_LENGTH or ":" in call.tool_call_id):
        return secrets.token_hex(ID_LENGTH)[:ID_LENGTH]
    return call.tool_call_id


def _stop_reason(response: ModelResponse) -> Literal["end", "tool_calls", "length", "refusal"]:
    if response.finish_reason == "length":
        return "length"
    if response.finish_reason == "content_filter":
        return "refusal"
    return "tool_calls" if response.tool_calls else "end"
