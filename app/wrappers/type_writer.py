"""Writes type hints and their declarations as Python source.

A formatter joins lines that fit and splits lines that do not, but leaves alone a list with a trailing comma. So each
line written here either fits or is such a list, and a type that is too long for its line gets an alias. A formatter
therefore changes nothing, at any line length from `WIDTH` up.
"""

from app.wrappers.escaping import INDENT, display_width, docstring, literal, section
from app.wrappers.names import RESERVED_TYPE_NAMES, TypeNames, is_safe_identifier, pascal_case
from app.wrappers.type_hints import (
    BuiltinHint,
    Declarations,
    DictHint,
    FieldSpec,
    Hint,
    ListHint,
    LiteralHint,
    NamedHint,
    TypedDictSpec,
    UnionHint,
)


class TypeWriter:
    """Collects declarations until `take_blocks` is called. If `width` is None, no line is ever split."""

    def __init__(self, names: TypeNames, width: int | None) -> None:
        self.imports = {"Any"}
        self._names, self._width = names, width
        self._defined: set[str] = set()
        self._blocks: list[str] = []

    def take_blocks(self) -> list[str]:
        """Returns the declarations written since the last call."""
        blocks, self._blocks = self._blocks, []
        return blocks

    def declare(self, declarations: Declarations) -> None:
        for name, declaration in declarations.items():
            if isinstance(declaration, TypedDictSpec):
                self._declare_typed_dict(name, declaration)
            else:
                self._declare_alias(name, declaration)

    def line(self, before: str, hint: Hint, after: str, name: str) -> str:
        """Returns `before + hint + after`. If that is too long, the type is replaced by an alias based on `name`."""
        if self._fits(line := before + self.inline(hint) + after) or isinstance(hint, BuiltinHint | NamedHint):
            return line
        if isinstance(hint, UnionHint):
            empty_types = [
                each for each in hint.members if isinstance(each, BuiltinHint) and each.name in ("None", "Unset")
            ]
            rest = tuple(each for each in hint.members if each not in empty_types)
            if empty_types and rest:
                named = self._ensure_named(rest[0] if len(rest) == 1 else UnionHint(rest), name)
                hint = UnionHint((named, *empty_types))
                if self._fits(line := before + self.inline(hint) + after):
                    return line
        return before + self.inline(self._ensure_named(hint, name)) + after

    def inline(self, hint: Hint) -> str:
        """The hint on one line. A name that has not been declared yet is quoted."""
        match hint:
            case BuiltinHint(name):
                return name
            case NamedHint(name):
                return name if name in self._defined else f'"{name}"'
            case LiteralHint(literals):
                return f"{self._import('Literal')}[{', '.join(literals)}]"
            case ListHint(item):
                return f"list[{self.inline(item)}]"
            case DictHint(item):
                return f"dict[str, {self.inline(item)}]"
            case UnionHint(members):
                parts = [self.inline(member) for member in members]
                # `|` cannot join a quoted name.
                if any(part.startswith('"') for part in parts):
                    return f"{self._import('Union')}[{', '.join(parts)}]"
                return " | ".join(parts)

    def fmt_skip_if_long(self, lines: list[str]) -> list[str]:
        """Adds `# fmt: skip` to a statement that has a line which cannot be made to fit."""
        return lines if all(map(self._fits, lines)) else [*lines[:-1], f"{lines[-1]}  # fmt: skip"]

    def _ensure_named(self, hint: Hint, name: str) -> Hint:
        if isinstance(hint, BuiltinHint | NamedHint):
            return hint
        name = self._names.claim(name)
        self._declare_alias(name, hint)
        return NamedHint(name)

    def _declare_alias(self, name: str, hint: Hint) -> None:
        start = f"{name}: {self._import('TypeAlias')} = "
        lines = [start + self.inline(hint)]
        if not self._fits(lines[0]):
            match hint:
                case LiteralHint(literals) if len(literals) > 1:
                    lines = [f"{start}Literal[", *(f"{INDENT}{each}," for each in literals), "]"]
                case UnionHint(members):
                    options = [self.line(INDENT, each, ",", f"{name}Option") for each in members]
                    lines = [f"{start}{self._import('Union')}[", *options, "]"]
                case ListHint(item):
                    lines = [self.line(f"{start}list[", item, "]", f"{name}Item")]
                case DictHint(item):
                    lines = [self.line(f"{start}dict[str, ", item, "]", f"{name}Value")]
        self._add_block(name, self.fmt_skip_if_long(lines))

    def _declare_typed_dict(self, name: str, record: TypedDictSpec) -> None:
        base = self._import("TypedDict")
        paragraphs = [record.description, section("Keys", ((field.key, field.description) for field in record.fields))]
        if record.fields and all(self._can_be_an_attribute(field.key) for field in record.fields):
            doc = docstring(paragraphs, INDENT, self._width)
            body = [
                self.fmt_skip_if_long([self._field_line(name, each, f"{INDENT}{each.key}: ", "")])[0]
                for each in record.fields
            ]
            gap = [""] if doc and self._width else []
            self._add_block(name, [f"class {name}({base}):", *doc, *gap, *body])
            return
        keys = [self._field_line(name, each, f"{INDENT * 2}{literal(each.key)}: ", ",") for each in record.fields]
        mapping = [f"{INDENT}{{", *keys, f"{INDENT}}},"] if keys else [f"{INDENT}{{}},"]
        call = self.fmt_skip_if_long([f"{name} = {base}(", f'{INDENT}"{name}",', *mapping, ")"])
        self._add_block(name, call + docstring(paragraphs, "", self._width))

    def _field_line(self, record: str, field: FieldSpec, before: str, after: str) -> str:
        if not field.required:
            before, after = f"{before}{self._import('NotRequired')}[", f"]{after}"
        return self.line(before, field.hint, after, record + (pascal_case(field.key) or "Field"))

    def _can_be_an_attribute(self, key: str) -> bool:
        """Whether the key is valid in class syntax, where it would shadow any type of the same name."""
        return (
            is_safe_identifier(key)
            and key not in RESERVED_TYPE_NAMES
            and not (key[0].isupper() and key in self._names.taken)
        )

    def _add_block(self, name: str, lines: list[str]) -> None:
        self._defined.add(name)
        self._blocks.append("\n".join(lines))

    def _import(self, name: str) -> str:
        self.imports.add(name)
        return name

    def _fits(self, line: str) -> bool:
        return self._width is None or display_width(line) <= self._width
