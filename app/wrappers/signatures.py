"""What each tool's function takes and returns, for modules and stubs alike."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from app.wrappers import names
from app.wrappers.definitions import ToolDefinition
from app.wrappers.hints import ANY, BOOL, FLOAT, INT, STR, Choice, Field, Hint, Named, Record, either, members
from app.wrappers.names import TypeNames, pascal
from app.wrappers.schemas import Schema
from app.wrappers.text import literal, section
from app.wrappers.translation import Declarations, Translator


@dataclass
class Signature:
    tool: ToolDefinition
    name: str
    parameters: dict[str, Field] = field(default_factory=dict)
    """By their Python names."""
    others: Hint | None = None
    """The type of arguments that the schema does not name, if it takes any."""
    declared: Declarations = field(default_factory=dict)

    @property
    def prefix(self) -> str:
        """How the names of its types begin."""
        return pascal(self.name)

    @property
    def others_name(self) -> str:
        return names.unused("extra", self.parameters.keys())

    @property
    def paragraphs(self) -> list[str]:
        return [self.tool.description, section("Args", ((name, each.note) for name, each in self.parameters.items()))]

    def meaning(self, hint: Hint) -> Hint:
        """The type with its aliases spelt out."""
        if isinstance(hint, Named) and not isinstance(aliased := self.declared[hint.name], Record):
            return self.meaning(aliased)
        return either(map(self.meaning, options)) if len(options := members(hint)) > 1 else hint

    def admits(self, hint: Hint, value: bool | int | str) -> bool:
        kinds = {bool: [BOOL], int: [INT, FLOAT], str: [STR]}[type(value)]
        return any(
            literal(value) in each.literals if isinstance(each, Choice) else each in (ANY, *kinds)
            for each in members(self.meaning(hint))
        )


def signatures(
    tools: Iterable[ToolDefinition], *, global_words: Set[str], parameter_words: Set[str]
) -> tuple[list[Signature], TypeNames]:
    """In order of name. Types are named last, so that none displaces a function or is hidden by a parameter."""
    by_name = {tool.name: tool for tool in tools}
    functions = names.functions(by_name, global_words)
    parameters = {
        name: names.parameters(Schema(tool.input_schema).outline(tool.input_schema).properties, parameter_words)
        for name, tool in by_name.items()
    }
    local_names = (name for each in parameters.values() for name in each.values())
    types = TypeNames([*global_words, *functions.values(), *local_names])
    return [_signature(by_name[name], functions[name], parameters[name], types) for name in sorted(by_name)], types


def _signature(tool: ToolDefinition, name: str, parameters: dict[str, str], types: TypeNames) -> Signature:
    signature = Signature(tool, name)
    translator = Translator(tool.input_schema, signature.prefix, types, signature.declared, is_input=True)
    outline = translator.schema.outline(tool.input_schema)
    signature.parameters = {parameters[each.key]: each for each in translator.fields(outline, signature.prefix)}
    says_nothing = not outline.properties and not {"properties", "additionalProperties"} & tool.input_schema.keys()
    if outline.others is not None or says_nothing:
        signature.others = translator.hint(outline.others, f"{signature.prefix}Extra")
    return signature
