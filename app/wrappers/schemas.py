"""Finds the way around a JSON Schema that anyone may have written: references, combinations and malformed parts."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from app.wrappers.definitions import Json, list_or_empty, object_or_empty

_DEEPEST = 16
# References can make a short schema stand for an enormous one. What lies past its steps is untyped.
_STEPS_A_CHARACTER = 4
_FEWEST_STEPS, _MOST_STEPS = 2_000, 200_000
_CHARACTERS_A_STEP = 64


@dataclass
class Outline:
    """The keys of an object."""

    properties: Json = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    others: Any = None
    """The schema of keys that it does not name, if it says that there are any."""


class Schema:
    def __init__(self, root: Json) -> None:
        self.root = root
        self._steps_left = min(_FEWEST_STEPS + _STEPS_A_CHARACTER * len(str(root)), _MOST_STEPS)

    def step(self, *read: Any) -> bool:
        """A wide part costs more, or many references to one would multiply."""
        self._steps_left -= 1 + sum(map(_width, read))
        return self._steps_left >= 0

    def target(self, reference: Any) -> Any:
        """None for a reference that is remote or leads nowhere."""
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        anchor, *path = unquote(reference[1:]).split("/")
        node = self._anchors.get(anchor) if anchor else self.root
        for part in path:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            node = object_or_empty(node).get(part.replace("~1", "/").replace("~0", "~"))
        return node

    def flat(self, given: Any, depth: int = 0) -> Json:
        """The node with its `$ref` and `allOf` folded in."""
        node = object_or_empty(given)
        if "$ref" not in node and "allOf" not in node:
            return node
        merged = {key: value for key, value in node.items() if key not in ("$ref", "allOf")}
        if depth < _DEEPEST:
            for part in (self.target(node.get("$ref")), *list_or_empty(node.get("allOf"))):
                if self.step(*map(object_or_empty(part).get, ("properties", "required", "description"))):
                    merged = both(merged, self.flat(part, depth + 1))
        return merged

    def outline(self, node: Any, depth: int = 0) -> Outline:
        """Of alternatives, every key is offered, and only those that all of them need are required."""
        node = self.flat(node)
        outline = Outline(
            dict(object_or_empty(node.get("properties"))),
            {key for key in list_or_empty(node.get("required")) if isinstance(key, str)},
            _other_keys(node),
        )
        branches = [self.outline(each, depth + 1) for each in alternatives(node) if depth < _DEEPEST and self.step()]
        offered: dict[str, list[Any]] = {}
        for branch in branches:
            outline.others = outline.others if branch.others is None else True
            for key, value in branch.properties.items():
                offered.setdefault(key, []).append(value)
        if branches:
            outline.required |= set.intersection(*(branch.required for branch in branches))
        for key, options in offered.items():
            outline.properties.setdefault(key, options[0] if len(options) == 1 else {"anyOf": options})
        for conditional in ("then", "else"):
            for key in object_or_empty(object_or_empty(node.get(conditional)).get("properties")):
                outline.properties.setdefault(key, True)
        for key in outline.required:
            outline.properties.setdefault(key, True)
        self.step(outline.properties)
        return outline

    @cached_property
    def _anchors(self) -> Json:
        definitions = object_or_empty(self.root.get("definitions")) | object_or_empty(self.root.get("$defs"))
        nodes = [self.root, *map(object_or_empty, definitions.values())]
        return {str(node.get("$anchor", node.get("$id"))).removeprefix("#"): node for node in nodes}


def alternatives(node: Json) -> list[Any]:
    return list_or_empty(node.get("anyOf")) or list_or_empty(node.get("oneOf"))


def both(first: Json, second: Json) -> Json:
    """A schema that admits at least what both do."""
    merged = second | first
    if "properties" in first and "properties" in second:
        ours, theirs = object_or_empty(first["properties"]), object_or_empty(second["properties"])
        shared = {key: {"allOf": [ours[key], theirs[key]]} for key in ours if key in theirs}
        merged["properties"] = theirs | ours | shared
    if "required" in merged:
        keys = list_or_empty(first.get("required")) + list_or_empty(second.get("required"))
        merged["required"] = sorted({key for key in keys if isinstance(key, str)})
    return merged


def _width(part: Any) -> int:
    if isinstance(part, list | dict):
        return len(part) + sum(_width(each) for each in part if isinstance(each, str))
    return len(part) // _CHARACTERS_A_STEP if isinstance(part, str) else 0


def _other_keys(node: Json) -> Any:
    patterns = [*object_or_empty(node.get("patternProperties")).values(), node.get("additionalProperties")]
    allowed = [each for each in patterns if each is True or isinstance(each, dict)]
    return {"anyOf": allowed} if len(allowed) > 1 else next(iter(allowed), None)
