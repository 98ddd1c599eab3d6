"""Helpers for Core statements."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Table, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import Session, SQLModel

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
