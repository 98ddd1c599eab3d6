"""What commands print. Results go to stdout and all else to stderr, and outside text never drives the terminal."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer

Json = dict[str, Any]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Style = Literal["bold", "dim", "good", "warn", "bad"]

_STYLES: dict[Style, int] = {"bold": 1, "dim": 2, "bad": 31, "good": 32, "warn": 33}
# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    """2, for what could not be done as asked, comes from `SetupError`."""

    OK = 0
    FAILED = 1
    WAITING = 3
    INTERRUPTED = 130


def inert(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = inert(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def exactly(value: Any, indent: int | None = None) -> str:
    """JSON for a person who must judge it, so invisible characters are spelt out."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text)


def show(text: str = "", style: Style | None = None, *, end: str = "\n") -> None:
    _write(sys.stdout, text, style, end)


def tell(text: str = "", style: Style | None = None, *, end: str = "\n") -> None:
    _write(sys.stderr, text, style, end)


def show_json(value: Any) -> None:
    show(json.dumps(value, indent=2))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, cut: bool = True) -> None:
    """On a terminal, the last column is cut to fit."""
    from rich.cells import cell_len

    lines = [[heading.upper() for heading in headings]]
    lines += [["-" if cell is None else one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)][:-1]
    room = max(terminal_width() - sum(widths), 30) if cut and sys.stdout.isatty() else None
    for number, (*cells, last) in enumerate(lines):
        padded = "".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        show((padded + one_line(last, room)).rstrip(), None if number else "bold")


def terminal_width() -> int:
    return shutil.get_terminal_size((120, 24)).columns


def local_time(timestamp: str | None) -> str | None:
    return timestamp and datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def command(*words: str, from_anywhere: bool = False) -> str:
    """A command line to paste, which works even if this program is not on PATH."""
    ours, on_path = Path(sys.argv[0]).absolute(), shutil.which("deputize")
    by_name = ours.name != "deputize" or (on_path and Path(on_path).absolute() == ours)
    return shlex.join(["deputize" if by_name else str(ours) if from_anywhere else sys.argv[0], *words])


def _write(stream: TextIO, text: str, style: Style | None, end: str) -> None:
    text = inert(text).encode(stream.encoding, "backslashreplace").decode(stream.encoding)
    if style and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    stream.write(text + end)
    stream.flush()
