"""A time limit on a reply that does not blame the server for this process's own slowness."""

import asyncio
from collections.abc import Callable
from time import monotonic

_LATE_SECONDS = 0.05
_MAX_EXTENSIONS = 20


class ReplyTimer:
    """Calls `expire` after `seconds`.

    When the event loop has been busy, the timer fires late, and the reply may lie unread in the socket. So a timer
    that is late waits that long again, if the request has been sent.
    """

    def __init__(self, seconds: float, expire: Callable[[], None], is_sent: Callable[[], bool] = lambda: True) -> None:
        self._seconds, self._expire, self._is_sent = seconds, expire, is_sent
        self._extensions = 0
        self._start(seconds)

    def cancel(self) -> float:
        """Returns the seconds that were left."""
        self._handle.cancel()
        return self._due - monotonic()

    def _start(self, seconds: float) -> None:
        self._due = monotonic() + seconds
        self._handle = asyncio.get_running_loop().call_later(seconds, self._fire)

    def _fire(self) -> None:
        late = monotonic() - self._due
        if late < -_LATE_SECONDS:  # uvloop counts from the start of the loop's turn, however long that has been.
            self._start(-late)
        elif late > _LATE_SECONDS and self._extensions < _MAX_EXTENSIONS and self._is_sent():
            self._extensions += 1
            self._start(min(late, self._seconds))
        else:
            self._expire()
