"""The one way to the database.

Reads and writes are plain functions of a session. They cannot await, so no transaction spans a network wait.
"""

import asyncio
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Connection, make_url
from sqlmodel.sql.expression import SelectOfScalar

from app.core.db.batch import Write
from app.core.db.postgres import Postgres
from app.core.db.session import Found, Session
from app.core.db.sqlite import Sqlite
from app.core.db.stored import S
from app.core.db.transaction import Tx
from app.core.db.writer import Lane, through_outage
from app.core.settings import Settings

if TYPE_CHECKING:
    from app.core.runtime import Runtime

T = TypeVar("T")

_READ_PATIENCE = 3


def open_backend(settings: Settings) -> Sqlite | Postgres:
    if settings.database_url and settings.on_postgres:
        return Postgres(settings.database_url, frozen_after=settings.lease_seconds)
    named = make_url(settings.database_url).database if settings.database_url else None
    return Sqlite(Path(named) if named else settings.data_dir / "deputize.db")


def _in_session(query: Callable[[Session], T], connection: Connection) -> T:
    return query(Session(connection))


class Database:
    def __init__(self, backend: Sqlite | Postgres, rt: "Runtime") -> None:
        self.backend = backend
        self._lanes = [Lane(partial(backend.commit, lane=lane), rt) for lane in range(backend.lanes)]

    async def write(self, apply: Callable[[Tx], T], *, lock: str | Sequence[str]) -> T:
        """Returns once `apply` is durable. If it raises, nothing of it is kept.

        Writes that share a `lock` never overlap, in any process. For a user's rows the lock is their id.
        `apply` is run again when its transaction fails, so it may touch nothing outside `tx` but `after_commit`,
        and must make the rows that it adds.
        """
        locks = [lock] if isinstance(lock, str) else lock
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        # The first lane is kept for writes with no lock, so that a heartbeat never waits behind one.
        others = self._lanes[1:]
        lane = others[zlib.crc32(locks[0].encode()) % len(others)] if locks and others else self._lanes[0]
        lane.submit(Write(apply, locks, done))
        return await done

    async def read(self, query: Callable[[Session], T]) -> T:
        """For look-ups that an index bounds."""
        return await through_outage(lambda: self.backend.read(partial(_in_session, query)), patience=_READ_PATIENCE)

    async def scan(self, query: Callable[[Session], T]) -> T:
        """For lists and reports, which may be slow. `query` may run in another thread."""
        return await through_outage(lambda: self.backend.scan(partial(_in_session, query)), patience=_READ_PATIENCE)

    async def get(self, table: type[S], id: str) -> S | None:
        return await self.read(lambda session: session.get(table, id))

    async def where(self, table: type[S], /, **equal: Any) -> Found[S]:
        return await self.read(lambda session: session.where(table, **equal))

    async def first(self, statement: SelectOfScalar[T]) -> T | None:
        return await self.read(lambda session: session.exec(statement).first())

    async def all(self, statement: SelectOfScalar[T]) -> Sequence[T]:
        return await self.read(lambda session: session.exec(statement).all())

    async def aclose(self) -> None:
        for lane in self._lanes:
            await lane.idle()
        await self.backend.aclose()
