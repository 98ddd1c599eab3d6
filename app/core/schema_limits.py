"""JSON Schema validators with a time limit, for schemas and values that we do not trust."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache
from typing import Any

import attrs
import jsonschema
import regex
from jsonschema import ValidationError

_TOTAL_SECONDS = 1.0
_PATTERN_SECONDS = 0.25
_MAX_PATTERN_SIZE = 10_000
_TOKEN = regex.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(?P<least>\d*),?\d*\}|.", regex.DOTALL)
# Comments, verbose mode and nested sets would hide a pattern's structure from `_TOKEN`. JSON Schema has none of them.
_FOREIGN_GROUP = regex.compile(r"\(\?(?:#|[\w-]*[xV])")

_deadline: ContextVar[float | None] = ContextVar("validation_deadline", default=None)

Errors = Iterator[ValidationError]


class Unusable(Exception):
    """The schema cannot be evaluated. The message says why."""


@contextmanager
def time_limit() -> Iterator[None]:
    """The checks inside share one allowance of processor time, so a busy machine does not fail them."""
    token = _deadline.set(_deadline.get() or time.thread_time() + _TOTAL_SECONDS)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    if (deadline := _deadline.get()) and time.thread_time() > deadline:
        raise Unusable("checking it takes too long")


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    """Compiling unrolls repeats and has no timeout, so the unrolled size is checked first."""
    unreadable = Unusable(f"the pattern `{pattern[:100]}` is not a regular expression that can be checked")
    if len(pattern) > _MAX_PATTERN_SIZE or _FOREIGN_GROUP.search(pattern):
        raise unreadable
    sizes, last, tokens = [0], 0, []
    for found in _TOKEN.finditer(pattern):
        token, least = found[0], "1" if found[0] == "+" else found["least"]
        if token == "(":
            sizes.append(0)
        elif token == ")" and len(sizes) > 1:
            last = sizes.pop() + 1
            sizes[-1] += last
        elif least is not None:
            copies = last * int(least[:9] or 0)
            sizes[-1] += copies
            last += copies
        else:
            last = 1
            sizes[-1] += 1
        if sizes[-1] > _MAX_PATTERN_SIZE or token == "[" or (token.startswith("[") and "[:" in token[1:]):
            raise unreadable
        tokens.append(r"\Z" if token == "$" else token)  # Python's `$` would also match before a last newline.
    try:
        return regex.compile("".join(tokens), cache_pattern=False)
    except regex.error:
        raise unreadable from None


def search(pattern: str, text: str) -> bool:
    check_time()
    try:
        return compile_pattern(pattern).search(text, timeout=_PATTERN_SECONDS) is not None
    except TimeoutError:
        raise Unusable(f"the pattern `{pattern[:100]}` takes too long") from None


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Errors:
    if isinstance(value, str) and not search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: dict[str, Any], value: Any, _: Any) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, schema in patterns.items():
            if search(pattern, key):
                yield from _descend(validator, value, key, schema)


def _properties(validator: Any, schemas: dict[str, Any], value: Any, _: Any) -> Errors:
    for key, schema in schemas.items() if isinstance(value, dict) else ():
        if key in value:
            yield from _descend(validator, value, key, schema)


def _additional_properties(validator: Any, schema: Any, value: Any, parent: dict[str, Any]) -> Errors:
    named, patterns = parent.get("properties", ()), parent.get("patternProperties", ())
    for key in value if isinstance(value, dict) else ():
        if key not in named and not any(search(pattern, key) for pattern in patterns):
            yield from _descend(validator, value, key, schema)


def _descend(validator: Any, value: dict[str, Any], key: str, schema: Any) -> Errors:
    if schema is False:  # The library's own error for this leaves the key out.
        yield ValidationError("", validator=None, path=[key])  # type: ignore[arg-type]
    else:
        yield from validator.descend(value[key], schema, path=key)


def _unevaluated_properties(original: Any) -> Any:
    def check(validator: Any, schema: Any, value: Any, parent: Any) -> Errors:
        # The library matches these patterns itself, with no timeout.
        if _reaches_patterns(parent, validator._resolver):
            raise Unusable("`unevaluatedProperties` cannot be checked together with `patternProperties`")
        yield from original(validator, schema, value, parent)

    return check


def _reaches_patterns(schema: Any, resolver: Any) -> bool:
    check_time()
    if not isinstance(schema, dict):
        return False
    if "patternProperties" in schema or "$recursiveRef" in schema:
        return True
    targets = [resolver.lookup(schema[key]) for key in ("$ref", "$dynamicRef") if key in schema]
    beside = [
        *(part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())),
        *(schema.get(key) for key in ("if", "then", "else")),
        *schema.get("dependentSchemas", {}).values(),
    ]
    return any(_reaches_patterns(target.contents, target.resolver) for target in targets) or any(
        _reaches_patterns(part, resolver) for part in beside
    )


def _unique_items(_: Any, wanted: bool, value: Any, __: Any) -> Errors:
    """The library compares every pair of objects."""
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError(f"{value!r} has items that repeat")


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> Errors:
    """In decimal, where 19.99 is a multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _evolve(validator: Any, **changes: Any) -> Any:
    """Runs for each subschema. The library's own would return to an unbounded validator on meeting `$schema`."""
    check_time()
    return attrs.evolve(validator, **changes)


def _with_time_limit(original: Any) -> Any:
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "properties": _properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
    }
    if unevaluated := original.VALIDATORS.get("unevaluatedProperties"):
        keywords["unevaluatedProperties"] = _unevaluated_properties(unevaluated)
    extend: Any = jsonschema.validators.extend
    draft = extend(original, keywords)
    draft.evolve = _evolve
    return draft


DRAFTS: dict[str, Any] = {
    "2020-12": _with_time_limit(jsonschema.Draft202012Validator),
    "2019-09": _with_time_limit(jsonschema.Draft201909Validator),
    "draft-07": _with_time_limit(jsonschema.Draft7Validator),
    "draft-06": _with_time_limit(jsonschema.Draft6Validator),
    "draft-04": _with_time_limit(jsonschema.Draft4Validator),
}
"""By the part of `$schema` that names each, newest first."""
