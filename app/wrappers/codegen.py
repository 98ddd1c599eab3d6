"""Writes the Python module for one server: a typed function for each tool, and the code in `embedded/`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

from app.core import jsontext
from app.core.jsontext import Json
from app.wrappers import names
from app.wrappers.definitions import ToolDefinition
from app.wrappers.drift import write_fingerprints
from app.wrappers.errors import UnusableFile
from app.wrappers.escaping import INDENT, WIDTH, docstring, literal
from app.wrappers.names import RESERVED_GLOBALS, RESERVED_PARAMETERS, TypeNames, pascal_case
from app.wrappers.shapes import Shape
from app.wrappers.signatures import FunctionSignature, signatures
from app.wrappers.type_hints import ANY, UNSET, Hint, SchemaTranslator, hint_for_value, union
from app.wrappers.type_writer import TypeWriter

_MODULE_HEADER = '''\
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

_ARGUMENT_INDENT = INDENT * 2


@dataclass(frozen=True)
class _Overload:
    """One `@overload`: the function returns `returns` when `parameter` has the type `value`."""

    parameter: str
    value: Hint
    is_default: bool
    returns: Hint


def generate_from_json(connection: str, tools: Sequence[bytes]) -> str:
    """For a child process."""
    return generate(connection, [ToolDefinition.of(jsontext.loads(tool)) for tool in tools])


def generate(server: str, tools: Sequence[ToolDefinition], shapes: Mapping[str, Shape] | None = None) -> str:
    """The module's source, which does not depend on the order of `tools`.

    Raises `UnusableFile` if a shape does not match its tool.
    """
    shapes = shapes or {}
    tool_signatures, types = signatures(
        tools, reserved_globals=RESERVED_GLOBALS, reserved_parameters=RESERVED_PARAMETERS
    )
    writer = TypeWriter(types, WIDTH)
    blocks = [
        block
        for each in tool_signatures
        for block in _function_blocks(each, shapes.get(each.tool.name, Shape()), types, writer)
    ]
    imports = sorted(writer.imports | {"Final", "Protocol", "Self"})
    header = _MODULE_HEADER.format(
        typing="\n".join(f"{INDENT}{name}," for name in imports),
        server=writer.fmt_skip_if_long([f"SERVER: Final = {literal(server)}"])[0],
    )
    parts = ["http_caller", "results", *["reshaping"] * any(each.tool.name in shapes for each in tool_signatures)]
    fingerprints = write_fingerprints(server, [each.tool for each in tool_signatures])
    return "\n\n\n".join([header, _embedded("calling"), *blocks, *map(_embedded, parts), fingerprints]) + "\n"


@cache
def _embedded(name: str) -> str:
    """The source of a file in `embedded/`, without its docstring and imports."""
    source = resources.files("app.wrappers.embedded").joinpath(f"{name}.py").read_text(encoding="utf-8")
    return source.partition("\n\n\n")[2].strip()


def _function_blocks(signature: FunctionSignature, shape: Shape, types: TypeNames, writer: TypeWriter) -> list[str]:
    """The top-level blocks of source for one tool: its types, its overloads and its function."""
    result, overloads = _return_types(signature, shape, types)
    writer.declare(signature.declared)
    parameters = {
        name: _parameter(signature, writer, name, field.hint, is_optional=not field.required)
        for name, field in signature.parameters.items()
    }
    if signature.kwargs:
        start = f"{INDENT}**{signature.kwargs_name}: "
        parameters["**"] = writer.line(start, signature.kwargs, ",", f"{signature.prefix}Extra")
    overload_blocks = [_overload(signature, writer, parameters, each) for each in overloads]
    if overload_blocks:
        writer.imports.add("overload")
        overload_blocks.append(_overload_stub(_header(signature, parameters, "Any")))
    return_source = _return_source(signature, writer, result)
    function = [*_header(signature, parameters, return_source), *docstring(signature.doc_paragraphs, INDENT, WIDTH)]
    function += _body(signature, shape, return_source, writer)
    return [*writer.take_blocks(), *overload_blocks, "\n".join(function)]


def _parameter(signature: FunctionSignature, writer: TypeWriter, name: str, hint: Hint, *, is_optional: bool) -> str:
    hint, end = (union([hint, UNSET]), " = UNSET,") if is_optional else (hint, ",")
    return writer.line(f"{INDENT}{name}: ", hint, end, signature.prefix + (pascal_case(name) or "Field"))


def _overload(signature: FunctionSignature, writer: TypeWriter, parameters: dict[str, str], overload: _Overload) -> str:
    narrowed = _parameter(signature, writer, overload.parameter, overload.value, is_optional=overload.is_default)
    return_source = _return_source(signature, writer, overload.returns)
    return _overload_stub(_header(signature, parameters | {overload.parameter: narrowed}, return_source))


def _overload_stub(header: list[str]) -> str:
    """An `@overload` definition with this header."""
    return "\n".join(["@overload", *header]) + " ..."


def _return_source(signature: FunctionSignature, writer: TypeWriter, hint: Hint) -> str:
    """The return type as source, aliased if it would not fit in the longest line in which it appears."""
    padding = " " * len(f"{INDENT}result__: ") + " " * len(" = await _call(")
    return writer.line(padding, hint, "", f"{signature.prefix}Result").lstrip()


def _header(signature: FunctionSignature, parameters: dict[str, str], return_source: str) -> list[str]:
    markers = ["/"] * bool(signature.kwargs) + ["*"] * bool(signature.parameters)
    return [
        f"async def {signature.name}(",
        f"{INDENT}caller: Caller,",
        *(f"{INDENT}{marker}," for marker in markers),
        *parameters.values(),
        f") -> {return_source}:",
    ]


def _body(signature: FunctionSignature, shape: Shape, return_source: str, writer: TypeWriter) -> list[str]:
    entries = [f"{literal(field.key)}: {name}" for name, field in signature.parameters.items()]
    entries += [f"**{signature.kwargs_name}"] * bool(signature.kwargs)
    mapping = ["{", *(f"{INDENT}{entry}," for entry in entries), "},"] if entries else ["{},"]
    arguments = [
        _ARGUMENT_INDENT + line for line in ("caller,", "SERVER,", f"{literal(signature.tool.name)},", *mapping)
    ]
    steps = [("_as_list", list[str]())] * shape.many_blocks + [("_parse_at", path) for path in shape.json_in_text]
    steps += [("_unwrap", shape.unwrap)] * bool(shape.unwrap)
    if return_source == ANY.name and not steps:
        return [f"{INDENT}return await _call(", *arguments, f"{INDENT})"]
    result, value = (names.unused(name, signature.parameters.keys()) for name in ("result", "value"))
    first, *later = [value] * len(steps) + [f"{result}: {return_source}"]
    lines = writer.fmt_skip_if_long([f"{INDENT}{first} = await _call(", *arguments, f"{INDENT})"])
    for target, (helper, path) in zip(later, steps, strict=True):
        lines += writer.fmt_skip_if_long([f"{INDENT}{target} = {helper}({', '.join([value, *map(literal, path)])})"])
    return [*lines, f"{INDENT}return {result}"]


def _return_types(signature: FunctionSignature, shape: Shape, types: TypeNames) -> tuple[Hint, list[_Overload]]:
    """The function's return type and overloads, from the tool's output schema or its shape.

    With overloads, an argument value that none of them covers returns `Any`, since its result was never probed.
    """
    tool = signature.tool

    def translate_result(schema: Json | None, name: str) -> Hint:
        if schema is None:
            return ANY
        translator = SchemaTranslator(schema, name, types, signature.declared, is_input=False)
        node = schema
        for key in shape.unwrap:
            properties = translator.schema.object_keys(node).properties
            if properties and key not in properties:
                raise UnusableFile(
                    f"The shape of `{tool.name}` unwraps `{key}`, which its result lacks. Correct `unwrap`."
                )
            node = properties.get(key, {})
        return translator.translate(node, name)

    if shape.by is None and not shape.cases:
        schema = tool.output_schema if shape.returns is None else shape.returns
        return translate_result(schema, f"{signature.prefix}Result"), []
    name = next((name for name, field in signature.parameters.items() if field.key == shape.by), None)
    if name is None or not shape.cases or shape.returns is not None:
        raise UnusableFile(
            f"The shape of `{tool.name}` needs either `returns`, or `cases` with `by` naming an argument."
        )
    field, overloads = signature.parameters[name], list[_Overload]()
    for case in shape.cases:
        value = hint_for_value(case.when)
        if not signature.accepts(field.hint, case.when) or [each.when for each in shape.cases].count(case.when) > 1:
            raise UnusableFile(
                f"The shape of `{tool.name}` has a case for {literal(case.when)}, "
                f"which is repeated or is not a value of `{shape.by}`. Remove the case."
            )
        returns = translate_result(case.returns, f"{signature.prefix}{pascal_case(str(case.when))}Result")
        overloads.append(_Overload(name, value, not field.required and value == hint_for_value(field.default), returns))
    if signature.resolve_aliases(field.hint) == overloads[0].value:
        return overloads[0].returns, []
    return ANY, overloads
