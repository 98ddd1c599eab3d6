"""A tool's definition, and a reader for the JSON Schemas in it. Both come from a server and may be malformed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from urllib.parse import unquote

from app.core import jsontext
from app.core.jsontext import Json

_MAX_DEPTH = 16
# References can make a short schema expand enormously, so reading one has a budget of steps, which grows with its
# length. Whatever is still unread when the budget runs out is typed as `Any`.
_STEPS_PER_CHARACTER = 4
_BASE_STEPS, _MAX_STEPS = 2_000, 200_000
_CHARACTERS_PER_STEP = 64


@dataclass(frozen=True)
class ToolDefinition:
    """The parts of an MCP tool that code generation uses."""

    name: str
    description: str = ""
    input_schema: Json = field(default_factory=dict)
    output_schema: Json | None = None
    annotations: Json = field(default_factory=dict)

    @classmethod
    def of(cls, item: Mapping[str, Any]) -> Self:
        """Reads an item of `tools/list`, or of our API's tool list. A malformed field counts as missing."""
        item = jsontext.clean(dict(item))
        description = item.get("description")
        return cls(
            name=item["name"],
            description=description if isinstance(description, str) else "",
            input_schema=object_or_empty(item.get("inputSchema", item.get("input_schema"))),
            output_schema=object_or_empty(item.get("outputSchema", item.get("output_schema"))) or None,
            annotations=object_or_empty(item.get("annotations")),
        )

    @property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True


def object_or_empty(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


@dataclass
class ObjectKeys:
    """The keys that an object schema describes."""

    properties: Json = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    additional: Any = None
    """The schema of all other keys. None unless the object's schema explicitly allows them."""


class SchemaReader:
    """Reads one untrusted JSON Schema: resolves references, merges combinations and ignores malformed parts."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self._steps_left = min(_BASE_STEPS + _STEPS_PER_CHARACTER * len(str(root)), _MAX_STEPS)

    def spend(self, *parts: Any) -> bool:
        """Charges the budget for reading `parts`, and returns False once it has run out.

        Larger parts cost more. Otherwise many references to one large part would multiply the work.
        """
        self._steps_left -= 1 + sum(map(_read_cost, parts))
        return self._steps_left >= 0

    def resolve(self, reference: Any) -> Any:
        """The node that a `$ref` points to. None if the reference is remote or broken."""
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        anchor, *path = unquote(reference[1:]).split("/")
        node = self._anchors.get(anchor) if anchor else self.root
        for part in path:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            node = object_or_empty(node).get(part.replace("~1", "/").replace("~0", "~"))
        return node

    def flatten(self, original: Any, depth: int = 0) -> Json:
        """The node, with its `$ref` and `allOf` merged into it."""
        node = object_or_empty(original)
        if "$ref" not in node and "allOf" not in node:
            return node
        merged = {key: value for key, value in node.items() if key not in ("$ref", "allOf")}
        if depth < _MAX_DEPTH:
            for part in (self.resolve(node.get("$ref")), *list_or_empty(node.get("allOf"))):
                if self.spend(*map(object_or_empty(part).get, ("properties", "required", "description"))):
                    merged = merge_schemas(merged, self.flatten(part, depth + 1))
        return merged

    def object_keys(self, node: Any, depth: int = 0) -> ObjectKeys:
        """The node's keys. With `anyOf` or `oneOf`, those of every branch, required only if all require them."""
        node = self.flatten(node)
        keys = ObjectKeys(
            dict(object_or_empty(node.get("properties"))),
            {key for key in list_or_empty(node.get("required")) if isinstance(key, str)},
            _additional_schema(node),
        )
        branches = [
            self.object_keys(each, depth + 1) for each in alternatives(node) if depth < _MAX_DEPTH and self.spend()
        ]
        branch_properties: dict[str, list[Any]] = {}
        for branch in branches:
            keys.additional = keys.additional if branch.additional is None else True
            for key, value in branch.properties.items():
                branch_properties.setdefault(key, []).append(value)
        if branches:
            keys.required |= set.intersection(*(branch.required for branch in branches))
        for key, options in branch_properties.items():
            keys.properties.setdefault(key, options[0] if len(options) == 1 else {"anyOf": options})
        for conditional in ("then", "else"):
            for key in object_or_empty(object_or_empty(node.get(conditional)).get("properties")):
                keys.properties.setdefault(key, True)
        for key in keys.required:
            keys.properties.setdefault(key, True)
        self.spend(keys.properties)
        return keys

    @cached_property
    def _anchors(self) -> Json:
        definitions = object_or_empty(self.root.get("definitions")) | object_or_empty(self.root.get("$defs"))
        nodes = [self.root, *map(object_or_empty, definitions.values())]
        return {str(node.get("$anchor", node.get("$id"))).removeprefix("#"): node for node in nodes}


def alternatives(node: Json) -> list[Any]:
    return list_or_empty(node.get("anyOf")) or list_or_empty(node.get("oneOf"))


def merge_schemas(first: Json, second: Json) -> Json:
    """Merges two schemas. The result accepts at least every value that both of them accept."""
    merged = second | first
    if "properties" in first and "properties" in second:
        ours, theirs = object_or_empty(first["properties"]), object_or_empty(second["properties"])
        shared = {key: {"allOf": [ours[key], theirs[key]]} for key in ours if key in theirs}
        merged["properties"] = theirs | ours | shared
    if "required" in merged:
        keys = list_or_empty(first.get("required")) + list_or_empty(second.get("required"))
        merged["required"] = sorted({key for key in keys if isinstance(key, str)})
    return merged


def _read_cost(part: Any) -> int:
    if isinstance(part, list | dict):
        return len(part) + sum(_read_cost(each) for each in part if isinstance(each, str))
    return len(part) // _CHARACTERS_PER_STEP if isinstance(part, str) else 0


def _additional_schema(node: Json) -> Any:
    patterns = [*object_or_empty(node.get("patternProperties")).values(), node.get("additionalProperties")]
    allowed = [each for each in patterns if each is True or isinstance(each, dict)]
    return {"anyOf": allowed} if len(allowed) > 1 else next(iter(allowed), None)
