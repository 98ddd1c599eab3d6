"""Reads exports, checkpoints and public keys, however a shell or an editor saved them."""

import io
import json
from collections.abc import Generator, Iterator
from typing import BinaryIO

from app.core.errors import SetupError
from app.ledger.checks import PublicKeys
from app.ledger.format import fingerprint, read_line
from app.ledger.offline import Numbered

# Far above any line that we write. It bounds the memory that a file of one endless line can take.
_LONGEST_LINE = 4 * 1024 * 1024


def lines_of(file: BinaryIO) -> Generator[Numbered, None, None]:
    """Skips blank lines, and joins an object that was indented over several."""
    with _as_text(file) as text:
        numbered = enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1)
        for number, line in numbered:
            if line.strip() == "{":
                line = _rest_of_object(line, numbered)
            if line := line.strip(" \t\n\x1a"):
                yield number, read_line(line)


def public_keys(file: BinaryIO, name: str) -> PublicKeys:
    try:
        with _as_text(file) as text:
            document = json.loads(text.read(_LONGEST_LINE).rstrip("\x1a"))
        listed = [key["public_key"] for key in (document["data"] if isinstance(document, dict) else document)]
        if listed and all(len(bytes.fromhex(key)) == 32 for key in listed):
            return {fingerprint("lk", key): key for key in listed}
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise SetupError(f"{name} holds no public keys. Save the reply of GET /v1/ledger/keys in it.")


def _rest_of_object(first: str, numbered: Iterator[tuple[int, str]]) -> str:
    joined = io.StringIO()
    joined.write(first)
    for _, line in numbered:
        joined.write(line)
        if line.startswith(first.partition("{")[0] + "}") or joined.tell() > _LONGEST_LINE:
            break
    return joined.getvalue()


def _as_text(file: BinaryIO) -> io.TextIOWrapper:
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]), errors="replace")
