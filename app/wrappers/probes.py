"""Infers what tools return: `probe` describes one real result, and `merge_probes` combines probes into shapes."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from typing import Any

from app.core.jsontext import Json
from app.wrappers.definitions import ToolDefinition, list_or_empty
from app.wrappers.embedded.results import _parsed, decode
from app.wrappers.errors import UnusableFile
from app.wrappers.escaping import literal
from app.wrappers.shapes import Probe, Scalar, Shape, ShapeCase
from app.wrappers.signatures import signatures
from app.wrappers.type_hints import BOOL, NONE, LiteralHint, members

_WILDCARD = "*"
_MAX_DEPTH = 16
_MAX_FIELDS = 200
_FIELD_NAME = re.compile(r"[$@_]{0,2}[^\W\d_][\w-]{0,47}")
_LOOKS_LIKE_AN_ID = re.compile(r"(.*\d){4}|^[^\W\d]+[-_]\d+$|\d\D+\d+\D+\d")
_JSON_TYPES: dict[type, str] = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}

_ENVELOPE_KEYS = (["result"], ["data"])


def probe(server: str, tool: ToolDefinition, arguments: Json, result: Json, *, by: str | None = None) -> Probe:
    """Describes `result` as a JSON Schema that contains none of its values."""
    paths: set[tuple[str, ...]] = set()
    returns = _infer_schema(decode(result), (), paths)
    is_structured = result.get("structuredContent") is not None
    return Probe(
        server=server,
        tool=tool.name,
        blocks=1 if is_structured else len(list_or_empty(result.get("content"))),
        choices=recorded_arguments(tool, arguments, by),
        by=by,
        json_in_text=sorted(map(list, paths)),
        returns=returns,
    )


def recorded_arguments(tool: ToolDefinition, arguments: Json, by: str | None) -> dict[str, Scalar]:
    """The argument values to record in a probe.

    These are the values that the schema itself lists, which reveal nothing private, and the value of the argument `by`.
    """
    (signature,), _ = signatures([tool], reserved_globals=frozenset(), reserved_parameters=frozenset())
    found: dict[str, Scalar] = {}
    for field in signature.parameters.values():
        value = arguments.get(field.key, field.default)
        options = members(signature.resolve_aliases(field.hint))
        is_listed = all(isinstance(each, LiteralHint) or each in (BOOL, NONE) for each in options)
        if isinstance(value, Scalar) and (field.key == by or (is_listed and signature.accepts(field.hint, value))):
            found[field.key] = value
    if by is not None and by not in found:
        raise UnusableFile(f"--by must name an argument of `{tool.name}` that is given a string, integer or boolean.")
    return found


def _union(schemas: Iterable[Json]) -> Json:
    """A schema that accepts the values of any of `schemas`. `{}` describes the items of an array that was empty."""
    by_type: dict[str, list[Json]] = {}
    for schema in schemas:
        for option in _split_by_type(schema):
            by_type.setdefault(option["type"], []).append(option)
    if "number" in by_type:
        by_type.pop("integer", None)
    joined = [
        _union_of_same_type(kind, by_type[kind]) for kind in sorted(by_type, key=lambda kind: (kind == "null", kind))
    ]
    if len(joined) <= 1:
        return joined[0] if joined else {}
    keywords = {key: value for each in joined for key, value in each.items()}
    return keywords | {"type": [each["type"] for each in joined]}


def _split_by_type(schema: Json) -> list[Json]:
    """One schema for each JSON type that `schema` allows."""
    kinds = schema.get("type", [])
    return [schema | {"type": kind} for kind in ([kinds] if isinstance(kinds, str) else kinds)]


def _union_of_same_type(kind: str, schemas: list[Json]) -> Json:
    if kind == "array":
        return {"type": kind, "items": _union(each.get("items", {}) for each in schemas)}
    if kind != "object":
        return {"type": kind}
    fields: dict[str, list[Json]] = {}
    for schema in schemas:
        for key, field in schema.get("properties", {}).items():
            fields.setdefault(key, []).append(field)
    maps = [each["additionalProperties"] for each in schemas if "additionalProperties" in each]
    if maps or len(fields) > _MAX_FIELDS:
        return {"type": kind, "additionalProperties": _union(chain(maps, *fields.values()))}
    return {
        "type": kind,
        "properties": {key: _union(fields[key]) for key in sorted(fields)},
        "required": [key for key in sorted(fields) if all(key in each.get("required", ()) for each in schemas)],
    }


def _infer_schema(value: Any, path: tuple[str, ...], json_paths: set[tuple[str, ...]]) -> Json:
    """The schema of `value`. Adds to `json_paths` the path of each string that contains JSON."""
    if len(path) >= _MAX_DEPTH:
        return {}
    if isinstance(value, str) and (parsed := _parsed(value)) is not value:
        json_paths.add(path)
        value = parsed
    if isinstance(value, list):
        return {"type": "array", "items": _union(_infer_schema(item, (*path, _WILDCARD), json_paths) for item in value)}
    if not isinstance(value, dict):
        return {"type": _JSON_TYPES[type(value)]}
    if len(value) > _MAX_FIELDS or not all(map(_is_field_name, value)):
        # Keys such as ids and email addresses are data, so they must not be recorded.
        items = (_infer_schema(item, (*path, _WILDCARD), json_paths) for item in value.values())
        return {"type": "object", "additionalProperties": _union(items)}
    fields = {key: _infer_schema(value[key], (*path, key), json_paths) for key in sorted(value)}
    return {"type": "object", "properties": fields, "required": list(fields)}


def _is_field_name(key: str) -> bool:
    return _FIELD_NAME.fullmatch(key) is not None and not _LOOKS_LIKE_AN_ID.search(key)


def merge_probes(probes: Sequence[Probe]) -> dict[str, Shape]:
    """One shape for each tool, keyed by its name. The order of the probes does not matter."""
    if len(servers := sorted({probe.server for probe in probes})) > 1:
        raise UnusableFile(f"These probes are of several servers ({', '.join(servers)}). Merge each server's apart.")
    tools = sorted({probe.tool for probe in probes})
    try:
        return {tool: _merge_tool([probe for probe in probes if probe.tool == tool]) for tool in tools}
    except (AttributeError, TypeError):
        raise UnusableFile(
            "A probe's `returns` has been edited. Probe again, and edit the merged file instead."
        ) from None


def _merge_tool(probes: list[Probe]) -> Shape:
    many_blocks = any(probe.blocks > 1 for probe in probes)
    if many_blocks:
        probes = [_as_list(probe) for probe in probes]
    returns = _union(probe.returns for probe in probes)
    by = _discriminator(probes)
    cases = [] if by is None else _cases(probes, by)
    return Shape(
        many_blocks=many_blocks,
        json_in_text=sorted(map(list, {tuple(path) for probe in probes for path in probe.json_in_text})),
        unwrap=_envelope_path(returns),
        returns=None if cases else returns,
        by=by,
        cases=cases,
    )


def _as_list(probe: Probe) -> Probe:
    """Wraps the probe's result in a list, as the generated function does when a `many_blocks` tool sends 0 or 1."""
    if probe.returns.get("type") == "array":
        return probe
    items = {} if probe.returns.get("type") == "null" else probe.returns
    paths = [[_WILDCARD, *path] for path in probe.json_in_text]
    return probe.model_copy(update={"returns": {"type": "array", "items": items}, "json_in_text": paths})


def _envelope_path(schema: Json) -> list[str]:
    """The path of wrapper keys to unwrap. Only a sole key that every probe had counts, so that no data is lost."""
    keys = list(schema.get("properties", ()))
    if schema.get("type") == "object" and keys in _ENVELOPE_KEYS and schema["required"] == keys:
        return keys + _envelope_path(schema["properties"][keys[0]])
    return []


def _discriminator(probes: list[Probe]) -> str | None:
    """The argument on which the result's structure depends: the one given with --by, or else the only candidate."""
    if len(named := sorted({probe.by for probe in probes if probe.by is not None})) > 1:
        raise UnusableFile(
            f"The probes of `{probes[0].tool}` differ in --by ({', '.join(named)}). Only one can decide."
        )
    shared = [name for name in probes[0].choices if all(name in probe.choices for probe in probes)]
    if named and named[0] not in shared:
        raise UnusableFile(
            f"A probe of `{probes[0].tool}` does not record `{named[0]}`. Repeat it with --by {named[0]}."
        )
    candidates = named or [name for name in shared if _any_conflict(_cases(probes, name))]
    return candidates[0] if len(candidates) == 1 else None


def _cases(probes: list[Probe], by: str) -> list[ShapeCase]:
    groups: dict[str, list[Probe]] = {}
    for probe in probes:
        groups.setdefault(literal(probe.choices[by]), []).append(probe)
    return [
        ShapeCase(when=group[0].choices[by], returns=_union(probe.returns for probe in group))
        for _, group in sorted(groups.items())
    ]


def _any_conflict(cases: list[ShapeCase]) -> bool:
    return any(_conflict(one.returns, other.returns) for one, other in combinations(cases, 2))


def _conflict(one: Json, other: Json) -> bool:
    """Whether the schemas differ in type, or each requires a key that the other lacks.

    Smaller differences may only be optional fields that one sample happened to omit.
    """
    kinds = [
        {option["type"].replace("integer", "number") for option in _split_by_type(each)} - {"null"}
        for each in (one, other)
    ]
    if all(kinds) and kinds[0].isdisjoint(kinds[1]):
        return True
    if "items" in one and "items" in other:
        return _conflict(one["items"], other["items"])
    one_fields, other_fields = one.get("properties", {}), other.get("properties", {})
    if set(one.get("required", ())) - set(other_fields) and set(other.get("required", ())) - set(one_fields):
        return True
    return any(_conflict(one_fields[key], other_fields[key]) for key in one_fields if key in other_fields)
