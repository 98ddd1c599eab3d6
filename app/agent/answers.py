"""Reads a final answer that should be JSON."""

import re
from typing import Any

from pydantic_core import from_json

from app.core import jsontext

_FENCED = re.compile(r"```[a-zA-Z]*[ \t]*\r?\n(.*?)```", re.DOTALL)
_MAX_DEPTH = 64


def read_json(text: str) -> tuple[Any, list[str]]:
    """The value, or why there is none. Models that are not constrained often put a code fence around it."""
    try:
        value = _parse(text)
    except ValueError as error:
        return None, [f"it is not JSON ({error})"]
    if jsontext.depth(value) > _MAX_DEPTH:
        return None, [f"it nests more than {_MAX_DEPTH} deep"]
    return jsontext.clean(value), []


def repair_request(faults: list[str]) -> str:
    return f"Your answer does not fit the schema: {'; '.join(faults)}. Give the whole answer again, as JSON alone."


def _parse(text: str) -> Any:
    try:
        return from_json(jsontext.clean(text), allow_inf_nan=False)
    except ValueError:
        if len(fenced := _FENCED.findall(text)) != 1:
            raise
        return from_json(jsontext.clean(fenced[0]), allow_inf_nan=False)
