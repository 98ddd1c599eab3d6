"""The keywords of one schema node that are safe to send, and ways to combine nodes."""

import json
import math
import re
from typing import Any

Schema = dict[str, Any]

_TYPES = {name: name for name in ("string", "number", "integer", "boolean", "object", "array", "null")} | {
    "str": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
    "dict": "object",
    "list": "array",
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
# Providers check patterns with different engines. These have no groups with flags, lookarounds or rare escapes.
_PORTABLE_PATTERN = re.compile(r"(?:\\[dDwWsS.\\/+*?()\[\]{}|^$-]|\(\?:|\((?!\?)|[^\\(])*")


def plain_keywords(node: Schema, provider: str) -> Schema:
    """The well-formed keywords of `node` that hold no other schema, in their current spelling."""
    schema: Schema = {}
    declared = node.get("type")
    names = [str(name).lower() for name in (declared if isinstance(declared, list) else [declared])]
    if types := [_TYPES[name] for name in names if name in _TYPES]:
        types = list(dict.fromkeys([*types, "null"] if node.get("nullable") is True else types))
        schema["type"] = types[0] if len(types) == 1 else types
    schema |= {key: node[key] for key in ("title", "description", "format") if isinstance(node.get(key), str)}
    values = [node["const"]] if "const" in node else node.get("enum")
    if isinstance(values, list) and values and _is_json(values):
        schema["enum"] = values
    if "default" in node and _is_json(node["default"]):
        schema["default"] = node["default"]
    schema |= {key: node[key] for key in _BOUNDS if _is_number(node.get(key))}
    schema |= {key: int(node[key]) for key in _COUNTS if _is_number(node.get(key)) and node[key] >= 0}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if node.get(exclusive) is True and bound in schema:  # Draft 4's spelling.
            schema[exclusive] = schema.pop(bound)
    if _is_number(node.get("multipleOf")) and node["multipleOf"] > 0:
        schema["multipleOf"] = node["multipleOf"]
    if node.get("uniqueItems") is True:
        schema["uniqueItems"] = True
    if isinstance(pattern := node.get("pattern"), str):
        # Compatible servers compile patterns into grammars, and fail on most.
        if provider == "openai-chat" or not _is_portable(pattern):
            return with_note(schema, f"Must match the pattern {pattern}")
        schema["pattern"] = pattern
    return schema


def with_note(schema: Schema, note: str) -> Schema:
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}


def either(options: list[Schema]) -> Schema:
    distinct = list({json.dumps(option, sort_keys=True): option for option in options}.values())
    if not distinct or {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def merge(base: Schema, over: Schema) -> Schema:
    """One schema for a value that must satisfy both. Where they disagree, `over` wins."""
    merged = base | over
    if "properties" in base and "properties" in over:
        merged["properties"] = base["properties"] | {
            name: merge(base["properties"].get(name, {}), value) for name, value in over["properties"].items()
        }
    if "required" in base and "required" in over:
        merged["required"] = list(dict.fromkeys(base["required"] + over["required"]))
    if base.get("items") and not merged["items"]:
        merged["items"] = base["items"]
    return merged


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and -math.inf < value < math.inf


def _is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _is_portable(pattern: str) -> bool:
    if not _PORTABLE_PATTERN.fullmatch(pattern) or re.search(r"\[\[|--|&&|~~|\|\|", pattern):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True
