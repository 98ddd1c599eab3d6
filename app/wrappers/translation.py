"""Turns JSON Schema into Python types. What cannot be said exactly is widened, at worst to `Any`."""

import json
from collections.abc import Iterable
from typing import Any

from app.wrappers import hints
from app.wrappers.definitions import Json, list_or_empty, object_or_empty
from app.wrappers.hints import ANY, NONE, Field, Hint, ListOf, MapOf, Named, Record, either
from app.wrappers.names import TypeNames, pascal
from app.wrappers.schemas import Outline, Schema, alternatives, both

_DEEPEST = 48
_LARGEST_UNNAMED = 8
_LONGEST_DEFAULT = 80
_SCALARS = {"string": hints.STR, "integer": hints.INT, "number": hints.FLOAT, "boolean": hints.BOOL, "null": NONE}
_STRUCTURE = frozenset({"properties", "required", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"})

Declarations = dict[str, Record | Hint]
"""By name, each after those that it uses unless they are recursive."""


class Translator:
    """For one schema. The records and aliases that its types need are added to `declared`."""

    def __init__(self, root: Json, prefix: str, names: TypeNames, declared: Declarations, *, is_input: bool) -> None:
        self.schema = Schema(root)
        self._prefix, self._names, self._declared, self._is_input = prefix, names, declared, is_input
        self._referenced: dict[int, Hint] = {}
        self._unfinished: set[str] = set()
        self._recursive: set[str] = set()
        self._depth = 0

    def hint(self, node: Any, name: str) -> Hint:
        """`name` is what to call the type, should it need a name."""
        if not isinstance(node, dict) or self._depth >= _DEEPEST or not self.schema.step():
            return ANY
        self._depth += 1
        hint = self._translate(node, name)
        if self._is_input:
            hint = hints.inferable(hint)
        self._depth -= 1
        return either([hint, NONE]) if node.get("nullable") is True else hint

    def fields(self, outline: Outline, name: str) -> tuple[Field, ...]:
        """In an order of their own, since some servers list them differently each time."""
        keys = sorted(outline.properties, key=lambda key: (key not in outline.required, key))
        return tuple(self._field(outline, key, name) for key in keys if outline.properties[key] is not False)

    def _translate(self, node: Json, name: str) -> Hint:
        structure = _STRUCTURE.intersection(node)
        if structure == {"$ref"}:
            return self._follow(node["$ref"])
        if structure == {"allOf"} and len(list_or_empty(node["allOf"])) == 1:
            return self.hint(node["allOf"][0], name)
        node = self.schema.flat(node)
        if not self.schema.step(*node.values()):
            return ANY
        if "const" in node:
            return hints.exactly(node["const"])
        if values := list_or_empty(node.get("enum")):
            return either(map(hints.exactly, values))
        if branches := alternatives(node):
            if "properties" in node and not any("properties" in self.schema.flat(each) for each in branches):
                return self._object(node, name)
            return either(self._branch(node, branch, name) for branch in branches if branch is not False)
        return either(self._of_kind(kind, node, name) for kind in _kinds(node))

    def _branch(self, parent: Json, branch: Any, name: str) -> Hint:
        shared: Json = {key: parent[key] for key in ("type", "properties", "required", "items") if key in parent}
        own = self.schema.flat(branch)
        if _STRUCTURE.intersection(shared) or (shared and not _kinds(own)):
            branch = both(own, shared)
        tags = (
            object_or_empty(each).get("const") for _, each in sorted(object_or_empty(own.get("properties")).items())
        )
        return self.hint(branch, name + next((pascal(tag) for tag in tags if isinstance(tag, str)), ""))

    def _of_kind(self, kind: Any, node: Json, name: str) -> Hint:
        if kind == "object":
            return self._object(node, name)
        if kind != "array":
            return _SCALARS.get(str(kind), ANY)
        items = node.get("items")
        options = list_or_empty(node.get("prefixItems")) + (items if isinstance(items, list) else [items])
        return ListOf(either(self.hint(each, f"{name}Item") for each in options if each not in (None, False)))

    def _object(self, node: Json, name: str) -> Hint:
        outline = self.schema.outline(node)
        if not outline.properties:
            return MapOf(self.hint(outline.others, f"{name}Value"))
        claimed = self._names.claim(name)
        self._declared[claimed] = Record(self.fields(outline, claimed), _description(node))
        # A TypedDict refuses keys that it does not name, and this schema invites them.
        return either([Named(claimed), MapOf(ANY)]) if self._is_input and outline.others is not None else Named(claimed)

    def _follow(self, reference: Any) -> Hint:
        target = self.schema.target(reference)
        if not isinstance(target, dict):
            return ANY
        if known := self._referenced.get(id(target)):
            if isinstance(known, Named) and known.name in self._unfinished:
                self._recursive.add(known.name)
            return known
        name = self._names.claim(self._prefix + (pascal(reference.rpartition("/")[2]) or "Root"))
        self._referenced[id(target)] = Named(name)
        self._unfinished.add(name)
        hint = self._referenced[id(target)] = self._define(name, target)
        self._unfinished.remove(name)
        return hint

    def _define(self, name: str, target: Json) -> Hint:
        if self._is_only_a_record(target):
            self._names.taken.remove(name)  # So that the record claims it.
            hint = self.hint(target, name)
            self._names.taken.add(name)
        else:
            hint = self.hint(target, name)
        if hint == Named(name) and name in self._declared:
            return hint
        if name not in self._recursive and hints.size(hint) <= _LARGEST_UNNAMED:
            return hint
        self._declared[name] = ANY if self._offers(name, hints.members(hint)) else hint
        return Named(name)

    def _is_only_a_record(self, target: Json) -> bool:
        node = self.schema.flat(target)
        if "properties" not in target or any(key in node for key in ("const", "enum", "anyOf", "oneOf", "nullable")):
            return False
        return _kinds(node) == ["object"] and not (self._is_input and self.schema.outline(node).others is not None)

    def _offers(self, name: str, options: Iterable[Hint]) -> bool:
        """Whether a union has itself among its members, which no type checker accepts."""
        waiting, seen = list(options), set[str]()
        while waiting:
            if isinstance(option := waiting.pop(), Named) and option.name not in seen:
                seen.add(option.name)
                if not isinstance(meaning := self._declared.get(option.name, ANY), Record):
                    waiting += hints.members(meaning)
        return name in seen

    def _field(self, outline: Outline, key: str, record: str) -> Field:
        hint = self.hint(outline.properties[key], record + (pascal(key) or "Field"))
        node = self.schema.flat(outline.properties[key])
        note, default = _description(node), node.get("default")
        spelt = json.dumps(default, ensure_ascii=False, sort_keys=True)
        if self._is_input and default is not None and len(spelt) <= _LONGEST_DEFAULT:
            note = f"{note} (default: {spelt})".strip()
        return Field(key, hint, key in outline.required, note, default)


def _description(node: Json) -> str:
    description = node.get("description")
    return description.strip() if isinstance(description, str) else ""


def _kinds(node: Json) -> list[Any]:
    if isinstance(kind := node.get("type"), str | list):
        return [kind] if isinstance(kind, str) else kind
    if any(key in node for key in ("properties", "additionalProperties", "patternProperties")):
        return ["object"]
    return ["array"] if "items" in node or "prefixItems" in node else []
