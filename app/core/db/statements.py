from collections.abc import Callable
from typing import Any

from sqlalchemy import Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import SQLModel

from app.core.db.prepared import Prepared
from app.core.db.session import Session


def table_of(model: type[SQLModel]) -> Table:
    return SQLModel.metadata.tables[str(model.__tablename__)]


def upsert(session: Session, model: type[SQLModel]) -> Any:
    """An INSERT that offers `on_conflict_do_update` and `on_conflict_do_nothing`, which both databases spell alike."""
    dialect = postgresql if session.on_postgres else sqlite
    return dialect.insert(table_of(model))


def prepared_upsert(model: type[SQLModel], complete: Callable[[Any], Any]) -> Prepared:
    """`complete` is given such an INSERT, and says what happens on a conflict."""
    on_sqlite, on_postgres = (complete(dialect.insert(table_of(model))) for dialect in (sqlite, postgresql))
    return Prepared(on_sqlite, on_postgres=on_postgres)
