"""Callers that were authenticated a moment ago, so that a busy one does not cost a query on each request."""

from time import monotonic

from app.auth.principal import Principal
from app.core.db.transaction import Tx
from app.core.runtime import Runtime

SECONDS = 2.0
"""The longest that another replica honours a revoked key."""
_CAPACITY = 20_000

Key = tuple[str, str | None, str | None]


class RecentCallers:
    def __init__(self, _: Runtime) -> None:
        self._callers: dict[Key, tuple[Principal, float]] = {}
        self._forgotten_at = 0.0

    def get(self, key: Key) -> Principal | None:
        principal, good_until = self._callers.get(key, (None, 0.0))
        return principal if monotonic() < good_until else None

    def put(self, key: Key, principal: Principal, *, read_at: float, life: float | None) -> None:
        if len(self._callers) >= _CAPACITY:
            self._callers.clear()
        if read_at > self._forgotten_at:
            self._callers[key] = (principal, read_at + min(SECONDS, SECONDS if life is None else life))

    def clear(self) -> None:
        self._callers.clear()
        self._forgotten_at = monotonic()


def forget(tx: Tx) -> None:
    tx.after_commit(tx.rt.shared(RecentCallers).clear)
