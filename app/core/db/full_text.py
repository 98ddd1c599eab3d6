"""Each database's own full-text index, over a column `words` that has spaces between them.

Migrations make the index, and no model declares it. On SQLite it is the FTS5 table `TABLE_fts`, which triggers keep up
to date. On PostgreSQL it is the generated column `fts`, with the GIN index `TABLE_fts`.
"""

import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    Select,
    String,
    Table,
    and_,
    cast,
    column,
    literal,
    literal_column,
    select,
    table,
)
from sqlalchemy.dialects.postgresql import TSQUERY
from sqlmodel import Session

from app.core.db.transaction import is_postgres


class Term(NamedTuple):
    word: str
    """It has no punctuation but `_`, so it is never read as query syntax."""
    is_prefix: bool = False

    def matches(self, word: str) -> bool:
        return word.startswith(self.word) if self.is_prefix else word == self.word


def find(session: Session, wanted: Column[Any], terms: Sequence[Term]) -> Select[Any]:
    """A query for that column of the rows that have every term, through the index."""
    if is_postgres(session):
        # Planned by itself, or a limit around it would tempt the planner to read the table for a rare word.
        return select(select(wanted).where(has_all(session, wanted.table, terms)).cte().prefix_with("MATERIALIZED"))
    name, [key] = f"{wanted.table.name}_fts", wanted.table.primary_key
    index = table(name, column("rowid"), column(name))
    query = " ".join(f'"{word}"{"*" * is_prefix}' for word, is_prefix in terms)
    return select(wanted).where(key.in_(select(index.c.rowid).where(index.c[name].bool_op("MATCH")(query))))


def has_all(session: Session, indexed: Table, terms: Sequence[Term]) -> ColumnElement[bool]:
    """The same as a condition on one row, which needs no index."""
    if is_postgres(session):
        query = " & ".join(f"'{word}'{':*' * is_prefix}" for word, is_prefix in terms)
        return literal_column(f"{indexed.name}.fts").bool_op("@@")(cast(literal(query, String), TSQUERY))
    spaced = " " + indexed.c.words + " "
    return and_(*(spaced.bool_op("GLOB")(f"* {word}{'' if is_prefix else ' '}*") for word, is_prefix in terms))


def is_declared(name: str | None, *_: object) -> bool:
    """Alembic's `include_name`, which keeps it from dropping an index."""
    return "fts" not in (name or "").split("_")


def compact(connection: sqlite3.Connection) -> None:
    """FTS5 only marks a row as deleted, and keeps its words until this merges the index."""
    indexes = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB '*_fts'")
    for (name,) in indexes.fetchall():
        connection.execute(f"INSERT INTO {name} ({name}) VALUES ('optimize')")
