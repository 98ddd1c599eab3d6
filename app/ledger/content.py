"""Makes any value recordable: facts as JSON that RFC 8785 can write, content as a salted digest."""

import hmac
import json
import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from app.core import jsontext

LARGEST_EXACT = 2**53 - 1

# Python refuses to write an integer of over 4,300 digits in decimal.
_LONGEST_DECIMAL_BITS = 14_284
_LONGEST_TOOL = 500
_WHOLE_FLOAT = re.compile(r"\.0(?:[,\]}]|$)")


def plain(value: Any, *, exact: bool = True) -> Any:
    """A copy in JSON's own types. With `exact`, a number that a double may not hold becomes text."""
    match value:
        case None | bool():
            return value
        case str():
            return value if value.isascii() else jsontext.clean(value)
        case float() if not math.isfinite(value):
            return None
        case int() if value.bit_length() > _LONGEST_DECIMAL_BITS:
            return hex(value)
        case int() | float():
            return str(value) if exact and abs(value) > LARGEST_EXACT else value
        case Mapping():
            return {plain(str(name)): plain(item, exact=exact) for name, item in value.items()}
        case list() | tuple():
            return [plain(item, exact=exact) for item in value]
    return plain(to_jsonable_python(value), exact=exact)


def tool_name(tool: str) -> str:
    """The name as both databases can store and index it."""
    return jsontext.clean(tool[:_LONGEST_TOOL]).replace("\0", "\ufffd")


def digest(salt: str, name: str, value: Any) -> str:
    try:
        written = _write(value)
    except (ValueError, TypeError):
        written = _write(plain(value, exact=False))
    return hmac.digest(bytes.fromhex(salt), b"%b\0%b" % (name.encode(), written), "sha256").hex()


def _write(value: Any) -> bytes:
    # Not RFC 8785, which has no large integers, and whose pure Python would hold a shared commit for seconds.
    text = _ENCODER.encode(value)
    return (_whole_floats_as_integers(text) if _WHOLE_FLOAT.search(text) else text).encode()


def _whole_floats_as_integers(text: str) -> str:
    """Many clients cannot tell 1.0 from 1, and must still be able to check a digest."""
    # JSON text has no raw control characters, so two can stand in for escapes. Then every other piece is a string.
    pieces = text.replace("\\\\", "\0").replace('\\"', "\1").split('"')
    outside = '"'.join(pieces[::2]) + ","
    for end in ",]}":
        outside = outside.replace(f"-0.0{end}", f"0{end}").replace(f".0{end}", end)
    pieces[::2] = outside[:-1].split('"')
    return '"'.join(pieces).replace("\1", '\\"').replace("\0", "\\\\")


_ENCODER = json.JSONEncoder(separators=(",", ":"), sort_keys=True, ensure_ascii=False, allow_nan=False)
