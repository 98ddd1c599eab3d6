"""Puts a server's text into source, where it stays text, spelt the way that a formatter would leave it."""

import re
import textwrap
from collections.abc import Iterable

WIDTH = 88
INDENT = "    "


def literal(value: str | int | bool | None) -> str:
    if not isinstance(value, str):
        return repr(value)
    quote = "'" if value.count('"') > value.count("'") else '"'
    return quote + _escaped(value).replace(quote, "\\" + quote) + quote


def columns(line: str) -> int:
    """Never fewer than a formatter counts."""
    return len(line) if line.isascii() else sum(1 if each.isascii() else 2 for each in line)


def docstring(paragraphs: Iterable[str], indent: str, width: int | None) -> list[str]:
    """No lines if there is nothing to say."""
    text = "\n\n".join(filter(None, map(_tidy, paragraphs)))
    lines = [part for line in text.split("\n") for part in _wrapped(line, width and width - len(indent) - 3)]
    first, *rest = (re.sub('"{3,}', lambda run: '\\"' * len(run[0]), _escaped(line)) for line in lines)
    if not first:
        return []
    opening = f'{indent}""" ' if first.startswith('"') else f'{indent}"""'
    if not rest:
        return [opening + first + ('."""' if first.endswith(('"', "\\")) else '"""')]
    if all(line.startswith(" ") for line in rest if line):
        # A formatter would move these lines to the margin, unless the first is among them.
        opening, first, rest = f'{indent}"""', "", [first, *rest]
    # mypy obeys a line that starts with `# mypy:`, even inside a string.
    margin = indent or INDENT
    return [opening + first, *(line and margin + line for line in rest), f'{indent}"""']


def section(heading: str, notes: Iterable[tuple[str, str]]) -> str:
    """A docstring's list of arguments or keys, leaving out those with nothing to say."""
    entries = [f"{INDENT}{' '.join(f'{name}: {note}'.split())}" for name, note in notes if note.strip()]
    return "\n".join([f"{heading}:", *entries]) if entries else ""


def _escaped(text: str) -> str:
    text = text.replace("\\", "\\\\")
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _tidy(paragraph: str) -> str:
    first, _, rest = paragraph.replace("\r\n", "\n").expandtabs(4).strip().partition("\n")
    if not first.endswith(":"):
        rest = textwrap.dedent(rest)
    return "\n".join(line.rstrip() for line in f"{first}\n{rest}".rstrip().split("\n"))


def _wrapped(line: str, width: int | None) -> list[str]:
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
