"""Writes a value in one of OpenAPI's parameter styles."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from app.core import jsontext
from app.openapi import media_types
from app.openapi.models import Encoding

Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_RESERVED = ":/?@!$'()*,[]="
"""What `allowReserved` lets through. `&`, `#`, `;` and `+` stay escaped, since they would end or change the value."""


def escape(text: str) -> str:
    return quote(text, safe="")


def as_string(value: Any) -> str:
    """No style defines a nested array or object, so those are JSON."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)  # JSON Schema takes 5.0 for an integer, and servers do not.
    if value is None:
        return ""
    return value if isinstance(value, str) else jsontext.dumps(value)


def as_media_type(value: Any, media_type: str | None) -> str:
    return jsontext.dumps(value) if media_type and media_types.is_json(media_type) else as_string(value)


def write_text(name: str, value: Any, encoding: Encoding, escape: Escape) -> str:
    """For a path or a header."""
    if encoding.style is None:
        return escape(as_media_type(value, encoding.media_type))
    if encoding.style == "matrix":
        pairs = write_pairs(name, value, Encoding("form", encoding.explode), escape)
        return "".join(f";{escape(key)}={text}" if text else f";{escape(key)}" for key, text in pairs)
    if isinstance(value, dict) and encoding.explode:
        items = [f"{escape(key)}={escape(as_string(each))}" for key, each in value.items()]
    else:
        items = [escape(as_string(each)) for each in _flattened(value)]
    if encoding.style == "label":
        return "." + ("." if encoding.explode else ",").join(items)
    return _delimiter(encoding, escape).join(items)


def write_pairs(name: str, value: Any, encoding: Encoding, escape: Escape) -> list[tuple[str, str]]:
    """For a query, a cookie or a form. The values are escaped, and the keys are not."""
    if encoding.style is None:
        return [(name, escape(as_media_type(value, encoding.media_type)))]
    if encoding.style == "deepObject":
        return [(key, escape(as_string(each))) for key, each in _bracketed(name, value)]
    if value in ([], {}):
        return []
    if not encoding.explode:
        return [(name, _delimiter(encoding, escape).join(escape(as_string(each)) for each in _flattened(value)))]
    members = value.items() if isinstance(value, dict) else [(name, value)]
    return [
        (key, escape(as_string(each)))
        for key, member in members
        for each in (member if isinstance(member, list) else [member])
        if each is not None
    ]


def write_query(name: str, value: Any, encoding: Encoding) -> list[tuple[str, str]]:
    return write_pairs(name, value, encoding, _escape_unreserved if encoding.allow_reserved else escape)


def join_query(pairs: list[tuple[str, str]]) -> str:
    return "&".join(f"{quote(key, safe='$')}={text}" for key, text in pairs)


def _escape_unreserved(text: str) -> str:
    return quote(text, safe=_RESERVED)


def _delimiter(encoding: Encoding, escape: Escape) -> str:
    return escape(_DELIMITERS[encoding.style]) if encoding.style in _DELIMITERS else ","


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [each for pair in value.items() for each in pair]
    return value if isinstance(value, list) else [value]


def _bracketed(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """OpenAPI defines one level. Deeper ones follow the common form, `a[b][0][c]`."""
    if isinstance(value, dict | list):
        for inner, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{key}[{inner}]", each)
    else:
        yield key, value
