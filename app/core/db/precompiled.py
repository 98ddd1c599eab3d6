"""Runs the prebuilt Core statements of hot paths.

On SQLite, SQLAlchemy's execution costs several times what an indexed statement does. So there a statement is compiled
once, with its types' conversions, and given to the driver. On PostgreSQL the round trip costs more than either.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Dialect, Insert
from sqlalchemy.sql.schema import ScalarElementColumnDefault
from sqlmodel import Session

Values = Mapping[str, Any]
_Convert = Callable[[Any], Any] | None


class _Compiled(NamedTuple):
    sql: str
    parameters: list[tuple[str, _Convert]]
    defaults: dict[str, Any]
    columns: list[_Convert]


def execute(session: Session, statement: Any, values: Values) -> Sequence[Sequence[Any]]:
    """Returns the rows, if any. It does not flush the session, and `statement` may have no expanding IN."""
    connection = _bound_connection(session)
    if connection.dialect.name != "sqlite":
        result = connection.execute(statement, values)
        return result.all() if result.returns_rows else []
    compiled = _compile(statement, tuple(values), connection.dialect)
    rows: list[Sequence[Any]] = connection.connection.execute(compiled.sql, _bind(compiled, values)).fetchall()
    if not any(compiled.columns):
        return rows
    return [
        [convert(value) if convert else value for convert, value in zip(compiled.columns, row, strict=True)]
        for row in rows
    ]


def execute_many(session: Session, statement: Any, rows: Sequence[Values]) -> None:
    """Each of `rows` must have the same keys."""
    if not rows:
        return
    connection = _bound_connection(session)
    if connection.dialect.name != "sqlite":
        connection.execute(statement, rows)
        return
    compiled = _compile(statement, tuple(rows[0]), connection.dialect)
    connection.connection.executemany(compiled.sql, [_bind(compiled, row) for row in rows])


def _bound_connection(session: Session) -> Connection:
    """`session.connection()` would begin a transaction of the session's own, which costs more than a statement."""
    assert isinstance(session.bind, Connection)
    return session.bind


def _bind(compiled: _Compiled, values: Values) -> list[Any]:
    given = {**compiled.defaults, **values}
    return [convert(given[name]) if convert else given[name] for name, convert in compiled.parameters]


@lru_cache(maxsize=512)
def _compile(statement: Any, names: tuple[str, ...], dialect: Dialect) -> _Compiled:
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    binds = [(name, compiled.binds[name]) for name in compiled.positiontup]
    defaults = {name: bind.value for name, bind in binds if not bind.required}
    for column in statement.table.c if isinstance(statement, Insert) else ():
        if column.default is not None and column.name not in names:
            if not isinstance(column.default, ScalarElementColumnDefault):
                raise TypeError(f"Give a value for {column}, whose default is computed.")
            defaults[column.name] = column.default.arg
    return _Compiled(
        compiled.string,
        [(name, bind.type.dialect_impl(dialect).bind_processor(dialect)) for name, bind in binds],
        defaults,
        [column.type.dialect_impl(dialect).result_processor(dialect, None) for column in statement.exported_columns],
    )
