"""Finds matching lines in files. It runs in a child process."""

from collections.abc import Iterable, Iterator
from time import process_time
from typing import TYPE_CHECKING

from app.agent.edits import split_lines
from app.core.errors import Invalid
from app.core.regexes import BadPattern, compile_pattern
from app.runs.files import decode

if TYPE_CHECKING:
    import regex

_SEARCH_SECONDS = 2
_MAX_MATCHES = 100
_CHARS_AROUND_MATCH = 150


def search_files(files: Iterable[tuple[str, bytes]], pattern: str, is_regex: bool, ignore_case: bool) -> str:
    """Each matching line as `name:number: text`."""
    texts = ((path, decoded.text) for path, content in files if (decoded := decode(content)))
    found: list[str] = []
    for name, number, line, match in _matches(texts, _compile(pattern, is_regex, ignore_case)):
        if len(found) == _MAX_MATCHES:
            found.append(f"[Only the first {_MAX_MATCHES} matching lines are shown. Narrow the search.]")
            break
        start, end = max(match.start() - _CHARS_AROUND_MATCH, 0), match.start() + _CHARS_AROUND_MATCH
        place = f"{name}:{number}:{start + 1}" if start else f"{name}:{number}"
        found.append(f"{place}: {'…' * bool(start)}{line[start:end]}{'…' * (end < len(line))}")
    return "\n".join(found) or "Nothing matches."


def _compile(pattern: str, is_regex: bool, ignore_case: bool) -> "regex.Pattern[str]":
    import regex

    try:
        return compile_pattern("(?i)" * ignore_case + (pattern if is_regex else regex.escape(pattern))).compiled
    except BadPattern:
        raise Invalid(
            "invalid_pattern", "That regular expression is faulty or too large. Correct it, or search for plain text."
        ) from None


def _matches(
    texts: Iterable[tuple[str, str]], pattern: "regex.Pattern[str]"
) -> Iterator[tuple[str, int, str, "regex.Match[str]"]]:
    deadline = process_time() + _SEARCH_SECONDS
    try:
        for name, text in texts:
            for number, line in enumerate(split_lines(text), 1):
                if (left := deadline - process_time()) <= 0:
                    raise TimeoutError
                if match := pattern.search(line, timeout=left):
                    yield name, number, line, match
    except (TimeoutError, MemoryError):
        raise Invalid(
            "search_too_slow", f"The search took over {_SEARCH_SECONDS} s. Simplify the pattern, or name fewer files."
        ) from None
