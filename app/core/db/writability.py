"""Finds out whether the database takes writes."""

import asyncio
import math
import secrets
from collections.abc import Awaitable, Callable
from time import monotonic

import structlog

from app.core.db.errors import Unwritable
from app.core.db.models import Deployment
from app.core.db.transaction import Transaction, is_postgres
from app.core.errors import Unavailable
from app.core.ids import new_id

log = structlog.get_logger()

_REMEMBERED_SECONDS = 1
_PROBE_BYTES = 32 * 1024


def probe_row() -> Deployment:
    """A row to insert and not keep. It needs new pages, since a full disk still allows updates in place."""
    return Deployment(id=new_id("probe"), namespace=secrets.token_hex(_PROBE_BYTES // 2))


class Writability:
    def __init__(self, write: Callable[[Callable[[Transaction], None]], Awaitable[None]]) -> None:
        self._write = write
        self._probing = asyncio.Lock()
        self._refusal: Unavailable | None = None
        self._known_at = -math.inf

    def note_refusal(self, refusal: Unwritable) -> None:
        if self._refusal is None:
            log.error("the database refuses writes", code=refusal.code)
        self._refusal, self._known_at = refusal, monotonic()

    async def check(self) -> None:
        """Raises Unavailable unless writes succeed. It writes at most once a second, however often it is called."""
        async with self._probing:
            if monotonic() - self._known_at > _REMEMBERED_SECONDS:
                try:
                    await self._write(self._probe)
                    self._refusal = None
                except Unavailable as error:
                    self._refusal = error
                self._known_at = monotonic()
        if self._refusal is not None:
            raise Unavailable(self._refusal.code, self._refusal.detail)

    def _probe(self, tx: Transaction) -> None:
        # On PostgreSQL even an empty transaction writes a row, and a large one would be left for vacuum each time.
        if self._refusal is not None or not is_postgres(tx):
            tx.add(row := probe_row())
            tx.flush()
            tx.delete(row)
