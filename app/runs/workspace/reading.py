"""Shows a model part of a long text: a page of it, or the lines that match."""

from collections.abc import Iterable, Iterator
from time import monotonic

import regex
from pydantic import Field

from app.agent.edits import split_lines
from app.core.errors import Invalid
from app.core.schema_limits import Unusable, compile_pattern
from app.runs.workspace.arguments import Arguments

PAGE_CHARS = 40_000
"""Under the size at which a result is truncated, so that a page is never itself cut."""
_SEARCH_SECONDS = 2
_MOST_MATCHES = 100
_AROUND_MATCH = 150


class Window(Arguments):
    line: int = Field(default=1, ge=1, description="The first line to read.")
    limit: int = Field(default=2_000, ge=1, description="How many lines.")
    column: int = Field(default=1, ge=1, description="Where to start in a very long first line.")


def page_of_lines(text: str, window: Window) -> str:
    lines, line, column = split_lines(text), window.line, window.column
    if not lines:
        return "[The file is empty.]"
    if line > len(lines):
        raise Invalid("past_the_end", f"The file has only {len(lines):,} lines. Start at an earlier one.")
    shown: list[str] = []
    room = PAGE_CHARS
    for number in range(line, min(line + window.limit, len(lines) + 1)):
        rest = lines[number - 1][column - 1 if number == line else 0 :]
        if len(rest) > room and shown:
            break
        shown.append(f"{number}\t{rest[:room]}")
        if len(rest) > room:
            return f"{shown[0]}\n[This line goes on. Read the rest with line={line} and column={column + room}.]"
        room -= len(shown[-1]) + 1
    if (following := line + len(shown)) <= len(lines):
        shown.append(f"[Lines {line} to {following - 1} of {len(lines)}. Read on with line={following}.]")
    return "\n".join(shown)


def search(texts: Iterable[tuple[str, str]], pattern: str, *, is_regex: bool, ignore_case: bool) -> str:
    """Each matching line as `name:number: text`. Run it in a thread: matching lets go of the interpreter's lock."""
    found: list[str] = []
    for name, number, line, match in _matches(texts, _compile(pattern, is_regex, ignore_case)):
        if len(found) == _MOST_MATCHES:
            found.append(f"[Only the first {_MOST_MATCHES} matching lines are shown. Narrow the search.]")
            break
        start, end = max(match.start() - _AROUND_MATCH, 0), match.start() + _AROUND_MATCH
        place = f"{name}:{number}:{start + 1}" if start else f"{name}:{number}"
        found.append(f"{place}: {'…' * bool(start)}{line[start:end]}{'…' * (end < len(line))}")
    return "\n".join(found) or "Nothing matches."


def _compile(pattern: str, is_regex: bool, ignore_case: bool) -> "regex.Pattern[str]":
    try:
        return compile_pattern("(?i)" * ignore_case + (pattern if is_regex else regex.escape(pattern)))
    except (Unusable, RecursionError):
        raise Invalid(
            "invalid_pattern", "That regular expression is faulty or too large. Correct it, or search for plain text."
        ) from None


def _matches(
    texts: Iterable[tuple[str, str]], pattern: "regex.Pattern[str]"
) -> Iterator[tuple[str, int, str, "regex.Match[str]"]]:
    deadline = monotonic() + _SEARCH_SECONDS
    try:
        for name, text in texts:
            for number, line in enumerate(split_lines(text), 1):
                if (left := deadline - monotonic()) <= 0:
                    raise TimeoutError
                if match := pattern.search(line, timeout=left, concurrent=True):
                    yield name, number, line, match
    except (TimeoutError, MemoryError):
        raise Invalid(
            "search_too_slow", f"The search took over {_SEARCH_SECONDS} s. Simplify the pattern, or name fewer files."
        ) from None
