"""Makes a test's own database really refuse writes, while reads go on."""

import resource
from contextlib import asynccontextmanager

import asyncpg
import pytest

from tests.support.databases import POSTGRES_URL

CAUSE = "database_read_only" if POSTGRES_URL else "database_write_failed"

needs_prlimit = pytest.mark.skipif(not (POSTGRES_URL or hasattr(resource, "prlimit")), reason="needs Linux")


class WriteBlock:
    """PostgreSQL is made read-only. On SQLite, the given spawned services may no longer write to any file."""

    def __init__(self, deployment, *services):
        self._database = deployment.environ.get("DEPUTIZE_DATABASE_URL", "").rpartition("/")[2]
        self._services = services

    async def start(self):
        if not POSTGRES_URL:
            self._limit_files(0)
            return
        async with _server() as server:
            await server.execute(f"ALTER DATABASE {self._database} SET default_transaction_read_only = on")
            # The setting applies only to new sessions.
            sessions = await server.fetch(_END_SESSIONS, self._database)
            while await server.fetchval(_ANY_LEFT, [session["pid"] for session in sessions]):
                pass

    async def end(self):
        """Sessions that were opened meanwhile stay read-only, as those to the old primary do after a failover."""
        if not POSTGRES_URL:
            self._limit_files(resource.RLIM_INFINITY)
            return
        async with _server() as server:
            await server.execute(f"ALTER DATABASE {self._database} RESET default_transaction_read_only")

    def _limit_files(self, size):
        for service in self._services:
            resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


_END_SESSIONS = "SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1"
_ANY_LEFT = "SELECT count(*) FROM pg_stat_activity WHERE pid = ANY($1)"


@asynccontextmanager
async def _server():
    connection = await asyncpg.connect(POSTGRES_URL)
    try:
        yield connection
    finally:
        await connection.close()
