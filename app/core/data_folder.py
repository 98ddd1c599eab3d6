"""Keeps a deployment from starting on the wrong one of two databases: the data folder's, and another.

A move to PostgreSQL changes no byte of the SQLite database. It leaves a marker file beside it, which is empty and
locked during the move, and afterwards says where the data went.
"""

import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from sqlalchemy import Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from app.core.errors import SetupError
from app.core.ids import now
from app.core.settings import MIB, SQLITE_FILE, Settings

T = TypeVar("T")

# By name, since the file may have any schema. A start fills none of these by itself.
_SIGNS_OF_USE = {"users", "teams", "agents", "skills", "rules", "quotas", "webhooks", "invitations", "servers"}


def query_read_only(file: Path, query: Callable[[Connection], T]) -> T:
    # Even a read-only connection would leave a write-ahead log beside a database that has none.
    uri = f"{file.as_uri()}?{'mode=ro' if Path(f'{file.resolve()}-wal').exists() else 'immutable=1'}"
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool)
    with engine.connect() as connection:
        return query(connection)


def check_sqlite_start(settings: Settings) -> None:
    """Call before opening the file, which would make it if it is missing."""
    refuse_if_moved(settings.sqlite_file)
    if not os.access(settings.sqlite_file, os.F_OK):
        refuse_empty_start(settings)


def refuse_if_moved(file: Path) -> None:
    """The original and the copy would refresh the same grants and send the same writes."""
    if destination := _moved_to(file):
        raise SetupError(
            f"{file} was moved to {destination}. Set DEPUTIZE_DATABASE_URL to that database, and "
            "DEPUTIZE_ENCRYPTION_KEYS to the keys that this one used.\n"
            f"To use this file again, stop every process that uses PostgreSQL, and delete {_marker(file)}. "
            "If any had started, then run `deputize mark-restored`."
        )


def refuse_empty_start(settings: Settings) -> None:
    """Call before making a new deployment. Raises if that would leave behind the one in the data folder."""
    file = settings.data_dir / SQLITE_FILE
    if not settings.on_postgres and settings.sqlite_file.resolve() == file.resolve():
        return
    if destination := _moved_to(file):
        found, fix = f"{file} was moved to {destination}", "Correct DEPUTIZE_DATABASE_URL."
    elif _is_used(file):
        found = f"{file} holds data"
        fix = (
            "To take that data along, run `deputize move-database`. To stay on SQLite, unset DEPUTIZE_DATABASE_URL."
            if settings.on_postgres
            else "To use that data, unset DEPUTIZE_DATABASE_URL. `deputize move-database` moves it to PostgreSQL."
        )
    else:
        return
    raise SetupError(
        f"DEPUTIZE_DATABASE_URL names an empty database, but {found}.\n{fix}\n"
        "To start empty on purpose, set DEPUTIZE_DATA_DIR to a new folder."
    )


def _is_used(file: Path) -> bool:
    def has_rows(connection: Connection) -> bool:
        tables = _SIGNS_OF_USE.intersection(inspect(connection).get_table_names())
        return any(connection.exec_driver_sql(f"SELECT 1 FROM {table} LIMIT 1").first() for table in tables)

    try:
        return os.access(file, os.F_OK) and query_read_only(file, has_rows)
    except DBAPIError:
        return True  # What cannot be read may be full.


def _marker(file: Path) -> Path:
    return Path(f"{file.resolve()}.moved")


def _moved_to(file: Path) -> str:
    """Empty if it was not moved, as when a move was killed. Raises during a move."""
    if not os.access(_marker(file), os.F_OK):
        return ""
    try:
        with _marker(file).open(errors="replace") as marker:
            fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return marker.read().strip()
    except BlockingIOError:
        raise SetupError(f"`deputize move-database` is copying {file}. Wait until it has ended.") from None
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise SetupError(f"Cannot read {_marker(file)}: {error.strerror}. Run as the service's user.") from None


class LockedDatabase:
    """A SQLite database that no other process has open, or can open."""

    def __init__(self, path: Path, file: BinaryIO, marker: BinaryIO) -> None:
        self.path = path
        self._file, self._marker = file, marker
        self._logs = [suffix for suffix in ("-wal", "-journal") if Path(f"{path}{suffix}").exists()]
        self.size = sum(Path(f"{path}{suffix}").stat().st_size for suffix in ("", *self._logs))

    def copy_to(self, copy: Path) -> Iterator[int]:
        """Copies the bytes, and yields how many at each step. SQLite itself would write a crash's log into the file."""
        # Not through a new handle, since closing any handle to the file releases the lock.
        yield from _copy_bytes(self._file, copy)
        for suffix in self._logs:
            with Path(f"{self.path}{suffix}").open("rb") as log:
                yield from _copy_bytes(log, Path(f"{copy}{suffix}"))

    @property
    def is_marked(self) -> bool:
        return self._marker.tell() > 0

    def mark_moved(self, destination: str) -> None:
        self._marker.write(f"{destination} at {now():%Y-%m-%d %H:%M} UTC\n".encode())
        os.fsync(self._marker.fileno())
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_bytes(file: BinaryIO, copy: Path) -> Iterator[int]:
    with copy.open("wb") as written:
        while chunk := file.read(MIB):
            yield written.write(chunk)


@contextmanager
def lock_for_move(path: Path) -> Iterator[LockedDatabase]:
    """Every SQLite connection in WAL mode holds a lock on the file, until it closes or its process dies.

    So unlike a heartbeat, this finds a frozen process and any version of Deputize, and does not wait for a killed one.
    """
    with path.open("r+b") as file:  # Only a handle that could write may take this lock.
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise SetupError(
                f"{path} is in use. Stop `deputize serve`, every worker, and any other program that has it open."
            ) from None
        refuse_if_moved(path)
        with _marker(path).open("wb", buffering=0) as marker:
            fcntl.flock(marker, fcntl.LOCK_EX)
            try:
                yield LockedDatabase(path.resolve(), file, marker)
            finally:
                if not marker.tell():
                    _marker(path).unlink(missing_ok=True)
