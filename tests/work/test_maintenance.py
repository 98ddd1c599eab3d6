import asyncio

import asyncpg

from app.core.db.transaction import lock_keys
from tests.support.databases import needs_postgres


async def stalled_in_a_statement(url, *, lock, ours):
    """As a process that froze between preparing a statement and running it."""
    connection = await asyncpg.connect(url)
    await connection.execute("BEGIN")
    if ours:
        await connection.execute("DELETE FROM last_commits WHERE false")
    await connection.execute("SELECT pg_advisory_xact_lock($1)", *lock_keys([lock]))
    await connection.prepare("SELECT 1")
    return connection


@needs_postgres
async def test_a_process_that_froze_inside_a_statement_loses_its_locks(deployment):
    services = (await deployment.start(worker=False, lease_seconds=2)).services
    stranger = await stalled_in_a_statement(services.settings.database_url, lock="another", ours=False)
    frozen = await stalled_in_a_statement(services.settings.database_url, lock="a user", ours=True)

    try:
        async with asyncio.timeout(60):
            await services.db.write(lambda tx: None, lock="a user")
        assert await stranger.fetchval("SELECT 1") == 1
    finally:
        frozen.terminate()
        stranger.terminate()
