"""A prompt's instructions, tools and settings, as pydantic-ai takes them."""

from typing import Any, cast

from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from app.agent.prompt import Prompt
from app.agent.results import clean_text
from app.llm import output
from app.llm.providers import Target

_PROVIDER_SETTINGS: dict[str, dict[str, Any]] = {
    # Breakpoints on blocks, which gateways pass on too.
    "anthropic": {
        "anthropic_cache_tool_definitions": True,
        "anthropic_cache_instructions": True,
        "anthropic_cache_messages": True,
    },
    # The transcript is ours to keep. Reasoning comes back encrypted instead.
    "openai": {"openai_store": False},
}


def to_settings(target: Target, model: Model, prompt: Prompt) -> ModelSettings:
    settings = prompt.settings.model_dump(exclude_none=True, include={"max_tokens", "thinking"})
    if settings.get("thinking") == "off":
        settings["thinking"] = False
    # Otherwise pydantic-ai tells some models that a tag in a user turn has system authority. We send no such tag.
    settings["framing_announcement"] = "never"
    settings |= _sampling(target, model, prompt) | _PROVIDER_SETTINGS.get(target.provider.name, {})
    return cast(ModelSettings, settings)


def _sampling(target: Target, model: Model, prompt: Prompt) -> dict[str, Any]:
    """Temperature and top_p, as far as the model takes them."""
    sampling = prompt.settings.model_dump(exclude_none=True, include={"temperature", "top_p"})
    profile, level = model.profile, prompt.settings.thinking
    asked = profile.get("thinking_enabled_by_default") if level is None else level != "off"
    thinks = asked or profile.get("thinking_always_enabled")
    if sampling and target.provider.name == "anthropic":
        if thinks or profile.get("anthropic_disallows_sampling_settings"):
            return {}
        # Claude takes only one of the two, on a scale that ends at 1, and only in the older version of its API.
        name = "temperature" if "temperature" in sampling else "top_p"
        return {name: min(sampling[name], 1), "extra_headers": {"anthropic-version": "2023-06-01"}}
    return {} if thinks and profile.get("openai_supports_reasoning") else sampling


def to_parameters(target: Target, model: Model, prompt: Prompt) -> ModelRequestParameters:
    instructions = [prompt.instructions]
    shape = None
    if prompt.output_schema is not None:
        # A provider enforces only the shape, so the model is always shown the whole schema too.
        instructions.append(output.instruction(prompt.output_schema))
        if _can_constrain(target, model, prompt):
            shape = output.constraint(target.provider.name, prompt.output_schema)
    text = clean_text("\n\n".join(part for part in instructions if part.strip()))
    return ModelRequestParameters(
        instruction_parts=[InstructionPart(content=text)] if text else None,
        function_tools=[
            ToolDefinition(
                name=tool.name,
                description=clean_text(tool.description),
                parameters_json_schema=tool.input_schema,
                strict=False,
            )
            for tool in prompt.tools
        ],
        output_mode="native" if shape else "text",
        output_object=OutputObjectDefinition(shape, name="output") if shape else None,
    )


def _can_constrain(target: Target, model: Model, prompt: Prompt) -> bool:
    if not model.profile.get("supports_json_schema_output"):
        return False
    if prompt.tools and target.provider.name == "google":
        return bool(model.profile.get("google_supports_tool_combination"))
    # On most compatible servers the constraint covers the whole reply, and so rules out tool calls.
    return not (prompt.tools and target.provider.name == "openai-chat")
