"""Counts each user's requests in the current minute: in Redis when it is shared, else in this process."""

import math
import time
from collections import Counter
from contextlib import suppress

from app.core.errors import RateLimited
from app.core.queue.redis import REDIS_FAULTS
from app.core.runtime import Runtime


class RateLimiter:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._minute = 0
        self._counts: Counter[str] = Counter()

    async def count(self, user_id: str) -> None:
        limit = self._rt.settings.rate_limit
        if not limit:
            return
        minute, second = divmod(time.time(), 60)
        if minute != self._minute:
            self._minute, self._counts = int(minute), Counter()
        self._counts[user_id] += 1
        requests = self._counts[user_id]
        if self._rt.redis.kind == "shared":
            key = f"{self._rt.namespace}:rate:{self._minute}:{user_id}"
            with suppress(*REDIS_FAULTS):  # Without Redis, each replica still holds its own count.
                pipeline = self._rt.redis.client.pipeline(transaction=False)
                pipeline.incr(key)
                pipeline.expire(key, 120)
                shared, _ = await pipeline.execute()
                requests = max(requests, shared)
        if requests > limit:
            raise RateLimited(
                "rate_limited",
                f"This user has made more than {limit} requests this minute (DEPUTIZE_RATE_LIMIT). Wait, then repeat.",
                retry_after=math.ceil(60 - second),
            )
