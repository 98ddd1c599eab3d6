"""Takes a frozen process's locks from it, on PostgreSQL.

The database itself ends a transaction that sits idle. But one whose process froze between preparing a statement and
running it counts as active, and would keep its user's lock, and all who wait for it, for ever.
"""

from sqlalchemy import text

from app.core.runtime import Runtime

# Each of our transactions begins by writing to last_commits, which tells them from anyone else's.
_END_STALLED = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = current_user "
    "AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => :seconds) AND pid IN "
    "(SELECT pid FROM pg_locks WHERE relation = 'last_commits'::regclass AND mode = 'RowExclusiveLock')"
)


async def end_their_transactions(rt: Runtime) -> None:
    stalled_for = {"seconds": rt.settings.lease_seconds}
    await rt.db.scan(lambda session: session.connection().execute(_END_STALLED, stalled_for).all())
