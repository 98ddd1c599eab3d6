"""Asks a model for output that follows a schema. The caller still validates what comes back."""

import json

from app.llm.schema_keywords import Schema
from app.llm.schemas import UnusableSchema, inline

# Anthropic's limits, which are the tightest.
_MAX_OPTIONAL = 24
_MAX_UNIONS = 16
_MAX_DEPTH = 8


class _NotExpressible(Exception):
    pass


def instruction(schema: Schema) -> str:
    return (
        "Give your final answer as one JSON value that satisfies this JSON Schema, "
        f"with no other text and no code fence:\n{json.dumps(schema, ensure_ascii=False)}"
    )


def constraint(provider: str, schema: Schema) -> Schema | None:
    """The schema's shape in the subset that providers enforce, or None if that would rule out what it asks for."""
    try:
        inlined = inline(provider, schema)
        if inlined.get("type") != "object" or "anyOf" in inlined:
            return None
        return _Shaper().shape(inlined, 0)
    except (UnusableSchema, _NotExpressible):
        return None


class _Shaper:
    def __init__(self) -> None:
        self._optional = 0
        self._unions = 0

    def shape(self, node: Schema, depth: int) -> Schema:
        kind = node.get("type")
        if isinstance(kind, list) and "enum" not in node:
            node, kind = {"anyOf": [node | {"type": name} for name in kind]}, None
        self._unions += "anyOf" in node
        self._optional += len(node.get("properties", {})) - len(node.get("required", []))
        if depth > _MAX_DEPTH or self._unions > _MAX_UNIONS or self._optional > _MAX_OPTIONAL:
            raise _NotExpressible
        shaped: Schema = {key: node[key] for key in ("type", "description", "enum") if key in node}
        match kind:
            case None if "anyOf" in node:
                return shaped | {"anyOf": [self.shape(option, depth + 1) for option in node["anyOf"]]}
            case None if "enum" in node and all(isinstance(value, str) for value in node["enum"]):
                return shaped | {"type": "string"}
            case "object" if node.get("properties") and node.get("additionalProperties", False) is False:
                properties = {name: self.shape(value, depth + 1) for name, value in node["properties"].items()}
                required = node.get("required", [])
                return shaped | {"properties": properties, "required": required, "additionalProperties": False}
            case "array":
                return shaped | {"items": self.shape(node.get("items", {}), depth + 1)}
            case "string" | "number" | "integer" | "boolean" | "null":
                return shaped
        raise _NotExpressible
