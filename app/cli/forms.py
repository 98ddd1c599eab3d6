"""Fills in a server's form, one field at a time."""

import json
import math
from collections.abc import Callable
from typing import Any

from app.cli.asking import ask
from app.cli.output import Json, exactly, one_line, tell

_TRUTHS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def fill(schema: Json, is_open: Callable[[], bool]) -> Json:
    """A field left empty is left out, and the service gives it its default."""
    required, content = _list(schema.get("required")), {}
    for name, described in _object(schema.get("properties")).items():
        field = _object(described)
        must_answer = name in required and "default" not in field
        while (text := ask(_prompt(name, field, must_answer), is_open)) or must_answer:
            try:
                content[name] = _parse(text, field)
                break
            except ValueError as error:
                tell(f"  {error}", "warn")
    return content


def _prompt(name: str, field: Json, must_answer: bool) -> str:
    kinds = {"boolean": "y/n", "integer": "a whole number", "number": "a number", "array": "separated by commas"}
    hints = [
        field.get("description"),
        " | ".join(_options(field) or _options(_object(field.get("items")))),
        kinds.get(str(field.get("type"))),
        f"default {exactly(field['default'])}" if "default" in field else None if must_answer else "optional",
    ]
    hint = "; ".join(str(each) for each in hints if each)
    return "  " + one_line(f"{field.get('title') or name}{hint and f' ({hint})'}:")


def _parse(text: str, field: Json) -> Any:
    if not text:
        raise ValueError("This one is required.")
    if options := _options(field):
        matches = [label for label in options if label == text] or [
            label for label, value in options.items() if text.lower() in (label.lower(), str(value).lower())
        ]
        if not matches:
            raise ValueError(one_line(f"Choose one of: {', '.join(options)}."))
        return options[matches[0]]
    match field.get("type"):
        case "array":
            return [_parse(part.strip(), _object(field.get("items"))) for part in text.split(",") if part.strip()]
        case "boolean" if text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        case "boolean":
            raise ValueError("Answer y or n.")
        case "integer" | "number" as kind:
            return _number(text, whole=kind == "integer")
    return text


def _number(text: str, *, whole: bool) -> int | float:
    try:
        number = json.loads(text)
    except ValueError:
        number = None
    if type(number) is int or (type(number) is float and math.isfinite(number) and not whole):
        return number
    raise ValueError("Write a whole number, such as 3." if whole else "Write a number, such as 2.5.")


def _options(field: Json) -> dict[str, Any]:
    """By label."""
    titled = map(_object, _list(field.get("oneOf") or field.get("anyOf")))
    options = {str(each.get("title", each["const"])): each["const"] for each in titled if "const" in each}
    return options or {str(value): value for value in _list(field.get("enum"))}


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
