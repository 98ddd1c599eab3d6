"""Counts each user's requests in the current minute: in Redis when it is shared, else in this process."""

import math
import time
from collections import Counter
from contextlib import suppress

from app.core.errors import RateLimited
from app.core.queue.redis import REDIS_ERRORS, Redis
from app.core.settings import Settings


class RateLimiter:
    def __init__(self, settings: Settings, redis: Redis, namespace: str) -> None:
        self._settings, self._redis, self._namespace = settings, redis, namespace
        self._minute = 0
        self._counts: Counter[str] = Counter()
        self._other_counts: dict[str, int] = {}
        """Each user's requests to other processes, as Redis last reported them."""

    async def count(self, user_id: str) -> None:
        limit = self._settings.rate_limit
        if not limit:
            return
        minute, second = divmod(time.time(), 60)
        if minute != self._minute:
            self._minute, self._counts, self._other_counts = int(minute), Counter(), {}
        self._counts[user_id] += 1
        own = self._counts[user_id]
        # Redis is told of the first request, and then of each hundredth of the limit, which is the most that is missed.
        step = max(limit // 100, 1)
        if self._redis.kind == "shared" and (own - 1) % step == 0:
            key = f"{self._namespace}:rate:{self._minute}:{user_id}"
            with suppress(*REDIS_ERRORS):  # Without Redis, each replica still holds its own count.
                pipeline = self._redis.client.pipeline(transaction=False)
                pipeline.incrby(key, min(own, step))
                pipeline.expire(key, 120)
                total, _ = await pipeline.execute()
                self._other_counts[user_id] = max(total - own, 0)
        if own + self._other_counts.get(user_id, 0) > limit:
            raise RateLimited(
                "rate_limited",
                f"This user has made more than {limit} requests this minute (DEPUTIZE_RATE_LIMIT). Wait, then repeat.",
                retry_after=math.ceil(60 - second),
            )
