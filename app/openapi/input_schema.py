"""Writes a tool's input schema: self-contained, and within a size.

It is written breadth first, so what does not fit is the deepest detail, of which only the type is kept. A schema is
written in place where it is first used, and moves to `$defs` if it is used again.
"""

import re
from collections import deque
from dataclasses import dataclass
from typing import Any

from app.core import jsontext
from app.core.jsontext import Json
from app.openapi.schemas import Schema, Schemas
from app.openapi.values import as_text

_MAX_DEPTH = 16
_MAX_REPEATED_BYTES = 400
_BYTES_PER_SUBSCHEMA = 32
"""Set apart for each subschema when its parent is written: enough for its type alone."""


@dataclass(frozen=True)
class Argument:
    name: str
    source: Any
    """Its schema, as the document has it."""
    required: bool
    description: str = ""


def write_input_schema(schemas: Schemas, arguments: list[Argument], max_bytes: int) -> Json:
    """`max_bytes` is approximate. If not all fits, the structure is worth more than the nested descriptions."""
    max_chars = max_bytes // (2 * len(arguments) or 1)
    descriptions = {each.name: as_text(each.description, max(max_chars, 1)) for each in arguments if each.description}
    for described_depth in (_MAX_DEPTH, 1):
        writer = _Writer(schemas, max_bytes - len(jsontext.encode(descriptions)), described_depth)
        properties = {each.name: writer.add(each.source, each.name, 0) for each in arguments}
        definitions = writer.finish()
        if not writer.is_full:
            break
    for name, description in descriptions.items():
        properties[name]["description"] = description
    required = [each.name for each in arguments if each.required]
    return {
        "type": "object",
        "properties": properties,
        **({"required": required} if required else {}),
        "additionalProperties": False,
        **({"$defs": definitions} if definitions else {}),
    }


class _Writer:
    def __init__(self, schemas: Schemas, max_bytes: int, described_depth: int) -> None:
        self._schemas, self._bytes_left, self._described_depth = schemas, max_bytes, described_depth
        self.is_full = False
        self._pending: deque[tuple[Any, Json, str, int]] = deque()
        self._written: dict[Schema, Json] = {}
        self._references: dict[Schema, str] = {}
        self._definitions: Json = {}

    def add(self, source: Any, name: str, depth: int) -> Json:
        """Returns an empty object, which `finish` fills."""
        target: Json = {}
        self._pending.append((source, target, name, depth))
        return target

    def finish(self) -> Json:
        """Returns the `$defs`."""
        while self._pending:
            source, target, name, depth = self._pending.popleft()
            schema = self._schemas.read(source)
            if schema in self._written:
                target["$ref"] = self._reference(schema, source, name)
            elif depth > _MAX_DEPTH or not self._write(schema, target, name, depth):
                target |= {"type": schema.keywords["type"]} if schema.types else {}
        return self._definitions

    def _write(self, schema: Schema, target: Json, name: str, depth: int) -> bool:
        """False if there is no room."""
        keywords = schema.keywords
        if depth > self._described_depth:
            keywords = {key: value for key, value in keywords.items() if key not in ("description", "examples")}
        if (size := len(jsontext.encode(keywords)) + _size_of_subschemas(schema)) > self._bytes_left:
            self.is_full = True
            return False
        self._bytes_left -= size
        target |= keywords
        depth += 1
        if not schema.is_leaf or size > _MAX_REPEATED_BYTES:
            self._written[schema] = target
        if schema.properties:
            target["properties"] = {key: self.add(each, key, depth) for key, each in schema.properties.items()}
        if schema.prefix_items:
            target["prefixItems"] = [self.add(each, name, depth) for each in schema.prefix_items]
        if schema.items is not None or "array" in schema.types:  # Some providers refuse an array without `items`.
            target["items"] = self.add(schema.items, name, depth)
        if (additional := schema.additional_properties) is not None:
            target["additionalProperties"] = additional and self.add(additional, name, depth)
        choices = [
            {keyword: [self.add(each, name, depth) for each in branches]} for keyword, branches in schema.choices
        ]
        if choices:
            target |= choices[0] if len(choices) == 1 else {"allOf": choices}
        return True

    def _reference(self, schema: Schema, source: Any, name: str) -> str:
        if schema not in self._references:
            base = re.sub(r"[^A-Za-z0-9_.-]", "_", str(source.get("$ref", name)).rpartition("/")[2])[:60] or "schema"
            key = base if base not in self._definitions else f"{base}_{len(self._definitions)}"
            while key in self._definitions:
                key += "_"
            first_use = self._written[schema]
            self._definitions[key] = dict(first_use)
            first_use.clear()
            first_use["$ref"] = self._references[schema] = f"#/$defs/{key}"
            self._bytes_left -= 2 * len(key) + _BYTES_PER_SUBSCHEMA
        self._bytes_left -= len(self._references[schema])
        return self._references[schema]


def _size_of_subschemas(schema: Schema) -> int:
    subschemas = len(schema.properties) + len(schema.prefix_items) + sum(len(each) for _, each in schema.choices)
    return sum(map(len, schema.properties)) + _BYTES_PER_SUBSCHEMA * (subschemas + (not schema.is_leaf))
