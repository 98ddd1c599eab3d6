"""Rewrites JSON Schemas into the subsets that providers accept, for tool inputs and for structured output.

A rewritten schema only guides the model, and may allow more than the original. Callers validate against the original.
"""

import json
import math
import re
from itertools import islice
from typing import Any
from urllib.parse import unquote

from app.agent.results import clean_text
from app.core.schema_checks import resolve

_MAX_NODES = 5_000
_MAX_DEPTH = 24
_MAX_CHARS = 2_000_000
# Inlining can grow a schema exponentially. Each try follows fewer references in a row.
_REFERENCE_DEPTHS = (12, 6, 3, 2, 1, 0)
# A provider that the operator named is not listed, since any model may be behind it.
_TAKE_PATTERNS = ("anthropic", "openai", "google", "azure", "bedrock", "vertex")
_ROOT_KEYWORDS = ("description", "properties", "required", "additionalProperties")

Schema = dict[str, Any]

TYPE_NAMES = {name: name for name in ("string", "number", "integer", "boolean", "object", "array", "null")} | {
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

# Anthropic's limits, which are the tightest.
_MAX_OPTIONAL = 24
_MAX_UNIONS = 16
_MAX_OUTPUT_DEPTH = 8
_MAX_OUTPUT_VALUES = 10_000
_CHARS_PER_VALUE = 64


class UnusableSchema(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class _SchemaTooLarge(Exception):
    pass


def fit_schema(model: str, schema: object) -> Schema:
    """An object schema without references that the model's provider accepts. The input is not changed."""
    provider = model.partition(":")[0]
    return _as_object(_inline(provider, {} if schema is None else schema))


def flatten(schema: Schema) -> Schema:
    """One plain object without references, under the original's property names."""
    return _as_object(_inline("openai", schema))


def expands_within(schema: Any, limit: int) -> bool:
    """Whether it has at most `limit` values with its references expanded, which bounds the work of rewriting it."""
    pending: list[tuple[object, object]] = [("", schema)]
    while pending and len(pending) <= limit:
        key, node = pending.pop()
        limit -= 1 + len(str(key)) // _CHARS_PER_VALUE
        if isinstance(node, dict | list):
            pending += islice(node.items() if isinstance(node, dict) else enumerate(node), limit + 2)
        elif isinstance(node, str) and key == "$ref":
            if (target := resolve(schema, node)) is None:
                return False
            pending.append(("", target))
        elif isinstance(node, str):
            limit -= len(node) if key == "pattern" else len(node) // _CHARS_PER_VALUE
    return not pending and limit >= 0


def _inline(provider: str, schema: object) -> Schema:
    """Any schema, with its references inlined and only well-formed, widely known keywords left."""
    if not isinstance(schema, dict) and schema is not True:
        raise UnusableSchema("Its schema is not a JSON object.")
    for references in _REFERENCE_DEPTHS:
        try:
            inlined = _Inliner(provider, schema, references).visit(schema, ("#",), 0)
            if len(text := json.dumps(inlined, ensure_ascii=False)) <= _MAX_CHARS:
                return dict(json.loads(clean_text(text)))
        except _SchemaTooLarge:
            continue
        except RecursionError:
            raise UnusableSchema("Its schema is nested too deeply.") from None
    raise UnusableSchema(f"Its schema has more than {_MAX_NODES:,} parts or {_MAX_CHARS:,} characters.")


class _Inliner:
    def __init__(self, provider: str, root: object, max_references: int) -> None:
        self._provider = provider
        self._root = root
        self._max_references = max_references
        self._nodes = 0

    def visit(self, node: object, trail: tuple[str, ...], depth: int) -> Schema:
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            raise _SchemaTooLarge
        if isinstance(node, str):
            node = {"type": node}
        if not isinstance(node, dict):
            return {}
        schema = _plain_keywords(node, self._provider)
        if depth >= _MAX_DEPTH:
            return _completed(schema)
        schema |= self._object_keywords(node, trail, depth + 1) | self._array_keywords(node, trail, depth + 1)
        for keyword in ("anyOf", "oneOf"):
            if options := [
                self.visit(item, trail, depth + 1) for item in _list(node.get(keyword)) if item is not False
            ]:
                schema.setdefault("anyOf", options)
        if isinstance(reference := node.get("$ref"), str):
            schema = _merge(self._follow(reference, trail, depth), schema)
        for part in _list(node.get("allOf")):
            schema = _merge(self.visit(part, trail, depth + 1), schema)
        return _completed(schema)

    def _object_keywords(self, node: Schema, trail: tuple[str, ...], depth: int) -> Schema:
        schema: Schema = {}
        required = [name for name in _list(node.get("required")) if isinstance(name, str)]
        if isinstance(properties := node.get("properties"), dict):
            allowed = {name: value for name, value in properties.items() if value is not False}
            schema["properties"] = {name: self.visit(value, trail, depth) for name, value in allowed.items()}
            # Draft 3 marked a required property on the property itself.
            required += [n for n, value in allowed.items() if isinstance(value, dict) and value.get("required") is True]
        if required:
            schema["required"] = list(dict.fromkeys(required))
        additional = node.get("additionalProperties")
        if isinstance(patterns := node.get("patternProperties"), dict) and patterns:
            schema["additionalProperties"] = _any_of([self.visit(value, trail, depth) for value in patterns.values()])
        elif isinstance(additional, dict):
            schema["additionalProperties"] = self.visit(additional, trail, depth)
        elif isinstance(additional, bool):
            schema["additionalProperties"] = additional
        return schema

    def _array_keywords(self, node: Schema, trail: tuple[str, ...], depth: int) -> Schema:
        items = node.get("items")
        options = [*_list(node.get("prefixItems")), *([items] if isinstance(items, dict | str) else _list(items))]
        return {"items": _any_of([self.visit(item, trail, depth) for item in options])} if options else {}

    def _follow(self, reference: str, trail: tuple[str, ...], depth: int) -> Schema:
        target = _resolve(self._root, reference)
        if reference in trail or len(trail) > self._max_references:
            return _plain_keywords(target, self._provider) if isinstance(target, dict) else {}
        return self.visit(target, (*trail, reference), depth)


def _resolve(root: Any, reference: str) -> object:
    document, _, fragment = reference.partition("#")
    shown = ascii(reference[:200])
    if document and document != str(root.get("$id", "")).rstrip("#"):
        if (embedded := _find(root, "$id", document)) is None:
            raise UnusableSchema(f"Its schema refers to {shown}, and remote references are never fetched.")
        root = embedded
    if fragment and not fragment.startswith("/"):
        target = _find(root, "$anchor", fragment) or _find(root, "$id", f"#{fragment}")
    else:
        target = root
        for step in unquote(fragment).split("/")[1:]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    if target is None:
        raise UnusableSchema(f"Its schema refers to {shown}, which it does not define.")
    return target


def _find(node: object, keyword: str, value: str) -> Any:
    if isinstance(node, dict) and node.get(keyword) == value:
        return node
    children = node.values() if isinstance(node, dict) else _list(node)
    return next(filter(None, (_find(child, keyword, value) for child in children)), None)


def _completed(schema: Schema) -> Schema:
    """Adds what JSON Schema leaves optional and providers insist on."""
    if "type" not in schema and ("properties" in schema or "items" in schema):
        schema["type"] = "object" if "properties" in schema else "array"
    types = _types(schema)
    if "array" in types:
        schema.setdefault("items", {})
    if "object" in types:
        schema.setdefault("properties", {})
    if "required" in schema:
        schema["properties"] = schema.get("properties", {}) | {
            name: {} for name in schema["required"] if name not in schema.get("properties", {})
        }
    return schema


def _as_object(schema: Schema) -> Schema:
    """Providers want one plain object at the root, so alternatives there fold into one that allows them all."""
    if not _may_be_object(schema):
        raise UnusableSchema("Its schema does not describe an object, and a tool's arguments are always one.")
    root = {"type": "object", "properties": {}} | {key: schema[key] for key in _ROOT_KEYWORDS if key in schema}
    options = [_as_object(option) for option in schema.get("anyOf", []) if _may_be_object(option)]
    if not options:
        return root
    variants: dict[str, list[Schema]] = {}
    for option in options:
        for name, value in option["properties"].items():
            variants.setdefault(name, []).append(value)
    folded: Schema = {"properties": {name: _any_of([v for v in values if v]) for name, values in variants.items()}}
    demands = [option.get("required", []) for option in options]
    if always := [name for name in demands[0] if all(name in demand for demand in demands)]:
        folded["required"] = always
    root = _merge(folded, root)
    sets = list(dict.fromkeys(f"({', '.join(demand)})" for demand in demands))
    if len(sets) > 1 and all(demands):
        return _with_note(root, f"Give one of these sets of arguments: {' or '.join(sets)}.")
    return root


def _may_be_object(schema: Schema) -> bool:
    if "type" in schema and "object" not in _types(schema):
        return False
    return "anyOf" not in schema or any(map(_may_be_object, schema["anyOf"]))


def _types(schema: Schema) -> list[str]:
    declared = schema.get("type", [])
    return [declared] if isinstance(declared, str) else list(declared)


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _plain_keywords(node: Schema, provider: str) -> Schema:
    """The well-formed keywords of `node` that hold no other schema, in their current spelling."""
    schema: Schema = {}
    declared = node.get("type")
    names = [str(name).lower() for name in (declared if isinstance(declared, list) else [declared])]
    if types := [TYPE_NAMES[name] for name in names if name in TYPE_NAMES]:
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
        if provider not in _TAKE_PATTERNS or not _is_portable(pattern):
            return _with_note(schema, f"Must match the pattern {pattern}")
        schema["pattern"] = pattern
    return schema


def _with_note(schema: Schema, note: str) -> Schema:
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}


def _any_of(options: list[Schema]) -> Schema:
    distinct = list({json.dumps(option, sort_keys=True): option for option in options}.values())
    if not distinct or {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _merge(base: Schema, over: Schema) -> Schema:
    """One schema for a value that must satisfy both. Where they disagree, `over` wins."""
    merged = base | over
    if "properties" in base and "properties" in over:
        merged["properties"] = base["properties"] | {
            name: _merge(base["properties"].get(name, {}), value) for name, value in over["properties"].items()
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


class _NotExpressible(Exception):
    pass


def output_instruction(schema: Schema) -> str:
    return (
        "Give your final answer as one JSON value that satisfies this JSON Schema, "
        f"with no other text and no code fence:\n{json.dumps(schema, ensure_ascii=False)}"
    )


def output_constraint(provider: str, schema: Schema) -> Schema | None:
    """The schema's shape in the subset that providers enforce, or None if that would rule out what it asks for."""
    if not expands_within(schema, _MAX_OUTPUT_VALUES):
        return None
    try:
        inlined = _inline(provider, schema)
        if inlined.get("type") != "object" or "anyOf" in inlined:
            return None
        return _ConstraintBuilder().shape(inlined, 0)
    except (UnusableSchema, _NotExpressible):
        return None


class _ConstraintBuilder:
    def __init__(self) -> None:
        self._optional = 0
        self._unions = 0

    def shape(self, node: Schema, depth: int) -> Schema:
        kind = node.get("type")
        if isinstance(kind, list) and "enum" not in node:
            node, kind = {"anyOf": [node | {"type": name} for name in kind]}, None
        self._unions += "anyOf" in node
        self._optional += len(node.get("properties", {})) - len(node.get("required", []))
        if depth > _MAX_OUTPUT_DEPTH or self._unions > _MAX_UNIONS or self._optional > _MAX_OPTIONAL:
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
