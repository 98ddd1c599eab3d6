"""Reads and writes. Each is a plain function of a session. It cannot await, so no transaction spans a network wait."""

import asyncio
import hmac
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import Connection
from sqlmodel import Session, SQLModel
from sqlmodel.sql.expression import SelectOfScalar

from app.core.db.batch import BulkWrite, BulkWriter, Write
from app.core.db.errors import retry_transient
from app.core.db.polls import Polls
from app.core.db.scans import Scans
from app.core.db.sqlite import Sqlite
from app.core.db.statements import get_by_id
from app.core.db.timeouts import Timeouts
from app.core.db.transaction import BeforeCommitHooks, Transaction, UserTransaction
from app.core.db.writability import Writability
from app.core.db.write_queue import BlockedWrites, WriteQueue
from app.core.queue.bus import Bus
from app.core.settings import Settings

if TYPE_CHECKING:
    from app.core.db.postgres import Postgres

T = TypeVar("T")
M = TypeVar("M", bound=SQLModel)
S = TypeVar("S", bound=Session)


def open_backend(settings: Settings) -> "Sqlite | Postgres":
    if settings.database_url and settings.on_postgres:
        from app.core.db.postgres import Postgres  # With its driver, it takes 3 MB.

        return Postgres(settings.database_url, Timeouts.of(settings))
    return Sqlite(settings.sqlite_file, Timeouts.of(settings))


class Database:
    def __init__(self, backend: "Sqlite | Postgres", hooks: BeforeCommitHooks, bus: Bus, digest_key: bytes) -> None:
        self.backend, self._digest_key = backend, digest_key
        self.writability = Writability(partial(self.write, lock=()))
        self.polls = Polls(self.read)
        self._scans, blocked_writes = Scans(backend.timeouts), BlockedWrites()
        self._queues = [
            WriteQueue(backend, number, hooks, bus, self.writability.note_refusal, blocked_writes)
            for number in range(backend.write_queues)
        ]

    async def write(self, apply: Callable[[Transaction], T], *, lock: str | Sequence[str], is_long: bool = False) -> T:
        """Returns once `apply` is durable. If it raises, nothing of it is kept.

        Writes that share a `lock` never overlap, in any process. `apply` is run again when a transaction that it
        shares is rolled back. So it must create the objects that it adds, and change nothing outside `tx`.
        `is_long` gives a longer deadline to a write that goes over all of a user's rows.
        """
        locks = [lock] if isinstance(lock, str) else lock
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue_for(locks).submit(Write(partial(self._with_key, apply), locks, done, is_long))
        return await done

    async def write_for(
        self,
        user_id: str,
        apply: Callable[[UserTransaction], T],
        *,
        also_lock: Sequence[str] = (),
        is_long: bool = False,
    ) -> T:
        """A write under the user's lock."""
        return await self.write(lambda tx: apply(tx.lock_user(user_id)), lock=[user_id, *also_lock], is_long=is_long)

    def write_in_bulk(self, writer: BulkWriter[T], user_id: str, item: T) -> asyncio.Future[bool]:
        """Stores `item` together with the others that are waiting. Gives false if the writer left it out."""
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        # All users share a statement, unless it would find this user's lock taken by our own transaction.
        own = self._queue_for([user_id])
        (own if own.may_lock(user_id) else self._queues[-1]).submit(BulkWrite(writer, item, user_id, done))
        return done

    async def read(self, query: Callable[[Session], T]) -> T:
        """For look-ups that an index bounds."""
        attempt = partial(self.backend.read, partial(self._in_session, query))
        return await retry_transient(attempt, timeout=self.backend.timeouts.silence)

    async def scan(self, query: Callable[[Session], T], *, for_call_of: str | None = None, is_long: bool = False) -> T:
        """For lists and reports, which may be slow. `query` may run in another thread.

        A scan that a user's tool call needs names that user in `for_call_of`, and does not wait behind reports.
        `is_long` gives a request's scan the deadline of maintenance.
        """
        attempt = partial(self.backend.scan, partial(self._in_session, query))
        scan = partial(retry_transient, attempt, timeout=self.backend.timeouts.silence)
        return await self._scans.run(scan, for_call_of=for_call_of, is_long=is_long)

    async def get(self, table: type[M], id: str) -> M | None:
        return await self.read(partial(get_by_id, table, id))

    async def first(self, statement: SelectOfScalar[T]) -> T | None:
        return await self.read(lambda session: session.exec(statement).first())

    async def all(self, statement: SelectOfScalar[T]) -> Sequence[T]:
        return await self.read(lambda session: session.exec(statement).all())

    async def finish_writes(self) -> None:
        for queue in self._queues:
            await queue.wait_until_empty()

    async def aclose(self) -> None:
        await self._scans.aclose()
        await self.finish_writes()

    def _queue_for(self, locks: Sequence[str]) -> WriteQueue:
        # The first queue is for writes with no lock, so that they never wait for one.
        # The last is for bulk statements.
        others = self._queues[1:-1]
        return others[zlib.crc32(locks[0].encode()) % len(others)] if locks and others else self._queues[0]

    def _in_session(self, query: Callable[[Session], T], connection: Connection) -> T:
        with Session(connection) as session:
            return self._with_key(query, session)

    def _with_key(self, function: Callable[[S], T], session: S) -> T:
        session.info["digest_key"] = self._digest_key
        return function(session)


def keyed_digest(session: Session, text: str) -> str:
    """For looking up text that must not be stored. Without the encryption keys, no guess can be checked against it."""
    return hmac.new(session.info["digest_key"], text.encode(errors="replace"), "sha256").hexdigest()
