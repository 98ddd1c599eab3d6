"""Makes what servers and models send safe to store and to serve."""

import json
import math
import re
from typing import Any, TypeVar, cast

from pydantic_core import from_json

T = TypeVar("T")

_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False)
_SURROGATE = re.compile("[\ud800-\udfff]")


def dumps(value: Any) -> str:
    return _ENCODER.encode(value)


def loads(text: str) -> Any:
    try:
        return from_json(text, cache_strings="keys")
    except ValueError:  # The quick parser gives up at 200 levels, and on half of a pair.
        return json.loads(text)


def clean(value: T) -> T:
    """Replaces the two things that Python reads and JSON in UTF-8 cannot carry: lone surrogates, NaN or infinity."""
    try:
        (value if isinstance(value, str) else dumps(value)).encode()
    except ValueError:
        return cast(T, _mend(value))
    return value


def _mend(value: Any) -> Any:
    match value:
        case str():
            return _SURROGATE.sub("\ufffd", value)
        case float() if not math.isfinite(value):
            return None
        case dict():
            return {_mend(key): _mend(item) for key, item in value.items()}
        case list() | tuple():
            return [_mend(item) for item in value]
    return value


def depth(value: Any) -> int:
    levels, layer = 0, [value]
    while containers := [item for item in layer if isinstance(item, dict | list)]:
        levels += 1
        layer = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return levels
