"""Tools' schemas in a form that strict clients take. One that they refuse would cost a user every tool.

The official clients check each schema's outline and compile each output schema. Editors pass input schemas on to a
model's provider, which wants valid JSON Schema 2020-12. Arguments are still checked against the server's own schema.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from mcp.shared.inbound import X_MCP_HEADER_KEY

from app.core.jsontext import Json
from app.core.schema_checks import resolve
from app.llm.json_schema import TYPE_NAMES, UnusableSchema, flatten
from app.llm.property_aliases import PORTABLE_PROPERTY, alias_properties
from app.upstream import header_params
from app.upstream.messages import object_at

ANY_OBJECT: Json = {"type": "object", "properties": {}}

_REFUSED_AT_ROOT = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
_KNOWN_DIALECTS = ("https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#")
_HOLD_ONE = {"items", "contains", "propertyNames", "not", "if", "then", "else", "contentSchema"}
_HOLD_ONE_OR_BOOLEAN = {"additionalProperties", "unevaluatedProperties", "unevaluatedItems"}
_HOLD_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_HOLD_NAMED = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_APPLY_IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
_MAX_OUTPUT_TARGETS = 200
"""Ajv compiles a chain of references by recursion, and runs out of stack."""
_DROPPED = {"$schema", "$id", "id", "$async", "$vocabulary", "$dynamicAnchor", "$recursiveAnchor", "nullable"}
"""They check nothing, and validators fail on them: Ajv keeps one schema for each `$id`, whichever tool it came from."""
_ANCHOR = re.compile(r"[A-Za-z_][A-Za-z0-9._-]*")
_MAX_PATTERN_LENGTH = 2000
_ESCAPE = r"\\(?:[.\\/+*?()\[\]{}|^$dDwWsSfnrtv]|x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4})"
_QUANTIFIER = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})\??(?!\+)"
_CLASS = rf"\[\^?+(?>(?:{_ESCAPE}|\\-|[^\\\[\]])+)\]"
# What both Python and JavaScript's Unicode mode read. The latter refuses needless escapes and lone brackets.
_PORTABLE_PATTERN = re.compile(
    rf"(?>(?:{_ESCAPE}|\\[bB]|{_CLASS}|{_QUANTIFIER}|\((?:\?[:=!]|(?!\?))|[^\\(\[\]{{}}*+?])*)"
)
_GROUP_MARK = re.compile(rf"\\.|{_CLASS}|(?P<opens>\((?:\?[=!])?)|(?P<closes>\)[*+?{{]?)")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_pattern(value: Any) -> bool:
    if not isinstance(value, str) or len(value) > _MAX_PATTERN_LENGTH:
        return False
    with suppress(re.error, OverflowError, RecursionError):
        return bool(_PORTABLE_PATTERN.fullmatch(value) and re.compile(value) and not _repeats_lookahead(value))
    return False


def _repeats_lookahead(pattern: str) -> bool:
    """Python allows that, and JavaScript does not."""
    open_groups = []
    for mark in _GROUP_MARK.finditer(pattern):
        if mark["opens"]:
            open_groups.append(mark["opens"])
        elif mark["closes"] and open_groups.pop() != "(" and mark["closes"] != ")":
            return True
    return False


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value) and len({*value}) == len(value)


_TEXTS = ("title", "description", "format", "$comment", "$ref", "contentEncoding", "contentMediaType")
_COUNTS = [f"{bound}{what}" for bound in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")]
_IS_WELL_FORMED: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(_TEXTS, lambda value: isinstance(value, str)),
    **dict.fromkeys(_COUNTS, lambda value: _is_number(value) and value >= 0 and value % 1 == 0),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), lambda value: isinstance(value, bool)),
    **dict.fromkeys(("const", "default", "type"), lambda value: True),
    **dict.fromkeys(("$dynamicRef", "$recursiveRef", "additionalItems", "dependencies"), lambda value: False),
    "multipleOf": lambda value: _is_number(value) and value > 0,
    "enum": lambda value: isinstance(value, list) and bool(value),
    "examples": lambda value: isinstance(value, list),
    "required": _is_names,
    "dependentRequired": lambda value: isinstance(value, dict) and all(map(_is_names, value.values())),
    "pattern": _is_pattern,
}


class Repaired(NamedTuple):
    input: Json
    output: Json | None
    own_names: dict[str, str]
    """The server's name for each property that was given an alias."""


def must_flatten(schema: Json) -> bool:
    """Whether its root has alternatives or a property name that model providers refuse."""
    names = object_at(schema, "properties")
    return any(keyword in schema for keyword in _REFUSED_AT_ROOT) or not all(map(PORTABLE_PROPERTY.fullmatch, names))


def repair(input_schema: Json, output_schema: Json | None, flat: bool) -> Repaired:
    """If `flat`, the input becomes one plain object, with property names that every provider takes."""
    repaired, aliases = _for_input(input_schema), dict[str, str]()
    if flat and must_flatten(repaired):
        try:
            repaired = alias_properties(flatten(repaired), aliases)
        except UnusableSchema:
            repaired = ANY_OBJECT
    own_names = {alias: name for name, alias in aliases.items()}
    return Repaired(repaired, output_schema and _for_output(output_schema), own_names)


def _for_input(schema: Json) -> Json:
    """What cannot be repaired is left out, so the result may allow more than the original."""
    repaired = _Repairer(schema, is_output=False).run() | {"type": "object"}
    dialect = {"$schema": schema["$schema"]} if schema.get("$schema") in _KNOWN_DIALECTS else {}
    return {"properties": {}} | (schema if dialect | repaired == schema else repaired)


def _for_output(schema: Json) -> Json | None:
    """Clients refuse a result that does not fit, so a schema whose meaning a repair would change is left out."""
    repairer = _Repairer(schema, is_output=True)
    repaired = repairer.run()
    return repaired if repairer.is_exact else None


class _Repairer:
    def __init__(self, root: Json, *, is_output: bool) -> None:
        self._root, self._is_output = root, is_output
        self._keeps_header_marks = not is_output and header_params.fault(root) is None
        self._repaired: dict[int, Json] = {}
        self._anchors: dict[str, Json] = {}
        self.is_exact = True

    def run(self) -> Json:
        root, own_id = self._schema(self._root), self._root.get("$id")
        referring, targets = [schema for schema in self._repaired.values() if "$ref" in schema], {}
        for schema in referring:
            if own_id and schema["$ref"].startswith(f"{own_id}#"):
                schema["$ref"] = schema["$ref"].removeprefix(str(own_id))
            target = self._anchors.get(schema["$ref"]) or resolve(root, schema["$ref"])
            if id(target) in self._repaired or (isinstance(target, dict) and not self._is_output):
                targets[id(schema)] = id(target)
        if targets and self._is_endless(targets):
            targets = {}
        for schema in referring:
            if id(schema) not in targets:
                del schema["$ref"]
        self.is_exact &= len(targets) == len(referring) and len({*targets.values()}) <= _MAX_OUTPUT_TARGETS
        return root

    def _is_endless(self, targets: dict[int, int]) -> bool:
        """Whether references go round in a circle without ever moving into the value."""
        graph = TopologicalSorter({source: [target] for source, target in targets.items()})
        for key, schema in self._repaired.items():
            for keyword in schema.keys() & _APPLY_IN_PLACE:
                graph.add(key, *map(id, schema[keyword] if keyword in _HOLD_LIST else [schema[keyword]]))
        try:
            graph.prepare()
        except CycleError:
            return True
        return False

    def _schema(self, node: Any) -> Json:
        if isinstance(node, bool):
            node = {} if node else {"not": {}}
        elif not isinstance(node, dict):
            self.is_exact = False
            node = {"type": node} if isinstance(node, str) else {}
        schema: Json = {}
        self._repaired[id(schema)] = schema
        for keyword, value in self._respelt(node).items():
            self._add(schema, keyword, value)
        if isinstance(node.get("pattern"), str) and "pattern" not in schema:
            schema["description"] = f"{schema.get('description', '')} Must match the pattern {node['pattern']}".strip()
        if self._is_output:
            # A validator of draft 7 would apply `items` to the first items too, and an inner id moves references.
            is_unsafe = ("prefixItems" in schema and schema.get("items")) or ("$id" in node and node is not self._root)
            self.is_exact &= not is_unsafe
        elif (types := schema.get("type")) and "array" in types:
            schema.setdefault("items", {})  # VS Code and OpenAI refuse an array without it.
        return schema

    def _respelt(self, node: Json) -> Json:
        """With the spellings of OpenAPI, of older drafts and of programming languages replaced."""
        node = dict(node)
        if "type" in node:
            given = node["type"] if isinstance(node["type"], list) else [node["type"]]
            names = [TYPE_NAMES.get("null" if each is None and len(given) > 1 else str(each).lower()) for each in given]
            if None in names or not names:
                del node["type"]
                self.is_exact = False
            else:
                names = list(dict.fromkeys([*names, "null"] if node.get("nullable") is True else names))
                node["type"] = names if len(names) > 1 or isinstance(node["type"], list) else names[0]
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if node.get(exclusive) is True and bound in node:
                node[exclusive] = node.pop(bound)
        if isinstance(node.get("items"), list):
            node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", {})
        required, properties = node.get("required"), node.get("properties")
        names = [name for name in required if isinstance(name, str)] if isinstance(required, list) else []
        if isinstance(properties, dict) and not self._is_output:
            names += [
                name for name, each in properties.items() if isinstance(each, dict) and each.get("required") is True
            ]
        if names:
            node["required"] = list(dict.fromkeys(names))
        return node

    def _add(self, schema: Json, keyword: str, value: Any) -> None:
        if keyword in _HOLD_ONE_OR_BOOLEAN and isinstance(value, bool):
            schema[keyword] = value
        elif keyword in _HOLD_ONE or keyword in _HOLD_ONE_OR_BOOLEAN:
            schema[keyword] = self._schema(value)
        elif keyword in _HOLD_LIST and isinstance(value, list) and value:
            schema[keyword] = [self._schema(each) for each in value]
        elif keyword == "patternProperties" and isinstance(value, dict) and not all(map(_is_pattern, value)):
            self.is_exact = False
        elif keyword in _HOLD_NAMED and isinstance(value, dict):
            schema[keyword] = {name: self._schema(each) for name, each in value.items()}
        elif keyword in _IS_WELL_FORMED and _IS_WELL_FORMED[keyword](value):
            schema[keyword] = value
        elif keyword in _IS_WELL_FORMED or keyword in _HOLD_LIST or keyword in _HOLD_NAMED:
            self.is_exact = False
        elif self._keeps(keyword, value):
            schema[keyword] = value
            if keyword == "$anchor":
                self._anchors[f"#{value}"] = schema

    def _keeps(self, keyword: str, value: Any) -> bool:
        """Of a keyword that checks nothing."""
        if keyword == X_MCP_HEADER_KEY:
            return self._keeps_header_marks  # Modern clients hide a tool that has a faulty one.
        if self._is_output:
            return keyword.startswith("x-") and not isinstance(value, dict | list)
        if keyword == "$anchor":
            return isinstance(value, str) and _ANCHOR.fullmatch(value) is not None
        return keyword not in _DROPPED
