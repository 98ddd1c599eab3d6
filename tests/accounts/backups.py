"""The ways to back a deployment up and put the copy in its place, each with the real tools."""

import secrets
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing

import asyncpg

from tests.support.servers import Servers, find_program, own_servers


async def output_of(deployment, *command, **settings):
    log = deployment.folder / "command.log"
    log.unlink(missing_ok=True)
    assert await (await deployment.launch(*map(str, command), log=log, **settings)).wait() == 0, log.read_text()
    return log.read_text()


class SqliteBackup:
    def __init__(self, deployment):
        self.deployment = deployment

    async def take(self):
        file = self.deployment.folder / secrets.token_hex(4)
        await self.deployment.command("backup", file)
        return file

    async def restore(self, file):
        for old in (self.deployment.folder / "data").glob("deputize.db*"):
            old.unlink()
        shutil.copy(file, self.deployment.folder / "data/deputize.db")


class SqliteSnapshot(SqliteBackup):
    """A copy of the pages, as a disk snapshot gives. Nothing in it says that it is a copy."""

    async def take(self):
        file, live = self.deployment.folder / secrets.token_hex(4), self.deployment.folder / "data/deputize.db"
        with closing(sqlite3.connect(live)) as source, closing(sqlite3.connect(file)) as target:
            source.backup(target)
        return file


class Cluster(Servers):
    async def execute(self, *statements, database="postgres"):
        connection = await asyncpg.connect(self.postgres_url, database=database)
        try:
            for statement in statements:
                await connection.execute(statement)
        finally:
            await connection.close()

    async def base_backup(self):
        name = secrets.token_hex(4)
        options = f"--pgdata={name}", f"--dbname={self.postgres_url}", "--checkpoint=fast", "--no-sync"
        await self._as_owner("pg_basebackup", *options)
        return self._folder / name

    async def replace_with(self, base_backup, *, promote):
        """At the same address, as behind a load balancer."""
        await self.stop_postgres()
        data = self._folder / "data"
        shutil.rmtree(data)
        shutil.copytree(base_backup, data)
        if promote:
            (data / "standby.signal").touch()
        owner = base_backup.stat()
        for path in (data, *data.rglob("*")):
            shutil.chown(path, owner.st_uid, owner.st_gid)
        await self.start_postgres()
        if promote:
            await self._as_owner("pg_ctl", "promote", "--wait")


@asynccontextmanager
async def own_cluster():
    async with own_servers(Cluster) as cluster:
        await cluster.execute("CREATE ROLE deputize LOGIN")
        yield cluster


class PostgresBackup:
    """The service's role owns its database, and has no other privilege."""

    def __init__(self, deployment, cluster):
        self.deployment, self.cluster = deployment, cluster

    async def use_new_database(self, name=None):
        self.name = name or f"db_{secrets.token_hex(4)}"
        await self.cluster.execute(f"CREATE DATABASE {self.name} OWNER deputize")
        address = self.cluster.postgres_url.partition("@")[2].partition("/")[0]
        self.url = self.deployment.environ["DEPUTIZE_DATABASE_URL"] = f"postgresql://deputize@{address}/{self.name}"


class Dump(PostgresBackup):
    async def take(self):
        file = self.deployment.folder / secrets.token_hex(4)
        await output_of(self.deployment, find_program("pg_dump"), "--format=custom", f"--file={file}", self.url)
        return file

    async def restore(self, file):
        await self.use_new_database()
        await self._load(file)

    async def _load(self, file, *more):
        options = "--no-owner", "--single-transaction", f"--dbname={self.url}", *more
        await output_of(self.deployment, find_program("pg_restore"), *options, file)


class DumpUnderTheSameName(Dump):
    async def restore(self, file):
        await self.cluster.execute(f"DROP DATABASE {self.name} WITH (FORCE)")
        await self.use_new_database(self.name)
        await self._load(file)


class DumpOverTheOriginal(Dump):
    async def restore(self, file):
        await self._load(file, "--clean", "--no-acl")


class PromotedBaseBackup(PostgresBackup):
    async def take(self):
        return await self.cluster.base_backup()

    async def restore(self, folder):
        await self.cluster.replace_with(folder, promote=True)


class PostgresSnapshot(PromotedBaseBackup):
    """Started as after a crash, so it stays on its timeline."""

    async def restore(self, folder):
        await self.cluster.replace_with(folder, promote=False)
