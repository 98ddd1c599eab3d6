"""Helpers for Core statements."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import pydantic_core
from sqlalchemy import Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql.schema import ScalarElementColumnDefault
from sqlmodel import Session, SQLModel

from app.core.db.columns import FreeText, JsonText
from app.core.db.transaction import is_postgres

_POSTGRES = postgresql.dialect()  # type: ignore[no-untyped-call]


def table_of(model: type[SQLModel]) -> Table:
    return SQLModel.metadata.tables[str(model.__tablename__)]


def upsert(session: Session, model: type[SQLModel]) -> Any:
    """An INSERT that offers `on_conflict_do_update` and `on_conflict_do_nothing`, which both databases spell alike."""
    return (postgresql if is_postgres(session) else sqlite).insert(table_of(model))


def build_upsert(model: type[SQLModel], on_conflict: Callable[[Any], Any]) -> Callable[[Session], Any]:
    """Builds such an INSERT once for each database, for a hot path. The result picks the one for a session."""
    on_sqlite, on_postgres = (on_conflict(dialect.insert(table_of(model))) for dialect in (sqlite, postgresql))
    return lambda session: on_postgres if is_postgres(session) else on_sqlite


def to_json(rows: list[dict[str, Any]]) -> str:
    return pydantic_core.to_json(rows).decode()


def json_rows(model: type[SQLModel], rows: Sequence[Mapping[str, Any]]) -> str:
    """The parameter for `insert_from_json`. A column that a row lacks, or has null, gets its default."""
    defaults, converters = _json_columns(model)
    complete = [defaults | {name: value for name, value in row.items() if value is not None} for row in rows]
    for row in complete:
        for name, convert in converters:
            if name in row:
                row[name] = convert(row[name], _POSTGRES)
    return to_json(complete)


def insert_from_json(model: type[SQLModel], parameter: str) -> str:
    """PostgreSQL that inserts the rows of a JSON parameter. It may be followed by a WHERE on them, as `r`."""
    table = table_of(model)
    columns = ", ".join(f'"{name}"' for name in table.c.keys())  # noqa: SIM118 - iterating gives the columns
    rows = f"json_populate_recordset(CAST(NULL AS {table.name}), {parameter})"
    return f"INSERT INTO {table.name} ({columns}) SELECT {columns} FROM {rows} AS r"


@cache
def _json_columns(model: type[SQLModel]) -> tuple[dict[str, Any], list[tuple[str, Callable[..., Any]]]]:
    columns = table_of(model).c
    defaults = {c.name: c.default.arg for c in columns if isinstance(c.default, ScalarElementColumnDefault)}
    return defaults, [(c.name, c.type.process_bind_param) for c in columns if isinstance(c.type, JsonText | FreeText)]
