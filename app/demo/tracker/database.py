"""The tracker's own SQLite file. The tracker stands for a third party, so it does not use the service's database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS clients (id TEXT PRIMARY KEY, secret_digest TEXT, metadata TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS credentials (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    grant_id TEXT NOT NULL,
    client_id TEXT NOT NULL,
    scope TEXT NOT NULL,
    expires_at REAL NOT NULL,
    spent INTEGER NOT NULL,
    redirect_uri TEXT,
    code_challenge TEXT
);
CREATE INDEX IF NOT EXISTS credentials_by_grant ON credentials (grant_id);
CREATE INDEX IF NOT EXISTS credentials_by_expiry ON credentials (expires_at);
CREATE TABLE IF NOT EXISTS issues (
    number INTEGER PRIMARY KEY, title TEXT NOT NULL, body TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'open'
);
CREATE TABLE IF NOT EXISTS comments (id INTEGER PRIMARY KEY, issue INTEGER NOT NULL, body TEXT NOT NULL);
"""


class TrackerDatabase:
    """Synchronous, because Authlib is. No request awaits between its statements, so requests cannot interleave."""

    _connection: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch(mode=0o600)
        with closing(sqlite3.connect(self._path)) as self._connection:
            self._connection.row_factory = sqlite3.Row
            self._connection.executescript(_SCHEMA)
            yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connection:
            yield

    def execute(self, statement: str, *values: object) -> list[sqlite3.Row]:
        """Call this inside `transaction()` if the statement writes."""
        return self._connection.execute(statement, values).fetchall()
