"""Rows as objects. SQLModel declares the tables, but its ORM took most of a call's time, so this stands in for it."""

from collections.abc import Iterable
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict
from sqlalchemy import bindparam, delete, insert, update
from sqlalchemy.orm import configure_mappers
from sqlmodel import SQLModel, select

from app.core.db.prepared import Prepared

S = TypeVar("S", bound="Stored")

_set = object.__setattr__


class Stored(SQLModel):
    """Every table's base. `model_fields_set` names the fields that have been assigned and not yet saved."""

    model_config = ConfigDict(defer_build=True)  # type: ignore[assignment]

    def __init__(self, /, **values: Any) -> None:
        layout = layout_of(type(self))
        fields = layout.defaults | values
        if len(fields) > len(layout.defaults):
            raise TypeError(f"{type(self).__name__} has no field {min(values.keys() - layout.defaults.keys())}")
        for name, make in layout.factories:
            if name not in values:
                fields[name] = make()
        _set(self, "__dict__", fields)

    def __setattr__(self, name: str, value: Any) -> None:
        fields = self.__dict__
        if name not in fields:
            if name == "_sa_instance_state":  # SQLAlchemy offers it to every new object.
                return
            raise AttributeError(f"{type(self).__name__} has no field {name}")
        # Equality is not enough for JSON, since to Python 0 equals False.
        if value is not fields[name] and not (isinstance(value, str) and value == fields[name]):
            self.__pydantic_fields_set__.add(name)
        fields[name] = value


class _OnClassOnly:
    """Gives the class its column for queries, and stays out of the way when an object's field is read."""

    def __init__(self, column: object) -> None:
        self._column = column

    def __get__(self, row: object, model: type) -> object:
        return self._column


class Layout(Generic[S]):
    """A table's fields, and the statements that read and write one row."""

    def __init__(self, model: type[S]) -> None:
        configure_mappers()
        self.model = model
        self.table = SQLModel.metadata.tables[str(model.__tablename__)]
        self.names = tuple(select(model).selected_columns.keys())
        for name in self.names:
            type.__setattr__(model, name, _OnClassOnly(getattr(model, name)))
        type.__setattr__(model, "__init__", Stored.__init__)  # SQLAlchemy has wrapped it.
        self.key = tuple(self.table.primary_key.columns.keys())
        fields = model.model_fields
        self.factories: list[tuple[str, Any]] = [(n, f.default_factory) for n, f in fields.items() if f.default_factory]
        self.defaults = {n: None if f.is_required() or f.default_factory else f.default for n, f in fields.items()}
        this_row = [self.table.c[name] == bindparam(f"its_{name}") for name in self.key]
        self.insert = Prepared(insert(self.table))
        self.update = Prepared(update(self.table).where(*this_row))
        self.delete = Prepared(delete(self.table).where(*this_row))
        self._selects: dict[tuple[str, ...], Prepared] = {}

    def select_by(self, names: tuple[str, ...]) -> Prepared:
        if names not in self._selects:
            columns = self.table.c
            rows = self.table.select().with_only_columns(*(columns[name] for name in self.names))
            self._selects[names] = Prepared(rows.where(*(columns[name] == bindparam(name) for name in names)))
        return self._selects[names]

    def load(self, values: Iterable[Any]) -> S:
        return self.make(dict(zip(self.names, values, strict=True)))

    def make(self, fields: dict[str, Any]) -> S:
        row: S = self.model.__new__(self.model)
        _set(row, "__dict__", fields)
        return row

    def key_of(self, row: S) -> tuple[Any, ...]:
        return tuple([row.__dict__[name] for name in self.key])

    def naming(self, row: S) -> dict[str, Any]:
        """The values that point `update` and `delete` at the row."""
        return {f"its_{name}": row.__dict__[name] for name in self.key}


@cache
def _layout(model: type[Stored]) -> Layout[Any]:
    return Layout(model)


def layout_of(model: type[S]) -> Layout[S]:
    return _layout(model)


def copy_of(row: S) -> S:
    return layout_of(type(row)).make(dict(row.__dict__))
