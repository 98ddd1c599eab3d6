"""Narrows a `metadata[key]` filter to some ids, through a table that triggers keep.

A row with no metadata of the host's costs no write, and no path that stores or deletes a row has to know of the
table. SQLite drops a table's triggers when a migration recreates it, so such a migration must create them again.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, func, select
from sqlmodel import Session

from app.core.db.models import MetadataEntry
from app.core.db.statements import table_of

INDEXED_TABLES = ("calls", "runs", "sessions", "approvals", "usage_records")

_UNINDEXED_KEY = "gateway"
"""Every gateway call has it."""
_MAX_IDS = 200
_MAX_KEYS = 5
_ENTRIES = table_of(MetadataEntry).c


def candidates(
    table: Table, wanted: Mapping[str, str], before: str | None, session: Session
) -> list[ColumnElement[bool]]:
    """Conditions on the id that every matching row before that id meets. They do not replace the filter.

    A rare value gives its rows' ids. A common one gives their range, in which a scan soon fills a page.
    """
    id, ranges = _ENTRIES.row_id, list[ColumnElement[bool]]()
    for key, value in _indexed(wanted):
        where = [*_entries_of(table, key, value), *([id < before] if before else [])]
        newest = session.scalars(select(id).where(*where).order_by(id.desc()).limit(_MAX_IDS + 1)).all()
        if len(newest) <= _MAX_IDS:
            return [table.c.id.in_(newest)]
        ranges.append(table.c.id.between(session.scalar(select(func.min(id)).where(*where)), newest[0]))
    return ranges


def ids_if_few(table: Table, wanted: Mapping[str, str], session: Session, *, most: int) -> Select[Any] | None:
    """A query for some ids that include every matching row's. None if each value has more than `most` rows."""
    for key, value in _indexed(wanted):
        ids = select(_ENTRIES.row_id).where(*_entries_of(table, key, value))
        if session.scalar(ids.offset(most).limit(1)) is None:
            return ids
    return None


def _indexed(wanted: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(key, value) for key, value in wanted.items() if key != _UNINDEXED_KEY][:_MAX_KEYS]


def _entries_of(table: Table, key: str, value: str) -> list[ColumnElement[bool]]:
    return [_ENTRIES.table_name == table.name, _ENTRIES["key"] == key, _ENTRIES.value == value]
