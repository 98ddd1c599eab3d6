"""One request in flight."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from app.upstream.exchange import Lost, NotSent, Outcome, Request, Target


class Call:
    """Knows whether any of the request has left this process, which decides what a failure means."""

    def __init__(self, id: int, target: Target, request: Request, body: bytes, version: str | None) -> None:
        self.id = id
        self.target = target
        self.request = request
        self.body = body
        self.version = version
        """The revision stamped on a modern request. None in the older generation."""
        self.sent = False
        self.questions: dict[str, asyncio.Task[None]] = {}
        self.unanswered = 0
        self._loop = asyncio.get_running_loop()
        self.outcome: asyncio.Future[Outcome] = self._loop.create_future()
        self._timer: asyncio.TimerHandle | None = None
        self._pauses = 0
        self._seconds_left: float | None = None

    def sending(self) -> None:
        """Call just before the first byte is written. Once reported as not sent, a request never leaves."""
        if self.outcome.done():
            raise asyncio.CancelledError
        self.sent = True

    def settle(self, outcome: Outcome) -> None:
        """The first outcome stands."""
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def fail(self, lost: Lost) -> None:
        self.settle(lost if self.sent else NotSent("unreachable", lost.reason))

    def start_clock(self, seconds: float) -> None:
        self._timer = self._loop.call_later(seconds, self._expire)

    def stop_clock(self) -> None:
        if self._timer is not None:
            self._seconds_left = self._timer.when() - self._loop.time()
            self._timer.cancel()
            self._timer = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self.stop_clock()
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses and self._seconds_left is not None and not self.outcome.done():
                self.start_clock(self._seconds_left)

    def _expire(self) -> None:
        what = "reply" if self.sent else "accept a connection"
        self.fail(Lost("timeout", f"The server did not {what} within {self.request.timeout:.3g} seconds."))
