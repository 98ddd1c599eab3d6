"""Reads and writes JSON, and makes values from outside safe to store and to serve."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast

import msgspec

T = TypeVar("T")
Json = dict[str, Any]
"""A JSON object."""

_ENCODER = msgspec.json.Encoder()
_REFUSING_NAN = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_SURROGATE = re.compile("[\ud800-\udfff]")


def encode(value: Any) -> bytes:
    """Compact JSON in UTF-8. What that cannot carry is replaced, as by `clean`."""
    try:
        return _ENCODER.encode(value)
    except UnicodeError:
        return _ENCODER.encode(_replace_invalid(value))


def dumps(value: Any) -> str:
    return encode(value).decode()


def loads(text: bytes | str | msgspec.Raw) -> Any:
    """Raises ValueError for NaN, infinity or a lone surrogate, which cannot be stored."""
    return msgspec.json.decode(text)


def take_bytes(items: Iterable[T], max_bytes: int) -> Iterator[T]:
    """The first items, for as long as their JSON fits in `max_bytes`, and at least one."""
    for number, item in enumerate(items):
        if (max_bytes := max_bytes - len(encode(item))) < 0 and number:
            return
        yield item


def members(text: msgspec.Raw) -> dict[str, msgspec.Raw]:
    """Splits a JSON object into its members, without parsing or copying their values."""
    return msgspec.json.decode(text, type=dict[str, msgspec.Raw])


class TooDeep(ValueError):
    """The JSON nests deeper than the limit."""


def loads_strict(data: bytes | str, max_depth: int = 200) -> Any:
    """Reads JSON from a client, which may have a byte order mark or be in UTF-16."""
    try:
        text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
        value = _loads_naming_faults(text)
        too_deep = text.count("[") + text.count("{") > max_depth and depth(value) > max_depth
    except RecursionError:
        too_deep = True
    except UnicodeError:
        raise ValueError("it is not valid Unicode. Use UTF-8, with no half of a surrogate pair") from None
    if too_deep:
        raise TooDeep(f"it nests over {max_depth} deep")
    return value


def _loads_naming_faults(text: str) -> Any:
    try:
        return loads(text)
    except msgspec.DecodeError:
        # These say what is wrong. msgspec calls NaN an invalid character, and half a surrogate pair a truncation.
        _ENCODER.encode(json.loads(text, parse_constant=_finite, parse_float=_finite))
        raise


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:30]} is not a number that JSON can carry")
    return number


def clean(value: T) -> T:
    """Replaces the two things that Python reads and JSON in UTF-8 cannot carry: lone surrogates, NaN or infinity."""
    try:
        (value if isinstance(value, str) else _REFUSING_NAN.encode(value)).encode()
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
