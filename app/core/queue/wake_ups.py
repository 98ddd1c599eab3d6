"""Wakes one process of many, so that the work for each job does not grow with their number.

Each topic is a Redis list, and the listening processes block on it. Redis serves the one that has waited longest.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from arq import ArqRedis

from app.core.queue.redis import REDIS_ERRORS

_PREFIX = "one/"
_MAX_WAITING = 100
_BLOCK_SECONDS = 1
_EXPIRY_SECONDS = 60


def for_one_listener(topic: str) -> str:
    """A bus topic whose messages are empty, and reach one process. Its listeners must also poll."""
    return _PREFIX + topic


def is_for_one_listener(topic: str) -> bool:
    return topic.startswith(_PREFIX)


class WakeUps:
    def __init__(self, redis: ArqRedis, key_prefix: str, deliver: Callable[[str], object]) -> None:
        self._redis, self._key_prefix, self._deliver = redis, key_prefix, deliver
        self._unsent: Counter[str] = Counter()
        self._has_unsent = asyncio.Event()
        self._topics: set[str] = set()
        self._has_topics = asyncio.Event()

    def send(self, topic: str) -> None:
        self._unsent[topic] += 1
        self._has_unsent.set()

    def listen(self, topic: str, *, is_wanted: bool) -> None:
        (self._topics.add if is_wanted else self._topics.discard)(topic)
        (self._has_topics.set if self._topics else self._has_topics.clear)()

    async def keep_sending(self) -> None:
        while is_not_cancelled():
            await self._has_unsent.wait()
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent, Counter()
            try:
                async with self._redis.pipeline(transaction=False) as pipeline:
                    for topic, count in unsent.items():
                        pipeline.rpush(key := self._key_prefix + topic, *[b""] * min(count, _MAX_WAITING))
                        pipeline.ltrim(key, 0, _MAX_WAITING - 1)
                        pipeline.expire(key, _EXPIRY_SECONDS)
                    await pipeline.execute()
            except REDIS_ERRORS:
                for topic in unsent:
                    self._deliver(topic)

    async def keep_receiving(self) -> None:
        while is_not_cancelled():
            await self._has_topics.wait()
            with suppress(*REDIS_ERRORS):
                keys = [self._key_prefix + topic for topic in self._topics]
                if popped := await self._redis.blpop(keys, _BLOCK_SECONDS):  # type: ignore[misc]
                    self._deliver(popped[0].decode().removeprefix(self._key_prefix))
                continue
            await asyncio.sleep(_BLOCK_SECONDS)


def is_not_cancelled() -> bool:
    """On Python 3.11, redis-py can swallow a cancellation that arrives during a command."""
    task = asyncio.current_task()
    return task is not None and not task.cancelling()
