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


def to_settings(target: Target, prompt: Prompt) -> ModelSettings:
    settings = prompt.settings.model_dump(exclude_none=True)
    if settings.get("thinking") == "off":
        settings["thinking"] = False
    if target.provider.name == "anthropic" and "temperature" in settings:
        # Claude's scale ends at 1, and it refuses a request that sets both.
        settings["temperature"] = min(settings["temperature"], 1)
        settings.pop("top_p", None)
    return cast(ModelSettings, _PROVIDER_SETTINGS.get(target.provider.name, {}) | settings)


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
