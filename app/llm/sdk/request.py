"""Converts a prompt's instructions, settings and images to what pydantic-ai and the provider accept."""

from collections.abc import Collection, Sequence
from typing import Any, cast

from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from app.agent.prompt import Prompt
from app.agent.results import clean_text, fit_image
from app.agent.transcript import AssistantEntry, Image, Text, TranscriptEntry, UserEntry
from app.llm.json_schema import output_constraint, output_instruction
from app.llm.providers import ModelTarget
from app.llm.sdk.adjustments import Adjustment, adjust_chat_settings

_PROVIDER_SETTINGS: dict[str, dict[str, Any]] = {
    # Breakpoints on blocks, which gateways pass on too.
    "anthropic": {
        "anthropic_cache_tool_definitions": True,
        "anthropic_cache_instructions": True,
        "anthropic_cache_messages": True,
    },
    # The transcript is ours to keep. Reasoning comes back encrypted instead.
    "openai": {"openai_store": False},
    "bedrock": {
        "bedrock_cache_tool_definitions": True,
        "bedrock_cache_instructions": True,
        "bedrock_cache_messages": True,
    },
}

# Summaries show that a model is at work. OpenAI refuses to give them to an organization that it has not verified.
_GIVE_SUMMARIES = ("anthropic", "bedrock", "google")

# Under Anthropic's 100 images and Gemini's 20 MB for a request.
MAX_IMAGES = 90
MAX_BASE64_CHARS = 16_000_000


def to_settings(
    target: ModelTarget, model: Model, prompt: Prompt, adjustments: Collection[Adjustment]
) -> ModelSettings:
    settings = prompt.settings.model_dump(exclude_none=True, include={"max_tokens", "thinking"})
    controls_thinking = is_thinking(model, prompt) and Adjustment.NO_THINKING_CONTROLS not in adjustments
    if settings.get("thinking") == "off":
        settings["thinking"] = False
    elif target.format in _GIVE_SUMMARIES and controls_thinking:
        settings["thinking_summary"] = True
    # Otherwise pydantic-ai tells some models that a tag in a user turn has system authority. We send no such tag.
    settings["framing_announcement"] = "never"
    settings |= _sampling(target, model, prompt) | _PROVIDER_SETTINGS.get(target.format, {})
    if controls_thinking and target.format == "anthropic" and model.profile.get("anthropic_binds_thinking_blocks"):
        settings |= _drop_stale_thinking(prompt)
    if adjustments and target.format == "openai-chat":
        settings = adjust_chat_settings(settings, adjustments)
    return cast(ModelSettings, settings)


def _drop_stale_thinking(prompt: Prompt) -> dict[str, Any]:
    """Claude binds thinking to all that came before it, which tool search, memory and compaction change.

    These settings have it drop a block that no longer fits, where it would refuse the request.
    """
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    display = {} if prompt.settings.thinking == "off" else {"display": "summarized"}
    # pydantic-ai still derives the effort from `thinking`, which it would not beside `anthropic_thinking`.
    return {"extra_body": {"thinking": thinking | display}, "anthropic_betas": ["thinking-binding-controls-2026-08-01"]}


def refuses_earlier_thinking(model: Model, prompt: Prompt) -> bool:
    """With thinking off, Claude cannot be asked to drop the blocks that no longer fit."""
    return bool(model.profile.get("anthropic_binds_thinking_blocks")) and not is_thinking(model, prompt)


def is_thinking(model: Model, prompt: Prompt) -> bool:
    """Whether the model thinks under these settings, as far as its profile tells."""
    profile, level = model.profile, prompt.settings.thinking
    asked = profile.get("thinking_enabled_by_default") if level is None else level != "off"
    return bool(asked or profile.get("thinking_always_enabled"))


def ignores_thinking(model: Model, prompt: Prompt) -> bool:
    """pydantic-ai drops the setting, in silence, for a model that it does not know to think."""
    can_think = model.profile.get("supports_thinking") or model.profile.get("thinking_always_enabled")
    return prompt.settings.thinking not in (None, "off") and not can_think


def _sampling(target: ModelTarget, model: Model, prompt: Prompt) -> dict[str, Any]:
    """Temperature and top_p, as far as the model takes them."""
    sampling = prompt.settings.model_dump(exclude_none=True, include={"temperature", "top_p"})
    profile, thinks = model.profile, is_thinking(model, prompt)
    if sampling and (target.format == "anthropic" or profile.get("bedrock_thinking_variant") == "anthropic"):
        if thinks or profile.get("anthropic_disallows_sampling_settings"):
            return {}
        # Claude takes only one of the two, on a scale that ends at 1, and only in the older version of its API.
        name = "temperature" if "temperature" in sampling else "top_p"
        return {name: min(sampling[name], 1), "extra_headers": {"anthropic-version": "2023-06-01"}}
    return {} if thinks and profile.get("openai_supports_reasoning") else sampling


def to_parameters(
    target: ModelTarget, model: Model, prompt: Prompt, tools: list[ToolDefinition]
) -> ModelRequestParameters:
    instructions = [prompt.instructions]
    shape = None
    if prompt.output_schema is not None:
        # A provider enforces only the shape, so the model is always shown the whole schema too.
        instructions.append(output_instruction(prompt.output_schema))
        if _can_constrain(target, model, prompt):
            shape = output_constraint(target.format, prompt.output_schema)
    text = clean_text("\n\n".join(part for part in instructions if part.strip()))
    return ModelRequestParameters(
        instruction_parts=[InstructionPart(content=text)] if text else None,
        function_tools=tools,
        output_mode="native" if shape else "text",
        output_object=OutputObjectDefinition(shape, name="output") if shape else None,
    )


def _can_constrain(target: ModelTarget, model: Model, prompt: Prompt) -> bool:
    if not model.profile.get("supports_json_schema_output"):
        return False
    if prompt.tools and target.format == "google":
        return bool(model.profile.get("google_supports_tool_combination"))
    # On most compatible servers the constraint covers the whole reply, and so rules out tool calls.
    return not (prompt.tools and target.format == "openai-chat")


def has_images(entries: Sequence[TranscriptEntry]) -> bool:
    return any(isinstance(part, Image) for entry in entries for part in entry.content)


def fit_images(entries: Sequence[TranscriptEntry], *, supported: bool) -> list[TranscriptEntry]:
    """Keeps the newest images that fit, and leaves a note in place of each other one."""
    count = size = 0

    def fit(image: Image, *, verify: bool) -> Image | Text:
        nonlocal count, size
        if not supported:
            return Text(text="[An image was left out: this model does not read images.]")
        count += 1
        if count <= MAX_IMAGES and size <= MAX_BASE64_CHARS:
            fitted = fit_image(image.data, verify=verify)
            size += len(fitted.data) if isinstance(fitted, Image) else 0
            if size <= MAX_BASE64_CHARS:
                return fitted
        return Text(text="[An earlier image was left out to keep the request within the provider's limits.]")

    result = []
    for entry in reversed(entries):
        if not isinstance(entry, AssistantEntry):
            # A tool's images were verified when its result was rendered.
            verify = isinstance(entry, UserEntry)
            parts = [fit(part, verify=verify) if isinstance(part, Image) else part for part in reversed(entry.content)]
            entry = entry.model_copy(update={"content": parts[::-1]})
        result.append(entry)
    return result[::-1]
