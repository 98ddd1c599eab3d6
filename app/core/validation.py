"""Checks values against JSON Schemas that come from outside, without holding up the event loop.

A check cannot be interrupted, and a small schema can keep one busy for hours. So only work that is known to be small
runs on the loop. The rest goes to the process pool, which raises TooComplex at its limit.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from time import monotonic
from typing import Any, TypeVar

from cachetools import LRUCache

from app.core import jsontext, schema_checks
from app.core.errors import Invalid
from app.core.process_pool import ProcessPool, TooComplex
from app.core.regexes import BadPattern, unrolled_size
from app.core.schema_checks import BrokenSchema, CompiledSchema

T = TypeVar("T")

# A schema's weight counts its values, with its references expanded. Compiling takes about a microsecond for each.
# A check's cost is that weight times the value's length. Each of these bounds is a few milliseconds of work.
_MAX_WEIGHT = 4_000
_MAX_COST_TO_CHECK = 200_000
_MAX_COST_TO_DESCRIBE = 2_000
_PATTERN_SECONDS = 0.002
_CHARS_PER_UNIT = 64
_MAX_DEPTH = 40
_MAX_NAME_CHARS = 128
"""Each compiled subschema holds a copy of its whole path."""
_TOO_HEAVY = _MAX_WEIGHT + 1

_SLOW_KEYWORDS = {"multipleOf", "uniqueItems", "pattern"}
_SLOW_WEIGHT = 100
_NUMBER_WEIGHT = 40
"""The library may compare two numbers as fractions."""
_UNBOUNDED_KEYWORDS = {"patternProperties", "unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"}
_LONG_NUMBER = re.compile(rb"[:,\[]-?(?:[0-9]{19}|[0-9.]++e)")
"""The time to compare these grows with their digits."""

_FULL_CASE_FLAG = re.compile(r"\(\?[\w-]*f")
"""Compiling with it is ten times slower."""

_CACHE_BYTES = 32 * 1024 * 1024
_BYTES_PER_WEIGHT = 400
_MAX_CACHED_FAULTS = 20_000
_MAX_OUTLINED = 200
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")


@dataclass
class _Schema:
    text: bytes
    weight: int | None
    """None if it is too heavy for the loop."""

    @cached_property
    def compiled(self) -> CompiledSchema:
        return CompiledSchema(self.text)

    @property
    def size(self) -> int:
        return min(2048 + len(self.text) + _BYTES_PER_WEIGHT * (self.weight or 0), _CACHE_BYTES)


class Validator:
    """`user_id` is whose turn in the pool a check takes. A `digest` of the schema saves serializing it each time."""

    def __init__(self, processes: ProcessPool) -> None:
        self._processes = processes
        self._schemas: LRUCache[str | bytes, _Schema] = LRUCache(_CACHE_BYTES, lambda schema: schema.size)
        self._faults: LRUCache[str, str | None] = LRUCache(_MAX_CACHED_FAULTS)

    async def fits(self, user_id: str, schema: Any, value: Any, digest: str | None = None) -> bool:
        """Raises BrokenSchema or TooComplex."""
        known, text = self._load(schema, digest), jsontext.encode(value)
        if _costs_at_most(_MAX_COST_TO_CHECK, known, text):
            try:
                return known.compiled.fits(value, monotonic() + _PATTERN_SECONDS)
            except (TimeoutError, UnicodeError):  # Encoding has replaced any lone surrogate.
                pass
        return await self._in_child(user_id, schema_checks.fits, known.text, text)

    async def problems(self, user_id: str, schema: Any, value: Any, digest: str | None = None) -> list[str]:
        """What is wrong with `value`. Raises BrokenSchema or TooComplex."""
        if await self.fits(user_id, schema, value, digest):
            return []
        known, text = self._load(schema, digest), jsontext.encode(value)
        if _costs_at_most(_MAX_COST_TO_DESCRIBE, known, text):
            try:
                return known.compiled.problems(value, monotonic() + _PATTERN_SECONDS)
            except (TimeoutError, UnicodeError):
                pass
        try:
            return await self._in_child(user_id, schema_checks.problems, known.text, text)
        except TooComplex:
            return ["the value has too many faults to list"]

    async def problems_for_server(self, user_id: str, schema: Any, value: Any, digest: str | None = None) -> list[str]:
        """As `problems`, for a server's own schema. Of a broken one, only the outline is checked."""
        try:
            return await self.problems(user_id, schema, value, digest)
        except BrokenSchema:
            return await self.problems(user_id, _outline(schema), value)

    async def fault(self, user_id: str, schema: Any, digest: str) -> str | None:
        """Why the schema cannot be used, if so."""
        if digest not in self._faults:
            self._faults[digest] = await self._find_fault(user_id, schema, strict=False)
        return self._faults[digest]

    async def check_schema(self, user_id: str | None, schema: Any, *, strict: bool = False) -> None:
        """Raises Invalid for a schema that cannot be used. If `strict`, also for a keyword that would check nothing."""
        if fault := await self._find_fault(user_id, schema, strict=strict):
            raise Invalid("invalid_schema", f"The JSON Schema cannot be used: {fault}.")

    async def _find_fault(self, user_id: str | None, schema: Any, *, strict: bool) -> str | None:
        text = jsontext.encode(schema)
        if _weigh(schema):
            return schema_checks.find_fault(text, strict)
        try:
            return await self._in_child(user_id, schema_checks.find_fault, text, strict)
        except TooComplex as error:
            return f"reading it {error.reason}"

    def _load(self, schema: Any, digest: str | None) -> _Schema:
        key = digest or jsontext.encode(schema)
        if (known := self._schemas.get(key)) is None:
            text = key if isinstance(key, bytes) else jsontext.encode(schema)
            known = self._schemas[key] = _Schema(text, _weigh(schema))
        return known

    async def _in_child(self, user_id: str | None, function: Callable[..., T], *arguments: Any) -> T:
        return await self._processes.run(user_id, function, *arguments, time_setting="validation_seconds")


def _costs_at_most(limit: int, schema: _Schema, value: bytes) -> bool:
    """A subschema applies to values at one depth, and there is a comma between any two of those."""
    if schema.weight is None or schema.weight * (length := 1 + len(value) // _CHARS_PER_UNIT) > limit:
        return False
    return schema.weight * (length + value.count(b",")) <= limit and not _LONG_NUMBER.search(value)


def _weigh(root: Any) -> int | None:
    """Looks at every value, whether or not it is a schema, so it can only err on the heavy side."""
    weight, pending = 0, [("", root, 0)]
    while pending:
        key, node, depth = pending.pop()
        weight += _own_weight(key, node)
        is_inner_id = key in ("$id", "id") and isinstance(node, str) and depth > 1  # It changes what references mean.
        if weight > _MAX_WEIGHT or depth > _MAX_DEPTH or is_inner_id:
            return None
        if isinstance(node, dict | list):
            if len(pending) + len(node) > _MAX_WEIGHT:
                return None
            children = node.items() if isinstance(node, dict) else (("", item) for item in node)
            pending += ((name, child, depth + 1) for name, child in children)
        elif key == "$ref":
            if (target := schema_checks.resolve(root, str(node))) is None:
                return None
            pending.append(("", target, depth))
    return weight


def _own_weight(key: str, node: Any) -> int:
    if key in _UNBOUNDED_KEYWORDS or len(key) > _MAX_NAME_CHARS:
        return _TOO_HEAVY
    weight = _SLOW_WEIGHT if key in _SLOW_KEYWORDS else 1
    match node:
        case str() if key == "pattern" and len(node) <= _MAX_WEIGHT:
            try:
                return _TOO_HEAVY if _FULL_CASE_FLAG.search(node) else weight + 5 * len(node) + unrolled_size(node)
            except BadPattern:
                return _TOO_HEAVY
        case str() if key in ("$id", "id", "$ref", "pattern") and len(node) > _MAX_NAME_CHARS:
            return _TOO_HEAVY
        case str():
            return weight + len(node) // _CHARS_PER_UNIT
        case float() | int() if node and not 1e-18 < abs(node) < 1e20:
            return _TOO_HEAVY
        case float() | int() if type(node) is not bool:
            is_plain_bound = key.startswith(("min", "max")) and isinstance(node, int) and abs(node) <= 2**53
            return weight if is_plain_bound else max(weight, _NUMBER_WEIGHT)
    return weight


def _outline(schema: jsontext.Json) -> jsontext.Json:
    """The required keys, and the plain type of each key, as far as those are well formed."""
    required, properties = schema.get("required"), schema.get("properties")
    names = required[:_MAX_OUTLINED] if isinstance(required, list) else []
    described = islice(properties.items(), _MAX_OUTLINED) if isinstance(properties, dict) else ()
    return {
        "required": sorted({name for name in names if isinstance(name, str)}),
        "properties": {
            name: {"type": each["type"]}
            for name, each in described
            if isinstance(each, dict) and each.get("type") in _TYPES
        },
    }
