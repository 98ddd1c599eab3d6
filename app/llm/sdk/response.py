"""Converts pydantic-ai's stream events, responses, finish reasons and usage to our own types."""

import secrets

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
from app.agent.transcript import AssistantEntry, StopReason, Text, Thinking, ToolCall
from app.llm.estimate import estimate_input
from app.llm.property_aliases import rename_keys
from app.llm.providers import ModelTarget
from app.llm.sdk.history import CALL_ID_LENGTH, CallIds, opaque_fields, pack_opaque, parse_arguments
from app.llm.sdk.tools import PropertyAliases

TOTAL_TOKENS = "reported_total_tokens"
"""The key of the provider's own total in `usage.details`."""
NO_REASON_GIVEN = "no_reason_given"
"""The finish reason of a stream that has its closing event and no reason of its own."""
IS_CLOSED = "is_closed"
"""In a call's `provider_details`: the stream showed that empty arguments are meant, even with no finish reason."""
_MAX_TOKENS = 20_000_000
"""A count above this, or below zero, is not believed. It would overflow sums, or take from other requests' usage."""

# In the providers' own words, since pydantic-ai maps only some. Compatible servers borrow from all of them.
_COMPLETE = frozenset(
    {"stop", "end_turn", "stop_sequence", "completed", "complete", "eos", "eos_token", NO_REASON_GIVEN}
    | {"tool_calls", "tool_call", "tool_use", "function_call"}
)
_LENGTH = frozenset({"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"})
_REFUSAL = frozenset({"content_filter", "refusal", "safety", "guardrail_intervened", "prohibited_content", "sensitive"})
_ARGUMENT_KEYWORDS = ("properties", "additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf")


class DeltaReader:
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


def to_entry(
    target: ModelTarget, prompt: Prompt, response: ModelResponse, aliases: PropertyAliases, *, is_new_start: bool
) -> AssistantEntry:
    ids = CallIds(call.id for entry in prompt.entries if isinstance(entry, AssistantEntry) for call in entry.tool_calls)
    content: list[Text | Thinking | ToolCall] = []
    kept = []
    reason = _stop_reason(response, prompt)
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            call_id = ids.claim(_distinct_id(target, part))
            # No text means no arguments only in a complete turn. In any other, they may have been cut off.
            is_cut = reason != "tool_calls" and part.args in (None, "")
            arguments = "" if is_cut else parse_arguments(part.args)
            if names := aliases.get(part.tool_name):
                arguments = rename_keys(arguments, {alias: name for name, alias in names.items()})
            content.append(ToolCall(id=call_id, name=clean_text(part.tool_name), arguments=arguments))
        elif isinstance(part, TextPart):
            content.append(Text(text=clean_text(part.content)))
        elif isinstance(part, ThinkingPart):
            content.append(Thinking(text=clean_text(part.content)))
        else:
            continue
        kept.append((content[-1].type, opaque_fields(part)))
    if refusal := (response.provider_details or {}).get("refusal"):
        content.append(Text(text=clean_text(str(refusal))))
    opaque = pack_opaque(target.endpoint.account, kept, is_new_start=is_new_start)
    return AssistantEntry(content=content, model=target.model, stop_reason=reason, opaque=opaque)


def to_tokens(prompt: Prompt, response: ModelResponse, estimated_output: int, *, complete: bool) -> Tokens:
    """What the provider reported. Where that is missing or was cut short, a marked estimate."""
    usage = response.usage
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    counts = (usage.input_tokens, usage.output_tokens, read, written, usage.details.get(TOTAL_TOKENS, 0))
    if not all(isinstance(count, int) and 0 <= count <= _MAX_TOKENS for count in counts):
        return Tokens(estimate_input(prompt), estimated_output, estimated=True)
    fresh = max(usage.input_tokens - read - written, 0)
    if not usage.input_tokens:
        return Tokens(estimate_input(prompt), max(usage.output_tokens, estimated_output), read, written, estimated=True)
    # Some servers leave reasoning out of the output count, and show it only in the total.
    output = max(usage.output_tokens, usage.details.get(TOTAL_TOKENS, 0) - fresh - read - written)
    if complete and (output or not estimated_output):
        return Tokens(fresh, output, read, written)
    return Tokens(fresh, max(output, estimated_output), read, written, estimated=True)


def _distinct_id(target: ModelTarget, call: ToolCallPart) -> str:
    # Some compatible servers number the calls of each reply from zero, which would repeat within a session.
    if target.format == "openai-chat" and (len(call.tool_call_id) < CALL_ID_LENGTH or ":" in call.tool_call_id):
        return secrets.token_hex(CALL_ID_LENGTH)[:CALL_ID_LENGTH]
    return call.tool_call_id


def means_complete(reason: str | None) -> bool:
    return (reason or "").lower() in _COMPLETE


def means_cut(reason: str) -> bool:
    return reason.lower() in _LENGTH or reason.lower() in _REFUSAL


def raw_reason(response: ModelResponse) -> str:
    return str((response.provider_details or {}).get("finish_reason") or "")


def _stop_reason(response: ModelResponse, prompt: Prompt) -> StopReason:
    """A turn counts as complete only if its reason is known to mean that."""
    reason = raw_reason(response).lower()
    if response.finish_reason == "content_filter" or reason in _REFUSAL:
        return "refusal"
    empty_calls = (call for call in response.tool_calls if _may_lack_arguments(call, prompt))
    max_tokens = prompt.settings.max_tokens
    is_at_limit = max_tokens is not None and response.usage.output_tokens >= max_tokens
    # Some compatible servers say `tool_calls` whenever there is one, even at the token limit.
    ends_on_a_name = any(isinstance(last, ToolCallPart) and not last.args for last in response.parts[-1:])
    is_cut = is_at_limit and (reason == NO_REASON_GIVEN or ends_on_a_name or any(empty_calls))
    if response.finish_reason == "length" or reason in _LENGTH or is_cut:
        return "length"
    # A proxy may close a stream in good form though its own source broke off.
    is_in_doubt = reason == NO_REASON_GIVEN and not all(
        (call.provider_details or {}).get(IS_CLOSED) for call in empty_calls
    )
    if not means_complete(reason) or is_in_doubt:
        return "incomplete"
    return "tool_calls" if response.tool_calls else "end"


def _may_lack_arguments(call: ToolCallPart, prompt: Prompt) -> bool:
    """Whether the call has none, and is not plainly to a tool that takes none."""
    if parse_arguments(call.args) != {}:
        return False
    # Until some text of the arguments comes, the name may be unfinished too.
    name = call.tool_name
    meant = [tool for tool in prompt.tools if (tool.name == name if call.args else tool.name.startswith(name))]
    return len(meant) != 1 or any(map(meant[0].input_schema.get, _ARGUMENT_KEYWORDS))
