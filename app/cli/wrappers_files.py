"""Reads and writes the files of the wrapper commands."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from app.cli.output import one_line
from app.core.errors import SetupError
from app.core.textfiles import read_text
from app.wrappers.shapes import Unusable

T = TypeVar("T")


@contextmanager
def blaming(file: Path | None = None) -> Iterator[None]:
    try:
        yield
    except Unusable as error:
        raise SetupError(one_line(f"{file}: {error.detail}" if file else error.detail)) from None


def read(file: Path, parse: Callable[[str], T]) -> T:
    try:
        text = read_text(file)
    except OSError as error:
        raise SetupError(one_line(f"Cannot read {file}: {error.strerror}. Check its path.")) from None
    with blaming(file):
        return parse(text)


def holds_text(file: Path) -> bool:
    try:
        return file.is_file() and file.stat().st_size > 0
    except OSError:
        return False  # Writing it will say why.


def write(file: Path | None, text: str) -> None:
    """To stdout if there is no file. A file is replaced whole or not at all."""
    if file is None:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
        return
    try:
        if file.exists() and not file.is_file():
            file.write_bytes(text.encode())  # A pipe or a device must not be replaced.
        else:
            _replace(file.resolve(), text.encode())
    except OSError as error:
        raise SetupError(one_line(f"Cannot write {file}: {error.strerror}. Give another --out.")) from None


def _replace(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        with suppress(FileNotFoundError):
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
