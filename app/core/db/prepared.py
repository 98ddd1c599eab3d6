"""Statements that run for every call or turn, built and compiled once.

On SQLite such a statement takes a few microseconds, and SQLAlchemy's execution twenty times that. So there
SQLAlchemy only compiles it, and the driver runs it. On PostgreSQL the round trip costs more than either.
"""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Dialect, Table
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.util import find_tables
from sqlalchemy.types import TypeEngine
from sqlmodel.sql.sqltypes import UTCDateTime

Values = Mapping[str, Any]
Convert = Callable[[Any], Any]


class Prepared:
    def __init__(self, statement: Any, *, on_postgres: Any = None) -> None:
        """Takes its values by `bindparam`. An IN needs a parameter for each member."""
        self.statement = statement
        self._on_postgres = statement if on_postgres is None else on_postgres
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    @cached_property
    def tables(self) -> frozenset[str]:
        return frozenset(
            table.name
            for table in find_tables(self.statement, check_columns=True, include_crud=True)
            if isinstance(table, Table)
        )

    def run(self, connection: Connection, values: Values | list[dict[str, Any]]) -> Sequence[Sequence[Any]]:
        """Given a list, runs once for each member. They must have the same keys, and no rows come back."""
        if connection.dialect.name != "sqlite":
            result = connection.execute(self._on_postgres, values)
            return result.all() if result.returns_rows else ()
        names = tuple(values[0] if isinstance(values, list) else values)
        if (compiled := self._compiled.get(names)) is None:
            compiled = self._compiled[names] = _Compiled(self.statement, connection.dialect, names)
        driver: Any = connection.connection.dbapi_connection
        try:
            if isinstance(values, list):
                driver.executemany(compiled.sql, map(compiled.bind, values))
                return ()
            rows: list[Sequence[Any]] = driver.execute(compiled.sql, compiled.bind(values)).fetchall()
        except sqlite3.Error as error:
            raise DBAPIError.instance(compiled.sql, None, error, sqlite3.Error, hide_parameters=True) from error
        return [compiled.read(row) for row in rows] if compiled.readers else rows


class _Compiled:
    def __init__(self, statement: Any, dialect: Dialect, names: Sequence[str]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(names))
        self.sql: str = compiled.string
        order: list[str] = compiled.positiontup
        binds = [compiled.binds[name] for name in order]
        fixed = {name: bind.value for name, bind in zip(order, binds, strict=True) if not bind.required}
        defaults = {column.key: column.default.arg for column in compiled.insert_prefetch}
        self._fixed = {name: value for name, value in (fixed | defaults).items() if name not in names}
        self._in_order = itemgetter(*order) if len(order) > 1 else lambda given: [given[name] for name in order]
        self._writers = _numbered(_writer(bind.type, dialect) for bind in binds)
        columns = getattr(statement, "exported_columns", ())
        self.readers = _numbered(_reader(each.type, dialect) for each in columns)

    def bind(self, values: Values) -> list[Any]:
        given = {**self._fixed, **values} if self._fixed else values
        bound = list(self._in_order(given))
        for place, write in self._writers:
            if (value := bound[place]) is not None:
                bound[place] = write(value)
        return bound

    def read(self, row: Sequence[Any]) -> list[Any]:
        values = list(row)
        for place, read in self.readers:
            if values[place] is not None:
                values[place] = read(values[place])
        return values


def _writer(kind: TypeEngine[Any], dialect: Dialect) -> Convert | None:
    return _write_time if isinstance(kind, UTCDateTime) else kind.dialect_impl(dialect).bind_processor(dialect)


def _reader(kind: TypeEngine[Any], dialect: Dialect) -> Convert | None:
    return _read_time if isinstance(kind, UTCDateTime) else kind.dialect_impl(dialect).result_processor(dialect, None)


def _write_time(time: datetime) -> str:
    """As SQLAlchemy stores it."""
    return time.astimezone(UTC).isoformat(" ", "microseconds")[:26]


def _read_time(stored: str) -> datetime:
    return datetime.fromisoformat(stored + "Z")


def _numbered(conversions: Iterable[Convert | None]) -> list[tuple[int, Convert]]:
    return [(place, convert) for place, convert in enumerate(conversions) if convert]
