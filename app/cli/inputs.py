"""Reads what commands take in: settings, options' values, answers to prompts, and servers' forms."""

import getpass
import os
import select
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from app.cli.output import escape_controls, one_line, show_stderr, visible_json
from app.core.errors import SetupError
from app.core.jsontext import Json
from app.core.textfiles import decode_text, read_text

_NON_SERVER_SETTINGS = {"URL", "API_KEY", "USER", "BUILD_CONSOLE"}
_PIPE_TIMEOUT_SECONDS = 30
"""How long to wait for a piped answer, so that an open but silent pipe does not hang a script."""
_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def misspelt_settings(environ: Mapping[str, str]) -> list[str]:
    """A warning for each variable that nearly names a setting. A misspelt safeguard would otherwise be ignored.

    Only near misses count, since Kubernetes itself sets names such as DEPUTIZE_SERVICE_HOST.
    """
    from difflib import get_close_matches

    from app.core.settings import PREFIX, Settings

    known = {name.upper() for name in Settings.model_fields} - {"ENVIRON"} | _NON_SERVER_SETTINGS
    return [
        f"{name} is not a setting, and is ignored. Did you mean {PREFIX}{meant}?"
        for name in sorted(environ)
        if name.upper().startswith(PREFIX) and name.removeprefix(PREFIX) not in known
        for meant in get_close_matches(name.upper().removeprefix(PREFIX), known, n=1, cutoff=0.8)
    ]


def read_secret(given: str, option: str) -> str:
    """Reads an option that is `env:NAME`, `@FILE`, `-` for a hidden prompt or stdin, or the secret itself."""
    from app.core.settings import read_environment

    if given.startswith("env:"):
        secret = read_environment().get(given[4:], "")
    elif given == "-" and sys.stdin.isatty():
        secret = getpass.getpass(f"{option}: ")
    else:
        secret = _read_value(given, option)
    if not secret.strip():
        raise SetupError(
            escape_controls(f"{option}: {given.strip() or 'the value'} is unset or empty. Put the secret there.")
        )
    return secret.strip()


def read_secrets(given: Sequence[str] | None, separator: str, option: str) -> dict[str, str]:
    """Reads a repeated option. Each value is a name, the separator, and what `read_secret` takes."""
    pairs = {}
    for name, found, value in (each.partition(separator) for each in given or ()):
        if not found:
            raise SetupError(f"{option} takes NAME{separator}SECRET, such as NAME{separator}env:MY_KEY.")
        pairs[name.strip()] = read_secret(value.strip(), f"{option} {name.strip()}")
    return pairs


def read_object(given: str, option: str) -> Json:
    """Reads an option that is a JSON object, `@FILE`, or `-` for stdin."""
    from app.core import jsontext

    example = """Write it like '{"title": "Slow search"}', in single quotes."""
    try:
        value = jsontext.loads_strict(_read_value(given, option))
    except ValueError as error:
        raise SetupError(f"{option} is not valid JSON: {error}. {example}") from None
    if not isinstance(value, dict):
        raise SetupError(f"{option} must be a JSON object. {example}")
    return value


def read_stdin() -> str:
    return decode_text(sys.stdin.buffer.read(), "The input on stdin")


def _read_value(given: str, option: str) -> str:
    if not given.startswith("@"):
        return read_stdin() if given == "-" else given
    try:
        return read_text(Path(given[1:]).expanduser())
    except (OSError, RuntimeError):
        raise SetupError(f"{option}: cannot read the file named after the @. Check its path.") from None


class NoAnswer(Exception):
    """Stdin has ended, or the person chose to leave the question open."""


class AnsweredElsewhere(Exception):
    """The question was answered or withdrawn somewhere else while the prompt was shown."""


def ask(prompt: str, is_open: Callable[[], bool]) -> str:
    """Prompts for one line. `is_open` is polled every second, and says whether an answer is still needed."""
    show_stderr(f"{prompt} ", "bold", end="")
    deadline = time.monotonic() + _PIPE_TIMEOUT_SECONDS
    try:
        while not _is_readable():
            if not is_open():
                raise AnsweredElsewhere
            if not stdin_is_terminal() and time.monotonic() > deadline:
                raise NoAnswer
        answer = _read_line()
    except (AnsweredElsewhere, NoAnswer):
        show_stderr()
        raise
    if not stdin_is_terminal():
        show_stderr(answer)
    return answer


def choose(prompt: str, choices: Mapping[str, str], is_open: Callable[[], bool]) -> tuple[str, str]:
    """Returns what the answer's first word means in `choices`, and the rest of the line. There is no default."""
    _drop_typeahead()
    while True:
        word, _, rest = ask(prompt, is_open).partition(" ")
        if meaning := choices.get(word.lower().rstrip(",:")):
            return meaning, rest.strip()
        if not stdin_is_terminal():
            show_stderr("That is not one of the answers.", "warn")
            raise NoAnswer


def stdin_is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _drop_typeahead() -> None:
    """Discards keys pressed before the question was shown, so that they do not answer it."""
    if stdin_is_terminal():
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


def fill_form(schema: Json, is_open: Callable[[], bool]) -> Json:
    """Prompts for each field of a server's form. An empty field is omitted, and the service applies its default."""
    required, content = _as_list(schema.get("required")), {}
    for name, field_schema in _as_dict(schema.get("properties")).items():
        field = _as_dict(field_schema)
        must_answer = name in required and "default" not in field
        while (text := ask(_field_prompt(name, field, must_answer), is_open)) or must_answer:
            try:
                content[name] = _parse_field(text, field)
                break
            except ValueError as error:
                show_stderr(f"  {error}", "warn")
    return content


def _field_prompt(name: str, field: Json, must_answer: bool) -> str:
    kinds = {"boolean": "y/n", "integer": "a whole number", "number": "a number", "array": "separated by commas"}
    hints = [
        field.get("description"),
        " | ".join(_field_options(field) or _field_options(_as_dict(field.get("items")))),
        kinds.get(str(field.get("type"))),
        f"default {visible_json(field['default'])}" if "default" in field else None if must_answer else "optional",
    ]
    hint = "; ".join(str(each) for each in hints if each)
    return "  " + one_line(f"{field.get('title') or name}{hint and f' ({hint})'}:")


def _parse_field(text: str, field: Json) -> Any:
    if not text:
        raise ValueError("This one is required.")
    if options := _field_options(field):
        matches = [label for label in options if label == text] or [
            label for label, value in options.items() if text.lower() in (label.lower(), str(value).lower())
        ]
        if not matches:
            raise ValueError(one_line(f"Choose one of: {', '.join(options)}."))
        return options[matches[0]]
    match field.get("type"):
        case "array":
            return [
                _parse_field(part.strip(), _as_dict(field.get("items"))) for part in text.split(",") if part.strip()
            ]
        case "boolean" if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        case "boolean":
            raise ValueError("Answer y or n.")
        case "integer" | "number" as kind:
            return _parse_number(text, whole=kind == "integer")
    return text


def _parse_number(text: str, *, whole: bool) -> int | float:
    from app.core import jsontext

    try:
        number = jsontext.loads_strict(text)
    except ValueError:
        number = None
    if type(number) is int or (type(number) is float and not whole):
        return number
    raise ValueError("Write a whole number, such as 3." if whole else "Write a number, such as 2.5.")


def _field_options(field: Json) -> dict[str, Any]:
    """The values that the field allows, by label. Empty if it allows any."""
    titled = map(_as_dict, _as_list(field.get("oneOf") or field.get("anyOf")))
    options = {str(each.get("title", each["const"])): each["const"] for each in titled if "const" in each}
    return options or {str(value): value for value in _as_list(field.get("enum"))}


def _as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
