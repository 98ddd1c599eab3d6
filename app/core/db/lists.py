"""Lists: newest first, filtered, a page at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from app.core.db.database import Database
from app.core.db.models import Row
from app.core.db.statements import table_of
from app.core.errors import Invalid
from app.core.ids import first_id_at
from app.core.schemas import Page

R = TypeVar("R", bound=Row)
T = TypeVar("T")

# How far the time in an id may be from its row's. An idempotency key can hold an id for a day before it is used.
_ID_EARLIER_SECONDS, _ID_LATER_SECONDS = 25 * 3600, 60


@dataclass(frozen=True)
class ListQuery:
    """The page and the filters that a request for a list asks for."""

    limit: int = 50
    cursor: str | None = None
    user: str | None = None
    team: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)

    def after_cursor(self, table: type[Row]) -> list[ColumnElement[bool]]:
        if not self.cursor:
            return []
        if "_" not in self.cursor:
            raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
        return [col(table.id) < self.cursor]

    def filters(self, table: type[Row]) -> list[ColumnElement[bool]]:
        columns = table_of(table).c
        if self.metadata and "meta" not in columns:
            raise Invalid("invalid_filter", "These objects have no metadata. Leave the metadata filter out.")
        return [
            *equal(table, user=self.user, team=self.team),
            *(columns.meta[key].as_string() == value for key, value in self.metadata.items()),
        ]


def equal(table: type[Row], **wanted: Any) -> list[ColumnElement[bool]]:
    """A condition for each filter that was given."""
    return [table_of(table).c[name] == value for name, value in wanted.items() if value is not None]


def during(table: type[Row], prefix: str, start: datetime | None, end: datetime | None) -> list[ColumnElement[bool]]:
    """Conditions for a time range. Those on the id select nothing more, and let the primary key narrow the scan."""
    id, created_at, where = col(table.id), col(table.created_at), []
    if start:
        where += [created_at >= start, id >= first_id_at(prefix, start.timestamp() - _ID_EARLIER_SECONDS)]
    if end:
        where += [created_at < end, id < first_id_at(prefix, end.timestamp() + _ID_LATER_SECONDS)]
    return where


async def page(
    db: Database, table: type[R], list_query: ListQuery, *where: ColumnElement[bool], show: Callable[[R], T]
) -> Page[T]:
    statement = select(table).where(*where, *list_query.filters(table), *list_query.after_cursor(table))
    statement = statement.order_by(col(table.id).desc())
    rows = await db.scan(lambda session: session.exec(statement.limit(list_query.limit + 1)).all())
    shown = rows[: list_query.limit]
    return Page(data=[show(row) for row in shown], next_cursor=shown[-1].id if len(rows) > len(shown) else None)
