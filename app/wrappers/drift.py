"""Finds how a server's tools have changed since a module was generated from them.

A generated module ends with comments that hold digests of its tools, so it can be checked without being run.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from app.wrappers.definitions import SchemaReader, ToolDefinition, object_or_empty
from app.wrappers.errors import UnusableFile

_FORMAT_VERSION = 1
_COMMENT_PREFIX = "# deputize: "
_MAX_DEPTH = 100
_DOC_KEYWORDS = ("description", "title", "examples", "example", "$comment", "$schema")
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_VALUE_KEYWORDS = ("const", "default", "enum", "required", "type", "dependentRequired")
_UNORDERED_KEYWORDS = ("enum", "required", "type", "anyOf", "oneOf", "allOf")


class ToolFingerprint(BaseModel):
    """Digests of the parts of one tool's definition. A stored format."""

    name: str
    text: str
    """The digest of the description and both schemas, including the descriptions in them."""
    input: str
    output: str
    hints: str
    arguments: dict[str, str]
    required: list[str]

    @classmethod
    def of(cls, tool: ToolDefinition) -> "ToolFingerprint":
        keys = SchemaReader(tool.input_schema).object_keys(tool.input_schema)
        schemas = [_normalize(each, with_docs=True) for each in (tool.input_schema, tool.output_schema)]
        return cls(
            name=tool.name,
            text=_digest([tool.description, *schemas]),
            input=_digest(_normalize(tool.input_schema)),
            output=_digest(_normalize(tool.output_schema)),
            hints=_digest({key: value for key, value in tool.annotations.items() if key.endswith("Hint")}),
            arguments={key: _digest(_normalize(node))[:6] for key, node in sorted(keys.properties.items())},
            required=sorted(keys.required),
        )


class _FingerprintHeader(BaseModel):
    format: int
    server: str
    tools: int


def write_fingerprints(server: str, tools: Sequence[ToolDefinition]) -> str:
    """The comments that end a generated module."""
    entries = [
        _FingerprintHeader(format=_FORMAT_VERSION, server=server, tools=len(tools)),
        *map(ToolFingerprint.of, tools),
    ]
    # A second `#` could start a directive to a linter or a type checker.
    lines = (_COMMENT_PREFIX + _json(entry.model_dump(), sort_keys=False).replace("#", "\\u0023") for entry in entries)
    return "\n".join(["# What `deputize check` compares with the live server.", *lines])


def is_generated(source: str) -> bool:
    return f"\n{_COMMENT_PREFIX}" in source


def read_fingerprints(source: str) -> dict[str, ToolFingerprint]:
    """The fingerprints in a generated module, keyed by tool name."""
    lines = [line.removeprefix(_COMMENT_PREFIX) for line in source.split("\n") if line.startswith(_COMMENT_PREFIX)]
    if not lines:
        raise UnusableFile("It was not written by `deputize codegen`, or the comments at its end were removed.")
    damaged = UnusableFile("The comments at its end are damaged. Generate it again.")
    try:
        header = _FingerprintHeader.model_validate_json(lines[0])
        if header.format > _FORMAT_VERSION:
            raise UnusableFile("A later version of Deputize wrote it. Upgrade, or generate it again.")
        found = {each.name: each for each in map(ToolFingerprint.model_validate_json, lines[1:])}
    except ValidationError:
        raise damaged from None
    if len(found) != header.tools:
        raise damaged
    return found


def _normalize(node: Any, depth: int = 0, *, with_docs: bool = False) -> Any:
    """The schema with its unordered lists sorted, and without documentation keywords unless `with_docs` is set."""
    if depth > _MAX_DEPTH:
        return None
    if isinstance(node, list):
        return [_normalize(each, depth + 1, with_docs=with_docs) for each in node]
    if not isinstance(node, dict):
        return node
    normalized = {}
    for key, value in node.items():
        if key in _SCHEMA_MAP_KEYWORDS:
            value = {k: _normalize(v, depth + 2, with_docs=with_docs) for k, v in object_or_empty(value).items()}
        elif key not in _VALUE_KEYWORDS:
            value = _normalize(value, depth + 1, with_docs=with_docs)
        if key in _UNORDERED_KEYWORDS and isinstance(value, list):
            value = sorted(value, key=_json)
        if (with_docs or key not in _DOC_KEYWORDS) and (key, value) != ("required", []):
            normalized[key] = value
    return normalized


def _digest(value: Any) -> str:
    return hashlib.sha256(_json(value).encode()).hexdigest()[:16]


def _json(value: Any, *, sort_keys: bool = True) -> str:
    return json.dumps(value, sort_keys=sort_keys, separators=(",", ":"))


@dataclass(frozen=True)
class Drift:
    added: list[str]
    removed: list[str]
    changed: dict[str, list[str]]
    """Descriptions of the changes, keyed by tool name."""
    reworded: list[str]
    """Tools of which only the descriptions changed. They do not affect `is_clean`."""

    @property
    def is_clean(self) -> bool:
        return not (self.added or self.removed or self.changed)


def compare(generated: Mapping[str, ToolFingerprint], tools: Sequence[ToolDefinition]) -> Drift:
    live = {tool.name: ToolFingerprint.of(tool) for tool in tools}
    common = sorted(live.keys() & generated.keys())
    changed = {name: changes for name in common if (changes := _changes(generated[name], live[name]))}
    return Drift(
        added=sorted(live.keys() - generated.keys()),
        removed=sorted(generated.keys() - live.keys()),
        changed=changed,
        reworded=[name for name in common if name not in changed and generated[name].text != live[name].text],
    )


def _changes(old: ToolFingerprint, new: ToolFingerprint) -> list[str]:
    changes = []
    if old.input != new.input:
        changes = _argument_changes(old, new) or ["the input schema changed"]
    if old.output != new.output:
        changes.append("the output schema changed")
    if old.hints != new.hints:
        changes.append("its hints, such as readOnlyHint, changed")
    return changes


def _argument_changes(old: ToolFingerprint, new: ToolFingerprint) -> list[str]:
    changes = []
    for key in sorted(old.arguments.keys() | new.arguments.keys()):
        requiredness = "required" if key in new.required else "optional"
        if key not in new.arguments:
            changes.append(f"`{key}` was removed")
        elif key not in old.arguments:
            changes.append(f"`{key}` is new and {requiredness}")
        else:
            if (key in old.required) != (key in new.required):
                changes.append(f"`{key}` is now {requiredness}")
            if old.arguments[key] != new.arguments[key]:
                changes.append(f"`{key}` has another schema")
    return changes
