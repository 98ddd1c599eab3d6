"""Lets a request hand a new run to the worker of the same process, if it has one."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol

from app.core.shares import Tenant


class RunPool(Protocol):
    def has_spare_room(self, tenant: Tenant) -> bool:
        """Whether a new run may skip the queue."""

    def adopt(self, id: str, tenant: Tenant, execute: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Executes a run for which there is spare room."""


@dataclass
class LocalWorker:
    pool: RunPool | None = None
    starting: Counter[str] = field(default_factory=Counter)
    """By user id, the runs that have skipped the queue and are not stored yet."""

    def count_until_done(self, user_id: str, stored: asyncio.Future[bool]) -> None:
        def uncount(_: object) -> None:
            self.starting -= Counter([user_id])

        self.starting[user_id] += 1
        stored.add_done_callback(uncount)
