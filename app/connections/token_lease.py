"""The lease under which one process spends a refresh token or an authorization code, and stores what it gets.

Spending either twice makes a provider revoke the grant. So a missed heartbeat is not enough to take the lease over:
its holder may be alive, with new tokens in memory that the database has refused.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from sqlmodel import Session, SQLModel

from app.connections.deps import ConnectionServices
from app.core.db.transaction import UserTransaction
from app.core.errors import Unavailable
from app.core.lease import Lease
from app.core.queue.redis import REDIS_ERRORS
from app.core.tasks import STORE_RETRY_SECONDS
from app.upstream.oauth import tokens

T = TypeVar("T")
C = TypeVar("C")

_POLL_SECONDS = 0.05
_USUAL_WAIT_SECONDS = 1
_TAKEOVER_GRACE_SECONDS = 4 * STORE_RETRY_SECONDS


class TokenLease(Lease):
    """A lease that is slow to take over from another process, and that is kept until its tokens are stored."""

    def __init__(
        self, services: ConnectionServices, user_id: str, table: type[SQLModel], id: str, column: str = "holder"
    ) -> None:
        super().__init__(services.heartbeat, column)
        self._services, self._user_id, self._table, self._id = services, user_id, table, id
        self._began = monotonic()
        self._dead_holder: str | None = None
        self._store_failure: asyncio.Future[Unavailable] = asyncio.get_running_loop().create_future()

    def _has_lapsed(self, session: Session, holder: str | None) -> bool:
        """Another process's lease lapses only after `wait_for` has found that it is gone."""
        is_certain = holder is None or holder == self._dead_holder or holder.startswith(f"{self._heartbeat.id}/")
        return is_certain and super()._has_lapsed(session, holder)

    async def wait_for(self, holder: str | None) -> None:
        """Pauses before the row is read again, and finds out whether `holder` is gone."""
        services = self._services
        await asyncio.sleep(_POLL_SECONDS)
        waited = monotonic() - self._began
        if holder is None or waited < _USUAL_WAIT_SECONDS:
            return
        await services.db.writability.check()
        if waited > 2 * (tokens.TIMEOUT_SECONDS + services.settings.lease_seconds):
            detail = "Another process has yet to store this connection's new token. Try again shortly."
            raise Unavailable("token_not_stored", detail)
        if await services.db.read(partial(self._heartbeat.is_held, holder=holder)):
            return
        # The database takes writes now, so a holder that is alive stores its tokens within this time.
        await asyncio.sleep(_TAKEOVER_GRACE_SECONDS)
        with suppress(*REDIS_ERRORS):
            if await services.redis.client.exists(self._alive_key(holder)):
                return
        self._dead_holder = holder

    async def run(self, claim: Callable[[UserTransaction], C], use: Callable[[C], Awaitable[T]]) -> T:
        """Commits `claim`, then awaits `use`. It goes on if the caller is cancelled, or is told that `store` failed."""
        task = self._services.tasks.spawn_shielded(self._hold(claim, use))
        ends: list[asyncio.Future[Any]] = [task, self._store_failure]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise self._store_failure.result()
        return task.result()

    async def store(
        self, save: Callable[[UserTransaction], T], *, what: str, retry_on: type[Exception] = Unavailable
    ) -> T:
        """Repeats `save` until it commits. The caller of `run` gets the first failure."""

        def tell_caller(error: Exception) -> None:
            if not self._store_failure.done():
                other = Unavailable("token_not_stored", "The new token is kept until it can be stored. Try again.")
                self._store_failure.set_result(error if isinstance(error, Unavailable) else other)

        attempt = partial(self._write, save)
        return await self._services.tasks.retry_until_stored(
            attempt, what=what, retry_on=(retry_on,), on_failure=tell_caller
        )

    async def _hold(self, claim: Callable[[UserTransaction], C], use: Callable[[C], Awaitable[T]]) -> T:
        with self.renewing():
            redis_heartbeat, is_claimed = self._services.tasks.spawn(self._beat_in_redis()), False
            try:
                claimed = await self._write(claim)
                is_claimed = True
                return await use(claimed)
            except Exception as error:
                # Other processes see only that this one is alive, so they would wait on a dropped lease for ever.
                if is_claimed or (isinstance(error, Unavailable) and error.code == "commit_unclear"):
                    release = partial(self._write, self._release_row)
                    self._services.tasks.spawn(
                        self._services.tasks.retry_until_stored(release, what="the end of a token request")
                    )
                raise
            finally:
                redis_heartbeat.cancel()

    async def _beat_in_redis(self) -> None:
        """A second heartbeat, for when only this process is cut off from the database. Most leases end before it."""
        seconds = self._services.settings.lease_seconds
        while True:
            await asyncio.sleep(seconds / 4)
            with suppress(*REDIS_ERRORS):
                await self._services.redis.client.set(self._alive_key(self.holder), 1, px=round(seconds * 1000))

    async def _write(self, apply: Callable[[UserTransaction], T]) -> T:
        return await self._services.db.write_for(self._user_id, apply)

    def _release_row(self, tx: UserTransaction) -> None:
        if row := tx.get(self._table, self._id):
            self.release(row)

    def _alive_key(self, holder: str) -> str:
        return f"{self._services.namespace}:token_lease:{holder}"
