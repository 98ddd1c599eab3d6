"""Spells types and their declarations.

A formatter joins whatever fits and splits whatever does not, except that it leaves alone a list that ends in a comma.
So a line here either fits, or is such a list, and a type that is too long for its place gets a name. That keeps the
output the same under any line length from `WIDTH` up.
"""

from app.wrappers.hints import Builtin, Choice, Either, Field, Hint, ListOf, MapOf, Named, Record
from app.wrappers.names import TYPE_WORDS, TypeNames, is_plain, pascal
from app.wrappers.text import INDENT, columns, docstring, literal, section
from app.wrappers.translation import Declarations


class Speller:
    """With no `width`, every type stays on its line. Declarations gather until they are taken."""

    def __init__(self, names: TypeNames, width: int | None) -> None:
        self.imports = {"Any"}
        self._names, self._width = names, width
        self._defined: set[str] = set()
        self._blocks: list[str] = []

    def take(self) -> list[str]:
        blocks, self._blocks = self._blocks, []
        return blocks

    def declare(self, declarations: Declarations) -> None:
        for name, meaning in declarations.items():
            if isinstance(meaning, Record):
                self._record(name, meaning)
            else:
                self._alias(name, meaning)

    def line(self, before: str, hint: Hint, after: str, name: str) -> str:
        """`name` is what to call the type, should it not fit."""
        if self._fits(line := before + self.flat(hint) + after) or isinstance(hint, Builtin | Named):
            return line
        if isinstance(hint, Either):
            words = [each for each in hint.members if isinstance(each, Builtin) and each.name in ("None", "Unset")]
            rest = tuple(each for each in hint.members if each not in words)
            if words and rest:
                named = self._name(rest[0] if len(rest) == 1 else Either(rest), name)
                hint = Either((named, *words))
                if self._fits(line := before + self.flat(hint) + after):
                    return line
        return before + self.flat(self._name(hint, name)) + after

    def flat(self, hint: Hint) -> str:
        match hint:
            case Builtin(name):
                return name
            case Named(name):
                return name if name in self._defined else f'"{name}"'
            case Choice(literals):
                return f"{self._use('Literal')}[{', '.join(literals)}]"
            case ListOf(item):
                return f"list[{self.flat(item)}]"
            case MapOf(item):
                return f"dict[str, {self.flat(item)}]"
            case Either(members):
                parts = [self.flat(member) for member in members]
                # `|` cannot join a quoted name.
                if any(part.startswith('"') for part in parts):
                    return f"{self._use('Union')}[{', '.join(parts)}]"
                return " | ".join(parts)

    def kept(self, lines: list[str]) -> list[str]:
        """Tells formatters to leave alone a statement that holds a name too long for any layout."""
        return lines if all(map(self._fits, lines)) else [*lines[:-1], f"{lines[-1]}  # fmt: skip"]

    def _name(self, hint: Hint, name: str) -> Hint:
        if isinstance(hint, Builtin | Named):
            return hint
        name = self._names.claim(name)
        self._alias(name, hint)
        return Named(name)

    def _alias(self, name: str, hint: Hint) -> None:
        start = f"{name}: {self._use('TypeAlias')} = "
        lines = [start + self.flat(hint)]
        if not self._fits(lines[0]):
            match hint:
                case Choice(literals) if len(literals) > 1:
                    lines = [f"{start}Literal[", *(f"{INDENT}{each}," for each in literals), "]"]
                case Either(members):
                    options = [self.line(INDENT, each, ",", f"{name}Option") for each in members]
                    lines = [f"{start}{self._use('Union')}[", *options, "]"]
                case ListOf(item):
                    lines = [self.line(f"{start}list[", item, "]", f"{name}Item")]
                case MapOf(item):
                    lines = [self.line(f"{start}dict[str, ", item, "]", f"{name}Value")]
        self._add(name, self.kept(lines))

    def _record(self, name: str, record: Record) -> None:
        base = self._use("TypedDict")
        about = [record.description, section("Keys", ((field.key, field.note) for field in record.fields))]
        if record.fields and all(self._can_be_an_attribute(field.key) for field in record.fields):
            doc = docstring(about, INDENT, self._width)
            body = [self.kept([self._field(name, each, f"{INDENT}{each.key}: ", "")])[0] for each in record.fields]
            gap = [""] if doc and self._width else []
            self._add(name, [f"class {name}({base}):", *doc, *gap, *body])
            return
        keys = [self._field(name, each, f"{INDENT * 2}{literal(each.key)}: ", ",") for each in record.fields]
        mapping = [f"{INDENT}{{", *keys, f"{INDENT}}},"] if keys else [f"{INDENT}{{}},"]
        call = self.kept([f"{name} = {base}(", f'{INDENT}"{name}",', *mapping, ")"])
        self._add(name, call + docstring(about, "", self._width))

    def _field(self, record: str, field: Field, before: str, after: str) -> str:
        if not field.required:
            before, after = f"{before}{self._use('NotRequired')}[", f"]{after}"
        return self.line(before, field.hint, after, record + (pascal(field.key) or "Field"))

    def _can_be_an_attribute(self, key: str) -> bool:
        """Inside a class, a key would hide a type of the same name."""
        return is_plain(key) and key not in TYPE_WORDS and not (key[0].isupper() and key in self._names.taken)

    def _add(self, name: str, lines: list[str]) -> None:
        self._defined.add(name)
        self._blocks.append("\n".join(lines))

    def _use(self, name: str) -> str:
        self.imports.add(name)
        return name

    def _fits(self, line: str) -> bool:
        return self._width is None or columns(line) <= self._width
