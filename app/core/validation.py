"""Checks values against JSON Schemas that come from outside: with no fetch, and in bounded time."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jsonschema import ValidationError
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from app.core.errors import Invalid
from app.core.schema_limits import DRAFTS, Unusable, compile_pattern, time_limit

__all__ = ["Unusable", "check_schema", "problems", "time_limit"]

_MOST_PROBLEMS = 10
_LONGEST_CACHED = 64_000
_ANNOTATIONS = {"$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "examples"}
_NEEDS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}


def problems(schema: Any, value: Any, *, strict: bool = False) -> list[str]:
    """What is wrong with `value`. A schema that cannot be evaluated finds nothing, or if `strict` raises `Unusable`."""
    found: dict[str, None] = {}
    try:
        with time_limit():
            for error in _validator(schema).iter_errors(value):
                found.update(dict.fromkeys(_describe(error)))
                if len(found) >= _MOST_PROBLEMS:
                    break
    except Exception as error:  # A schema from outside can make the library raise anything.
        if strict:
            raise Unusable(_cause(error)) from error
    return list(found)[:_MOST_PROBLEMS]


def check_schema(schema: Any, *, strict: bool = False) -> None:
    """Raises `Invalid` for a schema that cannot be used. If `strict`, also for a keyword that would check nothing."""
    try:
        with time_limit():
            validator = _validator(schema)
            root = specification_with(validator.ID_OF(validator.META_SCHEMA)).create_resource(schema)
            for part, resolver in _parts(root, Registry().resolver_with_root(root)):
                if "$ref" in part:
                    resolver.lookup(part["$ref"])
                for pattern in [*part.get("patternProperties", ()), part.get("pattern", "")]:
                    compile_pattern(pattern)
                if strict:
                    _refuse_idle_keywords(part, validator)
            for sample in (dict[str, Any](), None):  # Finds a reference that leads only to itself.
                validator.is_valid(sample)
    except Exception as error:
        raise Invalid("invalid_schema", f"The JSON Schema cannot be used: {_cause(error)}.") from error


def _validator(schema: Any) -> Any:
    text = json.dumps(schema)
    made = _compile(text) if len(text) <= _LONGEST_CACHED else _compile_large(text)
    if isinstance(made, str):
        raise Unusable(made)
    return made


def _build(text: str) -> Any:
    """A validator, or why there is none. A schema that names no draft gets the newest that it is valid in."""
    schema = json.loads(text)
    declared = schema.get("$schema") if isinstance(schema, dict) else None
    named = [draft for name, draft in DRAFTS.items() if isinstance(declared, str) and name in declared]
    faults = []
    for draft in named or DRAFTS.values():
        fault = next(draft(draft.META_SCHEMA, registry=Registry()).iter_errors(schema), None)
        if fault is None:
            return draft(schema, registry=Registry())  # The default registry would fetch.
        faults.append(next(_describe(fault)))
    return faults[0]


_compile = lru_cache(maxsize=2048)(_build)
_compile_large = lru_cache(maxsize=8)(_build)


def _parts(resource: Any, resolver: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    if isinstance(resource.contents, dict):
        yield resource.contents, resolver
        for child in resource.subresources():
            if isinstance(child.contents, dict):
                yield from _parts(child, resolver.in_subresource(child))


def _refuse_idle_keywords(part: dict[str, Any], validator: Any) -> None:
    applied = dict(type(validator)._APPLICABLE_VALIDATORS(part))
    for keyword in part:
        if keyword == "format":
            raise Unusable("`format` checks nothing; use `pattern`")
        if keyword in _ANNOTATIONS or _NEEDS.get(keyword) in applied:
            continue
        if keyword not in validator.VALIDATORS:
            raise Unusable(
                f"`{_short(keyword)}` is not a keyword that its draft checks; "
                "mend its spelling, or put an argument's name under `properties`"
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
        yield from (f"{_name([*path, key])} is required" for key in wanted if key not in instance)
    elif error.validator is None or wanted is False:
        yield f"{_name(path)} is not allowed" if error.validator is None else f"{_name(path)}: {_short(error.message)}"
    else:
        shown = repr(instance)
        fault = error.message.removeprefix(shown) if error.message.startswith(shown) else f": {error.message}"
        yield _name(path) + _short(fault, 200)


def _name(path: list[Any]) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{_short(step)}" for step in path)
    return f"`{steps.removeprefix('.')}`" if path else "the value"


def _short(text: str, most: int = 100) -> str:
    return text if len(text) <= most else text[:most] + "…"


def _cause(error: Exception) -> str:
    match error:
        case Unusable():
            return str(error)
        case Unresolvable():
            return f"the reference `{_short(error.ref)}` is not inside it, and nothing is fetched"
        case RecursionError():
            return "it nests too deeply, or refers to itself without end"
    return "it is not a valid JSON Schema"
