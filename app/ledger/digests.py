"""Salted digests of an entry's content, as docs/ledger.md specifies them."""

import hmac
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from pydantic_core import to_jsonable_python

from app.core import jsontext
from app.core.ids import random_hex

_MAX_EXACT_INTEGER = 2**53 - 1
_FEW_VALUES = 1000

# Python refuses to write an integer of over 4,300 digits in decimal.
_MAX_DECIMAL_BITS = 14_284
_MAY_HAVE_FLOAT = re.compile(rb"[.e]-?[0-9]+(?:[,\]}]|$)")
_WHOLE_FLOAT = re.compile(r"\.0(?:[,\]}]|$)")


class ReadyDigest(NamedTuple):
    """Stands for a value in an entry's content, whose digest was made beforehand. The entry takes its salt."""

    salt: str
    digest: str


def new_salt() -> str:
    return random_hex() + random_hex()


def digest_json(name: str, text: bytes) -> ReadyDigest:
    """For a large value, in a child process."""
    return ReadyDigest(salt := new_salt(), digest(salt, name, jsontext.loads(text)))


def digest_long_texts(name: str, value: Any) -> ReadyDigest:
    """For a value that `is_few_long_texts`, in a thread. Only the quick encoding holds the GIL."""
    return ReadyDigest(salt := new_salt(), _keyed_digest(salt, name, _QUICK_ENCODER.encode(value)))


def is_few_long_texts(value: Any) -> bool:
    """Whether it has few values, and none that needs more than the quick encoder."""
    pending = [value]
    for item in pending:  # Grows meanwhile.
        if type(item) in (dict, list) and len(pending) + len(item) <= _FEW_VALUES:
            pending += item.values() if type(item) is dict else item
        elif not (item is None or type(item) in (str, bool) or (type(item) is int and abs(item) <= _MAX_EXACT_INTEGER)):
            return False
    return True


def digest_strings(name: str, strings: Sequence[str]) -> ReadyDigest:
    """For a list of large strings, in a thread. It takes one at a time, so that other threads run in between."""
    hashed = hmac.new(bytes.fromhex(salt := new_salt()), b"%b\0[" % name.encode(), "sha256")
    for number, string in enumerate(strings):
        hashed.update(b"," if number else b"")
        hashed.update(_QUICK_ENCODER.encode(string))
    hashed.update(b"]")
    return ReadyDigest(salt, hashed.hexdigest())


def to_plain_json(value: Any, *, exact: bool = True) -> Any:
    """A copy in JSON's own types. With `exact`, a number that a double may not hold becomes text."""
    match value:
        case str():
            return value if value.isascii() else jsontext.clean(value)
        case None | bool():
            return value
        case float() if not math.isfinite(value):
            return None
        case int() if value.bit_length() > _MAX_DECIMAL_BITS:
            return hex(value)
        case int() | float():
            return str(value) if exact and abs(value) > _MAX_EXACT_INTEGER else value
        case Mapping():
            return {to_plain_json(str(name)): to_plain_json(item, exact=exact) for name, item in value.items()}
        case list() | tuple():
            return [to_plain_json(item, exact=exact) for item in value]
        case jsontext.LargeJson():
            return to_plain_json(jsontext.loads(value.text), exact=exact)
    return to_plain_json(to_jsonable_python(value), exact=exact)


def digest(salt: str, name: str, value: Any) -> str:
    try:
        written = _encode(value)
    except (ValueError, TypeError):
        written = _encode(to_plain_json(value, exact=False))
    return _keyed_digest(salt, name, written)


def _keyed_digest(salt: str, name: str, written: bytes) -> str:
    return hmac.digest(bytes.fromhex(salt), b"%b\0%b" % (name.encode(), written), "sha256").hex()


def _encode(value: Any) -> bytes:
    # Not RFC 8785, which has no large integers, and whose pure Python would hold a shared commit for seconds.
    if not _MAY_HAVE_FLOAT.search(written := _QUICK_ENCODER.encode(value)):
        return written
    text = _ENCODER.encode(value)  # The format spells floats as Python does.
    return (_whole_floats_as_integers(text) if _WHOLE_FLOAT.search(text) else text).encode()


def _whole_floats_as_integers(text: str) -> str:
    """Many clients cannot tell 1.0 from 1, and must still be able to check a digest."""
    # JSON text has no raw control characters, so two can stand in for escapes. Then the odd pieces are the strings.
    pieces = text.replace("\\\\", "\0").replace('\\"', "\1").split('"')
    outside = '"'.join(pieces[::2]) + ","
    for end in ",]}":
        outside = outside.replace(f"-0.0{end}", f"0{end}").replace(f".0{end}", end)
    pieces[::2] = outside[:-1].split('"')
    return '"'.join(pieces).replace("\1", '\\"').replace("\0", "\\\\")


_QUICK_ENCODER = msgspec.json.Encoder(order="sorted")
_ENCODER = json.JSONEncoder(separators=(",", ":"), sort_keys=True, ensure_ascii=False, allow_nan=False)
