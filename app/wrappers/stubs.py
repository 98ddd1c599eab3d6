"""Compact typed signatures, for a model to read and for its program to be checked against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.wrappers.definitions import ToolDefinition
from app.wrappers.hints import ANY, Hint
from app.wrappers.names import TYPE_WORDS, TypeNames
from app.wrappers.signatures import Signature, signatures
from app.wrappers.spelling import Speller
from app.wrappers.text import INDENT, docstring
from app.wrappers.translation import Translator

__all__ = ["IMPORTS", "Stub", "Stubs", "ToolDefinition", "stubs"]

IMPORTS = "from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, Union"


@dataclass(frozen=True)
class Stub:
    name: str
    """The function's name: the tool's, unless Python forbids that."""
    tool: str
    parameters: Mapping[str, str]
    """From each Python name to the one that the server knows."""
    text: str
    """The function and its types. It needs only `IMPORTS`."""

    def arguments(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """What to send for a call with these keyword arguments."""
        return {self.parameters.get(name, name): value for name, value in keywords.items()}


@dataclass(frozen=True)
class Stubs:
    functions: Mapping[str, Stub]
    """By Python name."""

    @property
    def text(self) -> str:
        return "\n\n".join([IMPORTS, *(stub.text for stub in self.functions.values())]) + "\n"


def stubs(tools: Sequence[ToolDefinition]) -> Stubs:
    found, types = signatures(tools, global_words=TYPE_WORDS, parameter_words=frozenset())
    return Stubs({signature.name: _stub(signature, types) for signature in found})


def _stub(signature: Signature, types: TypeNames) -> Stub:
    speller = Speller(types, width=None)
    returns: Hint = ANY
    if schema := signature.tool.output_schema:
        name = f"{signature.prefix}Result"
        returns = Translator(schema, name, types, signature.declared, is_input=False).hint(schema, name)
    speller.declare(signature.declared)
    parameters = [
        f"{name}: {speller.flat(each.hint)}{'' if each.required else ' = ...'}"
        for name, each in signature.parameters.items()
    ]
    others = [f"**{signature.others_name}: {speller.flat(signature.others)}"] if signature.others else []
    listed = ", ".join((["*", *parameters] if parameters else []) + others)
    head = f"async def {signature.name}({listed}) -> {speller.flat(returns)}:"
    doc = docstring(signature.paragraphs, INDENT, width=None)
    function = [head, *doc, f"{INDENT}..."] if doc else [f"{head} ..."]
    originals = {name: each.key for name, each in signature.parameters.items()}
    return Stub(signature.name, signature.tool.name, originals, "\n".join([*speller.take(), *function]))
