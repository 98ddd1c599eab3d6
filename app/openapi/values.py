"""Reads a document's values, which often have the wrong type, and follows its references."""

import math
from typing import Any

from app.core import jsontext, schema_checks
from app.core.jsontext import Json
from app.openapi.errors import UnusableOperation


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def as_text(value: Any, max_chars: int | None = None) -> str:
    if isinstance(value, int | float):
        return jsontext.dumps(value)
    text = value.strip() if isinstance(value, str) else ""
    return text if max_chars is None or len(text) <= max_chars else text[: max_chars - 1] + "…"


def as_texts(value: Any) -> list[str]:
    return list(dict.fromkeys(filter(None, map(as_text, as_list(value)))))


def as_number(value: Any) -> int | float | None:
    if isinstance(value, str):
        try:
            value = int(value) if value.lstrip("+-").isdecimal() else float(value)
        except ValueError:
            return None
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else None


def is_true(value: Any) -> bool:
    return value is True or (isinstance(value, str) and value.lower() in ("true", "yes", "on"))


class References:
    """Follows references inside one document. No other is fetched."""

    def __init__(self, document: Json) -> None:
        self._document = document
        self._targets: dict[str, Any] = {}

    def target(self, reference: str) -> Any:
        if reference not in self._targets:
            self._targets[reference] = schema_checks.resolve(self._document, reference)
        if (target := self._targets[reference]) is not None:
            return target
        if reference.startswith("#"):
            raise UnusableOperation(f"It refers to `{reference[:200]}`, which is not in the document.")
        raise UnusableOperation(
            f"It refers to `{reference[:200]}`, in another file, and none is fetched. Bundle the document into one."
        )

    def follow(self, value: Any) -> Json:
        """The object that `value` is or refers to. Fields beside a reference replace those of its target."""
        found, seen = as_object(value), set()
        while isinstance(reference := found.get("$ref"), str):
            if reference in seen:
                raise UnusableOperation(f"The reference `{reference[:200]}` leads back to itself.")
            seen.add(reference)
            beside = {key: each for key, each in found.items() if key != "$ref"}
            target = as_object(self.target(reference))
            found = target | beside if beside else target
        return found
