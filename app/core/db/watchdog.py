"""Ends PostgreSQL operations that are overdue, and all of them while the server is away.

A slow statement and a frozen server look alike, so after a short silence a probe asks on a connection of its own.
One timer serves all operations. It counts its own ticks, so a stall of this process uses up no deadline.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass
from time import monotonic

import asyncpg
import structlog

from app.core.db.errors import is_transient, unreachable
from app.core.db.postgres_connector import Connector, DirectConnection

log = structlog.get_logger()

_TICK_SECONDS = 0.25


@dataclass(eq=False)
class Operation:
    timeout: asyncio.Timeout
    seconds_left: float
    """May be set anew for each step."""
    writes_on: DirectConnection | None = None
    """It is dropped at the deadline. A cancel request would end a commit's wait for its synchronous replica."""


class Watchdog:
    def __init__(self, connector: Connector, *, timeout: float) -> None:
        self.is_away = False
        self._connector, self._timeout = connector, timeout
        self._operations: set[Operation] = set()
        self._silent_for = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._probing: asyncio.Task[None] | None = None
        self._probe_connection: DirectConnection | None = None

    @asynccontextmanager
    async def watch(self, seconds: float) -> AsyncIterator[Operation]:
        """Raises TimeoutError when the block is overdue, or Outage at once while the server is away."""
        if self.is_away:
            raise unreachable()
        async with asyncio.timeout(None) as timeout:
            self._operations.add(operation := Operation(timeout, seconds))
            self._keep_ticking()
            try:
                yield operation
            except Exception as error:
                if is_transient(error):
                    self._start_probing()
                raise
            finally:
                self._operations.discard(operation)
        self._silent_for = 0

    def _keep_ticking(self) -> None:
        if self._timer is None:
            loop, due = asyncio.get_running_loop(), monotonic() + _TICK_SECONDS
            self._timer = loop.call_later(_TICK_SECONDS, self._tick, due, context=Context())

    def _tick(self, due: float) -> None:
        self._timer = None
        if not self._operations and self._probing is None:
            self._silent_for = 0
            return
        # A busy loop may have left an answer unread. The first connection has its own timeout, which may be longer.
        if monotonic() - due < _TICK_SECONDS and self._connector.has_connected:
            self._silent_for += _TICK_SECONDS
        if self._silent_for > self._timeout / 5:
            self._start_probing()
        if self._silent_for > self._timeout and not self.is_away:
            log.error("the database does not answer", seconds=self._timeout)
            self.is_away = True
            self._connector.drop_connections()
        for operation in list(self._operations):
            operation.seconds_left -= _TICK_SECONDS
            if self.is_away or operation.seconds_left < 0:
                self._operations.remove(operation)
                if operation.writes_on:
                    operation.writes_on.terminate()
                operation.timeout.reschedule(0)
        self._keep_ticking()

    def _start_probing(self) -> None:
        if self._probing is None and self._connector.has_connected:
            self._probing = asyncio.create_task(self._probe_until_answered(), context=Context())
            self._keep_ticking()

    async def _probe_until_answered(self) -> None:
        while not await self._is_answered():  # noqa: ASYNC110 - only trying shows it
            await asyncio.sleep(_TICK_SECONDS)
        if self.is_away:
            log.info("the database answers again")
        self._probing, self._silent_for, self.is_away = None, 0, False

    async def _is_answered(self) -> bool:
        try:
            self._probe_connection = self._probe_connection or await self._connector.connect()
            async with asyncio.timeout(self._timeout / 2):
                await self._probe_connection.execute("SELECT 1")
        except Exception as error:  # noqa: BLE001 - the probe must go on, whatever the driver raises
            if self._probe_connection:
                self._probe_connection.terminate()
            self._probe_connection = None
            # A server that refuses new connections still serves the open ones.
            is_full = isinstance(error, asyncpg.TooManyConnectionsError)
            return is_full or (isinstance(error, asyncpg.PostgresError) and not is_transient(error))
        return True

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._probing:
            self._probing.cancel()
            await asyncio.wait([self._probing])
        self.is_away = True
