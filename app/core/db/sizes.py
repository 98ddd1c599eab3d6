"""Measures rows in SQL, so that a page or a batch can stop before it has loaded too much."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import JSON, Column, ColumnElement, Integer, LargeBinary, Select, Table, Text, TypeDecorator, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import defer
from sqlalchemy.orm.interfaces import LoaderOption
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlmodel import Session, SQLModel

from app.core.db.statements import table_of

M = TypeVar("M", bound=SQLModel)

BATCH_BYTES = 2 * 1024 * 1024
"""How much stored data a background job loads, rewrites or deletes in one step."""


class StoredBytes(FunctionElement[int]):
    """The size of some columns' values. PostgreSQL, and SQLite from 3.43, know it without reading them."""

    type = Integer()
    inherit_cache = True


@compiles(StoredBytes)
def _stored_bytes(element: StoredBytes, compiler: SQLCompiler, **options: Any) -> str:
    def size(column: ColumnElement[Any]) -> str:
        name = compiler.process(column, **options)
        if isinstance(column.type, LargeBinary):
            return f"length({name})"
        if compiler.dialect.name == "postgresql":
            return f"octet_length(CAST({name} AS text))"
        return f"octet_length({name})" if sqlite3.sqlite_version_info >= (3, 43) else f"length(CAST({name} AS BLOB))"

    return f"({' + '.join(f'coalesce({size(column)}, 0)' for column in element.clauses) or 'CAST(0 AS integer)'})"


def large_columns(table: Table) -> list[Column[Any]]:
    """Those of JSON, free text or bytes. A plain `str` column holds an id or a name."""

    def is_large(kind: object) -> bool:
        return isinstance(kind.impl if isinstance(kind, TypeDecorator) else kind, Text | JSON | LargeBinary)

    return [column for column in table.c if is_large(column.type)]


@cache
def row_bytes(table: Table) -> StoredBytes:
    return StoredBytes(*large_columns(table))


@cache
def without_large_columns(model: type[SQLModel]) -> Sequence[LoaderOption]:
    """Options for a write that changes only a row's state. The row must not be used after its session."""
    return [defer(getattr(model, column.name)) for column in large_columns(table_of(model))]


def measure(session: Session, statement: Select[Any], size: ColumnElement[int]) -> closing[Any]:
    """The statement's rows, each followed by its size. SQLite measures a row only when the iteration nears it."""
    session.flush()
    return closing(session.connection().execute(statement.add_columns(size)))


def first_batch(
    session: Session, statement: Select[Any], size: ColumnElement[int], *, room: int | None = None
) -> list[tuple[Any, ...]]:
    """The first rows of a statement of small columns: as many as `size` puts within `room`, and at least one."""
    batch: list[tuple[Any, ...]] = []
    room = room or BATCH_BYTES
    with measure(session, statement, size) as rows:
        for *values, stored in rows:
            if (room := room - stored) < 0 and batch:
                break
            batch.append(tuple(values))
    return batch


def load_batch(session: Session, model: type[M], *where: Any, limit: int, order: Any = None) -> Sequence[M]:
    """The first batch of the rows that meet the conditions."""
    table = table_of(model)
    ids = first_batch(session, select(table.c.id).where(*where).order_by(order).limit(limit), row_bytes(table))
    # The conditions are repeated, since a row may have changed between the two statements.
    rows = select(model).where(*where, table.c.id.in_([id for (id,) in ids])).order_by(order)
    return session.scalars(rows).all() if ids else []
