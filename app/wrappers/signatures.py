"""Works out the name and parameters of each tool's function. Generated modules and code mode's stubs both use it."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from app.wrappers import names
from app.wrappers.definitions import SchemaReader, ToolDefinition
from app.wrappers.escaping import literal, section
from app.wrappers.names import TypeNames, pascal_case
from app.wrappers.type_hints import (
    ANY,
    BOOL,
    FLOAT,
    INT,
    STR,
    Declarations,
    FieldSpec,
    Hint,
    LiteralHint,
    NamedHint,
    SchemaTranslator,
    TypedDictSpec,
    members,
    union,
)


@dataclass
class FunctionSignature:
    tool: ToolDefinition
    name: str
    parameters: dict[str, FieldSpec] = field(default_factory=dict)
    """Keyed by Python name."""
    kwargs: Hint | None = None
    """The type of `**kwargs`. None if the tool accepts only the arguments that its schema lists."""
    declared: Declarations = field(default_factory=dict)

    @property
    def prefix(self) -> str:
        """The prefix of the names of this function's types."""
        return pascal_case(self.name)

    @property
    def kwargs_name(self) -> str:
        return names.unused("extra", self.parameters.keys())

    @property
    def doc_paragraphs(self) -> list[str]:
        return [
            self.tool.description,
            section("Args", ((name, each.description) for name, each in self.parameters.items())),
        ]

    def resolve_aliases(self, hint: Hint) -> Hint:
        """The hint, with aliases replaced by the types that they stand for."""
        if isinstance(hint, NamedHint) and not isinstance(aliased := self.declared[hint.name], TypedDictSpec):
            return self.resolve_aliases(aliased)
        return union(map(self.resolve_aliases, options)) if len(options := members(hint)) > 1 else hint

    def accepts(self, hint: Hint, value: bool | int | str) -> bool:
        """Whether `value` is a valid value of the type."""
        builtins = {bool: [BOOL], int: [INT, FLOAT], str: [STR]}[type(value)]
        return any(
            literal(value) in each.literals if isinstance(each, LiteralHint) else each in (ANY, *builtins)
            for each in members(self.resolve_aliases(hint))
        )


def signatures(
    tools: Iterable[ToolDefinition], *, reserved_globals: Set[str], reserved_parameters: Set[str]
) -> tuple[list[FunctionSignature], TypeNames]:
    """The signatures, sorted by tool name, and the type names used so far.

    Types are named last, so that no type takes a function's name or is shadowed by a parameter.
    """
    by_name = {tool.name: tool for tool in tools}
    functions = names.function_names(by_name, reserved_globals)
    parameters = {
        name: names.parameter_names(
            SchemaReader(tool.input_schema).object_keys(tool.input_schema).properties, reserved_parameters
        )
        for name, tool in by_name.items()
    }
    local_names = (name for each in parameters.values() for name in each.values())
    types = TypeNames([*reserved_globals, *functions.values(), *local_names])
    return [_signature(by_name[name], functions[name], parameters[name], types) for name in sorted(by_name)], types


def _signature(tool: ToolDefinition, name: str, parameters: dict[str, str], types: TypeNames) -> FunctionSignature:
    signature = FunctionSignature(tool, name)
    translator = SchemaTranslator(tool.input_schema, signature.prefix, types, signature.declared, is_input=True)
    keys = translator.schema.object_keys(tool.input_schema)
    signature.parameters = {parameters[each.key]: each for each in translator.fields(keys, signature.prefix)}
    is_unconstrained = not keys.properties and not {"properties", "additionalProperties"} & tool.input_schema.keys()
    if keys.additional is not None or is_unconstrained:
        signature.kwargs = translator.translate(keys.additional, f"{signature.prefix}Extra")
    return signature
