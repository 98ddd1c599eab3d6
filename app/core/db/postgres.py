"""PostgreSQL through asyncpg."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

import asyncpg
from sqlalchemy import Connection, text
from sqlalchemy.ext.asyncio import create_async_engine

from app.core.db.batch import Batch, Outage, is_transient
from app.core.db.locks import TAKE_LOCKS, lock_keys
from app.core.ids import new_id

T = TypeVar("T")

_BEGIN_BATCH = text(
    f"INSERT INTO last_commits (id, created_at, batch) SELECT :writer, now(), :batch FROM ({TAKE_LOCKS}) AS locks "
    "ON CONFLICT (id) DO UPDATE SET batch = excluded.batch, created_at = excluded.created_at"
)
_READ_BACK_TRIES = 120


class Postgres:
    lanes = 4

    def __init__(self, url: str, *, frozen_after: float) -> None:
        # asyncpg reads the URL itself, so libpq's options such as sslmode work as people write them.
        dsn = "postgresql://" + url.partition("://")[2]
        # A frozen process must not keep its locks past its lease.
        options = {"idle_in_transaction_session_timeout": str(int(max(frozen_after, 5) * 1000))}

        async def connect() -> Any:
            return await asyncpg.connect(dsn, timeout=10, server_settings=options)

        def engine(**options: Any) -> Any:
            return create_async_engine("postgresql+asyncpg://", async_creator=connect, hide_parameters=True, **options)

        self._readers = engine(pool_size=6, max_overflow=4, isolation_level="AUTOCOMMIT")
        self._writers = engine(pool_size=self.lanes, max_overflow=1)
        self._id = new_id("wri")
        self._batches = 0
        self._reads: set[asyncio.Task[Any]] = set()

    async def read(self, query: Callable[[Connection], T]) -> T:
        async def run() -> T:
            async with self._readers.connect() as connection:
                result: T = await connection.run_sync(query)
                return result

        # Cancelling a query would cost its connection.
        task = asyncio.create_task(run())
        self._reads.add(task)
        task.add_done_callback(self._reads.discard)
        return await asyncio.shield(task)

    scan = read

    async def commit(self, batch: Batch, lane: int) -> None:
        self._batches += 1
        writer, number = f"{self._id}.{lane}", self._batches
        keys = lock_keys([writer, *(name for write in batch.writes for name in write.locks)])
        async with self._writers.connect() as connection:
            await connection.execute(_BEGIN_BATCH, {"keys": keys, "writer": writer, "batch": number})
            await connection.run_sync(batch.apply)
            try:
                await connection.commit()
            except Exception as error:
                if not is_transient(error) or not await self._did_commit(writer, number):
                    raise

    async def _did_commit(self, writer: str, number: int) -> bool:
        for _ in range(_READ_BACK_TRIES):
            try:
                async with self._writers.begin() as connection:
                    # The writer's lock is free only once the transaction in doubt has ended.
                    await connection.execute(text(TAKE_LOCKS), {"keys": lock_keys([writer])})
                    last = await connection.scalar(
                        text("SELECT batch FROM last_commits WHERE id = :id"), {"id": writer}
                    )
                    return bool(last == number)
            except Exception as error:  # noqa: BLE001 - whatever it is, it must not pass for a failed commit
                failure = error
                await asyncio.sleep(0.25)
        raise Outage(
            "commit_unclear",
            "The database went away during the commit, so this may or may not have been stored. "
            "Repeat the request with the same Idempotency-Key.",
        ) from failure

    async def exclusively(self, change: Callable[[Connection], None]) -> None:
        async with self._writers.begin() as connection:
            await connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            await connection.execute(text(TAKE_LOCKS), {"keys": lock_keys(["migrations"])})
            await connection.run_sync(change)

    async def aclose(self) -> None:
        await asyncio.gather(*self._reads, return_exceptions=True)
        await self._readers.dispose()
        await self._writers.dispose()
