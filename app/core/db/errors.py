"""Tells the database's own failures from a statement's, and retries the transient ones."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from app.core.backoff import backoff
from app.core.errors import Unavailable

T = TypeVar("T")


class Outage(Unavailable):
    """A failure of the database itself. No one write caused it, so the batch is not retried write by write."""


class Unwritable(Outage):
    """The database answers but refuses writes. Nothing was stored."""

    @property
    def is_read_only(self) -> bool:
        """Otherwise space is short, and a smaller write may still fit."""
        return self.code == _READ_ONLY


class LockTaken(Outage):
    """Another transaction holds a lock that is needed. Nothing was stored."""

    def __init__(self) -> None:
        super().__init__(
            "database_busy",
            "Another database transaction holds a lock that this needs, and nothing was stored. Try again shortly.",
        )


_FULL, _READ_ONLY, _WRITE_FAILED = "database_full", "database_read_only", "database_write_failed"
# By the start of SQLite's error name, or PostgreSQL's SQLSTATE.
_REFUSALS = {
    _FULL: (("SQLITE_FULL", "53100"), "The database's disk is full", "free some space"),
    _READ_ONLY: (("SQLITE_READONLY", "25006"), "The database is read-only", "make it writable"),
    _WRITE_FAILED: (
        ("SQLITE_IOERR", "58030"),
        "The database cannot write to its files",
        "check the disk, its quota and the limit on file size",
    ),
}


def as_unwritable(error: BaseException) -> Unwritable | None:
    """The error to show, if the driver's error means that the database refuses writes."""
    original = error.orig if isinstance(error, DBAPIError) else error
    name = getattr(original, "sqlite_errorname", None) or getattr(original, "sqlstate", None) or ""
    for code, (names, cause, fix) in _REFUSALS.items():
        if name.startswith(names):
            return Unwritable(code, f"{cause}, so nothing can be stored. The operator must {fix}. Then try again.")
    return None


def is_transient(error: BaseException) -> bool:
    """Whether the database, rather than the statement, was at fault, so that trying again can work."""
    if isinstance(error, DBAPIError):
        if error.connection_invalidated:
            return True
        error = error.orig or error
    if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
        return True
    # Connection lost, deadlock, out of connections, a lock is taken, cancelled, shutting down, idle for too long.
    state = getattr(error, "sqlstate", None) or ""
    return isinstance(error, OSError) or state.startswith(("08", "40", "533", "55P03", "57", "25P03"))


def is_lock_timeout(error: BaseException) -> bool:
    return getattr(getattr(error, "orig", error), "sqlstate", None) == "55P03"


async def retry_transient(attempt: Callable[[], Awaitable[T]], *, timeout: float) -> T:
    """Repeats `attempt` while the database is busy or unreachable."""
    deadline, retry = time.monotonic() + timeout, 0
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not is_transient(error):
                raise
            if time.monotonic() > deadline:
                raise (LockTaken() if is_lock_timeout(error) else unreachable()) from error
        await asyncio.sleep(backoff(retry, first=0.001, growth=1.5, cap=0.25))
        retry += 1


def unreachable() -> Outage:
    return Outage("database_unavailable", "The database does not answer, and nothing was stored. Try again shortly.")


def commit_unclear() -> Outage:
    return Outage(
        "commit_unclear",
        "The database went away during the commit, so this may or may not have been stored. "
        "Repeat the request with the same Idempotency-Key.",
    )
