"""Counts each user's requests in the current minute: in Redis when it is shared, else in this process."""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress

from app.core.deps import CoreServices
from app.core.errors import RateLimited
from app.core.queue.redis import REDIS_ERRORS, Redis

_WAIT_SECONDS = 0.25


class RateLimiter:
    def __init__(self, services: CoreServices, redis: Redis) -> None:
        self._services, self._redis = services, redis
        self._minute = 0
        self._counts: Counter[str] = Counter()
        self._other_counts: dict[str, int] = {}
        """Each user's requests to other processes, as Redis last reported them."""
        self._reported: dict[str, int] = {}
        """How many of each user's requests to this process Redis has been told of."""
        self._late_report: asyncio.Task[None] | None = None

    async def count(self, user_id: str) -> None:
        limit = self._services.settings.rate_limit
        if not limit:
            return
        minute, second = divmod(time.time(), 60)
        if minute != self._minute:
            self._minute, self._counts, self._other_counts, self._reported = int(minute), Counter(), {}, {}
        self._counts[user_id] += 1
        own = self._counts[user_id]
        # Redis is told of the first request, and then of each hundredth of the limit, which is the most that is missed.
        if (own - 1) % max(limit // 100, 1) == 0 and self._may_report:
            report = self._services.tasks.spawn(self._report(user_id))
            await asyncio.wait([report], timeout=_WAIT_SECONDS)
            if not report.done():
                self._late_report = report
        if own + self._other_counts.get(user_id, 0) > limit:
            raise RateLimited(
                "rate_limited",
                f"You have made more than {limit} requests this minute (DEPUTIZE_RATE_LIMIT). Wait, then repeat.",
                retry_after=math.ceil(60 - second),
            )

    @property
    def _may_report(self) -> bool:
        """While Redis is slow or has a fault, no request waits for it, and each replica holds its own count."""
        is_slow = self._late_report is not None and not self._late_report.done()
        return self._redis.kind == "shared" and not self._redis.fault and not is_slow

    async def _report(self, user_id: str) -> None:
        key, other_counts = f"{self._services.namespace}:rate:{self._minute}:{user_id}", self._other_counts
        own = self._counts[user_id]
        pipeline = self._redis.client.pipeline(transaction=False)
        pipeline.incrby(key, own - self._reported.get(user_id, 0))
        pipeline.expire(key, 120)
        self._reported[user_id] = own
        with suppress(*REDIS_ERRORS):
            total, _ = await pipeline.execute()
            other_counts[user_id] = max(total - own, 0)
