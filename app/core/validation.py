"""Checks values against JSON Schemas that come from outside, in bounded time. No reference is fetched."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached
from jsonschema import ValidationError
from jsonschema.exceptions import best_match
from pydantic_core import to_json
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from app.core.errors import Invalid
from app.core.schema_fast_path import compile_fast_check
from app.core.schema_limits import DRAFTS, Unusable, check_time, compile_pattern, time_limit

_MAX_PROBLEMS = 10
_CACHE_BYTES = 8 * 1024 * 1024
_CACHE_ENTRY_BYTES = 1024
_ANNOTATIONS = {"$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "examples"}
_APPLIED_WITH = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}


class _Compiled(NamedTuple):
    size: int
    validator: Any = None
    fast_check: Callable[[Any], bool] | None = None
    fault: str | None = None
    """Why there is no validator."""


def problems(schema: Any, value: Any, *, strict: bool = False) -> list[str]:
    """What is wrong with `value`. A schema that cannot be evaluated finds nothing, or if `strict` raises `Unusable`."""
    found: dict[str, None] = {}
    try:
        with time_limit():
            compiled = _compile(schema)
            check_time()
            if compiled.fast_check and compiled.fast_check(value):
                return []
            for error in compiled.validator.iter_errors(value):
                found.update(dict.fromkeys(_describe(error)))
                if len(found) >= _MAX_PROBLEMS:
                    break
    except Exception as error:  # A schema from outside can make the library raise anything.
        if strict:
            raise Unusable(_describe_failure(error)) from error
    return list(found)[:_MAX_PROBLEMS]


def check_schema(schema: Any, *, strict: bool = False) -> None:
    """Raises `Invalid` for a schema that cannot be used. If `strict`, also for a keyword that would check nothing."""
    try:
        with time_limit():
            validator = _compile(schema).validator
            root = specification_with(validator.ID_OF(validator.META_SCHEMA)).create_resource(schema)
            for part, resolver in _subschemas(root, Registry().resolver_with_root(root)):
                if "$ref" in part:
                    resolver.lookup(part["$ref"])
                for pattern in [*part.get("patternProperties", ()), part.get("pattern", "")]:
                    compile_pattern(pattern)
                if strict:
                    _refuse_ignored_keywords(part, validator)
            for sample in (dict[str, Any](), None):  # Finds a reference that leads only to itself.
                validator.is_valid(sample)
    except Exception as error:
        raise Invalid("invalid_schema", f"The JSON Schema cannot be used: {_describe_failure(error)}.") from error


def _compile(schema: Any) -> _Compiled:
    compiled = _compile_text(to_json(schema))
    if compiled.fault:
        raise Unusable(compiled.fault)
    return compiled


@cached(LRUCache(_CACHE_BYTES, lambda compiled: compiled.size), key=lambda text: text, lock=Lock())
def _compile_text(text: bytes) -> _Compiled:
    """A schema that names no draft gets the newest that it is valid in."""
    size = len(text) + _CACHE_ENTRY_BYTES
    schema = json.loads(text)
    declared = schema.get("$schema") if isinstance(schema, dict) else None
    named = [draft for name, draft in DRAFTS.items() if isinstance(declared, str) and name in declared]
    faults = []
    for draft in named or DRAFTS.values():
        fault = next(draft(draft.META_SCHEMA, registry=Registry()).iter_errors(schema), None)
        if fault is None:
            validator = draft(schema, registry=Registry())  # The default registry would fetch.
            return _Compiled(size, validator, compile_fast_check(schema, draft.VALIDATORS))
        faults.append(next(_describe(fault)))
    return _Compiled(size, fault=faults[0])


def _subschemas(resource: Any, resolver: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    if isinstance(resource.contents, dict):
        yield resource.contents, resolver
        for child in resource.subresources():
            if isinstance(child.contents, dict):
                yield from _subschemas(child, resolver.in_subresource(child))


def _refuse_ignored_keywords(part: dict[str, Any], validator: Any) -> None:
    before_2019 = "dependentSchemas" not in validator.VALIDATORS
    applied = {"$ref"} if before_2019 and "$ref" in part else part
    for keyword in part:
        if keyword == "format":
            raise Unusable("`format` checks nothing; use `pattern`")
        if keyword in _ANNOTATIONS or _APPLIED_WITH.get(keyword) in applied:
            continue
        if keyword not in validator.VALIDATORS:
            raise Unusable(
                f"`{_truncate(keyword)}` is not a keyword that its draft checks; "
                "correct its spelling, or put an argument's name under `properties`"
            )
        if keyword not in applied:
            raise Unusable(f"its draft ignores `{keyword}` beside `$ref`; join the two with `allOf`")


def _describe(error: ValidationError) -> Iterator[str]:
    """Names the key and the fault. The value is left out, since it may be huge or secret."""
    if error.context:
        with suppress(TypeError):  # Ranking fails on paths that mix keys and indexes.
            error = best_match([error])
    path = list(error.absolute_path)
    wanted: Any = error.validator_value
    instance: Any = error.instance
    if error.validator == "required":
        yield from (f"{_format_path([*path, key])} is required" for key in wanted if key not in instance)
    elif error.validator is None or wanted is False:
        yield (
            f"{_format_path(path)} is not allowed"
            if error.validator is None
            else f"{_format_path(path)}: {_truncate(error.message)}"
        )
    else:
        shown = repr(instance)
        fault = error.message.removeprefix(shown) if error.message.startswith(shown) else f": {error.message}"
        yield _format_path(path) + _truncate(fault, 200)


def _format_path(path: list[Any]) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{_truncate(step)}" for step in path)
    return f"`{steps.removeprefix('.')}`" if path else "the value"


def _truncate(text: str, limit: int = 100) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def _describe_failure(error: Exception) -> str:
    match error:
        case Unusable():
            return str(error)
        case Unresolvable():
            return f"the reference `{_truncate(error.ref)}` is not inside it, and nothing is fetched"
        case RecursionError():
            return "it nests too deeply, or refers to itself without end"
    return "it is not a valid JSON Schema"
