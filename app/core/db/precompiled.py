"""Runs the prebuilt Core statements of hot paths.

SQLAlchemy's execution costs several times what an indexed statement does. So each is compiled once, with its types'
conversions, and given to the driver.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Dialect, Float, Insert
from sqlalchemy.sql.schema import ScalarElementColumnDefault
from sqlalchemy.types import TypeEngine
from sqlmodel import Session

T = TypeVar("T")

Values = Mapping[str, Any]
_Convert = Callable[[Any], Any] | None
_FLOAT_OID, _NUMERIC_OID = 701, 1700


class _Compiled(NamedTuple):
    sql: str
    parameters: list[tuple[str, _Convert]]
    defaults: dict[str, Any]
    columns: list[_Convert]


def execute(session: Session, statement: Any, values: Values) -> Sequence[Sequence[Any]]:
    """Returns the rows, if any. It does not flush the session, and `statement` may have no expanding IN."""
    connection = _bound_connection(session)
    compiled = _compile(statement, tuple(values), connection.dialect)
    parameters = _bind(compiled, values)
    if connection.dialect.name == "sqlite":
        rows: Sequence[Sequence[Any]] = connection.connection.execute(compiled.sql, parameters).fetchall()
    else:
        rows = _on_asyncpg(connection, lambda driver: driver.fetch(compiled.sql, *parameters))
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
    if len(rows) == 1:
        execute(session, statement, rows[0])
        return
    connection = _bound_connection(session)
    compiled = _compile(statement, tuple(rows[0]), connection.dialect)
    parameters = [_bind(compiled, row) for row in rows]
    if connection.dialect.name == "sqlite":
        connection.connection.executemany(compiled.sql, parameters)
    else:
        _on_asyncpg(connection, lambda driver: driver.executemany(compiled.sql, parameters))


def _on_asyncpg(connection: Connection, run: Callable[[Any], Awaitable[T]]) -> T:
    """A connection that is lost, or is left in mid-statement, leaves the pool, as it does in SQLAlchemy's hands."""
    adapted: Any = connection.connection.dbapi_connection
    try:
        result: T = adapted.run_async(run)
    except Exception as error:
        if not (isinstance(error, OSError) or adapted.driver_connection.is_closed()):
            raise
        connection.invalidate(error)
        raise ConnectionError("the connection to the database was lost") from error
    except BaseException as error:
        connection.invalidate(error)
        raise
    return result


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
        [_result_converter(column.type, dialect) for column in statement.exported_columns],
    )


def _result_converter(kind: TypeEngine[Any], dialect: Dialect) -> _Convert:
    """Only numbers are converted by the type that PostgreSQL reports, which is the column's own."""
    return kind.dialect_impl(dialect).result_processor(dialect, _FLOAT_OID if isinstance(kind, Float) else _NUMERIC_OID)
