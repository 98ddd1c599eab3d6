r"""Regular expressions from outside. `\w` and `\d` match every script, and `$` matches only at the very end."""

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

MAX_SIZE = 10_000

_BACKTRACKING_SECONDS = 0.002
_MAX_BACKTRACKING_CHARS = 10_000
"""`regex` may scan the whole text hundreds of times between two looks at the clock."""
_TOKEN = re.compile(r"\\.|\[\^?\]?(?>(?:\\.|[^\]\\])*)\]|\{(?P<least>\d*),?\d*\}|.", re.DOTALL)
# Comments, verbose mode and nested sets would hide a pattern's structure from `_TOKEN`. JSON Schema has none of them.
_FOREIGN_GROUP = re.compile(r"\(\?(?:#|[\w-]*[xV])")
# Rust's engine takes these, with other meanings: operations on sets, word edges, possessive repeats, and two flags.
_DIFFERS_IN_RUST = re.compile(r"&&|--|~~|\[[^\]]*\[|\\[<>]|\\b\{|[*+?}]\+|\(\?[\w-]*[RU]")


class BadPattern(Exception):
    def __init__(self, pattern: str) -> None:
        super().__init__(f"the pattern `{pattern[:100]}` is not a regular expression that can be checked")


def unrolled_size(pattern: str) -> int:
    """Compiling unrolls repeats, and has no timeout. Raises BadPattern past MAX_SIZE."""
    if len(pattern) > MAX_SIZE or _FOREIGN_GROUP.search(pattern):
        raise BadPattern(pattern)
    sizes, last = [0], 0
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
        if sizes[-1] > MAX_SIZE or token == "[" or (token.startswith("[") and "[:" in token[1:]):
            raise BadPattern(pattern)
    return sum(sizes)


class Pattern:
    """Backtracking takes every pattern and compiles cheaply, so it goes first. If it is slow, a linear engine runs."""

    def __init__(self, source: str) -> None:
        import regex  # On first use, since it takes over 1 MB.

        unrolled_size(source)
        self._source, self._is_slow = source, False
        try:
            self.compiled = regex.compile(self._with_end(r"\Z"), cache_pattern=False)
        except (regex.error, RecursionError):
            raise BadPattern(source) from None

    def matches_quickly(self, text: str) -> bool:
        """Raises TimeoutError after a few milliseconds."""
        if len(text) > _MAX_BACKTRACKING_CHARS:
            raise TimeoutError
        return self.compiled.search(text, timeout=_BACKTRACKING_SECONDS, concurrent=False) is not None

    def matches(self, text: str) -> bool:
        """With lookaround, a backreference or a huge repeat, this has no bound on its time."""
        if not self._is_slow:
            with suppress(TimeoutError):
                return self.matches_quickly(text)
            self._is_slow = True
        return bool(self._without_timeout(text))

    @cached_property
    def _without_timeout(self) -> "Callable[[str], Any]":
        from pydantic_core import SchemaError, SchemaValidator, core_schema

        if not _DIFFERS_IN_RUST.search(self._source):
            with suppress(SchemaError):
                return SchemaValidator(core_schema.str_schema(pattern=self._with_end(r"\z"))).isinstance_python
        return self.compiled.search

    def _with_end(self, end: str) -> str:
        return _TOKEN.sub(lambda token: end if token[0] == "$" else token[0], self._source)


compile_pattern = lru_cache(maxsize=256)(Pattern)
