"""Best-effort messages between processes. A message can be lost, so a listener also needs core/watcher.py."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from itertools import filterfalse
from time import monotonic
from typing import Any
from weakref import WeakSet

import structlog

from app.core import jsontext
from app.core.ids import new_id
from app.core.queue.redis import REDIS_ERRORS, Redis
from app.core.queue.wake_ups import WakeUps, is_for_one_listener, is_not_cancelled

Message = dict[str, Any]
Listener = Callable[[Message], object]

log = structlog.get_logger()

RECONNECTED = "bus_reconnected"
"""A process has reached Redis again, so messages from or to it may have been lost."""

_OUTBOX_SIZE, _OUTBOX_BYTES = 20_000, 16 * 1024 * 1024
_INBOX_SIZE, _INBOX_BYTES = 2_000, 2 * 1024 * 1024
_SUBSCRIBE_SECONDS = 0.5
_PING_SECONDS = 3
_RECONNECT_SECONDS = 0.5
_MESSAGES_PER_TURN = 100
_UNHEARD_SECONDS = 2


class RemoteListeners:
    """What one publisher knows of a topic's listeners in other processes. Redis counts them at each message.

    After a message that none heard, the next ones stay in this process for a time. So a new listener must tell the
    publisher, which then takes a new one of these.
    """

    def __init__(self) -> None:
        self.absent_until = 0.0

    @property
    def may_exist(self) -> bool:
        return monotonic() >= self.absent_until


class Inbox:
    """Messages in order, for one reader. A slow reader loses the oldest. A message that may be large has a `size`."""

    def __init__(self) -> None:
        self._messages: deque[Message] = deque()
        self._bytes = 0
        self._waiter: asyncio.Future[None] | None = None
        self.has_overflowed = False
        """The reader resets it."""

    def put(self, message: Message) -> None:
        self._messages.append(message)
        self._bytes += message.get("size", 0)
        while len(self._messages) > (1 if self._bytes > _INBOX_BYTES else _INBOX_SIZE):
            self._take()
            self.has_overflowed = True
        self.wake()

    async def next(self, timeout: float | None = None) -> Message | None:
        if not self._messages:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if timeout is None else loop.call_later(timeout, self.wake)
            try:
                await self._waiter
            finally:
                if timer:
                    timer.cancel()
        return self._take() if self._messages else None

    def _take(self) -> Message:
        message = self._messages.popleft()
        self._bytes -= message.get("size", 0)
        return message

    def wake(self) -> None:
        """Makes a waiting `next` return, as its timeout does."""
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Bus:
    def __init__(self, redis: Redis | None, namespace: str) -> None:
        self._redis = redis.client if redis and redis.kind == "shared" else None
        self._prefix = f"{namespace}:"
        self._id = new_id("bus")
        self._listeners: dict[str, dict[object, Listener]] = {}
        self._local_listeners: dict[str, set[Listener]] = {}
        self._outbox: deque[tuple[str, bytes, RemoteListeners | None]] = deque()
        self._outbox_bytes = 0
        self._outgoing = asyncio.Event()
        self._inboxes: WeakSet[Inbox] = WeakSet()
        self._is_answering = False
        """Whether Redis is worth waiting for."""
        self._changed: set[str] = set()
        """The topics that have gained their first listener or lost their last, since Redis was last told."""
        self._requested: set[str] = set()
        self._confirmed: dict[str, asyncio.Event] = {}
        deliver = partial(self._deliver, message={})
        self._wake_ups = None if self._redis is None else WakeUps(self._redis, self._prefix, deliver)

    def may_be_heard(self, topic: str, remote: RemoteListeners) -> bool:
        return topic in self._listeners or (self._redis is not None and remote.may_exist)

    def publish(
        self, topic: str, message: Message | None = None, *, local: bool = False, remote: RemoteListeners | None = None
    ) -> None:
        """Listeners in this process are called at once. With `local`, other processes are not told."""
        if self._wake_ups and not local and is_for_one_listener(topic):
            if self._is_answering:
                self._wake_ups.send(topic)
                return
            local = True
        self._deliver(topic, message or {})
        if self._redis is not None and not local and (remote is None or remote.may_exist):
            self._outbox.append((topic, data := jsontext.encode([self._id, message or {}]), remote))
            self._outbox_bytes += len(data)
            while len(self._outbox) > (1 if self._outbox_bytes > _OUTBOX_BYTES else _OUTBOX_SIZE):
                self._outbox_bytes -= len(self._outbox.popleft()[1])
            self._outgoing.set()

    def subscribe(self, topic: str, listener: Listener) -> Callable[[], None]:
        """Calls `listener` for as long as the process runs, or until the returned function is called."""
        if topic not in self._listeners:
            self._listeners[topic] = {}
            self._note_change(topic)
        listeners, key = self._listeners[topic], object()
        listeners[key] = listener

        def unsubscribe() -> None:
            del listeners[key]
            if not listeners:
                del self._listeners[topic]
                self._note_change(topic)

        return unsubscribe

    @asynccontextmanager
    async def listening(self, topic: str, listener: Listener) -> AsyncIterator[None]:
        """Calls `listener` with whatever is published from now on, here or in another process."""
        unsubscribe = self.subscribe(topic, listener)
        try:
            if self._is_answering and not is_for_one_listener(topic):
                await self._until_subscribed(topic)
            yield
        finally:
            unsubscribe()

    @contextmanager
    def listening_locally(self, topic: str, listener: Listener) -> Iterator[None]:
        """As `listening`, but Redis is not asked for other processes' messages."""
        (listeners := self._local_listeners.setdefault(topic, set())).add(listener)
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._local_listeners[topic]

    @asynccontextmanager
    async def inbox(self, topic: str) -> AsyncIterator[Inbox]:
        inbox = self.new_inbox()
        async with self.listening(topic, inbox.put):
            yield inbox

    def new_inbox(self) -> Inbox:
        """An inbox that listens to no topic yet."""
        self._inboxes.add(inbox := Inbox())
        return inbox

    def wake_all(self) -> None:
        """Wakes every task that waits on an inbox, as when the process is stopping."""
        for inbox in self._inboxes:
            inbox.put({})

    async def run(self) -> None:
        """Sends and receives other processes' messages, and reconnects after an outage of Redis."""
        has_failed = False
        while self._redis is not None and self._wake_ups:
            try:
                # In a task of its own, for the reason that `tasks.gather_or_cancel` gives.
                await asyncio.create_task(self._use_connection(self._wake_ups, is_reconnecting=has_failed))
            except* REDIS_ERRORS:
                has_failed = True
            finally:
                self._is_answering = False
                for confirmed in self._confirmed.values():
                    confirmed.set()
                self._confirmed.clear()
                self._requested.clear()
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _use_connection(self, wake_ups: WakeUps, *, is_reconnecting: bool) -> None:
        assert self._redis is not None
        async with self._redis.pubsub() as pubsub, asyncio.TaskGroup() as group:
            await pubsub.subscribe(self._prefix)  # Opens the connection.
            self._changed.update(filterfalse(is_for_one_listener, self._listeners))
            self._outgoing.set()
            group.create_task(self._receive(pubsub, is_reconnecting=is_reconnecting))
            group.create_task(self._send(pubsub))
            group.create_task(wake_ups.keep_sending())
            group.create_task(wake_ups.keep_receiving())

    def _deliver(self, topic: str, message: Message) -> None:
        if topic in self._listeners or topic in self._local_listeners:
            for listener in (*self._listeners.get(topic, {}).values(), *self._local_listeners.get(topic, ())):
                try:
                    listener(message)
                except Exception:
                    log.exception("bus listener failed", topic=topic)

    def _note_change(self, topic: str) -> None:
        if self._wake_ups is None:
            return
        if is_for_one_listener(topic):
            self._wake_ups.listen(topic, is_wanted=topic in self._listeners)
        elif topic in self._listeners or topic in self._requested:
            self._changed.add(topic)
            self._outgoing.set()
        else:  # Redis was never told, as during an outage.
            self._changed.discard(topic)
            self._confirmed.pop(topic, None)

    async def _until_subscribed(self, topic: str) -> None:
        if not (confirmed := self._confirmed.setdefault(topic, asyncio.Event())).is_set():
            try:
                async with asyncio.timeout(_SUBSCRIBE_SECONDS):
                    await confirmed.wait()
            except TimeoutError:
                self._is_answering = False

    async def _receive(self, pubsub: Any, *, is_reconnecting: bool) -> None:
        count, has_pinged = 0, False
        while is_not_cancelled():
            if (received := await pubsub.get_message(timeout=_PING_SECONDS)) is None:
                if has_pinged:  # This connection can be dead while Redis answers on the others.
                    raise TimeoutError
                await pubsub.ping()
                has_pinged = True
                continue
            count, has_pinged, self._is_answering = count + 1, False, True
            if count == 1 and is_reconnecting:
                self.publish(RECONNECTED)
            if received["type"] in ("message", "subscribe"):
                topic = received["channel"].decode().removeprefix(self._prefix)
                if received["type"] == "message":
                    sender, message = jsontext.loads(received["data"])
                    if sender != self._id:
                        self._deliver(topic, message)
                elif topic in self._requested:
                    self._confirmed.setdefault(topic, asyncio.Event()).set()
            if count % _MESSAGES_PER_TURN == 0:
                await asyncio.sleep(0)  # Reading what is buffered never yields.

    async def _send(self, pubsub: Any) -> None:
        while is_not_cancelled():
            await self._outgoing.wait()
            self._outgoing.clear()
            if self._changed:
                await self._update_subscriptions(pubsub)
            if self._outbox:
                await self._send_outbox()

    async def _send_outbox(self) -> None:
        assert self._redis is not None
        counted = []
        async with self._redis.pipeline(transaction=False) as pipeline:
            for number, (topic, data, remote) in enumerate(self._outbox):
                pipeline.publish(self._prefix + topic, data)
                if remote:  # Redis counts this process too.
                    counted.append((number, remote, topic in self._confirmed and self._confirmed[topic].is_set()))
            self._outbox.clear()
            self._outbox_bytes = 0
            receivers = await pipeline.execute()
        for number, remote, is_subscribed in counted:
            if receivers[number] <= is_subscribed:
                remote.absent_until = monotonic() + _UNHEARD_SECONDS

    async def _update_subscriptions(self, pubsub: Any) -> None:
        changed, self._changed = self._changed, set()
        added = [topic for topic in changed if topic in self._listeners and topic not in self._requested]
        dropped = [topic for topic in changed if topic not in self._listeners and topic in self._requested]
        self._requested.update(added)
        for topic in dropped:
            self._requested.remove(topic)
            self._confirmed.pop(topic, None)
        if added:
            await pubsub.subscribe(*(self._prefix + topic for topic in added))
        if dropped:
            await pubsub.unsubscribe(*(self._prefix + topic for topic in dropped))
