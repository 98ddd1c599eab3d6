"""Writes one tool's function, with the types that it needs."""

from app.wrappers import names, returns
from app.wrappers.hints import ANY, UNSET, Hint, either
from app.wrappers.names import TypeNames, pascal
from app.wrappers.returns import Overload
from app.wrappers.shapes import Shape
from app.wrappers.signatures import Signature
from app.wrappers.spelling import Speller
from app.wrappers.text import INDENT, WIDTH, docstring, literal

_BODY = INDENT * 2


def write(signature: Signature, shape: Shape, types: TypeNames, speller: Speller) -> list[str]:
    """Top-level blocks of source."""
    result, overloads = returns.plan(signature, shape, types)
    speller.declare(signature.declared)
    parameters = {
        name: _parameter(signature, speller, name, field.hint, is_optional=not field.required)
        for name, field in signature.parameters.items()
    }
    if signature.others:
        start = f"{INDENT}**{signature.others_name}: "
        parameters["**"] = speller.line(start, signature.others, ",", f"{signature.prefix}Extra")
    variants = [_overload(signature, speller, parameters, each) for each in overloads]
    if variants:
        speller.imports.add("overload")
        variants.append(_stub(_head(signature, parameters, "Any")))
    spelt = _return_type(signature, speller, result)
    function = [*_head(signature, parameters, spelt), *docstring(signature.paragraphs, INDENT, WIDTH)]
    function += _body(signature, shape, spelt, speller)
    return [*speller.take(), *variants, "\n".join(function)]


def _parameter(signature: Signature, speller: Speller, name: str, hint: Hint, *, is_optional: bool) -> str:
    hint, end = (either([hint, UNSET]), " = UNSET,") if is_optional else (hint, ",")
    return speller.line(f"{INDENT}{name}: ", hint, end, signature.prefix + (pascal(name) or "Field"))


def _overload(signature: Signature, speller: Speller, parameters: dict[str, str], overload: Overload) -> str:
    narrowed = _parameter(signature, speller, overload.parameter, overload.value, is_optional=overload.is_default)
    spelt = _return_type(signature, speller, overload.returns)
    return _stub(_head(signature, parameters | {overload.parameter: narrowed}, spelt))


def _stub(head: list[str]) -> str:
    return "\n".join(["@overload", *head]) + " ..."


def _return_type(signature: Signature, speller: Speller, hint: Hint) -> str:
    """Short enough for the longest line that it stands in."""
    room = " " * len(f"{INDENT}result__: ") + " " * len(" = await _call(")
    return speller.line(room, hint, "", f"{signature.prefix}Result").lstrip()


def _head(signature: Signature, parameters: dict[str, str], returned: str) -> list[str]:
    markers = ["/"] * bool(signature.others) + ["*"] * bool(signature.parameters)
    return [
        f"async def {signature.name}(",
        f"{INDENT}caller: Caller,",
        *(f"{INDENT}{marker}," for marker in markers),
        *parameters.values(),
        f") -> {returned}:",
    ]


def _body(signature: Signature, shape: Shape, returned: str, speller: Speller) -> list[str]:
    entries = [f"{literal(field.key)}: {name}" for name, field in signature.parameters.items()]
    entries += [f"**{signature.others_name}"] * bool(signature.others)
    mapping = ["{", *(f"{INDENT}{entry}," for entry in entries), "},"] if entries else ["{},"]
    arguments = [_BODY + line for line in ("caller,", "SERVER,", f"{literal(signature.tool.name)},", *mapping)]
    steps = [("_as_list", list[str]())] * shape.many_blocks + [("_parse_at", path) for path in shape.json_in_text]
    steps += [("_unwrap", shape.unwrap)] * bool(shape.unwrap)
    if returned == ANY.name and not steps:
        return [f"{INDENT}return await _call(", *arguments, f"{INDENT})"]
    result, value = (names.unused(name, signature.parameters.keys()) for name in ("result", "value"))
    first, *later = [value] * len(steps) + [f"{result}: {returned}"]
    lines = speller.kept([f"{INDENT}{first} = await _call(", *arguments, f"{INDENT})"])
    for target, (helper, path) in zip(later, steps, strict=True):
        lines += speller.kept([f"{INDENT}{target} = {helper}({', '.join([value, *map(literal, path)])})"])
    return [*lines, f"{INDENT}return {result}"]
