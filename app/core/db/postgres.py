"""PostgreSQL through asyncpg."""

import asyncio
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, TypeVar

import asyncpg
from sqlalchemy import Connection, Executable, event, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry

from app.core.db import location
from app.core.db.batch import Batch, BulkWriter, Write
from app.core.db.errors import as_unwritable, commit_unclear, is_transient
from app.core.db.postgres_connector import Connector
from app.core.db.transaction import TAKE_LOCKS, Changes, Transaction, lock_keys
from app.core.ids import new_id

T = TypeVar("T")

_BEGIN_BATCH = (
    f"INSERT INTO last_commits (id, created_at, batch) SELECT :writer, now(), :batch FROM ({TAKE_LOCKS}) AS locks "
    "WHERE set_config('idle_in_transaction_session_timeout', :idle_ms, true) IS NOT NULL "
    "ON CONFLICT (id) DO UPDATE SET batch = excluded.batch, created_at = excluded.created_at RETURNING "
)
_BEGIN_WITHOUT_LOCATION_CHECK = text(_BEGIN_BATCH + "true")
_READ_BACK_TRIES = 120


class Postgres:
    write_queues = 5
    """One for writes with no lock, one for bulk statements, and three among which the locks are spread."""

    def __init__(self, url: str, *, frozen_after: float) -> None:
        connect = Connector(url, timeout=10).connect
        # A frozen process must not keep its locks past its lease.
        self._idle_ms = str(int(max(frozen_after, 5) * 1000))

        def engine(**options: Any) -> Any:
            return create_async_engine("postgresql+asyncpg://", async_creator=connect, hide_parameters=True, **options)

        self._readers = engine(pool_size=8, max_overflow=0, isolation_level="AUTOCOMMIT")
        self._writers = engine(pool_size=self.write_queues, max_overflow=1)
        _reconnect_after_read_only(self._readers, self._writers)
        self._id = new_id("wri")
        self._batches = 0
        self._connect = connect
        self._asyncpg_by_queue: dict[int, asyncpg.Connection[Any]] = {}
        self._begin, self._is_original = _BEGIN_WITHOUT_LOCATION_CHECK, "true"
        self._store_location: Callable[[Transaction], None] = lambda tx: None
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

    async def watch_location(self, on_change: Callable[[Transaction, list[str]], object]) -> None:
        """From now on, nothing commits on a restored copy until `on_change` has, once, in some process.

        The check is part of each transaction's first statement, so it also holds across a failover or a pooler.
        """
        expression = await self.read(location.postgres_expression)

        def store(tx: Transaction) -> None:
            if changed := location.store_current(tx, expression):
                on_change(tx, changed)

        self._is_original = location.is_stored(expression)
        self._begin, self._store_location = text(_BEGIN_BATCH + self._is_original), store

    async def write_in_bulk(self, writer: BulkWriter[T], items: Sequence[T], committed: Changes, queue: int) -> list[T]:
        """On a plain asyncpg connection, since SQLAlchemy's pool and async layer cost more than the statement does."""
        if queue not in self._asyncpg_by_queue:
            try:
                self._asyncpg_by_queue[queue] = await self._connect()
            except (OSError, asyncpg.PostgresError):
                return []  # Nothing is in doubt. The transaction waits for the database, or reports the outage.
        try:
            return await writer.write_in_one_statement(
                self._asyncpg_by_queue[queue], items, self._is_original, committed
            )
        except Exception:
            self._asyncpg_by_queue.pop(queue).terminate()
            raise

    async def commit(self, batch: Batch, queue: int) -> None:
        while not await self._commit(batch, queue, self._begin):
            write = Write(self._store_location, [location.LOCK], asyncio.get_running_loop().create_future())
            await self._commit(first := Batch([write], batch.hooks, batch.bus), queue, _BEGIN_WITHOUT_LOCATION_CHECK)
            first.announce()

    async def _commit(self, batch: Batch, queue: int, begin: Executable) -> bool:
        """Returns false, with nothing stored, if `begin` finds that the database's location has changed."""
        self._batches += 1
        writer_id, number = f"{self._id}.{queue}", self._batches
        keys = lock_keys([writer_id, *batch.locks])
        async with self._writers.connect() as connection:
            if not await connection.scalar(
                begin, {"keys": keys, "writer": writer_id, "batch": number, "idle_ms": self._idle_ms}
            ):
                return False
            await connection.run_sync(batch.apply)
            try:
                await connection.commit()
            except Exception as error:
                if not is_transient(error) or not await self._did_commit(writer_id, number):
                    raise
        return True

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
        raise commit_unclear() from failure

    async def exclusively(self, change: Callable[[Connection], T]) -> T:
        async with self._writers.begin() as connection:
            await connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            await connection.execute(text(TAKE_LOCKS), {"keys": lock_keys(["migrations"])})
            result: T = await connection.run_sync(change)
            return result

    async def aclose(self) -> None:
        await asyncio.gather(*self._reads, return_exceptions=True)
        for connection in self._asyncpg_by_queue.values():
            connection.terminate()
        await self._readers.dispose()
        await self._writers.dispose()


def _reconnect_after_read_only(*engines: AsyncEngine) -> None:
    """After a failover, pooled connections still lead to the old primary. One refused write replaces them all."""
    refused_at = 0.0

    def note_error(context: ExceptionContext) -> None:
        nonlocal refused_at
        if (refusal := as_unwritable(context.original_exception)) and refusal.is_read_only:
            refused_at = monotonic()

    def check_out(_connection: object, entry: ConnectionPoolEntry, _proxy: object) -> None:
        if entry.info.setdefault("first_used_at", monotonic()) < refused_at:
            raise DisconnectionError

    for engine in engines:
        event.listen(engine.sync_engine, "handle_error", note_error)
        event.listen(engine.sync_engine, "checkout", check_out)
