"""Options whose value may come from elsewhere than the command line."""

import getpass
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from app.cli.output import Json, inert
from app.core.errors import SetupError
from app.core.textfiles import read_text


def read_secret(given: str, option: str) -> str:
    """`env:NAME`, `@FILE`, `-` for a hidden prompt or stdin, or the secret itself."""
    from app.core.settings import read_environment

    if given.startswith("env:"):
        secret = read_environment().get(given[4:], "")
    elif given == "-" and sys.stdin.isatty():
        secret = getpass.getpass(f"{option}: ")
    else:
        secret = _read(given, option)
    if not secret.strip():
        raise SetupError(inert(f"{option}: {given.strip() or 'the value'} is unset or empty. Put the secret there."))
    return secret.strip()


def read_secrets(given: Sequence[str] | None, separator: str, option: str) -> dict[str, str]:
    """Each is a name, the separator, and what `read_secret` takes."""
    pairs = {}
    for name, found, value in (each.partition(separator) for each in given or ()):
        if not found:
            raise SetupError(f"{option} takes NAME{separator}SECRET, such as NAME{separator}env:MY_KEY.")
        pairs[name.strip()] = read_secret(value.strip(), f"{option} {name.strip()}")
    return pairs


def read_object(given: str, option: str) -> Json:
    """A JSON object, `@FILE`, or `-` for stdin."""
    example = """Write it like '{"title": "Slow search"}', in single quotes."""
    try:
        value = json.loads(_read(given, option), parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{option} is not valid JSON: {error}. {example}") from None
    if not isinstance(value, dict):
        raise SetupError(f"{option} must be a JSON object. {example}")
    return value


def read_stdin() -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace")


def _read(given: str, option: str) -> str:
    if not given.startswith("@"):
        return read_stdin() if given == "-" else given
    try:
        return read_text(Path(given[1:]).expanduser())
    except (OSError, RuntimeError):
        raise SetupError(f"{option}: cannot read the file named after the @. Check its path.") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number that JSON can hold")
    return number
