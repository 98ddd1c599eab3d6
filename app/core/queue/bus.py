"""Best-effort messages between processes. A message can be lost, so a listener must also poll SQL."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakSet

import structlog

from app.core.ids import new_id
from app.core.queue.redis import REDIS_ERRORS, Redis

Message = dict[str, Any]
Listener = Callable[[Message], object]

log = structlog.get_logger()

_OUTBOX_SIZE = 20_000
_INBOX_SIZE = 2_000


class Inbox:
    """A topic's messages, in order. A slow reader loses the oldest."""

    def __init__(self) -> None:
        self._messages: deque[Message] = deque(maxlen=_INBOX_SIZE)
        self._arrived = asyncio.Event()

    def put(self, message: Message) -> None:
        self._messages.append(message)
        self._arrived.set()

    async def next(self, timeout: float) -> Message | None:
        if not self._messages:
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._arrived.wait()
        return self._messages.popleft() if self._messages else None


def _is_not_cancelled() -> bool:
    """On Python 3.11, redis-py can swallow a cancellation that arrives during a command."""
    task = asyncio.current_task()
    return task is not None and not task.cancelling()


class Bus:
    def __init__(self, redis: Redis | None, namespace: str) -> None:
        self._redis = redis.client if redis and redis.kind == "shared" else None
        self._prefix = f"{namespace}:"
        self._id = new_id("bus")
        self._listeners: dict[str, list[Listener]] = {}
        self._outbox: deque[tuple[str, Message]] = deque(maxlen=_OUTBOX_SIZE)
        self._outgoing = asyncio.Event()
        self._inboxes: WeakSet[Inbox] = WeakSet()
        self._pubsub: Any = None
        self._requested: set[str] = set()
        self._confirmed: dict[str, asyncio.Event] = {}

    def publish(self, topic: str, message: Message | None = None, *, local: bool = False) -> None:
        """Listeners in this process are called at once. With `local`, other processes are not told."""
        self._deliver(topic, message or {})
        if self._redis is not None and not local:
            self._outbox.append((topic, message or {}))
            self._outgoing.set()

    def subscribe(self, topic: str, listener: Listener) -> None:
        """Calls `listener` for as long as the process runs."""
        self._listeners.setdefault(topic, []).append(listener)
        self._outgoing.set()

    @asynccontextmanager
    async def listening(self, topic: str, listener: Listener) -> AsyncIterator[None]:
        """Calls `listener` with whatever is published from now on, here or in another process."""
        listeners = self._listeners.setdefault(topic, [])
        listeners.append(listener)
        try:
            if self._pubsub is not None:
                await self._until_subscribed(topic)
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[topic]
                self._outgoing.set()

    @asynccontextmanager
    async def inbox(self, topic: str) -> AsyncIterator[Inbox]:
        inbox = Inbox()
        self._inboxes.add(inbox)
        async with self.listening(topic, inbox.put):
            yield inbox

    def wake_all(self) -> None:
        """Wakes every task that waits on an inbox, as when the process is stopping."""
        for inbox in self._inboxes:
            inbox.put({})

    async def run(self) -> None:
        """Sends and receives other processes' messages, and reconnects after an outage of Redis."""
        while self._redis is not None:
            try:
                async with self._redis.pubsub() as pubsub, asyncio.TaskGroup() as group:
                    await pubsub.subscribe(self._prefix)  # Opens the connection.
                    self._pubsub = pubsub
                    self._outgoing.set()
                    group.create_task(self._receive())
                    group.create_task(self._send())
            except* REDIS_ERRORS:
                pass
            finally:
                self._pubsub = None
                self._requested.clear()
                self._confirmed.clear()
            await asyncio.sleep(0.5)

    def _deliver(self, topic: str, message: Message) -> None:
        for listener in tuple(self._listeners.get(topic, ())):
            try:
                listener(message)
            except Exception:
                log.exception("bus listener failed", topic=topic)

    async def _until_subscribed(self, topic: str) -> None:
        self._outgoing.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._confirmed.setdefault(topic, asyncio.Event()).wait()

    async def _receive(self) -> None:
        while _is_not_cancelled():
            received = await self._pubsub.get_message(timeout=30)
            if received is None:
                await self._pubsub.ping()
            elif received["type"] in ("message", "subscribe"):
                topic = received["channel"].decode().removeprefix(self._prefix)
                if received["type"] == "message":
                    sender, message = json.loads(received["data"])
                    if sender != self._id:
                        self._deliver(topic, message)
                elif topic in self._confirmed:
                    self._confirmed[topic].set()

    async def _send(self) -> None:
        assert self._redis is not None
        while _is_not_cancelled():
            await self._outgoing.wait()
            self._outgoing.clear()
            await self._sync_subscriptions()
            async with self._redis.pipeline(transaction=False) as pipeline:
                while self._outbox:
                    topic, message = self._outbox.popleft()
                    pipeline.publish(self._prefix + topic, json.dumps([self._id, message]))
                await pipeline.execute()

    async def _sync_subscriptions(self) -> None:
        wanted = set(self._listeners)
        added, dropped = wanted - self._requested, self._requested - wanted
        self._requested = wanted
        self._confirmed = {topic: self._confirmed.get(topic) or asyncio.Event() for topic in wanted}
        if added:
            await self._pubsub.subscribe(*(self._prefix + topic for topic in added))
        if dropped:
            await self._pubsub.unsubscribe(*(self._prefix + topic for topic in dropped))
