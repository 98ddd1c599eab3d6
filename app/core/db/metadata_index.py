"""Narrows a `metadata[key]` filter to some ids, through a table that triggers keep.

A row with no metadata costs no write, and no path that stores or deletes a row has to know of the table. SQLite drops
a table's triggers when a migration recreates it, so such a migration must create them again.
"""

from collections.abc import Mapping
from itertools import islice

from sqlalchemy import ColumnElement, Table, func, select
from sqlmodel import Session

from app.core.db.models import MetadataEntry
from app.core.db.statements import table_of

INDEXED_TABLES = ("calls", "runs", "sessions", "approvals")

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
    for key, value in islice(wanted.items(), _MAX_KEYS):
        where = [_ENTRIES.table_name == table.name, _ENTRIES["key"] == key, _ENTRIES.value == value]
        where += [id < before] if before else []
        newest = session.scalars(select(id).where(*where).order_by(id.desc()).limit(_MAX_IDS + 1)).all()
        if len(newest) <= _MAX_IDS:
            return [table.c.id.in_(newest)]
        ranges.append(table.c.id.between(session.scalar(select(func.min(id)).where(*where)), newest[0]))
    return ranges
