"""Describes a result as a JSON Schema that holds none of its values."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from app.wrappers.decoding import decode
from app.wrappers.definitions import Json, ToolDefinition, list_or_empty
from app.wrappers.embedded.results import _parsed
from app.wrappers.hints import BOOL, NONE, Choice, members
from app.wrappers.shapes import Probe, Scalar, Unusable
from app.wrappers.signatures import signatures

EVERY = "*"
_DEEPEST = 16
_MOST_FIELDS = 200
_FIELD_NAME = re.compile(r"[$@_]{0,2}[^\W\d_][\w-]{0,47}")
_LOOKS_LIKE_AN_ID = re.compile(r"(.*\d){4}|^[^\W\d]+[-_]\d+$|\d\D+\d+\D+\d")
_KINDS: dict[type, str] = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}


def probe(server: str, tool: ToolDefinition, arguments: Json, result: Json, *, by: str | None = None) -> Probe:
    paths: set[tuple[str, ...]] = set()
    returns = _observe(decode(result), (), paths)
    is_structured = result.get("structuredContent") is not None
    return Probe(
        server=server,
        tool=tool.name,
        blocks=1 if is_structured else len(list_or_empty(result.get("content"))),
        choices=choices(tool, arguments, by),
        by=by,
        json_in_text=sorted(map(list, paths)),
        returns=returns,
    )


def choices(tool: ToolDefinition, arguments: Json, by: str | None) -> dict[str, Scalar]:
    """Arguments whose values the schema itself lists, and so give nothing away, and the one that was asked for."""
    (signature,), _ = signatures([tool], global_words=frozenset(), parameter_words=frozenset())
    found: dict[str, Scalar] = {}
    for field in signature.parameters.values():
        value = arguments.get(field.key, field.default)
        options = members(signature.meaning(field.hint))
        is_listed = all(isinstance(each, Choice) or each in (BOOL, NONE) for each in options)
        if isinstance(value, Scalar) and (field.key == by or (is_listed and signature.admits(field.hint, value))):
            found[field.key] = value
    if by is not None and by not in found:
        raise Unusable(f"--by must name an argument of `{tool.name}` that is given a string, integer or boolean.")
    return found


def join(schemas: Iterable[Json]) -> Json:
    """The schema of values that fit any of these. `{}` stands for an array's items when none was seen."""
    by_kind: dict[str, list[Json]] = {}
    for schema in schemas:
        for option in options_of(schema):
            by_kind.setdefault(option["type"], []).append(option)
    if "number" in by_kind:
        by_kind.pop("integer", None)
    joined = [_join_alike(kind, by_kind[kind]) for kind in sorted(by_kind, key=lambda kind: (kind == "null", kind))]
    if len(joined) <= 1:
        return joined[0] if joined else {}
    keywords = {key: value for each in joined for key, value in each.items()}
    return keywords | {"type": [each["type"] for each in joined]}


def options_of(schema: Json) -> list[Json]:
    """One for each type."""
    kinds = schema.get("type", [])
    return [schema | {"type": kind} for kind in ([kinds] if isinstance(kinds, str) else kinds)]


def _join_alike(kind: str, schemas: list[Json]) -> Json:
    if kind == "array":
        return {"type": kind, "items": join(each.get("items", {}) for each in schemas)}
    if kind != "object":
        return {"type": kind}
    fields: dict[str, list[Json]] = {}
    for schema in schemas:
        for key, field in schema.get("properties", {}).items():
            fields.setdefault(key, []).append(field)
    maps = [each["additionalProperties"] for each in schemas if "additionalProperties" in each]
    if maps or len(fields) > _MOST_FIELDS:
        return {"type": kind, "additionalProperties": join(chain(maps, *fields.values()))}
    return {
        "type": kind,
        "properties": {key: join(fields[key]) for key in sorted(fields)},
        "required": [key for key in sorted(fields) if all(key in each.get("required", ()) for each in schemas)],
    }


def _observe(value: Any, path: tuple[str, ...], json_paths: set[tuple[str, ...]]) -> Json:
    if len(path) >= _DEEPEST:
        return {}
    if isinstance(value, str) and (parsed := _parsed(value)) is not value:
        json_paths.add(path)
        value = parsed
    if isinstance(value, list):
        return {"type": "array", "items": join(_observe(item, (*path, EVERY), json_paths) for item in value)}
    if not isinstance(value, dict):
        return {"type": _KINDS[type(value)]}
    if len(value) > _MOST_FIELDS or not all(map(_is_field_name, value)):
        # Keys such as ids and addresses are values too.
        items = (_observe(item, (*path, EVERY), json_paths) for item in value.values())
        return {"type": "object", "additionalProperties": join(items)}
    fields = {key: _observe(value[key], (*path, key), json_paths) for key in sorted(value)}
    return {"type": "object", "properties": fields, "required": list(fields)}


def _is_field_name(key: str) -> bool:
    return _FIELD_NAME.fullmatch(key) is not None and not _LOOKS_LIKE_AN_ID.search(key)
