"""Reads and writes JSON, and makes values from outside safe to store and to serve."""

import json
import math
import re
from typing import Any, TypeVar, cast

T = TypeVar("T")
Json = dict[str, Any]
"""A JSON object."""

_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False)
_SURROGATE = re.compile("[\ud800-\udfff]")


def dumps(value: Any) -> str:
    return _ENCODER.encode(value)


def loads(text: str) -> Any:
    from pydantic_core import from_json  # Slow to import, and the command line needs only `Json` at its start.

    try:
        return from_json(text, cache_strings="keys")
    except ValueError:  # The fast parser refuses over 200 levels, and lone surrogates.
        return json.loads(text)


class TooDeep(ValueError):
    """The JSON nests deeper than the limit."""


def loads_strict(data: bytes | str, max_depth: int = 200) -> Any:
    """Reads JSON from a client. Raises ValueError for NaN, infinity or a lone surrogate, which cannot be stored."""
    try:
        value = json.loads(data, parse_constant=_finite, parse_float=_finite)
        too_deep = depth(value) > max_depth
        if not too_deep and (not data.isascii() or isinstance(data, str) or b"\\" in data):
            dumps(value).encode()
    except RecursionError:
        too_deep = True
    except UnicodeError:
        raise ValueError("it is not valid Unicode. Use UTF-8, with no half of a surrogate pair") from None
    if too_deep:
        raise TooDeep(f"it nests over {max_depth} deep")
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:30]} is not a number that JSON can carry")
    return number


def clean(value: T) -> T:
    """Replaces the two things that Python reads and JSON in UTF-8 cannot carry: lone surrogates, NaN or infinity."""
    try:
        (value if isinstance(value, str) else dumps(value)).encode()
    except ValueError:
        return cast(T, _replace_invalid(value))
    return value


def _replace_invalid(value: Any) -> Any:
    match value:
        case str():
            return _SURROGATE.sub("\ufffd", value)
        case float() if not math.isfinite(value):
            return None
        case dict():
            return {_replace_invalid(key): _replace_invalid(item) for key, item in value.items()}
        case list() | tuple():
            return [_replace_invalid(item) for item in value]
    return value


def depth(value: Any) -> int:
    levels, layer = 0, [value]
    while containers := [item for item in layer if isinstance(item, dict | list)]:
        levels += 1
        layer = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return levels
