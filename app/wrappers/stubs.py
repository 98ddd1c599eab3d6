"""Compact typed signatures for code mode. The model reads them, and its program is type-checked against them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.wrappers.definitions import ToolDefinition
from app.wrappers.escaping import INDENT, docstring
from app.wrappers.names import RESERVED_TYPE_NAMES, TypeNames
from app.wrappers.signatures import FunctionSignature, signatures
from app.wrappers.type_hints import ANY, Hint, SchemaTranslator
from app.wrappers.type_writer import TypeWriter

_IMPORTS = "from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, Union"


@dataclass(frozen=True)
class Stub:
    name: str
    """The function's name. It is the tool's name, unless that is not a valid identifier."""
    tool: str
    parameters: Mapping[str, str]
    """Maps each parameter's Python name to the argument's name on the server."""
    text: str
    """The source of the function and its types. It needs no imports but `_IMPORTS`."""

    def arguments(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Converts a call's keyword arguments to the arguments to send to the server."""
        return {self.parameters.get(name, name): value for name, value in keywords.items()}


@dataclass(frozen=True)
class Stubs:
    functions: Mapping[str, Stub]
    """Keyed by Python name."""

    @property
    def text(self) -> str:
        return "\n\n".join([_IMPORTS, *(stub.text for stub in self.functions.values())]) + "\n"


def stubs(tools: Sequence[ToolDefinition]) -> Stubs:
    tool_signatures, types = signatures(tools, reserved_globals=RESERVED_TYPE_NAMES, reserved_parameters=frozenset())
    return Stubs({signature.name: _stub(signature, types) for signature in tool_signatures})


def _stub(signature: FunctionSignature, types: TypeNames) -> Stub:
    writer = TypeWriter(types, width=None)
    returns: Hint = ANY
    if schema := signature.tool.output_schema:
        name = f"{signature.prefix}Result"
        returns = SchemaTranslator(schema, name, types, signature.declared, is_input=False).translate(schema, name)
    writer.declare(signature.declared)
    parameters = [
        f"{name}: {writer.inline(each.hint)}{'' if each.required else ' = ...'}"
        for name, each in signature.parameters.items()
    ]
    kwargs = [f"**{signature.kwargs_name}: {writer.inline(signature.kwargs)}"] if signature.kwargs else []
    parameter_list = ", ".join((["*", *parameters] if parameters else []) + kwargs)
    head = f"async def {signature.name}({parameter_list}) -> {writer.inline(returns)}:"
    doc = docstring(signature.doc_paragraphs, INDENT, width=None)
    function = [head, *doc, f"{INDENT}..."] if doc else [f"{head} ..."]
    originals = {name: each.key for name, each in signature.parameters.items()}
    return Stub(signature.name, signature.tool.name, originals, "\n".join([*writer.take_blocks(), *function]))
