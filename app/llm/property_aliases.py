"""Gives a schema's properties names that every provider accepts, and maps a call's arguments back."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from app.llm.json_schema import Schema

PORTABLE_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule. A gateway can have Claude behind any name.


def alias_properties(schema: Schema, aliases: dict[str, str]) -> Schema:
    """A copy of a fitted schema. Each alias that it uses, at any depth, is added to `aliases`."""
    copy = dict(schema)
    if "properties" in schema:
        copy["properties"] = {}
        for name, value in schema["properties"].items():
            value = alias_properties(value, aliases)
            if not PORTABLE_PROPERTY.fullmatch(name):
                aliases[name] = _alias(name)
                value["description"] = f"{value.get('description', '')} Stands for `{name}`.".strip()
            copy["properties"][aliases.get(name, name)] = value
    if "required" in schema:
        copy["required"] = [aliases.get(name, name) for name in schema["required"]]
    if "anyOf" in schema:
        copy["anyOf"] = [alias_properties(option, aliases) for option in schema["anyOf"]]
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            copy[keyword] = alias_properties(schema[keyword], aliases)
    return copy


def rename_keys(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): rename_keys(item, names) for key, item in value.items()}
    return [rename_keys(item, names) for item in value] if isinstance(value, list) else value


def _alias(name: str) -> str:
    """The digest keeps `filter[id]` apart from `filter_id` and `filter{id}`."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:55]
    return f"{stem}_{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:8]}"
