"""Checks values against JSON Schemas, with jsonschema-rs. No reference is fetched.

Nothing here has a limit on its time, so the service comes through `validation`, which chooses where each check runs.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote

from cachetools import LRUCache, cached

from app.core.regexes import BadPattern, Pattern, compile_pattern

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

T = TypeVar("T")

_MAX_PROBLEMS = 10
_CACHE_BYTES = 2 * 1024 * 1024
"""Of schemas' text. Compiled, they take about thirty times as much."""
_MASK = "<value>"
_OUR_PATTERN = "unicodePattern"

_KEYWORDS_4 = {
    *("$ref", "type", "enum", "allOf", "anyOf", "oneOf", "not", "minLength", "maxLength", "pattern"),
    *("minimum", "maximum", "multipleOf", "items", "additionalItems", "minItems", "maxItems", "uniqueItems"),
    *("properties", "patternProperties", "additionalProperties", "required", "minProperties", "maxProperties"),
    "dependencies",
}
_KEYWORDS_6 = _KEYWORDS_4 | {"const", "contains", "propertyNames", "exclusiveMinimum", "exclusiveMaximum"}
_ADDED_IN_2019 = {"if", "dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties"}
_KEYWORDS_2019 = _KEYWORDS_6 - {"dependencies"} | _ADDED_IN_2019
_DRAFTS = {
    "2020-12": ("Draft202012Validator", _KEYWORDS_2019 - {"additionalItems"} | {"prefixItems", "$dynamicRef"}),
    "2019-09": ("Draft201909Validator", _KEYWORDS_2019 | {"$recursiveRef"}),
    "draft-07": ("Draft7Validator", _KEYWORDS_6 | {"if"}),
    "draft-06": ("Draft6Validator", _KEYWORDS_6),
    "draft-04": ("Draft4Validator", _KEYWORDS_4),
}
"""By the part of `$schema` that names each, newest first: the library's class, and the keywords that check."""
_ANNOTATIONS = {"$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "examples"}
_APPLIED_WITH = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
_HOLD_DATA = {"const", "enum", "default", "examples", "dependentRequired"}
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_REGEX_SYNTAX = re.compile(r"[\\^$.*+?()\[\]{}|]")


class BrokenSchema(Exception):
    """The schema cannot be evaluated. The message says why."""


class CompiledSchema:
    """A schema that names no draft gets the newest that it is valid in. The checks may raise BrokenSchema."""

    def __init__(self, text: bytes) -> None:
        self.size, self._schema = len(text), json.loads(text)
        declared = self._schema.get("$schema") if isinstance(self._schema, dict) else None
        drafts = [name for name in _DRAFTS if isinstance(declared, str) and name in declared] or list(_DRAFTS)
        self._key_patterns: list[tuple[dict[str, Any], dict[str, Any]]] = []
        for part in _subschemas(self._schema):
            _adapt(part)
            if isinstance(patterns := part.get("patternProperties"), dict):
                self._key_patterns.append((part, patterns))
        self._matched_keys = self._match_keys([])
        self.fault = None
        try:
            self.draft, self._validator = _compile(self._schema, drafts)
        except BrokenSchema as error:
            self.fault = str(error)

    def fits(self, value: Any, deadline: float | None = None) -> bool:
        """With a `deadline`, raises TimeoutError if patterns run past it."""
        return _matching_until(deadline, self._validator_for(value).is_valid, value)

    def problems(self, value: Any, deadline: float | None = None) -> list[str]:
        """Costs far more than `fits`, since the library builds every error before it returns the first."""
        errors = _matching_until(deadline, self._validator_for(value).iter_errors, value)
        described = (problem for error in errors for problem in _describe(error))
        return list(dict.fromkeys(islice(described, 10 * _MAX_PROBLEMS)))[:_MAX_PROBLEMS]

    def _validator_for(self, value: Any) -> "Validator":
        if self.fault:
            raise BrokenSchema(self.fault)
        if self._key_patterns and (matched := self._match_keys(sorted(set(_keys(value))))) != self._matched_keys:
            self._validator, self._matched_keys = _compile(self._schema, [self.draft])[1], matched
        return self._validator

    def _match_keys(self, keys: list[str]) -> list[str]:
        """The library matches `patternProperties` itself, so each pattern becomes a list of the keys that it takes."""
        lists: list[str] = []
        for part, patterns in self._key_patterns:
            part["patternProperties"] = {}
            for pattern, schema in patterns.items():
                taken = [_REGEX_SYNTAX.sub(r"\\\g<0>", key) for key in keys if _pattern(pattern).matches(key)]
                # The first choice never matches. It keeps two patterns that take the same keys apart.
                lists.append(f"^(?:{'|'.join([f'a^{len(lists)}', *taken])})$")
                part["patternProperties"][lists[-1]] = schema
        return lists


@cached(LRUCache(_CACHE_BYTES, lambda compiled: min(compiled.size + 1024, _CACHE_BYTES)))
def _compiled(schema: bytes) -> CompiledSchema:
    return CompiledSchema(schema)


def fits(schema: bytes, value: bytes) -> bool:
    return _compiled(schema).fits(json.loads(value))


def problems(schema: bytes, value: bytes) -> list[str]:
    return _compiled(schema).problems(json.loads(value))


def find_fault(text: bytes, strict: bool) -> str | None:
    """Why the schema cannot be used. If `strict`, a keyword that would check nothing is a fault too."""
    try:
        compiled, schema = CompiledSchema(text), json.loads(text)
        if compiled.fault:
            return compiled.fault
        for part in _subschemas(schema):
            if strict:
                _refuse_ignored_keywords(part, _DRAFTS[compiled.draft][1])
            patterns = part.get("patternProperties")
            for pattern in [part.get("pattern"), *(patterns if isinstance(patterns, dict) else ())]:
                if isinstance(pattern, str):
                    _pattern(pattern)
        _refuse_endless_references(schema, schema, {})
    except BrokenSchema as error:
        return str(error)
    except RecursionError:
        return "it nests too deeply"
    return None


def resolve(root: Any, reference: str) -> Any:
    """What a reference such as `#/$defs/name` points at. None for any other kind, and for one that points nowhere."""
    start, *steps = unquote(reference).split("/")
    target = root if start == "#" else None
    for step in steps:
        if isinstance(target, list) and step.isdecimal() and len(step) < 9 and int(step) < len(target):
            target = target[int(step)]
        else:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target


def _subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """Looks inside unknown keywords too, since a reference may point there."""
    pending = [schema]
    while pending:
        if isinstance(part := pending.pop(), list):
            pending += part
        elif isinstance(part, dict):
            for keyword, held in part.items():
                if keyword in _HOLD_NAMED_SCHEMAS and isinstance(held, dict):
                    pending += held.values()
                elif keyword not in _HOLD_DATA:
                    pending.append(held)
            yield part


def _keys(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), list):
            pending += item
        elif isinstance(item, dict):
            pending += item.values()
            yield from item


def _adapt(part: dict[str, Any]) -> None:
    """One draft holds for the whole schema, and content keywords check nothing in any."""
    for keyword in ("$schema", "contentEncoding", "contentMediaType", _OUR_PATTERN):
        part.pop(keyword, None)
    if isinstance(reference := part.get("$ref"), str):  # Generators write names such as `Page<Issue>` unescaped.
        document, mark, fragment = reference.partition("#")
        part["$ref"] = document + mark + quote(unquote(fragment), safe="/$")
    if isinstance(part.get("pattern"), str):  # Or older drafts refuse one that is not in the library's dialect.
        part[_OUR_PATTERN] = part.pop("pattern")
    if part.get("additionalProperties") is False:  # Or the library's error leaves the key out.
        part.setdefault("properties", {})


def _compile(schema: Any, drafts: list[str]) -> tuple[str, "Validator"]:
    import jsonschema_rs  # On first use, since it takes 6 MB.

    faults = []
    for draft in drafts:
        try:
            return draft, getattr(jsonschema_rs, _DRAFTS[draft][0])(
                schema,
                offline=True,
                validate_formats=False,
                mask=_MASK,
                keywords=dict.fromkeys(("pattern", _OUR_PATTERN), _PatternKeyword),
                pattern_options=jsonschema_rs.RegexOptions(size_limit=sys.maxsize),
            )
        except jsonschema_rs.ValidationError as error:
            if error.kind.name == "$ref":  # An older draft might pass only by ignoring that part.
                faults.append(f"a reference is not inside it, and nothing is fetched ({_truncate(error.message)})")
                break
            faults.append(next(_describe(error)))
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            faults.append(_truncate(str(error)))
    raise BrokenSchema(faults[0])


def _pattern(source: str) -> Pattern:
    try:
        return compile_pattern(source)
    except BadPattern as error:
        raise BrokenSchema(str(error)) from None


@dataclass(slots=True)
class _Matching:
    deadline: float | None
    failure: Exception | None = None


_matching: ContextVar[_Matching] = ContextVar("matching")


def _matching_until(deadline: float | None, check: Callable[[Any], T], value: Any) -> T:
    """The library reads a keyword's every exception as "no match", which `not` would turn into a pass."""
    token = _matching.set(matching := _Matching(deadline))
    try:
        result = check(value)
    finally:
        _matching.reset(token)
    if matching.failure:
        raise matching.failure
    return result


class _PatternKeyword:
    r"""Replaces the library's `pattern`, whose `\w` and `\d` match only ASCII."""

    def __init__(self, parent_schema: Any, value: str, schema_path: Any) -> None:
        self._source = value
        self._pattern: Pattern | None = None

    def validate(self, instance: Any) -> None:
        if not isinstance(instance, str) or (matching := _matching.get()).failure:
            return
        try:
            if self._matches(instance, matching.deadline):
                return
        except Exception as error:  # noqa: BLE001 (`_matching_until` raises it)
            matching.failure = error
        raise ValueError(f"{_MASK} does not match {self._source!r}")

    def _matches(self, text: str, deadline: float | None) -> bool:
        if deadline and monotonic() > deadline:
            raise TimeoutError
        self._pattern = self._pattern or _pattern(self._source)
        return self._pattern.matches_quickly(text) if deadline else self._pattern.matches(text)


def _refuse_ignored_keywords(part: dict[str, Any], keywords: set[str]) -> None:
    before_2019 = "dependentSchemas" not in keywords
    applied = {"$ref"} if before_2019 and "$ref" in part else part
    for keyword in part:
        if keyword == "format":
            raise BrokenSchema("`format` checks nothing; use `pattern`")
        if keyword in _ANNOTATIONS or _APPLIED_WITH.get(keyword) in applied:
            continue
        if keyword not in keywords:
            raise BrokenSchema(
                f"`{_truncate(keyword)}` is not a keyword that its draft checks; "
                "correct its spelling, or put an argument's name under `properties`"
            )
        if keyword not in applied:
            raise BrokenSchema(f"its draft ignores `{keyword}` beside `$ref`; join the two with `allOf`")


def _refuse_endless_references(root: Any, part: Any, is_done: dict[int, bool]) -> None:
    """The library accepts every value for a schema that is defined only by itself."""
    if not isinstance(part, dict) or is_done.get(id(part)):
        return
    if id(part) in is_done:
        raise BrokenSchema("it refers to itself without end")
    is_done[id(part)] = False
    target = resolve(root, part["$ref"]) if isinstance(part.get("$ref"), str) else None
    for each in (target, part.get("not"), *part.get("allOf", ()), *part.get("anyOf", ()), *part.get("oneOf", ())):
        _refuse_endless_references(root, each, is_done)
    is_done[id(part)] = True


def _describe(error: "ValidationError") -> Iterator[str]:
    """Names the key and the fault. The value is left out, since it may be huge or secret."""
    path, where = error.instance_path, _format_path(error.instance_path)
    match error.kind.name, error.kind.as_dict():
        case "required", {"property": key}:
            yield f"{_format_path([*path, key])} is required"
        case "additionalProperties" | "unevaluatedProperties", {"unexpected": keys}:
            yield from (f"{_format_path([*path, key])} is not allowed" for key in keys)
        case "falseSchema", _:
            yield f"{where} is not allowed"
        case "type", {"types": types}:
            yield f"{where} is not of type {', '.join(map(repr, types))}"
        case "enum", {"options": options}:
            yield f"{where} is not one of {_truncate(repr(options), 200)}"
        case "anyOf" | "oneOf", {"context": branches} if meant := _branch_meant(path, branches):
            yield from (problem for each in meant for problem in _describe(each))
        case _ if error.message.startswith(_MASK):
            yield where + _truncate(error.message.removeprefix(_MASK), 200)
        case _:
            message = error.message.replace(_MASK, "it").replace(f'"{_OUR_PATTERN}":', '"pattern":')
            yield f"{where}: {_truncate(message, 200)}"


def _branch_meant(path: list[str | int], branches: list[list["ValidationError"]]) -> list["ValidationError"]:
    """The errors of the choice that has the value's type and the fewest errors, if there is just one such."""

    def has_other_type(errors: list["ValidationError"]) -> bool:
        return any(error.kind.name == "type" and error.instance_path == path for error in errors)

    near = sorted((errors for errors in branches if not has_other_type(errors)), key=len)
    return near[0] if len(near) == 1 or (near and len(near[0]) < len(near[1])) else []


def _format_path(path: list[Any]) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{_truncate(step)}" for step in path)
    return f"`{steps.removeprefix('.')}`" if path else "the value"


def _truncate(text: str, limit: int = 100) -> str:
    return text if len(text) <= limit else text[:limit] + "…"
