"""A copy of the one-machine database, as it stood at one moment, taken while the service runs."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import make_url

from app.core.errors import SetupError
from app.core.settings import Settings


def database_file(settings: Settings) -> Path:
    named = make_url(settings.database_url).database if settings.database_url else None
    path = Path(named).absolute() if named else settings.data_dir / "deputize.db"
    if not path.is_file():
        raise SetupError(f"There is no database at {path}. Check DEPUTIZE_DATA_DIR.")
    return path


def write(settings: Settings, target: Path) -> None:
    """The file appears whole or not at all. Nothing is migrated, so it can be taken before an upgrade."""
    if settings.on_postgres:
        raise SetupError("Back PostgreSQL up with `pg_dump --format=custom`, and keep DEPUTIZE_ENCRYPTION_KEYS too.")
    source = database_file(settings)
    if os.path.lexists(target):
        raise SetupError(f"{target} exists. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(prefix=".deputize-backup-", dir=target.parent) as folder:
            draft = Path(folder) / target.name
            draft.touch(mode=0o600)
            _copy(source, draft)
            draft.rename(target)
    except OSError as error:
        raise SetupError(f"Cannot write {target}: {error.strerror}.") from None
    except sqlite3.Error as error:
        raise SetupError(f"Cannot copy {source} to {target}: {error}.") from None


def _copy(source: Path, draft: Path) -> None:
    # One read transaction, which blocks no writer. It leaves out free pages, and so anything that was erased.
    with closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", uri=True, timeout=30)) as database:
        database.execute("VACUUM INTO ?", [str(draft.absolute())])
    with closing(sqlite3.connect(draft)) as copy:
        if (verdict := copy.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
    with draft.open("rb") as written:
        os.fsync(written.fileno())
