import asyncio
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import asyncpg
import pytest

from app.core.settings import Settings
from app.main import open_storage
from tests.support.deployment import clean_environ
from tests.support.forking import Process


class Move:
    """A deployment on SQLite, and an empty PostgreSQL database."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.url = deployment.environ.pop("DEPUTIZE_DATABASE_URL")
        del deployment.environ["DEPUTIZE_ENCRYPTION_KEYS"]
        self.data = Path(deployment.environ["DEPUTIZE_DATA_DIR"])
        self.file, self.marker = self.data / "deputize.db", self.data / "deputize.db.moved"
        self.temporary = deployment.folder / "temporary"
        self.temporary.mkdir()
        self._numbers, self.processes = count(), []

    async def create_source(self):
        async with open_storage(Settings.load(self.deployment.variables())):
            pass

    async def begin(self, *arguments, **settings):
        log = self.deployment.folder / f"command-{next(self._numbers)}.log"
        log.touch()
        environ = clean_environ() | self.deployment.variables(**settings) | {"TMPDIR": str(self.temporary)}
        self.processes.append(await asyncio.to_thread(Process, arguments, environ, log))
        return self.processes[-1]

    async def command(self, *arguments, expect=0, **settings):
        process = await self.begin(*arguments, **settings)
        assert await process.wait() == expect, process.log.read_text()
        return process.log.read_text()

    async def __call__(self, *options, expect=0, **settings):
        return await self.command("move-database", self.url, *options, expect=expect, **settings)

    @property
    def on_postgres(self):
        """The settings of a start after the move."""
        return {"database_url": self.url, "encryption_keys": (self.data / "encryption.keys").read_text().strip()}

    def files(self):
        return {path.name: path.read_bytes() for path in self.data.iterdir() if path.is_file()}

    def in_source(self, statement, *rows):
        with closing(sqlite3.connect(self.file)) as database, database:
            return (database.executemany(statement, rows) if rows else database.execute(statement)).fetchall()

    async def in_target(self, statement):
        connection = await asyncpg.connect(self.url)
        try:
            return [tuple(row) for row in await connection.fetch(statement)]
        finally:
            await connection.close()

    async def target_tables(self):
        return await self.in_target("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")


@pytest.fixture
def move(deployment):
    move = Move(deployment)
    yield move
    for process in move.processes:
        process.close()
