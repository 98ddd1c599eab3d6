"""Divides a process's slots, such as a worker's tasks, among users and teams.

A fixed share for each team would be too small where there is one team, and too large where there are many. So the
share follows what is free: the fewer slots are left, the less a user and their team may already hold to get another.
One team alone gets four fifths, and however many are busy, some slots stay free for those who hold few.
"""

import asyncio
import math
from collections import Counter, deque
from typing import NamedTuple

_HELD_PER_FREE_SLOT = 4


class Tenant(NamedTuple):
    user_id: str
    team_id: str | None


class Shares:
    def __init__(self, capacity: int, *, per_user: float = math.inf) -> None:
        self.free = capacity
        self._per_user = per_user
        self._held: Counter[str | None] = Counter()
        """By user id and by team id."""
        self._waiting: dict[Tenant, deque[asyncio.Future[None]]] = {}

    def held_by(self, user_id: str) -> int:
        return self._held[user_id]

    def has_room(self, tenant: Tenant) -> bool:
        # The last slot is only for someone who holds none.
        is_within_share = self._load(tenant) < max(_HELD_PER_FREE_SLOT * (self.free - 1), 1)
        return self.free > 0 and is_within_share and self._held[tenant.user_id] < self._per_user

    def try_acquire(self, tenant: Tenant) -> bool:
        if has_room := self.has_room(tenant):
            self._add(tenant, 1)
        return has_room

    async def acquire(self, tenant: Tenant) -> None:
        """Waits for a slot. Whoever holds least gets the next, and one user's waiters go in order."""
        if self.try_acquire(tenant):
            return
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append(granted)
        try:
            await asyncio.shield(granted)
        except asyncio.CancelledError:
            if granted.done():
                self.release(tenant)
            else:
                self._stop_waiting(tenant, granted)
            raise

    def release(self, tenant: Tenant) -> None:
        self._add(tenant, -1)
        while self._waiting and (chosen := min(filter(self.has_room, self._waiting), key=self._load, default=None)):
            self._add(chosen, 1)
            self._stop_waiting(chosen, granted := self._waiting[chosen][0])
            granted.set_result(None)

    def _load(self, tenant: Tenant) -> int:
        """A user's slots count twice, so that a team's busiest users leave room for its others."""
        return self._held[tenant.user_id] + self._held[tenant.team_id]

    def _add(self, tenant: Tenant, slots: int) -> None:
        self.free -= slots
        for id in filter(None, tenant):
            self._held[id] += slots
            if not self._held[id]:
                self._held.pop(id)

    def _stop_waiting(self, tenant: Tenant, waiter: asyncio.Future[None]) -> None:
        """The tenant's other waiters move to the back, so that tenants who hold as much take turns."""
        waiters = self._waiting.pop(tenant)
        waiters.remove(waiter)
        if waiters:
            self._waiting[tenant] = waiters
