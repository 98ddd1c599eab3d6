"""What every transport offers a session."""

import asyncio
import logging
import random
import traceback
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, ClassVar

from app.core.outbound import Outbound
from app.upstream.call import Call
from app.upstream.exchange import Json, Lost, Outcome, SendAgain, Target
from app.upstream.inbox import Inbox

log = logging.getLogger(__name__)

_POST_SECONDS = 30


class Wire(ABC):
    name: ClassVar[str]

    def __init__(self, outbound: Outbound, target: Target, max_reply_bytes: int) -> None:
        self.outbound = outbound
        self.target = target
        """The latest seen, whose credentials serve the traffic that belongs to no call."""
        self.max_reply_bytes = max_reply_bytes
        self.inbox = Inbox(self.tell, self.spawn)
        self.handshake_version: str | None = None
        self.ended = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing: asyncio.Task[None] | None = None

    @abstractmethod
    async def connect(self) -> Outcome | None:
        """Returns why it failed, if it did."""

    @abstractmethod
    async def deliver(self, call: Call) -> None:
        """Writes the request, calling `call.sending()` first. Settles the call with any failure."""

    @abstractmethod
    async def post(self, message: Json) -> Outcome | None:
        """Writes a notification or a response. Returns why it failed, if it did."""

    @abstractmethod
    async def release(self) -> None:
        """Lets go of the server, in bounded time."""

    async def listen(self, *, for_changes: bool) -> None:
        """Opens an older server's stream for messages outside any call, where that takes a step of its own."""
        return

    def adopt(self, target: Target) -> bool:
        """Takes on the target's credentials, or says that it needs a new wire."""
        if self.ended or target.address != self.target.address:
            return False
        self.target = target
        return True

    def start_delivery(self, call: Call) -> asyncio.Task[None]:
        return self.spawn(self.deliver(call), call)

    async def tell(self, message: Json) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_POST_SECONDS):
                await self.post(message)

    def spawn(self, work: Coroutine[Any, Any, None], call: Call | None = None) -> asyncio.Task[None]:
        """Runs `work` until the wire closes. If it crashes, whoever waits on it is told."""

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) is not None:
                # The error's own text is left out: it could quote a header.
                log.error(
                    "%s on an MCP wire\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
                )
                (call.fail if call else self.end)(Lost("bad_reply", "The exchange with the server broke down."))

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    def end(self, lost: Lost) -> None:
        self.ended = True
        for call in self.inbox.calls.values():
            call.settle(lost if call.sent else SendAgain("The connection to the server had closed."))

    async def aclose(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        self.end(Lost("disconnected", "The connection was closed before the server replied."))
        try:
            await self.release()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)


class Backoff:
    """Paces the reopening of a standing stream: quickly after one that lasted, ever slower otherwise."""

    def __init__(self) -> None:
        self._seconds = 0.25

    async def wait(self, lasted: float, at_least: float = 0) -> None:
        self._seconds = 0.5 if lasted > 10 else min(self._seconds * 2, 60)
        await asyncio.sleep(max(at_least, self._seconds * random.uniform(1, 1.5)))
