"""Writes the module of wrappers for one server."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources

from app.wrappers import fingerprints, functions
from app.wrappers.definitions import ToolDefinition
from app.wrappers.names import MODULE_WORDS, PARAMETER_WORDS
from app.wrappers.shapes import Shape
from app.wrappers.signatures import signatures
from app.wrappers.spelling import Speller
from app.wrappers.text import INDENT, WIDTH, literal

_HEAD = '''\
"""Typed functions for the tools of one MCP server. Needs Python 3.11 and httpx.

Written by `deputize codegen`. Generate it again rather than edit it.
"""

# Names and descriptions are the server's, and long types keep one member on each line.
# ruff: noqa: A001, A002, E501, E741, E743, N802, N803, N815, RUF001, RUF002, RUF100
# ruff: noqa: UP007, UP013, UP040

import asyncio
import enum
import json
import os
import time
import uuid
from collections.abc import Callable, Mapping
from typing import (
{typing}
)

import httpx

{server}'''


def generate(server: str, tools: Sequence[ToolDefinition], shapes: Mapping[str, Shape] | None = None) -> str:
    """The same tools give the same text, in whatever order they come. Raises `Unusable` for a shape at fault."""
    shapes = shapes or {}
    found, types = signatures(tools, global_words=MODULE_WORDS, parameter_words=PARAMETER_WORDS)
    speller = Speller(types, WIDTH)
    blocks = [
        block for each in found for block in functions.write(each, shapes.get(each.tool.name, Shape()), types, speller)
    ]
    imports = sorted(speller.imports | {"Final", "Protocol", "Self"})
    head = _HEAD.format(
        typing="\n".join(f"{INDENT}{name}," for name in imports),
        server=speller.kept([f"SERVER: Final = {literal(server)}"])[0],
    )
    parts = ["errors", "http_caller", "results", *["reshaping"] * any(each.tool.name in shapes for each in found)]
    record = fingerprints.write(server, [each.tool for each in found])
    return "\n\n\n".join([head, _embedded("calling"), *blocks, *map(_embedded, parts), record]) + "\n"


@cache
def _embedded(name: str) -> str:
    source = resources.files("app.wrappers.embedded").joinpath(f"{name}.py").read_text(encoding="utf-8")
    return source.partition("\n\n\n")[2].strip()
