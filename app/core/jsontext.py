"""Reads and writes JSON, and makes values from outside safe to store and to serve."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

T = TypeVar("T")
Json = dict[str, Any]
"""A JSON object."""

LARGE_BYTES = 1024 * 1024
"""JSON that is longer than this takes too long to parse on the event loop."""


class LargeJson:
    """A large object or array, kept as the text that `encode` wrote. `encode` copies that text into its output."""

    def __init__(self, text: bytes) -> None:
        self.text = text


def _as_raw(value: object) -> msgspec.Raw:
    if not isinstance(value, LargeJson):
        raise TypeError(f"{type(value).__name__} is not JSON")
    return msgspec.Raw(value.text)


_ENCODER = msgspec.json.Encoder(enc_hook=_as_raw)
_REFUSING_NAN = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_UNICODE = "it is not valid Unicode. Use UTF-8, with no half of a surrogate pair"
_MAX_EXPLAINED_BYTES = 1024 * 1024
_SLICE_BYTES = 64 * 1024
_SIMPLIFIED = bytes.maketrans(b"{}123456789", b"[]000000000")
_STEPS = bytes.maketrans(b"[]", b"\x01\xff")  # As signed bytes, 1 and -1.
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]")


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


def loads_object(text: bytes | str, *, large_member: str) -> Json:
    """Reads an object that `encode` wrote. If that member is a large object or array, it becomes a `LargeJson`."""
    if len(text) <= LARGE_BYTES:
        return cast(Json, loads(text))

    def read(name: str, value: msgspec.Raw) -> Any:
        is_large = name == large_member and len(value) > LARGE_BYTES and memoryview(value)[0] in b"[{"
        return LargeJson(bytes(value)) if is_large else msgspec.json.decode(value)

    return {name: read(name, value) for name, value in msgspec.json.decode(text, type=dict[str, msgspec.Raw]).items()}


def loads_in_thread(text: bytes) -> Any:
    """Slower than `loads`, but its hook lets other threads take the GIL between one object and the next."""
    return json.loads(text, object_hook=lambda members: members)


def loads_strict(data: bytes | str, max_depth: int = 200) -> Any:
    """Reads JSON from a client, which may have a byte order mark or be in UTF-16."""
    data = to_utf8(data)
    if data.count(b"[") + data.count(b"{") > max_depth and any(size.depth > max_depth for size in measure(data)):
        raise ValueError(f"it nests over {max_depth} deep")
    return loads_naming_faults(data)


def to_utf8(data: bytes | str) -> bytes:
    try:
        if isinstance(data, str):
            return data.encode()
        encoding = json.detect_encoding(data)
        return data if encoding == "utf-8" else data.decode(encoding).encode()
    except UnicodeError:
        raise ValueError(_NOT_UNICODE) from None


class Size(NamedTuple):
    values: int
    depth: int
    is_ascii: bool


def measure(data: bytes) -> Iterator[Size]:
    """Yields the size so far after each slice of JSON in UTF-8.

    It builds no values, and skips the text in strings. An empty array or object counts twice, and a number with
    very many digits as many values, since it is as slow to read.
    """
    values, level, deepest, in_string, escape, is_ascii = 1, 0, 0, 0, b"", True
    for start in range(0, len(data), _SLICE_BYTES):
        text = escape + data[start : start + _SLICE_BYTES]
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
            is_ascii = is_ascii and b"\\u" not in text
        is_ascii = is_ascii and text.isascii()
        escape = b"\\" if text.endswith(b"\\") else b""
        parts = text.split(b'"') if b'"' in text else [text]
        outside = b"".join(parts[in_string::2]).translate(_SIMPLIFIED)
        in_string = (in_string + len(parts) - 1) % 2
        values += outside.count(b",") + outside.count(b"[") + 16 * outside.count(b"0" * 64)
        steps = memoryview(outside.translate(_STEPS, _NOT_BRACKETS)).cast("b")
        levels = list(accumulate(steps, initial=level))
        level, deepest = levels[-1], max(deepest, max(levels))
        yield Size(values, deepest, is_ascii)


def loads_naming_faults(data: bytes) -> Any:
    """As `loads`, with messages for a person. Check the depth first."""
    try:
        try:
            return loads(data)
        except msgspec.DecodeError:
            # These say what is wrong. msgspec calls NaN an invalid character, and half a surrogate pair a truncation.
            if len(data) <= _MAX_EXPLAINED_BYTES:
                _ENCODER.encode(json.loads(data.decode(), parse_constant=_finite, parse_float=_finite))
            raise
    except UnicodeError:
        raise ValueError(_NOT_UNICODE) from None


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
