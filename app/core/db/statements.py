"""Helpers for Core statements."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Column, Table, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql.schema import ScalarElementColumnDefault
from sqlmodel import Session, SQLModel, UTCDateTime

from app.core import jsontext
from app.core.db.columns import FreeText, JsonText, without_nul
from app.core.db.transaction import is_postgres

M = TypeVar("M", bound=SQLModel)


def table_of(model: type[SQLModel]) -> Table:
    return SQLModel.metadata.tables[str(model.__tablename__)]


def get_by_id(model: type[M], id: str, session: Session) -> M | None:
    """As `session.get` for a row that is not loaded yet, but with a prebuilt statement, which takes half the time."""
    row: M | None = session.scalar(_by_id(model), {"id": id})
    return row


@cache
def _by_id(model: type[SQLModel]) -> Any:
    [key] = table_of(model).primary_key
    return select(model).where(key == bindparam("id"))


def upsert(session: Session, model: type[SQLModel]) -> Any:
    """An INSERT that offers `on_conflict_do_update` and `on_conflict_do_nothing`, which both databases spell alike."""
    return (postgresql if is_postgres(session) else sqlite).insert(table_of(model))


def build_upsert(model: type[SQLModel], on_conflict: Callable[[Any], Any]) -> Callable[[Session], Any]:
    """Builds such an INSERT once for each database, for a hot path. The result picks the one for a session."""
    on_sqlite, on_postgres = (on_conflict(dialect.insert(table_of(model))) for dialect in (sqlite, postgresql))
    return lambda session: on_postgres if is_postgres(session) else on_sqlite


def json_rows(model: type[SQLModel], rows: Sequence[Mapping[str, Any]]) -> str:
    """The parameter for `insert_from_json`. A column that a row lacks, or has null, gets its default."""
    defaults, converters = _defaults_and_converters(model)
    complete = [defaults | {name: value for name, value in row.items() if value is not None} for row in rows]
    for row in complete:
        for name in converters.keys() & row.keys():
            row[name] = converters[name](row[name])
    return jsontext.dumps(complete)


def insert_from_json(model: type[SQLModel], parameter: str, *, on_postgres: bool) -> str:
    """SQL that inserts the rows of a JSON parameter. On PostgreSQL it may be followed by a WHERE on them, as `r`."""
    table = table_of(model)
    names = ", ".join(f'"{column.name}"' for column in table.c)
    if on_postgres:
        values = names
        rows = f"json_populate_recordset(CAST(NULL AS {table.name}), {parameter}) AS r"
    else:
        values = ", ".join(map(_extract_on_sqlite, table.c))
        # Without the LIMIT, each row's text would be made again for every column.
        rows = f"(SELECT value FROM json_each({parameter}) LIMIT -1 OFFSET 0) WHERE true"
    return f"INSERT INTO {table.name} ({names}) SELECT {values} FROM {rows}"


def update_on_conflict(*columns: str) -> str:
    return f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}"


def _extract_on_sqlite(column: Column[Any]) -> str:
    value = f"json_extract(value, '$.{column.name}')"
    if type(column.type) is UTCDateTime:  # As SQLAlchemy writes it, since times are compared as text.
        return f"substr(replace(rtrim({value}, 'Z'), 'T', ' ') || '.000000', 1, 26)"
    return value


@cache
def _defaults_and_converters(model: type[SQLModel]) -> tuple[dict[str, Any], dict[str, Callable[[Any], str]]]:
    by_type: dict[type, Callable[[Any], str]] = {JsonText: jsontext.dumps, FreeText: without_nul}
    columns = table_of(model).c
    defaults = {c.name: c.default.arg for c in columns if isinstance(c.default, ScalarElementColumnDefault)}
    return defaults, {c.name: by_type[type(c.type)] for c in columns if type(c.type) in by_type}
