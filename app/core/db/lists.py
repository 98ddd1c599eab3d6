"""Lists: newest first, filtered, a page at a time. A page is bounded in bytes as well as rows."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from msgspec import Raw
from sqlalchemy import BinaryExpression, ColumnElement, select
from sqlalchemy.orm import defer
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.sql import operators
from sqlmodel import Session, col

from app.core.db import metadata_index
from app.core.db.columns import Unparsed
from app.core.db.database import Database
from app.core.db.models import Row
from app.core.db.sizes import StoredBytes, large_columns, measure
from app.core.db.statements import table_of
from app.core.errors import Invalid
from app.core.ids import first_id_at
from app.core.reply_memory import Reservation
from app.core.schemas import Page

R = TypeVar("R", bound=Row)
T = TypeVar("T")

# How far the time in an id may be from its row's. An idempotency key can hold an id for a day before it is used.
_ID_EARLIER_SECONDS, _ID_LATER_SECONDS = 25 * 3600, 60

_ROW_BYTES = 1000
"""About what a row's ids, names and times take in a reply."""
# A page is read in slices of this size, and other requests run between them.
_BOUNDS = (operators.lt, operators.le, operators.gt, operators.ge, operators.between_op)
_SLICE_ROWS, _SLICE_BYTES = 100, 512 * 1024


@dataclass(frozen=True)
class ListQuery:
    """The page and the filters that a request for a list asks for."""

    limit: int = 50
    cursor: str | None = None
    user: str | None = None
    team: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    max_bytes: int = sys.maxsize
    """A page ends before the row that would take it past this, unless that row is its first."""
    reservation: Reservation | None = None

    def after_cursor(self, table: type[Row]) -> list[ColumnElement[bool]]:
        if not self.cursor:
            return []
        if "_" not in self.cursor:
            raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
        return [col(table.id) < self.cursor]

    def filters(self, table: type[Row]) -> list[ColumnElement[bool]]:
        columns = table_of(table).c
        return [
            *equal(table, user=self.user, team=self.team),
            *(columns.meta[key].as_string() == value for key, value in self.metadata.items()),
        ]


def _is_bound_on(key: Any, condition: ColumnElement[bool]) -> bool:
    return (
        isinstance(condition, BinaryExpression) and condition.operator in _BOUNDS and key.shares_lineage(condition.left)
    )


def page_of(items: Sequence[T], list_query: ListQuery) -> Page[T]:
    """A page of a short list that is in memory. Its cursor is a position."""
    cursor = list_query.cursor or "0"
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 10):
        raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
    end = int(cursor) + list_query.limit
    return Page(data=list(items[int(cursor) : end]), next_cursor=str(end) if end < len(items) else None)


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


@dataclass
class Found(Generic[T]):
    """Some consecutive rows of a list, as they are shown."""

    items: list[T] = field(default_factory=list)
    size: int = 0
    last_key: Any = None
    next_size: int | None = None
    """The size of the row that follows them, if one does."""

    def as_page(self) -> Page[T]:
        return Page(data=self.items, next_cursor=None if self.next_size is None else str(self.last_key))


@dataclass
class _Slice(Found[T]):
    keys_to_load: Sequence[Any] = ()
    """Of rows that wait for memory. They are not measured again, which on SQLite before 3.43 reads them whole."""


@dataclass(frozen=True)
class View(Generic[R, T]):
    """How a table's rows are shown. Rows are measured in SQL first, and only those that fit the reply are loaded."""

    table: type[R]
    show: Callable[[Session, Sequence[R]], list[T]]
    raw: Sequence[str] = ()
    """JSON columns that `show` gets as `msgspec.Raw`."""
    unused: Sequence[str] = ()
    """Large columns that are not loaded."""
    extra_bytes: ColumnElement[int] | None = None
    """What `show` adds to a row from other tables."""

    async def page(self, db: Database, list_query: ListQuery, *where: ColumnElement[bool]) -> Page[T]:
        """Newest first, with the query's filters and cursor."""
        asked = [*list_query.filters(self.table), *list_query.after_cursor(self.table)]
        if list_query.metadata and (table := table_of(self.table)).name in metadata_index.INDEXED_TABLES:
            asked += await db.read(partial(metadata_index.candidates, table, list_query.metadata, list_query.cursor))
        return (await self.read(db, list_query, *where, *asked)).as_page()

    async def one(self, db: Database, reservation: Reservation, *where: ColumnElement[bool]) -> T | None:
        """Clients poll their calls this way, so it does not wait behind reports."""
        limits = ListQuery(limit=1, max_bytes=0, reservation=reservation)
        found = await self.read(db, limits, *where, key=col(self.table.id), for_call_of=reservation.user)
        return found.items[0] if found.items else None

    async def read(
        self,
        db: Database,
        limits: ListQuery,
        *where: ColumnElement[bool],
        key: Any = None,
        ascending: bool = False,
        for_call_of: str | None = None,
    ) -> Found[T]:
        """One page in the order of the id, or of a unique `key` by which the rows come without a sort."""
        found, reservation = Found[T](), limits.reservation
        key = table_of(self.table).c.id if key is None else key
        order = key.asc() if ascending else key.desc()
        while True:
            later = [] if found.last_key is None else [key > found.last_key if ascending else key < found.last_key]
            read_slice = partial(
                self._read_slice,
                [*where, *later],
                key,
                order,
                rows=min(limits.limit - len(found.items), _SLICE_ROWS),
                room=limits.max_bytes - found.size,
                allowed=reservation.allowed_bytes - found.size if reservation else sys.maxsize,
            )
            part = await db.scan(read_slice, for_call_of=for_call_of)
            if part.keys_to_load:
                assert reservation is not None
                if not reservation.try_reserve(size := max(found.size + part.size, limits.max_bytes)):
                    await reservation.reserve(size)
                    continue  # The rows may have grown during the wait.
                load = partial(self._load, where, key, order, part.keys_to_load)
                part.items = await db.scan(load, for_call_of=for_call_of)
            found = Found([*found.items, *part.items], found.size + part.size, part.last_key, part.next_size)
            is_full = len(found.items) == limits.limit or found.size + (part.next_size or 0) > limits.max_bytes
            if part.next_size is None or (is_full and found.items):
                return found

    def _read_slice(
        self,
        where: Sequence[ColumnElement[bool]],
        key: Any,
        order: Any,
        session: Session,
        *,
        rows: int,
        room: int,
        allowed: int,
    ) -> _Slice[T]:
        """Takes at least one row. If the slice is over `allowed` bytes, only measures it."""
        found, keys = _Slice[T](), list[Any]()
        listed = select(key).where(*where).order_by(order).limit(rows + 1)
        if key is table_of(self.table).c.id:
            # If the filters need a sort, SQLite would otherwise measure every row that it sorts.
            listed = select(key).where(key.in_(listed.correlate(None))).order_by(order)
        with measure(session, listed, self._size) as measured:
            for value, stored in measured:
                size = int(stored) + _ROW_BYTES
                if keys and (len(keys) == rows or found.size + size > min(room, _SLICE_BYTES)):
                    found.next_size = size
                    break
                keys.append(value)
                found.size, found.last_key = found.size + size, value
                if found.size > max(room, _SLICE_BYTES):
                    # One large row fills the page. SQLite before 3.43 would read the next, only to measure it.
                    found.next_size = _ROW_BYTES if len(session.execute(listed.limit(2)).all()) > 1 else None
                    break
        if found.size > allowed:
            found.keys_to_load = keys
        elif keys:
            found.items = self._load(where, key, order, keys, session)
        return found

    def _load(
        self, where: Sequence[ColumnElement[bool]], key: Any, order: Any, keys: Sequence[Any], session: Session
    ) -> list[T]:
        # The keys meet their bounds already. Given one, SQLite would scan its whole range, and not look each key up.
        others = [each for each in where if not _is_bound_on(key, each)]
        loaded = session.execute(self._select.where(*others, key.in_(keys)).order_by(order))
        return self.show(session, [self._with_raw(*values) for values in loaded])

    def _with_raw(self, row: R, *values: Raw | None) -> R:
        for name, value in zip(self.raw, values, strict=True):
            set_committed_value(row, name, value)
        return row

    @cached_property
    def _size(self) -> ColumnElement[int]:
        own = StoredBytes(*(column for column in large_columns(table_of(self.table)) if column.name not in self.unused))
        return own if self.extra_bytes is None else own + self.extra_bytes

    @cached_property
    def _select(self) -> Any:
        columns = table_of(self.table).c
        left_out = (defer(getattr(self.table, name), raiseload=True) for name in (*self.raw, *self.unused))
        return select(self.table, *(Unparsed(columns[name]) for name in self.raw)).options(*left_out)


def per_row(show: Callable[[R], T]) -> Callable[[Session, Sequence[R]], list[T]]:
    """The `show` of a view whose rows need no further query."""
    return lambda _, rows: [show(row) for row in rows]


async def page(
    db: Database, table: type[R], list_query: ListQuery, *where: ColumnElement[bool], show: Callable[[R], T]
) -> Page[T]:
    return await View(table, per_row(show)).page(db, list_query, *where)
