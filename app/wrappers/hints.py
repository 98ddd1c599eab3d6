"""Python types, before they are spelt."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.wrappers.text import literal


@dataclass(frozen=True)
class Builtin:
    name: str


@dataclass(frozen=True)
class Named:
    """A record or an alias that the module declares."""

    name: str


@dataclass(frozen=True)
class Choice:
    literals: tuple[str, ...]
    """As source, in which 1 and True differ."""


@dataclass(frozen=True)
class ListOf:
    item: "Hint"


@dataclass(frozen=True)
class MapOf:
    item: "Hint"


@dataclass(frozen=True)
class Either:
    members: tuple["Hint", ...]


Hint = Builtin | Named | Choice | ListOf | MapOf | Either

ANY, NONE, UNSET = Builtin("Any"), Builtin("None"), Builtin("Unset")
STR, INT, FLOAT, BOOL = Builtin("str"), Builtin("int"), Builtin("float"), Builtin("bool")


@dataclass(frozen=True)
class Field:
    key: str
    hint: Hint
    required: bool
    note: str
    default: object = None


@dataclass(frozen=True)
class Record:
    fields: tuple[Field, ...]
    description: str


def members(hint: Hint) -> tuple[Hint, ...]:
    return hint.members if isinstance(hint, Either) else (hint,)


def either(hints: Iterable[Hint]) -> Hint:
    found = dict.fromkeys(member for hint in hints for member in members(hint))
    if not found or ANY in found:
        return ANY
    literals = tuple(dict.fromkeys(text for each in found if isinstance(each, Choice) for text in each.literals))
    merged = dict.fromkeys(Choice(literals) if isinstance(each, Choice) else each for each in found)
    ordered = sorted(merged, key=lambda each: (each == NONE, each == UNSET))
    return ordered[0] if len(ordered) == 1 else Either(tuple(ordered))


def inferable(hint: Hint) -> Hint:
    """Widens a union of lists, or of maps, whose items are not plain: mypy would refuse valid literals for it."""
    for container in (ListOf, MapOf):
        alike = [each for each in members(hint) if isinstance(each, container)]
        if len(alike) > 1 and not all(isinstance(each.item, Builtin) for each in alike):
            hint = either(container(ANY) if each in alike else each for each in members(hint))
    return hint


def exactly(value: object) -> Hint:
    """The narrowest type of a JSON value."""
    match value:
        case None:
            return NONE
        case str() | int():
            return Choice((literal(value),))
        case float():
            return FLOAT
    return ListOf(ANY) if isinstance(value, list) else MapOf(ANY)


def size(hint: Hint) -> int:
    match hint:
        case ListOf(item) | MapOf(item):
            return 1 + size(item)
        case Either(parts):
            return sum(map(size, parts))
        case Choice(literals):
            return len(literals)
    return 1
