"""Converts a document's schemas to JSON Schema 2020-12, one level at a time, as they apply to a request.

Where a keyword is malformed or cannot be kept, the result is looser than the document, never stricter. The API has the
last word on a request, while a schema that is too strict would make a valid one impossible.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from app.core import jsontext
from app.core.jsontext import Json
from app.core.regexes import BadPattern, compile_pattern
from app.openapi.errors import UnusableOperation
from app.openapi.values import References, as_list, as_number, as_object, as_text, as_texts, is_true

MAX_DESCRIPTION_CHARS = 1000
_MAX_EXAMPLE_BYTES = 200
_MAX_DATA_DEPTH = 10
_MAX_PARTS = 500

_TYPES = {
    **{name: name for name in ("string", "number", "integer", "boolean", "object", "array", "null")},
    "file": "string",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
}
_LOWER_COUNTS = ("minLength", "minItems", "minProperties")
_UPPER_COUNTS = ("maxLength", "maxItems", "maxProperties")
_LOWER_BOUNDS = {*_LOWER_COUNTS, "minimum", "exclusiveMinimum"}
_UPPER_BOUNDS = {*_UPPER_COUNTS, "maximum", "exclusiveMaximum"}
_ANY: Json = {}


@dataclass(eq=False)
class Schema:
    """One schema, with its references and `allOf` merged. Its subschemas are still as the document has them."""

    keywords: Json = field(default_factory=dict)
    """Those that hold no subschema."""
    properties: dict[str, Any] = field(default_factory=dict)
    items: Any = None
    prefix_items: list[Any] = field(default_factory=list)
    additional_properties: Any = None
    choices: list[tuple[str, list[Any]]] = field(default_factory=list)
    """Each `anyOf` or `oneOf`, with its branches."""
    is_read_only: bool = False
    is_file: bool = False

    @property
    def types(self) -> list[str]:
        return as_list(self.keywords.get("type"))

    @property
    def is_leaf(self) -> bool:
        holds_schema = self.items is not None or isinstance(self.additional_properties, dict)
        return not (self.properties or self.prefix_items or self.choices or holds_schema)


class Schemas:
    """Converts each of one document's schemas once."""

    def __init__(self, references: References) -> None:
        self._references = references
        self._merged: dict[int, tuple[Json, Schema]] = {}
        """By the identity of the source, which is kept so that its id is not reused."""
        self._finished: set[Schema] = set()

    def read(self, source: Any) -> Schema:
        """Raises UnusableOperation for a reference that cannot be followed."""
        schema = self._merge(source)
        if schema not in self._finished:
            self._drop_read_only(schema)
            schema.choices = [choice for choice in schema.choices if not self._leads_to(schema, choice[1])]
            self._finished.add(schema)
        return schema

    def _merge(self, given: Any) -> Schema:
        source = as_object(given) or _ANY
        if len(source) == 1 and isinstance(reference := source.get("$ref"), str):
            source = as_object(self._references.target(reference)) or _ANY
        if id(source) not in self._merged:
            self._merged[id(source)] = source, self._merge_parts(self._parts(source))
        return self._merged[id(source)][1]

    def _parts(self, source: Json) -> dict[int, Json]:
        """The schema and all that it includes, outermost first."""
        parts: dict[int, Json] = {}
        pending: list[Any] = [source]
        while pending:
            if isinstance(part := pending.pop(), dict) and id(part) not in parts:
                parts[id(part)] = part
                pending += reversed(as_list(part.get("allOf")))
                if isinstance(reference := part.get("$ref"), str):
                    pending.append(self._references.target(reference))
            if len(parts) > _MAX_PARTS:
                raise UnusableOperation(f"One of its schemas joins over {_MAX_PARTS} others.")
        return parts

    def _merge_parts(self, parts: dict[int, Json]) -> Schema:
        schema, sources = Schema(), list(parts.values())
        schema.keywords = _keywords(sources)
        schema.is_read_only = any(is_true(part.get("readOnly")) for part in sources)
        schema.is_file = any(map(_is_file, sources))
        for part in sources:
            for name, each in as_object(part.get("properties")).items():
                schema.properties[name] = _both(schema.properties.get(name), each)
            items = part.get("items")
            if prefix := as_list(part.get("prefixItems")) or (items if isinstance(items, list) else []):
                schema.prefix_items = schema.prefix_items or prefix
            if isinstance(items, dict):
                schema.items = _both(schema.items, items)
            additional = part.get("additionalProperties")
            if schema.additional_properties is None and (additional is False or as_object(additional)):
                schema.additional_properties = additional
            schema.choices += self._choices(part, parts)
        if any("patternProperties" in part for part in sources):
            schema.additional_properties = None
        if schema.choices and any(is_true(part.get("nullable")) for part in sources):
            schema.choices = [("anyOf", [*branches, {"type": "null"}]) for _, branches in schema.choices]
        if schema.choices and schema.additional_properties is False:  # It would refuse the branches' properties.
            schema.additional_properties = None
        return schema

    def _choices(self, part: Json, parts: dict[int, Json]) -> Iterator[tuple[str, list[Any]]]:
        """Branches of real documents overlap, so `oneOf` is kept only where it means "one of these keys"."""
        for keyword in ("anyOf", "oneOf"):
            branches = as_list(part.get(keyword))
            references = [each["$ref"] for each in branches if isinstance(as_object(each).get("$ref"), str)]
            # A subtype includes its parent, which lists the subtypes. That choice is made already.
            if branches and not any(id(self._references.target(each)) in parts for each in references):
                is_of_keys = all(as_object(each).keys() - {"title", "description"} == {"required"} for each in branches)
                discriminator = as_object(part.get("discriminator"))
                yield keyword if is_of_keys else "anyOf", [_discriminated(each, discriminator) for each in branches]

    def _drop_read_only(self, schema: Schema) -> None:
        dropped = {name for name, each in schema.properties.items() if each is False or self._merge(each).is_read_only}
        schema.properties = {name: each for name, each in schema.properties.items() if name not in dropped}
        if required := [name for name in schema.keywords.pop("required", ()) if name not in dropped]:
            schema.keywords["required"] = required

    def _leads_to(self, schema: Schema, branches: list[Any]) -> bool:
        """Whether the choice is defined by itself, which no validator could finish checking, or is vast."""
        pending, seen = list(branches), set[Schema]()
        while pending:
            if (branch := self._merge(pending.pop())) is schema or len(seen) > _MAX_PARTS:
                return True
            if branch not in seen:
                seen.add(branch)
                pending += (each for _, inner in branch.choices for each in inner)
        return False


def _discriminated(branch: Any, discriminator: Json) -> Any:
    """Adds the value that selects this branch. With no mapping it is the schema's name, which not every API takes."""
    reference, key = as_text(as_object(branch).get("$ref")), as_text(discriminator.get("propertyName"))
    if not (reference and key):
        return branch
    name = reference.rpartition("/")[2]
    values = [value for value, target in as_object(discriminator.get("mapping")).items() if target in (reference, name)]
    selector = {"enum": values} if values else {"example": name}
    return {"allOf": [{"properties": {key: selector}, "required": [key] if values else []}, branch]}


def _both(first: Any, second: Any) -> Any:
    return second if first is None or first is second else {"allOf": [first, second]}


def _is_file(part: Json) -> bool:
    is_unencoded = "contentMediaType" in part and "contentEncoding" not in part
    return is_unencoded or part.get("format") == "binary" or part.get("type") == "file"


def _keywords(parts: list[Json]) -> Json:
    types = _types(parts)
    is_nullable = any(is_true(part.get("nullable")) or is_true(part.get("x-nullable")) for part in parts)
    merged: Json = {}
    if types:
        types += ["null"] if is_nullable and "null" not in types else []
        merged["type"] = types[0] if len(types) == 1 else types
    for part in parts:
        for keyword, value in _own_keywords(part, types):
            if keyword not in merged:
                merged[keyword] = value
            elif keyword == "required":
                merged[keyword] = list(dict.fromkeys(merged[keyword] + value))
            elif keyword == "enum":
                shared = set(map(jsontext.encode, value))
                merged[keyword] = [each for each in merged[keyword] if jsontext.encode(each) in shared] or value
            elif keyword in _LOWER_BOUNDS or keyword in _UPPER_BOUNDS:
                merged[keyword] = (max if keyword in _LOWER_BOUNDS else min)(merged[keyword], value)
    if "enum" in merged:
        merged.pop("examples", None)
    if is_nullable and None not in merged.get("enum", [None]):
        merged["enum"] = [*merged["enum"], None]
    return merged


def _types(parts: list[Json]) -> list[str]:
    """The types that every part allows. If they have none in common, any is allowed."""
    common: list[str] | None = None
    for part in parts:
        names = ["null" if each is None else as_text(each).lower() for each in as_list(part.get("type"))]
        if names and all(name in _TYPES for name in names):
            own = list(dict.fromkeys(_TYPES[name] for name in names))
            common = own if common is None else [t for t in dict.fromkeys(common + own) if _in_both(t, common, own)]
    return common or []


def _in_both(name: str, first: list[str], second: list[str]) -> bool:
    return all(name in types or (name == "integer" and "number" in types) for types in (first, second))


def _own_keywords(part: Json, types: list[str]) -> Iterator[tuple[str, Any]]:
    if description := as_text(part.get("description"), MAX_DESCRIPTION_CHARS):
        yield "description", description
    if format_name := as_text(part.get("format"), 100):
        yield "format", format_name
    if isinstance(part.get("required"), list):
        yield "required", as_texts(part["required"])
    yield from _values(part, types)
    yield from _bounds(part)
    if pattern := _pattern(part.get("pattern")):
        yield "pattern", pattern
    yield from ((keyword, True) for keyword in ("uniqueItems", "deprecated") if is_true(part.get(keyword)))
    if (excluded := as_object(part.get("not"))).keys() == {"required"} and as_texts(excluded["required"]):
        yield "not", {"required": as_texts(excluded["required"])}
    if dependent := as_object(part.get("dependentRequired")):
        yield "dependentRequired", {name: as_texts(names) for name, names in dependent.items()}


def _values(part: Json, types: list[str]) -> Iterator[tuple[str, Any]]:
    options = [part["const"]] if "const" in part else part.get("enum")
    options = options if isinstance(options, list) and jsontext.depth(options) <= _MAX_DATA_DEPTH else []
    # An array's `enum` is often meant for its items, and would then allow nothing.
    is_for_items = set(types) - {"null"} == {"array"} and not any(isinstance(each, list) for each in options)
    if options and not is_for_items:
        typed = (_as_type(each, types) for each in options)
        yield "enum", list({jsontext.encode(each): each for each in typed}.values())
    if _is_small(default := part.get("default")):
        yield "default", _as_type(default, types)
    examples = part["examples"] if isinstance(part.get("examples"), list) else [part.get("example")]
    if examples and _is_small(examples[0]):
        yield "examples", [_as_type(examples[0], types)]


def _is_small(value: Any) -> bool:
    if value is None or jsontext.depth(value) > _MAX_DATA_DEPTH:
        return False
    return len(jsontext.encode(value)) <= _MAX_EXAMPLE_BYTES


def _as_type(value: Any, types: list[str]) -> Any:
    """Documents list `1` among strings and `"1"` among numbers."""
    match value, [name for name in types if name != "null"]:
        case int() | float(), ["string"]:
            return as_text(value)
        case str(), ["integer" | "number"] if (number := as_number(value)) is not None:
            return number
        case str(), ["boolean"]:
            return is_true(value)
    return value


def _bounds(part: Json) -> Iterator[tuple[str, int | float]]:
    for keyword in (*_LOWER_COUNTS, *_UPPER_COUNTS):
        if keyword in part and (count := as_number(part[keyword])) is not None and 0 <= count < 2**31:
            yield keyword, int(count)
    for keyword, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        # A bound that only restates the size of a machine's number tells a model nothing, and is slow to check.
        if keyword in part and (bound := as_number(part[keyword])) is not None and abs(bound) <= 2**53:
            yield exclusive if is_true(part.get(exclusive)) else keyword, bound
        if exclusive in part and (bound := as_number(part[exclusive])) is not None and abs(bound) <= 2**53:
            yield exclusive, bound
    if (step := as_number(part.get("multipleOf"))) and step > 0:
        yield "multipleOf", step


def _pattern(source: Any) -> str | None:
    """One written as a JavaScript literal, such as `/^a/i`, would match nothing that its author meant."""
    if isinstance(source, str) and not (source.startswith("/") and source.rstrip("gimsuy").endswith("/")):
        with suppress(BadPattern):
            compile_pattern(source)
            return source
    return None
