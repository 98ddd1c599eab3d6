"""What a read is given: a connection whose results are our rows."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar, TypeVarTuple, overload

from sqlalchemy import Connection, CursorResult, Executable, Select, TextClause, UpdateBase
from sqlalchemy.exc import NoResultFound
from sqlmodel.sql.expression import Select as SelectOfTuple
from sqlmodel.sql.expression import SelectOfScalar

from app.core.db.prepared import Prepared, Values
from app.core.db.stored import Layout, S, Stored, layout_of

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Found(list[T], Generic[T]):
    def all(self) -> Sequence[T]:
        return self

    def first(self) -> T | None:
        return self[0] if self else None

    def one(self) -> T:
        [only] = self
        return only


class Session:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.on_postgres = connection.dialect.name == "postgresql"

    def connection(self) -> Connection:
        return self._connection

    def execute(self, statement: Executable, values: Values | Sequence[Values] | None = None) -> CursorResult[Any]:
        """Any statement, with plain rows for a result."""
        return self._connection.execute(statement, values)

    def run(self, prepared: Prepared, values: Values | list[dict[str, Any]]) -> Sequence[Sequence[Any]]:
        return prepared.run(self._connection, values)

    def scalar(self, statement: Executable) -> Any:
        return self.execute(statement).scalar()

    @overload
    def exec(self, statement: SelectOfScalar[T], *, params: Values | None = None) -> Found[T]: ...
    @overload
    def exec(self, statement: SelectOfTuple[*Ts], *, params: Values | None = None) -> Found[tuple[*Ts]]: ...
    @overload
    def exec(self, statement: UpdateBase | TextClause, *, params: Values | None = None) -> CursorResult[Any]: ...
    def exec(self, statement: Any, *, params: Values | None = None) -> Any:
        """As SQLModel's: a selected table comes back as an object, and a single column as its value."""
        result = self.execute(statement, params)
        if not isinstance(statement, Select):
            return result
        kinds = [each["type"] for each in statement.column_descriptions]
        layouts = [layout_of(kind) if isinstance(kind, type) and issubclass(kind, Stored) else None for kind in kinds]
        rows: Sequence[Sequence[Any]] = result.all()
        if any(layouts):
            rows = [tuple(self._split(row, layouts)) for row in rows]
        return Found(row[0] for row in rows) if isinstance(statement, SelectOfScalar) else Found(rows)

    def where(self, model: type[S], /, **equal: Any) -> Found[S]:
        """The rows with these values, in no order. Much quicker than `exec`."""
        return self.rows(model, layout_of(model).select_by(tuple(equal)), equal)

    def rows(self, model: type[S], prepared: Prepared, values: Values) -> Found[S]:
        """For a prepared `select(model)`."""
        layout = layout_of(model)
        return Found([self._take(layout, row) for row in self.run(prepared, values)])

    def get(self, model: type[S], key: Any) -> S | None:
        layout = layout_of(model)
        named = dict(zip(layout.key, key if isinstance(key, tuple) else (key,), strict=True))
        found = self.run(layout.select_by(layout.key), named)
        return self._take(layout, found[0]) if found else None

    def get_one(self, model: type[S], key: Any) -> S:
        if (row := self.get(model, key)) is None:
            raise NoResultFound(f"{model.__name__} {key} is missing")
        return row

    def _take(self, layout: Layout[S], values: Sequence[Any]) -> S:
        return layout.load(values)

    def _split(self, row: Sequence[Any], layouts: Sequence[Layout[Any] | None]) -> Iterator[Any]:
        start = 0
        for layout in layouts:
            values = row[start : (start := start + (len(layout.names) if layout else 1))]
            if layout is None:
                yield values[0]
            else:  # An outer join fills a missing row with nulls.
                yield self._take(layout, values) if any(value is not None for value in values) else None
