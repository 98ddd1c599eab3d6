"""Turns a program's values into JSON, within bounds.

A value that is small in the interpreter can be vast when written out, since its parts may be shared.
"""

import math
from collections import deque
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from pydantic_monty import MontyClassProxy

_MOST_CHARS = 4_000_000
_CHARS_FOR_AN_ITEM = 8
_DEEPEST = 64
_WIDEST_INTEGER_BITS = 4_096


class NotJson(Exception):
    pass


class Converter:
    """All that one converter is given shares one allowance. When `lenient`, what JSON lacks becomes text."""

    def __init__(self, *, lenient: bool) -> None:
        self._lenient = lenient
        self._room = _MOST_CHARS

    def convert(self, value: object, depth: int = 0) -> Any:
        self._room -= _CHARS_FOR_AN_ITEM + (len(value) if isinstance(value, str) else 0)
        if self._room < 0:
            raise NotJson(f"it is larger than {_MOST_CHARS:,} characters")
        if depth > _DEEPEST:
            raise NotJson(f"it nests more than {_DEEPEST} deep")
        match value:
            case None | bool() | str():
                return value
            case int() if value.bit_length() > _WIDEST_INTEGER_BITS:
                raise NotJson("it holds an integer with too many digits")
            case int():
                self._room -= value.bit_length() // 3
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
        is_flat = isinstance(value, float | bytes | Decimal | timedelta | range | PurePath)
        return str(value) if is_flat else f"<{type(value).__name__}>"
