"""Turns a server's text into string literals and docstrings, escaped so that it can never become code.

The output is already laid out as a formatter would leave it.
"""

import re
import textwrap
from collections.abc import Iterable

WIDTH = 88
INDENT = "    "


def literal(value: str | int | bool | None) -> str:
    """The value as a Python literal."""
    if not isinstance(value, str):
        return repr(value)
    quote = "'" if value.count('"') > value.count("'") else '"'
    return quote + _escape(value).replace(quote, "\\" + quote) + quote


def display_width(line: str) -> int:
    """The width of a line. It may overestimate what a formatter counts, but never underestimates it."""
    return len(line) if line.isascii() else sum(1 if each.isascii() else 2 for each in line)


def docstring(paragraphs: Iterable[str], indent: str, width: int | None) -> list[str]:
    """The lines of a docstring, or no lines if every paragraph is empty."""
    text = "\n\n".join(filter(None, map(_normalize_whitespace, paragraphs)))
    lines = [part for line in text.split("\n") for part in _wrap(line, width and width - len(indent) - 3)]
    first, *rest = (re.sub('"{3,}', lambda run: '\\"' * len(run[0]), _escape(line)) for line in lines)
    if not first:
        return []
    opening = f'{indent}""" ' if first.startswith('"') else f'{indent}"""'
    if not rest:
        return [opening + first + ('."""' if first.endswith(('"', "\\")) else '"""')]
    if all(line.startswith(" ") for line in rest if line):
        # A formatter would dedent these lines, unless the first line is below the quotes with them.
        opening, first, rest = f'{indent}"""', "", [first, *rest]
    # mypy obeys a line that starts with `# mypy:`, even inside a string.
    margin = indent or INDENT
    return [opening + first, *(line and margin + line for line in rest), f'{indent}"""']


def section(heading: str, descriptions: Iterable[tuple[str, str]]) -> str:
    """A docstring section such as `Args:`. Names with no description are left out."""
    entries = [
        f"{INDENT}{' '.join(f'{name}: {description}'.split())}"
        for name, description in descriptions
        if description.strip()
    ]
    return "\n".join([f"{heading}:", *entries]) if entries else ""


def _escape(text: str) -> str:
    text = text.replace("\\", "\\\\")
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _normalize_whitespace(paragraph: str) -> str:
    first, _, rest = paragraph.replace("\r\n", "\n").expandtabs(4).strip().partition("\n")
    if not first.endswith(":"):
        rest = textwrap.dedent(rest)
    return "\n".join(line.rstrip() for line in f"{first}\n{rest}".rstrip().split("\n"))


def _wrap(line: str, width: int | None) -> list[str]:
    if width is None or len(line) <= width:
        return [line]
    margin = min(len(line) - len(line.lstrip(" ")), width // 2)
    first, later = " " * margin, " " * (margin + 4 if margin else 0)
    return textwrap.wrap(
        line.strip(),
        width,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )
