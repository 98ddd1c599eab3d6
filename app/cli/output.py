"""Formats and prints what commands show. Results go to stdout, and everything else to stderr."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer

from app.core.jsontext import Json

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Style = Literal["bold", "dim", "good", "warn", "bad"]

_STYLES: dict[Style, int] = {"bold": 1, "dim": 2, "bad": 31, "good": 32, "warn": 33}
# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    """Exit codes. `main` exits with 2 on a `SetupError`."""

    OK = 0
    FAILED = 1
    WAITING = 3
    INTERRUPTED = 130


def escape_controls(text: str) -> str:
    """Escapes control characters, so that text from models and servers cannot control the terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = escape_controls(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def visible_json(value: Any, indent: int | None = None) -> str:
    """JSON with invisible characters escaped, so that a reviewer sees all of it."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text)


def show(text: str = "", style: Style | None = None, *, end: str = "\n") -> None:
    _write(sys.stdout, text, style, end)


def show_stderr(text: str = "", style: Style | None = None, *, end: str = "\n") -> None:
    _write(sys.stderr, text, style, end)


def show_json(value: Any) -> None:
    show(json.dumps(value, indent=2))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, truncate: bool = True) -> None:
    """On a terminal, the last column is truncated to fit, unless `truncate` is off."""
    from rich.cells import cell_len

    lines = [[heading.upper() for heading in headings]]
    lines += [["-" if cell is None else one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)][:-1]
    last_width = max(terminal_width() - sum(widths), 30) if truncate and sys.stdout.isatty() else None
    for number, (*cells, last) in enumerate(lines):
        padded = "".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        show((padded + one_line(last, last_width)).rstrip(), None if number else "bold")


def terminal_width() -> int:
    return shutil.get_terminal_size((120, 24)).columns


def local_time(timestamp: str | None) -> str | None:
    return timestamp and datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shell_command(*words: str, absolute: bool = False) -> str:
    """A `deputize` command line for the user to paste. It works even if this program is not on PATH."""
    program, on_path = Path(sys.argv[0]).absolute(), shutil.which("deputize")
    by_name = program.name != "deputize" or (on_path and Path(on_path).absolute() == program)
    return shlex.join(["deputize" if by_name else str(program) if absolute else sys.argv[0], *words])


def _write(stream: TextIO, text: str, style: Style | None, end: str) -> None:
    text = escape_controls(text).encode(stream.encoding, "backslashreplace").decode(stream.encoding)
    if style and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    stream.write(text + end)
    stream.flush()


def result_text(result: Json | None) -> str:
    """A tool result as text: its content blocks, or else its structured content."""
    content = (result or {}).get("content")
    blocks = [_block_text(block) for block in content] if isinstance(content, list) else []
    if not any(blocks) and (structured := (result or {}).get("structuredContent")) is not None:
        return visible_json(structured, indent=2)
    return "\n".join(blocks)


def format_cost(usage: Json) -> str:
    if usage["cost_usd"] is None:
        return "unknown" if usage["model_requests"] or usage["unpriced_requests"] else "none"
    amount = Decimal(usage["cost_usd"])
    known = f"${amount:,.2f}" if amount == round(amount, 2) else f"${amount:,f}"
    unpriced = usage["unpriced_requests"]
    return (
        ("about " if usage["estimated"] else "")
        + known
        + (f" + unknown ({pluralize(unpriced, 'unpriced request')})" if unpriced else "")
    )


def format_usage(usage: Json) -> str:
    tokens = f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
    for kind, verb in (("read", "read from"), ("write", "written to")):
        if count := usage[f"cache_{kind}_tokens"]:
            tokens += f", {count:,} {verb} cache"
    requests, calls = pluralize(usage["model_requests"], "model request"), pluralize(usage["tool_calls"], "tool call")
    return f"{requests} · {calls} · {tokens} · cost {format_cost(usage)}"


def _block_text(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": uri}:
            return f"[link: {uri}]"
        case {"type": kind, **rest}:
            return f"[{rest.get('mimeType') or kind}: --json shows it]"
    return visible_json(block)
