"""Accepts valid values in microseconds, with jsonschema-rs.

That library has no time limit and cannot be interrupted, and it builds every error before it returns the first. So it
gets only schemas and values whose cost is known to be small, and only its "valid" is used. `schema_limits` decides the
rest, and describes the problems.
"""

import re
from collections.abc import Callable, Collection
from typing import Any

import jsonschema_rs

from app.core import jsontext
from app.core.schema_limits import search

_MAX_GROWTH = 16
"""The lengths of all subschemas together, over the schema's own. It stops references that recurse or multiply."""
_MAX_COST = 20_000_000
"""The schema's length times the value's, in characters. That product bounds the work."""

_LOCAL_REFERENCE = re.compile(r"#/(\$defs|definitions)/([\w.-]+)", re.ASCII)
# `not`, `oneOf` and `if` are left out: under them, a pattern that timed out could make a value valid.
_COPIED = {
    *("type", "enum", "const", "required", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}


def compile_fast_check(schema: Any, keywords: Collection[str]) -> Callable[[Any], bool] | None:
    """A check that is true only for valid values, or None. `keywords` are those that the schema's draft applies."""
    if "const" not in keywords:  # Draft 4, in which 1.0 is not an integer.
        return None
    try:
        inlined = _inline(schema, keywords)
        max_length = _MAX_COST // len(jsontext.dumps(inlined))
        validator = jsonschema_rs.Draft202012Validator(inlined, offline=True, keywords={"pattern": _Pattern})
    except Exception:  # noqa: BLE001 (a `$ref` can point at something that is not a schema)
        return None

    def accepts(value: Any) -> bool:
        try:
            return len(jsontext.dumps(value)) <= max_length and validator.is_valid(value)
        except ValueError:  # Such as a lone surrogate.
            return False

    return accepts


def _inline(root: Any, keywords: Collection[str]) -> Any:
    """The schema with its references inlined and its annotations dropped. Raises ValueError if it is not supported."""
    allowance = _MAX_GROWTH * len(jsontext.dumps(root))

    def copy(schema: Any) -> Any:
        nonlocal allowance
        allowance -= len(jsontext.dumps(schema))
        if isinstance(schema, bool):
            return schema
        if allowance < 0 or not isinstance(schema, dict) or (schema is not root and "$id" in schema):
            raise ValueError
        result: dict[str, Any] = {}
        for keyword, value in schema.items():
            if keyword in _COPIED:
                result[keyword] = value
            elif keyword in ("items", "additionalProperties", "propertyNames"):
                result[keyword] = copy(value)
            elif keyword == "properties":
                result[keyword] = {name: copy(each) for name, each in value.items()}
            elif keyword in ("allOf", "anyOf"):
                result.setdefault(keyword, []).extend(map(copy, value))
            elif keyword == "$ref" and (found := _LOCAL_REFERENCE.fullmatch(value)):
                result.setdefault("allOf", []).append(copy(root[found[1]][found[2]]))
            elif keyword in keywords and keyword != "format":
                raise ValueError
        return result

    return copy(root)


class _Pattern:
    r"""Replaces the library's `pattern`, which has no timeout, and whose `\w` and `\d` match only ASCII."""

    def __init__(self, parent_schema: Any, value: str, schema_path: Any) -> None:
        self._pattern = value

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not search(self._pattern, instance):
            raise ValueError
