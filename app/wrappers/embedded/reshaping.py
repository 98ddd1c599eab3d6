"""Converts a result as its shape describes. Included only in modules that are generated with shapes."""

from typing import Any

from app.wrappers.embedded.results import _parsed


class UnexpectedResult(Exception):
    """The tool ran, but its result, which is in `value`, lacks the usual envelope."""

    def __init__(self, key: str, value: Any) -> None:
        super().__init__(key, value)
        self.key, self.value = key, value

    def __str__(self) -> str:
        return f"The result has no {self.key!r} to unwrap. Probe the tool again."


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _parse_at(value: Any, *path: str) -> Any:
    if not path:
        return _parsed(value)
    step, *rest = path
    if isinstance(value, list) and step == "*":
        return [_parse_at(item, *rest) for item in value]
    if isinstance(value, dict):
        keys = [key for key in value if step in (key, "*")]
        return value | {key: _parse_at(value[key], *rest) for key in keys}
    return value


def _unwrap(value: Any, *path: str) -> Any:
    inner = value
    for key in path:
        if not isinstance(inner, dict) or key not in inner:
            raise UnexpectedResult(key, value)
        inner = inner[key]
    return inner
