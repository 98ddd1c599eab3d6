"""A throwaway PostgreSQL and Redis. Unlike the tests', this PostgreSQL keeps its defaults, and so syncs each commit."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from bench.processes import Family
from tests.support.servers import Servers


class DurableServers(Servers):
    async def start_postgres(self) -> None:
        options = f"-p {self._postgres_port} -h 127.0.0.1 -k {self._folder}"
        await self._as_owner("pg_ctl", "start", "--wait", "--log=postgres.log", f"--options={options}")

    @property
    def family(self) -> Family:
        return Family((int((self._folder / "data/postmaster.pid").read_text().split()[0]), self._redis.pid))

    @asynccontextmanager
    async def new_database(self) -> AsyncIterator[str]:
        """Yields its URL."""
        name = f"bench_{secrets.token_hex(4)}"
        await self._execute(f"CREATE DATABASE {name}")
        try:
            yield f"{self.postgres_url.rpartition('/')[0]}/{name}"
        finally:
            await self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    async def version(self) -> str:
        return str(await self._execute("SHOW server_version")).split()[0]

    async def _execute(self, statement: str) -> object:
        connection = await asyncpg.connect(self.postgres_url)
        try:
            return await connection.fetchval(statement)
        finally:
            await connection.close()
