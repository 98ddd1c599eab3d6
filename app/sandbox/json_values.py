"""Converts a program's values to JSON, with limits on size and depth.

A value can be small in the interpreter and huge as JSON, because it can refer to the same object many times.
"""

import math
from collections import deque
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from pydantic_monty import MontyClassProxy

_MAX_CHARS = 4_000_000
_CHARS_PER_ITEM = 8
_MAX_DEPTH = 64
_MAX_INTEGER_BITS = 4_096


class NotJson(Exception):
    pass


class JsonConverter:
    """The size limit covers the total of all the values that one instance converts.

    If `lenient`, a value that JSON cannot represent becomes a string. Otherwise it raises `NotJson`.
    """

    def __init__(self, *, lenient: bool) -> None:
        self._lenient = lenient
        self._chars_left = _MAX_CHARS

    def convert(self, value: object, depth: int = 0) -> Any:
        self._chars_left -= _CHARS_PER_ITEM + (len(value) if isinstance(value, str) else 0)
        if self._chars_left < 0:
            raise NotJson(f"it is larger than {_MAX_CHARS:,} characters")
        if depth > _MAX_DEPTH:
            raise NotJson(f"it nests more than {_MAX_DEPTH} deep")
        match value:
            case None | bool() | str():
                return value
            case int() if value.bit_length() > _MAX_INTEGER_BITS:
                raise NotJson("it holds an integer with too many digits")
            case int():
                self._chars_left -= value.bit_length() // 3
                return value
            case float() if math.isfinite(value):
                return value
            case dict():
                return {self._key(key, depth + 1): self.convert(item, depth + 1) for key, item in value.items()}
            case list() | tuple() | set() | frozenset() | deque():
                return [self.convert(item, depth + 1) for item in value]
            case MontyClassProxy():
                return self.convert(value.attributes, depth + 1)
        return self.convert(self._as_text(value), depth)

    def _key(self, key: object, depth: int) -> str:
        return str(self.convert(key, depth))

    def _as_text(self, value: object) -> str:
        if isinstance(value, date | time):
            return value.isoformat()
        if not self._lenient:
            raise NotJson(f"JSON cannot carry {value if isinstance(value, float) else type(value).__name__}")
        if isinstance(value, BaseException):
            return f"{type(value).__name__}: {next((each for each in value.args if isinstance(each, str)), '')}"
        is_scalar = isinstance(value, float | bytes | Decimal | timedelta | range | PurePath)
        return str(value) if is_scalar else f"<{type(value).__name__}>"
