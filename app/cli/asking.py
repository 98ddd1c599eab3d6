"""Reads a person's answers, from a terminal or from a pipe."""

import os
import select
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from app.cli.output import tell

_PIPE_SECONDS = 30
"""A pipe that is left open and silent must not hang a script."""


class NoAnswer(Exception):
    """Stdin has ended, or the person chose to leave the question open."""


class Moot(Exception):
    """The question was settled somewhere else."""


def ask(prompt: str, is_open: Callable[[], bool] = lambda: True) -> str:
    tell(f"{prompt} ", "bold", end="")
    deadline = time.monotonic() + _PIPE_SECONDS
    try:
        while not _is_readable():
            if not is_open():
                raise Moot
            if not at_terminal() and time.monotonic() > deadline:
                raise NoAnswer
        answer = _read_line()
    except (Moot, NoAnswer):
        tell()
        raise
    if not at_terminal():
        tell(answer)
    return answer


def choose(prompt: str, choices: Mapping[str, str], is_open: Callable[[], bool]) -> tuple[str, str]:
    """Returns what the answer's first word means in `choices`, and the rest of the line. There is no default."""
    _drop_typeahead()
    while True:
        word, _, rest = ask(prompt, is_open).partition(" ")
        if meaning := choices.get(word.lower().rstrip(",:")):
            return meaning, rest.strip()
        if not at_terminal():
            tell("That is not one of the answers.", "warn")
            raise NoAnswer


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _drop_typeahead() -> None:
    """A key pressed before the question was shown is no answer to it."""
    if at_terminal():
        import termios

        termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)


def _is_readable() -> bool:
    if sys.stdin is None:  # It was closed.
        raise NoAnswer
    try:
        return bool(select.select([sys.stdin.fileno()], [], [], 1)[0])
    except OSError:
        raise NoAnswer from None


def _read_line() -> str:
    """Unbuffered, so that `select` still sees the answers that follow."""
    line = bytearray()
    with suppress(OSError):
        while not line.endswith(b"\n") and (byte := os.read(sys.stdin.fileno(), 1)):
            line += byte
    if not line:
        raise NoAnswer
    return line.decode("utf-8-sig", "replace").strip()
