"""Python type hints as data, and their translation from JSON Schema.

A schema that has no exact Python type gets a wider one, at worst `Any`.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from app.core.jsontext import Json
from app.wrappers.definitions import (
    ObjectKeys,
    SchemaReader,
    alternatives,
    list_or_empty,
    merge_schemas,
    object_or_empty,
)
from app.wrappers.escaping import literal
from app.wrappers.names import TypeNames, pascal_case

_MAX_DEPTH = 48
_MAX_INLINE_SIZE = 8
_MAX_DEFAULT_CHARS = 80
_STRUCTURAL_KEYWORDS = frozenset(
    {"properties", "required", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
)


@dataclass(frozen=True)
class BuiltinHint:
    name: str


@dataclass(frozen=True)
class NamedHint:
    """A TypedDict or an alias that the generated module declares."""

    name: str


@dataclass(frozen=True)
class LiteralHint:
    literals: tuple[str, ...]
    """Each value as Python source, because as values 1 and True would compare equal."""


@dataclass(frozen=True)
class ListHint:
    item: "Hint"


@dataclass(frozen=True)
class DictHint:
    item: "Hint"


@dataclass(frozen=True)
class UnionHint:
    members: tuple["Hint", ...]


Hint = BuiltinHint | NamedHint | LiteralHint | ListHint | DictHint | UnionHint

ANY, NONE, UNSET = BuiltinHint("Any"), BuiltinHint("None"), BuiltinHint("Unset")
STR, INT, FLOAT, BOOL = BuiltinHint("str"), BuiltinHint("int"), BuiltinHint("float"), BuiltinHint("bool")


@dataclass(frozen=True)
class FieldSpec:
    """A key of a TypedDict, or a parameter of a function."""

    key: str
    hint: Hint
    required: bool
    description: str
    default: object = None


@dataclass(frozen=True)
class TypedDictSpec:
    fields: tuple[FieldSpec, ...]
    description: str


def members(hint: Hint) -> tuple[Hint, ...]:
    return hint.members if isinstance(hint, UnionHint) else (hint,)


def union(hints: Iterable[Hint]) -> Hint:
    """The union of `hints`, flattened and without duplicates. `None` and `Unset` come last."""
    found = dict.fromkeys(member for hint in hints for member in members(hint))
    if not found or ANY in found:
        return ANY
    literals = tuple(dict.fromkeys(text for each in found if isinstance(each, LiteralHint) for text in each.literals))
    merged = dict.fromkeys(LiteralHint(literals) if isinstance(each, LiteralHint) else each for each in found)
    ordered = sorted(merged, key=lambda each: (each == NONE, each == UNSET))
    return ordered[0] if len(ordered) == 1 else UnionHint(tuple(ordered))


def _widen_for_mypy(hint: Hint) -> Hint:
    """Widens a union of several list types, or several dict types, to items of `Any`, unless all items are builtins.

    mypy would otherwise reject valid literals of that union.
    """
    for container in (ListHint, DictHint):
        alike = [each for each in members(hint) if isinstance(each, container)]
        if len(alike) > 1 and not all(isinstance(each.item, BuiltinHint) for each in alike):
            hint = union(container(ANY) if each in alike else each for each in members(hint))
    return hint


def hint_for_value(value: object) -> Hint:
    """The narrowest type of a JSON value."""
    match value:
        case None:
            return NONE
        case str() | int():
            return LiteralHint((literal(value),))
        case float():
            return FLOAT
    return ListHint(ANY) if isinstance(value, list) else DictHint(ANY)


def _size(hint: Hint) -> int:
    """How many types and literal values the hint mentions."""
    match hint:
        case ListHint(item) | DictHint(item):
            return 1 + _size(item)
        case UnionHint(members):
            return sum(map(_size, members))
        case LiteralHint(literals):
            return len(literals)
    return 1


_SCALARS = {"string": STR, "integer": INT, "number": FLOAT, "boolean": BOOL, "null": NONE}

Declarations = dict[str, TypedDictSpec | Hint]
"""Named types. Each comes after the types that it uses, unless they are recursive."""


class SchemaTranslator:
    """Translates one JSON Schema into type hints, and adds the named types that they need to `declared`."""

    def __init__(self, root: Json, prefix: str, names: TypeNames, declared: Declarations, *, is_input: bool) -> None:
        self.schema = SchemaReader(root)
        self._prefix, self._names, self._declared, self._is_input = prefix, names, declared, is_input
        self._referenced: dict[int, Hint] = {}
        self._in_progress: set[str] = set()
        self._recursive: set[str] = set()
        self._depth = 0

    def translate(self, node: Any, name: str) -> Hint:
        """The node's type. `name` is used if the type has to be declared under a name."""
        if not isinstance(node, dict) or self._depth >= _MAX_DEPTH or not self.schema.spend():
            return ANY
        self._depth += 1
        hint = self._translate_node(node, name)
        if self._is_input:
            hint = _widen_for_mypy(hint)
        self._depth -= 1
        return union([hint, NONE]) if node.get("nullable") is True else hint

    def fields(self, keys: ObjectKeys, name: str) -> tuple[FieldSpec, ...]:
        """Required fields first, then by key, because some servers list them in a different order each time."""
        ordered = sorted(keys.properties, key=lambda key: (key not in keys.required, key))
        return tuple(self._field(keys, key, name) for key in ordered if keys.properties[key] is not False)

    def _translate_node(self, node: Json, name: str) -> Hint:
        structure = _STRUCTURAL_KEYWORDS.intersection(node)
        if structure == {"$ref"}:
            return self._reference(node["$ref"])
        if structure == {"allOf"} and len(list_or_empty(node["allOf"])) == 1:
            return self.translate(node["allOf"][0], name)
        node = self.schema.flatten(node)
        if not self.schema.spend(*node.values()):
            return ANY
        if "const" in node:
            return hint_for_value(node["const"])
        if values := list_or_empty(node.get("enum")):
            return union(map(hint_for_value, values))
        if branches := alternatives(node):
            if "properties" in node and not any("properties" in self.schema.flatten(each) for each in branches):
                return self._object(node, name)
            return union(self._branch(node, branch, name) for branch in branches if branch is not False)
        return union(self._of_json_type(json_type, node, name) for json_type in _json_types(node))

    def _branch(self, parent: Json, branch: Any, name: str) -> Hint:
        """The type of one `anyOf` or `oneOf` branch. It is named after its first constant string field, if any."""
        shared: Json = {key: parent[key] for key in ("type", "properties", "required", "items") if key in parent}
        own = self.schema.flatten(branch)
        if _STRUCTURAL_KEYWORDS.intersection(shared) or (shared and not _json_types(own)):
            branch = merge_schemas(own, shared)
        tags = (
            object_or_empty(each).get("const") for _, each in sorted(object_or_empty(own.get("properties")).items())
        )
        return self.translate(branch, name + next((pascal_case(tag) for tag in tags if isinstance(tag, str)), ""))

    def _of_json_type(self, json_type: Any, node: Json, name: str) -> Hint:
        if json_type == "object":
            return self._object(node, name)
        if json_type != "array":
            return _SCALARS.get(str(json_type), ANY)
        items = node.get("items")
        options = list_or_empty(node.get("prefixItems")) + (items if isinstance(items, list) else [items])
        return ListHint(union(self.translate(each, f"{name}Item") for each in options if each not in (None, False)))

    def _object(self, node: Json, name: str) -> Hint:
        keys = self.schema.object_keys(node)
        if not keys.properties:
            return DictHint(self.translate(keys.additional, f"{name}Value"))
        claimed = self._names.claim(name)
        self._declared[claimed] = TypedDictSpec(self.fields(keys, claimed), _description(node))
        if self._is_input and keys.additional is not None:
            # A TypedDict rejects undeclared keys, so an input that allows them also accepts a plain dict.
            return union([NamedHint(claimed), DictHint(ANY)])
        return NamedHint(claimed)

    def _reference(self, reference: Any) -> Hint:
        """The type that a `$ref` points to. Each target is translated once."""
        target = self.schema.resolve(reference)
        if not isinstance(target, dict):
            return ANY
        if known := self._referenced.get(id(target)):
            if isinstance(known, NamedHint) and known.name in self._in_progress:
                self._recursive.add(known.name)
            return known
        name = self._names.claim(self._prefix + (pascal_case(reference.rpartition("/")[2]) or "Root"))
        self._referenced[id(target)] = NamedHint(name)
        self._in_progress.add(name)
        hint = self._referenced[id(target)] = self._define(name, target)
        self._in_progress.remove(name)
        return hint

    def _define(self, name: str, target: Json) -> Hint:
        """Translates a `$ref` target, and declares it as `name` if it is a TypedDict, recursive or large."""
        if self._is_plain_object(target):
            self._names.taken.remove(name)  # So that the TypedDict can claim this name.
            hint = self.translate(target, name)
            self._names.taken.add(name)
        else:
            hint = self.translate(target, name)
        if hint == NamedHint(name) and name in self._declared:
            return hint
        if name not in self._recursive and _size(hint) <= _MAX_INLINE_SIZE:
            return hint
        self._declared[name] = ANY if self._contains_itself(name, members(hint)) else hint
        return NamedHint(name)

    def _is_plain_object(self, target: Json) -> bool:
        node = self.schema.flatten(target)
        if "properties" not in target or any(key in node for key in ("const", "enum", "anyOf", "oneOf", "nullable")):
            return False
        if _json_types(node) != ["object"]:
            return False
        return not self._is_input or self.schema.object_keys(node).additional is None

    def _contains_itself(self, name: str, options: Iterable[Hint]) -> bool:
        """Whether the union `name` is one of its own members, which no type checker accepts."""
        unvisited, seen = list(options), set[str]()
        while unvisited:
            if isinstance(option := unvisited.pop(), NamedHint) and option.name not in seen:
                seen.add(option.name)
                if not isinstance(declaration := self._declared.get(option.name, ANY), TypedDictSpec):
                    unvisited += members(declaration)
        return name in seen

    def _field(self, keys: ObjectKeys, key: str, parent_name: str) -> FieldSpec:
        hint = self.translate(keys.properties[key], parent_name + (pascal_case(key) or "Field"))
        node = self.schema.flatten(keys.properties[key])
        description, default = _description(node), node.get("default")
        default_json = json.dumps(default, ensure_ascii=False, sort_keys=True)
        if self._is_input and default is not None and len(default_json) <= _MAX_DEFAULT_CHARS:
            description = f"{description} (default: {default_json})".strip()
        return FieldSpec(key, hint, key in keys.required, description, default)


def _description(node: Json) -> str:
    description = node.get("description")
    return description.strip() if isinstance(description, str) else ""


def _json_types(node: Json) -> list[Any]:
    if isinstance(json_type := node.get("type"), str | list):
        return [json_type] if isinstance(json_type, str) else json_type
    if any(key in node for key in ("properties", "additionalProperties", "patternProperties")):
        return ["object"]
    return ["array"] if "items" in node or "prefixItems" in node else []
