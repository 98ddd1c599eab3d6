"""PostgreSQL through asyncpg."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable, event, text
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry

from app.core.db import location
from app.core.db.batch import LOCK_WAIT_SECONDS, Batch, BulkWriter, Write
from app.core.db.errors import LockTaken, as_unwritable, commit_unclear, is_lock_timeout, is_transient
from app.core.db.postgres_connector import Connector, DirectConnection
from app.core.db.scans import MAX_SCANS
from app.core.db.timeouts import Timeouts
from app.core.db.transaction import TAKE_LOCKS, Changes, Transaction, lock_keys
from app.core.db.watchdog import Operation, Watchdog
from app.core.ids import new_id

T = TypeVar("T")

_READERS = 5
# Each transaction sets its own limits, since behind a pooler it may be in any session.
_SET_LIMITS_AND_LOCK = (
    f"{TAKE_LOCKS} WHERE (SELECT set_config('lock_timeout', :lock_ms, true) "
    "|| set_config('statement_timeout', :statement_ms, true) "
    "|| set_config('idle_in_transaction_session_timeout', :idle_ms, true)) IS NOT NULL"
)
_BEGIN_BATCH = (
    "INSERT INTO last_commits (id, created_at, batch) "
    f"SELECT :writer, now(), :batch FROM ({_SET_LIMITS_AND_LOCK}) AS locks "
    "ON CONFLICT (id) DO UPDATE SET batch = excluded.batch, created_at = excluded.created_at RETURNING "
)
_BEGIN_WITHOUT_LOCATION_CHECK = text(_BEGIN_BATCH + "true")
_LIMIT_LOCK_WAIT = f"set_config('lock_timeout', '{LOCK_WAIT_SECONDS}s', true) IS NOT NULL"
_BULK_PLANNING = {"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off", "jit": "off"}
"""Bulk statements take longer to plan than to run, and a plan that scans a small table would outlast its growth."""


@dataclass
class _BulkConnection:
    connection: DirectConnection | None = None
    in_use: asyncio.Lock = field(default_factory=asyncio.Lock)


class Postgres:
    """Opens at most 20 connections: 5 for look-ups, 6 for scans, 6 for transactions, 2 for bulk statements, 1 probe."""

    write_queues = 5
    """One for writes with no lock, one for bulk statements, and three among which the locks are spread."""
    has_locks = True

    def __init__(self, url: str, timeouts: Timeouts) -> None:
        self.timeouts = timeouts
        self._connector = Connector(url, timeout=timeouts.silence)
        self._watchdog = Watchdog(self._connector, timeout=timeouts.silence)

        def engine(size: int, statement_seconds: float, **options: Any) -> AsyncEngine:
            # The watchdog limits the wait for a connection. An overflow would be reconnected for every use.
            pool: dict[str, Any] = {"pool_size": size, "max_overflow": 0, "pool_timeout": None}
            connect = partial(self._connect, statement_seconds)
            return create_async_engine(
                "postgresql+asyncpg://", async_creator=connect, hide_parameters=True, **pool, **options
            )

        self._readers = engine(_READERS, timeouts.brief, isolation_level="AUTOCOMMIT")
        self._scanners = engine(MAX_SCANS, timeouts.long, isolation_level="AUTOCOMMIT")
        self._writers = engine(self.write_queues + 1, timeouts.long)  # One is for the writes that wait for a lock.
        self._idle_readers: list[AsyncConnection] = []
        self._free_readers = asyncio.Semaphore(_READERS)
        self._refusal = _ReadOnlyRefusal(self._readers, self._scanners, self._writers)
        self._writer_ids: dict[int, str] = {}
        self._batches = 0
        self._for_bulk_queue, self._for_other_queues = _BulkConnection(), _BulkConnection()
        self._begin, self._bulk_condition = _BEGIN_WITHOUT_LOCATION_CHECK, _LIMIT_LOCK_WAIT
        self._store_location: Callable[[Transaction], None] = lambda tx: None
        self._reads: set[asyncio.Task[Any]] = set()

    async def _connect(self, statement_seconds: float, **planning: str) -> DirectConnection:
        limits = {
            "lock_timeout": _ms(LOCK_WAIT_SECONDS),
            "statement_timeout": _backstop_ms(statement_seconds),
            "idle_in_transaction_session_timeout": _ms(self.timeouts.statements),
        }
        return await self._connector.connect(limits | planning)

    async def read(self, query: Callable[[Connection], T]) -> T:
        # Cancelling a query would cost its connection.
        task = asyncio.create_task(self._look_up(query))
        self._reads.add(task)
        task.add_done_callback(self._reads.discard)
        return await asyncio.shield(task)

    async def scan(self, query: Callable[[Connection], T]) -> T:
        """Cancelling it stops the query on the server too."""
        async with self._watchdog.watch(self.timeouts.waiting) as operation, self._scanners.connect() as connection:
            operation.seconds_left = self.timeouts.long
            result: T = await connection.run_sync(query)
            return result

    async def _look_up(self, query: Callable[[Connection], T]) -> T:
        """A connection stays checked out between look-ups, since the pool costs more than the statement does."""
        async with self._watchdog.watch(self.timeouts.waiting) as operation, self._free_readers:
            connection = await self._take_reader()
            operation.seconds_left = self.timeouts.brief
            try:
                result: T = await connection.run_sync(query)
            except BaseException:
                # The others are likely to be lost too. The pool knows which to replace.
                others = [self._idle_readers.pop() for _ in range(len(self._idle_readers) * connection.invalidated)]
                await asyncio.shield(asyncio.gather(*(each.close() for each in (connection, *others))))
                raise
            self._idle_readers.append(connection)
            return result

    async def _take_reader(self) -> AsyncConnection:
        while self._idle_readers:
            if not self._refusal.predates_it((connection := self._idle_readers.pop()).info):
                return connection
            await connection.close()
        return await self._readers.connect()

    async def watch_location(self, on_change: Callable[[Transaction, list[str]], object]) -> None:
        """From now on, nothing commits on a restored copy until `on_change` has, once, in some process.

        The check is part of each transaction's first statement, so it also holds across a failover or a pooler.
        """
        expression = await self.read(location.postgres_expression)

        def store(tx: Transaction) -> None:
            if changed := location.store_current(tx, expression):
                on_change(tx, changed)

        is_original = location.is_stored(expression)
        self._begin, self._store_location = text(_BEGIN_BATCH + is_original), store
        self._bulk_condition = f"{_LIMIT_LOCK_WAIT} AND {is_original}"

    async def write_in_bulk(self, writer: BulkWriter[T], items: Sequence[T], committed: Changes, queue: int) -> list[T]:
        """On a plain asyncpg connection, since SQLAlchemy's pool and async layer cost more than the statement does."""
        bulk, is_sent = self._for_bulk_queue if queue == self.write_queues - 1 else self._for_other_queues, False
        async with bulk.in_use:
            try:
                async with self._watchdog.watch(self.timeouts.brief) as operation:
                    if bulk.connection is None or bulk.connection.is_closed():
                        bulk.connection = await self._connect(self.timeouts.brief, **_BULK_PLANNING)
                    operation.writes_on, is_sent = bulk.connection, True
                    return await writer.write_in_one_statement(bulk.connection, items, self._bulk_condition, committed)
            except Exception as error:
                if not is_sent or is_lock_timeout(error):
                    return []  # Nothing is in doubt. The transaction waits, or reports the outage.
                if bulk.connection:
                    bulk.connection.terminate()
                raise

    async def commit(self, batch: Batch, queue: int) -> None:
        while not await self._commit(batch, queue, self._begin):
            write = Write(self._store_location, [location.LOCK], asyncio.get_running_loop().create_future())
            await self._commit(first := Batch([write], batch.hooks, batch.bus), queue, _BEGIN_WITHOUT_LOCATION_CHECK)
            first.announce()

    async def _commit(self, batch: Batch, queue: int, begin: Executable) -> bool:
        """Returns false, with nothing stored, if `begin` finds that the database's location has changed."""
        self._batches += 1
        writer, number = self._writer_ids.get(queue) or new_id("wri"), self._batches
        self._writer_ids[queue] = writer
        seconds, is_committing = self.timeouts.long if batch.is_long else self.timeouts.statements, False
        values = self._limits_and_locks([writer, *batch.locks], batch.lock_wait, _backstop_ms(seconds))
        try:
            async with self._transaction() as (connection, operation):
                if not await connection.scalar(begin, values | {"writer": writer, "batch": number}):
                    return False
                operation.seconds_left = seconds
                await connection.run_sync(batch.apply)
                operation.seconds_left, is_committing = self.timeouts.brief, True
                await connection.commit()
        except Exception as error:
            self._refusal.note(error)
            if is_lock_timeout(error):
                raise LockTaken from error
            if not is_transient(error):
                raise
            # The server may not know yet that the connection is gone, and would keep the writer's lock.
            del self._writer_ids[queue]
            if not is_committing or not await self._did_commit(writer, number):
                raise
        return True

    async def _did_commit(self, writer: str, number: int) -> bool:
        deadline = monotonic() + self.timeouts.waiting
        values = self._limits_and_locks([writer], self.timeouts.silence, _backstop_ms(self.timeouts.brief))
        while True:
            try:
                async with self._transaction() as (connection, _):
                    # The writer's lock is free only once the transaction in doubt has ended.
                    await connection.execute(text(_SET_LIMITS_AND_LOCK), values)
                    last = await connection.scalar(
                        text("SELECT batch FROM last_commits WHERE id = :id"), {"id": writer}
                    )
                    return bool(last == number)
            except Exception as error:  # Whatever it is, it must not pass for a failed commit.
                if self._watchdog.is_away or monotonic() > deadline:
                    raise commit_unclear() from error
            await asyncio.sleep(0.25)

    async def exclusively(self, change: Callable[[Connection], T]) -> T:
        """For migrations, which may take as long as they need while the server answers."""
        values = self._limits_and_locks(["migrations"], 0, 0) | {"idle_ms": str(_ms(self.timeouts.long))}
        async with self._transaction() as (connection, operation):
            operation.seconds_left = float("inf")
            await connection.execute(text(_SET_LIMITS_AND_LOCK), values)
            result: T = await connection.run_sync(change)
            await connection.commit()
            return result

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[tuple[AsyncConnection, Operation]]:
        """What the block does not commit is rolled back."""
        async with self._watchdog.watch(self.timeouts.waiting) as operation, self._writers.connect() as connection:
            operation.writes_on = (await connection.get_raw_connection()).driver_connection
            operation.seconds_left = self.timeouts.brief
            try:
                yield connection, operation
            finally:
                operation.seconds_left = self.timeouts.brief
                try:
                    if connection.in_transaction():
                        await connection.rollback()
                finally:
                    operation.writes_on = None  # It goes back to the pool.

    def _limits_and_locks(self, locks: list[str], lock_wait: float, statement_ms: int) -> dict[str, Any]:
        return {
            "keys": lock_keys(locks),
            "lock_ms": str(_ms(lock_wait)),
            "statement_ms": str(statement_ms),
            "idle_ms": str(_ms(self.timeouts.idle_in_transaction)),
        }

    async def aclose(self) -> None:
        await asyncio.gather(*self._reads, return_exceptions=True)
        await asyncio.gather(*(each.close() for each in self._idle_readers), return_exceptions=True)
        await self._watchdog.aclose()
        await self._connector.aclose()
        for engine in (self._readers, self._scanners, self._writers):
            await engine.dispose()


def _ms(seconds: float) -> int:
    return min(round(seconds * 1000), 2**31 - 1)


def _backstop_ms(seconds: float) -> int:
    """The server's limit comes after ours. It ends the statements of a process that has died or been cut off."""
    return _ms(seconds + 1)


class _ReadOnlyRefusal:
    """After a failover, pooled connections still lead to the old primary. One refused write replaces them all."""

    def __init__(self, *engines: AsyncEngine) -> None:
        self._at = 0.0
        for engine in engines:
            event.listen(engine.sync_engine, "checkout", self._check_out)

    def note(self, error: BaseException) -> None:
        if (refusal := as_unwritable(error)) and refusal.is_read_only:
            self._at = monotonic()

    def predates_it(self, connection_info: dict[Any, Any]) -> bool:
        return bool(connection_info.setdefault("first_used_at", monotonic()) < self._at)

    def _check_out(self, _connection: object, entry: ConnectionPoolEntry, _proxy: object) -> None:
        if self.predates_it(entry.info):
            raise DisconnectionError
