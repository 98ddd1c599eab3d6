"""Makes a model's tool calls safe to store, and to send to any provider."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json

from app.agent.aliases import MAX_LENGTH, is_safe
from app.agent.results import clean_text

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
ID_LENGTH = 9  # Mistral's servers take no other length.
_MAX_DEPTH = 64


class CallIds:
    """Hands out ids that every provider accepts, each once. The same requests give the same ids, so caches hit."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, wanted: str) -> str:
        claimed = wanted
        while claimed in self._taken or not _PORTABLE_ID.fullmatch(claimed):
            claimed = hashlib.sha256(f"{claimed!a}{len(self._taken)}".encode()).hexdigest()[:ID_LENGTH]
        self._taken.add(claimed)
        return claimed


def portable_name(name: str) -> str:
    """A model can call a name that was never offered, and providers refuse a history that holds an invalid one."""
    return name if is_safe(name) else f"_{re.sub('[^A-Za-z0-9_-]', '_', name)}"[:MAX_LENGTH]


def parse_arguments(arguments: str | Mapping[str, object] | None) -> dict[str, Any] | str:
    """The arguments as an object, or the model's own text when that is not one that we can store."""
    text = json.dumps(arguments) if isinstance(arguments, Mapping) else clean_text(arguments or "")
    if not text.strip():
        return {}
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
    return value if isinstance(value, dict) and _is_storable(value, _MAX_DEPTH) else text


def _is_storable(value: object, depth: int) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_storable(item, depth - 1) for item in items)
    return value not in (float("inf"), float("-inf"))
