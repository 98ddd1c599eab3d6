"""What a function returns, from its tool's output schema or its shape."""

from dataclasses import dataclass

from app.wrappers import hints
from app.wrappers.definitions import Json
from app.wrappers.hints import ANY, Hint
from app.wrappers.names import TypeNames, pascal
from app.wrappers.shapes import Shape, Unusable
from app.wrappers.signatures import Signature
from app.wrappers.text import literal
from app.wrappers.translation import Translator


@dataclass(frozen=True)
class Overload:
    parameter: str
    value: Hint
    is_default: bool
    returns: Hint


def plan(signature: Signature, shape: Shape, types: TypeNames) -> tuple[Hint, list[Overload]]:
    """With overloads, a value that none of them names gives `Any`: nobody has seen what it returns."""
    tool = signature.tool

    def returned(schema: Json | None, name: str) -> Hint:
        if schema is None:
            return ANY
        translator = Translator(schema, name, types, signature.declared, is_input=False)
        node = schema
        for key in shape.unwrap:
            properties = translator.schema.outline(node).properties
            if properties and key not in properties:
                raise Unusable(f"The shape of `{tool.name}` unwraps `{key}`, which its result lacks. Correct `unwrap`.")
            node = properties.get(key, {})
        return translator.hint(node, name)

    if shape.by is None and not shape.cases:
        schema = tool.output_schema if shape.returns is None else shape.returns
        return returned(schema, f"{signature.prefix}Result"), []
    name = next((name for name, field in signature.parameters.items() if field.key == shape.by), None)
    if name is None or not shape.cases or shape.returns is not None:
        raise Unusable(f"The shape of `{tool.name}` needs either `returns`, or `cases` with `by` naming an argument.")
    field, overloads = signature.parameters[name], list[Overload]()
    for case in shape.cases:
        value = hints.exactly(case.when)
        if not signature.admits(field.hint, case.when) or [each.when for each in shape.cases].count(case.when) > 1:
            raise Unusable(
                f"The shape of `{tool.name}` has a case for {literal(case.when)}, "
                f"which is repeated or is not a value of `{shape.by}`. Remove the case."
            )
        returns = returned(case.returns, f"{signature.prefix}{pascal(str(case.when))}Result")
        overloads.append(Overload(name, value, not field.required and value == hints.exactly(field.default), returns))
    if signature.meaning(field.hint) == overloads[0].value:
        return overloads[0].returns, []
    return ANY, overloads
