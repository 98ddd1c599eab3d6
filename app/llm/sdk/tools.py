"""Tools as they are sent: with property names that every provider accepts, and rewritten once for a model's family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from cachetools import LRUCache
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from app.agent.prompt import ToolSpec
from app.agent.results import clean_text
from app.core import jsontext
from app.llm.json_schema import Schema
from app.llm.property_aliases import alias_properties

_CACHE_BYTES = 16 * 1024 * 1024

PropertyAliases = Mapping[str, Mapping[str, str]]
"""By tool, the alias of each property that needs one. Transcripts hold the true names."""


@dataclass(frozen=True)
class _Prepared:
    original: Schema
    """Held so that no other schema can take its `id`."""
    schema: Schema
    aliases: dict[str, str]
    size: int


_prepared: LRUCache[tuple[int, object], _Prepared] = LRUCache(_CACHE_BYTES, lambda each: each.size)
"""By the `id` of a fitted schema, which is the same object in every request that offers the tool."""


class TakesPreparedTools:
    """For a pydantic-ai model, which would otherwise copy and rewrite every tool's schema on each request."""

    def customize_request_parameters(self, model_request_parameters: ModelRequestParameters) -> ModelRequestParameters:
        rest = cast(Model, super()).customize_request_parameters(replace(model_request_parameters, function_tools=[]))
        return replace(rest, function_tools=model_request_parameters.function_tools)


def prepare_tools(model: Model, tools: Sequence[ToolSpec]) -> tuple[list[ToolDefinition], PropertyAliases]:
    transformer = model.profile.get("json_schema_transformer")
    definitions, aliases = [], {}
    for tool in tools:
        key = id(tool.input_schema), transformer
        if (prepared := _prepared.get(key)) is None:
            names: dict[str, str] = {}
            schema = alias_properties(tool.input_schema, names)
            schema = transformer(schema, strict=False).walk() if transformer else schema
            size = min(1024 + len(jsontext.encode(schema)), _CACHE_BYTES)
            prepared = _prepared[key] = _Prepared(tool.input_schema, schema, names, size)
        if prepared.aliases:
            aliases[tool.name] = prepared.aliases
        definitions.append(
            ToolDefinition(
                name=tool.name,
                description=clean_text(tool.description),
                parameters_json_schema=prepared.schema,
                strict=False,
            )
        )
    return definitions, aliases
