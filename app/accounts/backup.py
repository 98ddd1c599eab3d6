"""Backs up a SQLite database, and detects that a database of either kind is a restored copy."""

import os
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import structlog
from sqlalchemy import exists, update
from sqlmodel import col

from app.calls.authorization import MAY_HAVE_RUN_BEFORE_RESTORE
from app.calls.models import UNFINISHED, Approval, Call
from app.core import data_folder
from app.core.db import full_text, location
from app.core.db.database import Database
from app.core.db.location import STAMP_BACKUP
from app.core.db.models import SYSTEM
from app.core.db.sqlite import Sqlite
from app.core.db.transaction import Transaction
from app.core.errors import SetupError
from app.core.ids import new_id
from app.core.settings import Settings
from app.ledger import service as ledger
from app.runs.models import UNFINISHED_RUN, Run
from app.usage import feed
from app.work.models import Restore

log = structlog.get_logger()

_EPOCH_JUMP = 100_000
"""Exceeds any epoch that the original reached, which a process that stayed up through a failover may still hold."""


def database_file(settings: Settings) -> Path:
    path = settings.sqlite_file
    data_folder.refuse_if_moved(path)
    if not path.is_file():
        raise SetupError(f"There is no database at {path}. Check DEPUTIZE_DATA_DIR.")
    return path


def write_backup(settings: Settings, target: Path) -> None:
    """Copies the SQLite database while the service runs. The file appears whole or not at all.

    Nothing is migrated, so a backup can be taken before an upgrade.
    """
    if settings.on_postgres:
        raise SetupError("Back PostgreSQL up with `pg_dump --format=custom`, and keep DEPUTIZE_ENCRYPTION_KEYS too.")
    source = database_file(settings)
    if os.path.lexists(target):
        raise SetupError(f"{target} exists. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(prefix=".deputize-backup-", dir=target.parent) as folder:
            temporary = Path(folder) / target.name
            temporary.touch(mode=0o600)
            _copy(source, temporary)
            temporary.rename(target)
    except OSError as error:
        raise SetupError(f"Cannot write {target}: {error.strerror}.") from None
    except sqlite3.Error as error:
        raise SetupError(f"Cannot copy {source} to {target}: {error}.") from None


def _copy(source: Path, temporary: Path) -> None:
    # One read transaction, which blocks no writer. It leaves out free pages, and so anything that was erased.
    with closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", uri=True, timeout=30)) as database:
        database.execute("VACUUM INTO ?", [str(temporary.absolute())])
    with closing(sqlite3.connect(temporary, isolation_level=None)) as copy:
        copy.execute("PRAGMA secure_delete=ON")
        full_text.compact(copy)
        copy.execute(STAMP_BACKUP)
        if (verdict := copy.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
    with temporary.open("rb") as written:
        os.fsync(written.fileno())


async def watch_for_restore(db: Database) -> None:
    """Call before taking work. A SQLite file is checked once, and PostgreSQL by every write from now on."""
    if isinstance(db.backend, Sqlite):
        await db.write(_record_if_backup, lock=location.LOCK)
    else:
        await db.backend.watch_location(_record_restore)
        await db.write(lambda tx: None, lock=())


async def mark_restored(db: Database) -> dict[str, int]:
    """Records a restore that cannot be detected, such as a disk snapshot's. The service must be stopped."""
    return await db.write(lambda tx: _record_restore(tx, ["operator"]), lock=location.LOCK)


def _record_if_backup(tx: Transaction) -> None:
    if location.take_backup_stamp(tx):
        _record_restore(tx, ["backup"])


def _record_restore(tx: Transaction, signs: Sequence[str]) -> dict[str, int]:
    """Records a restore, and marks the unfinished runs and calls, which the original may have continued.

    Returns how many it marked. It takes no user's lock, since no other write runs until this has committed.
    """
    restore = Restore(id=new_id("rst"), feed_position=feed.last_position(tx))
    tx.add(restore)
    runs = update(Run).where(col(Run.status).in_(UNFINISHED_RUN)).values(epoch=col(Run.epoch) + _EPOCH_JUMP)
    calls = update(Call).where(col(Call.status).in_(UNFINISHED))
    marked = {
        "runs": tx.exec(runs.values(restored_at=restore.created_at)).rowcount,
        "calls": tx.exec(calls.values(restored_at=restore.created_at)).rowcount,
    }
    _detach_given_approvals(tx)
    _warn_on_pending_approvals(tx)
    facts = {"restore_id": restore.id, "signs": ",".join(signs), **marked}
    ledger.record(tx, "database.restored", actor=SYSTEM, facts=facts)
    tx.after_commit(lambda: log.warning("database was restored; unfinished work now asks before it writes", **facts))
    return marked


def _detach_given_approvals(tx: Transaction) -> None:
    """The original may have used these approvals. A call keeps its own only if it cannot be sent again."""
    is_approved = exists().where(col(Approval.id) == Call.approval_id, col(Approval.status) == "approved")
    has_begun = col(Call.built_in).is_not(None) & (col(Call.attempts) > 0)
    was_sent_for_good = col(Call.in_flight) & ~col(Call.repeatable)
    may_be_sent = update(Call).where(col(Call.status).in_(UNFINISHED), ~has_begun, ~was_sent_for_good)
    tx.exec(may_be_sent.where(is_approved).values(approval_id=None))


def _warn_on_pending_approvals(tx: Transaction) -> None:
    reason = col(Approval.reason)
    unwarned = update(Approval).where(col(Approval.status) == "pending", ~reason.contains(MAY_HAVE_RUN_BEFORE_RESTORE))
    tx.exec(unwarned.values(reason=f"{MAY_HAVE_RUN_BEFORE_RESTORE} " + reason))
