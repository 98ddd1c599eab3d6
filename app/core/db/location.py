"""Tells a database from a restored copy of it.

A SQLite backup carries a stamp. PostgreSQL is backed up by its own tools, so there we store where the data lives and
compare. A database with no stored location is taken for the original.
"""

import structlog
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from app.core.db.errors import is_transient
from app.core.db.models import DatabaseLocation
from app.core.db.transaction import Transaction

log = structlog.get_logger()

LOCK = "database_location"
STAMP_BACKUP = "PRAGMA user_version = 1"
"""In the file's header, so that it fits any schema and older versions ignore it."""

_ROW = "location"
_POSTGRES_PARTS = {
    "cluster": "(SELECT system_identifier FROM pg_control_system())",
    "database": "(SELECT oid FROM pg_database WHERE datname = current_database())",
    # `pg_restore --clean` keeps the database and makes its tables anew.
    "tables": "CAST(to_regclass('database_location') AS oid)",
    # pg_control_checkpoint() would give the old timeline until the first checkpoint after a promotion.
    "timeline": "left(pg_walfile_name(pg_current_wal_lsn()), 8)",
}


def take_backup_stamp(tx: Transaction) -> bool:
    """Whether this SQLite file is a backup. The stamp is removed if `tx` commits."""
    connection = tx.connection()
    if not connection.exec_driver_sql("PRAGMA user_version").scalar():
        return False
    connection.exec_driver_sql("PRAGMA user_version = 0")
    return True


def postgres_expression(connection: Connection) -> str:
    """SQL for the current location, as jsonb. Some hosted services withhold a function, and its part is left out."""
    members = []
    for name, part in _POSTGRES_PARTS.items():
        try:
            connection.execute(text(f"SELECT {part}"))
        except DBAPIError as error:
            if is_transient(error) or connection.scalar(text("SELECT pg_is_in_recovery()")):
                raise
            log.warning("cannot notice every restore; see docs/data.md", unreadable=name, error=str(error.orig))
        else:
            members.append(f"'{name}', CAST({part} AS text)")
    return f"jsonb_build_object({', '.join(members)})"


def is_stored(expression: str) -> str:
    """SQL for whether the current location is the stored one."""
    return f"EXISTS (SELECT FROM database_location WHERE CAST(parts AS jsonb) @> {expression})"


def store_current(tx: Transaction, expression: str) -> list[str]:
    """Returns the names of the parts that have changed. Needs `LOCK`."""
    current: dict[str, str] = tx.scalar(text(f"SELECT {expression}"))
    stored = tx.get(DatabaseLocation, _ROW)
    changed = [name for name, value in current.items() if stored and stored.parts.get(name, value) != value]
    tx.merge(DatabaseLocation(id=_ROW, parts=current))
    return changed
