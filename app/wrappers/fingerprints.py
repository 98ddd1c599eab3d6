"""Digests of the definitions that a module was made from, kept in comments at its end so that nothing need be run."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from app.wrappers.definitions import ToolDefinition, object_or_empty
from app.wrappers.schemas import Schema
from app.wrappers.shapes import Unusable

_FORMAT = 1
_MARK = "# deputize: "
_DEEPEST = 100
_PROSE = ("description", "title", "examples", "example", "$comment", "$schema")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_VALUES = ("const", "default", "enum", "required", "type", "dependentRequired")
_UNORDERED = ("enum", "required", "type", "anyOf", "oneOf", "allOf")


class Fingerprint(BaseModel):
    name: str
    text: str
    """Of everything, wording included."""
    input: str
    output: str
    hints: str
    arguments: dict[str, str]
    required: list[str]

    @classmethod
    def of(cls, tool: ToolDefinition) -> "Fingerprint":
        outline = Schema(tool.input_schema).outline(tool.input_schema)
        schemas = [_normal(each, with_prose=True) for each in (tool.input_schema, tool.output_schema)]
        return cls(
            name=tool.name,
            text=_digest([tool.description, *schemas]),
            input=_digest(_normal(tool.input_schema)),
            output=_digest(_normal(tool.output_schema)),
            hints=_digest({key: value for key, value in tool.annotations.items() if key.endswith("Hint")}),
            arguments={key: _digest(_normal(node))[:6] for key, node in sorted(outline.properties.items())},
            required=sorted(outline.required),
        )


class _Heading(BaseModel):
    format: int
    server: str
    tools: int


def write(server: str, tools: Sequence[ToolDefinition]) -> str:
    entries = [_Heading(format=_FORMAT, server=server, tools=len(tools)), *map(Fingerprint.of, tools)]
    # A second `#` could start a directive to a linter or a type checker.
    lines = (_MARK + _json(entry.model_dump(), sort_keys=False).replace("#", "\\u0023") for entry in entries)
    return "\n".join(["# What `deputize check` compares with the live server.", *lines])


def is_generated(source: str) -> bool:
    return f"\n{_MARK}" in source


def read(source: str) -> dict[str, Fingerprint]:
    lines = [line.removeprefix(_MARK) for line in source.split("\n") if line.startswith(_MARK)]
    if not lines:
        raise Unusable("It was not written by `deputize codegen`, or the comments at its end were removed.")
    damaged = Unusable("The comments at its end are damaged. Generate it again.")
    try:
        heading = _Heading.model_validate_json(lines[0])
        if heading.format > _FORMAT:
            raise Unusable("A later version of Deputize wrote it. Upgrade, or generate it again.")
        found = {each.name: each for each in map(Fingerprint.model_validate_json, lines[1:])}
    except ValidationError:
        raise damaged from None
    if len(found) != heading.tools:
        raise damaged
    return found


def _normal(node: Any, depth: int = 0, *, with_prose: bool = False) -> Any:
    """A schema without its wording, and with no order where order means nothing."""
    if depth > _DEEPEST:
        return None
    if isinstance(node, list):
        return [_normal(each, depth + 1, with_prose=with_prose) for each in node]
    if not isinstance(node, dict):
        return node
    normal = {}
    for key, value in node.items():
        if key in _BY_NAME:
            value = {k: _normal(v, depth + 2, with_prose=with_prose) for k, v in object_or_empty(value).items()}
        elif key not in _VALUES:
            value = _normal(value, depth + 1, with_prose=with_prose)
        if key in _UNORDERED and isinstance(value, list):
            value = sorted(value, key=_json)
        if (with_prose or key not in _PROSE) and (key, value) != ("required", []):
            normal[key] = value
    return normal


def _digest(value: Any) -> str:
    return hashlib.sha256(_json(value).encode()).hexdigest()[:16]


def _json(value: Any, *, sort_keys: bool = True) -> str:
    return json.dumps(value, sort_keys=sort_keys, separators=(",", ":"))
