"""Limits the requests that one caller has open in this process, and the bytes of their bodies and replies."""

import asyncio
from dataclasses import dataclass
from typing import Self

from starlette.types import Message, Scope, Send

from app.auth.principal import Principal
from app.core.errors import RateLimited, Unavailable
from app.core.settings import Settings

ON_ADMITTED = "on_admitted"
"""The key in a request's ASGI state under which the HTTP server leaves a function, to be told of a known caller."""
OPENED = "opened"
"""The key in that state of the `OpenRequest`, while it is open."""

_SMALL_REPLY_BYTES = 64 * 1024
_SLICE_BYTES = 256 * 1024
_RETRY_SECONDS = 1


@dataclass(slots=True)
class _Usage:
    open: int = 0
    streams: int = 0
    sockets: int = 0
    bytes: int = 0
    parsing: asyncio.Lock | None = None


def too_many_connections(whose: str = "This process has") -> Unavailable:
    detail = f"{whose} too many connections open for the limit on open files (`ulimit -Hn`). Close some, or raise it."
    return Unavailable("too_many_connections", detail, retry_after=_RETRY_SECONDS)


class OpenRequests:
    def __init__(self, settings: Settings, max_sockets: int) -> None:
        self.settings, self._max_sockets = settings, max_sockets
        self.total = _Usage()
        self.by_caller: dict[str, _Usage] = {}

    def open(self, principal: Principal, scope: Scope | None) -> "OpenRequest":
        """`scope` is None for a message on a WebSocket, which takes no socket of its own."""
        caller = principal.owner.user_id if principal.owner else principal.credential_id
        usage = self.by_caller.get(caller) or _Usage()
        if usage.open - usage.streams >= (limit := self.settings.max_open_requests):
            detail = f"This user has {limit:,} requests open (DEPUTIZE_MAX_OPEN_REQUESTS). Wait for one to end."
            raise RateLimited("too_many_open_requests", detail, retry_after=_RETRY_SECONDS)
        if usage.bytes > self.settings.max_bytes_in_flight:
            raise self.too_many_bytes()
        if scope is not None:
            if self.total.sockets >= self._max_sockets:
                raise too_many_connections()
            if usage.sockets >= self._max_sockets * 3 // 4:
                raise too_many_connections("This user has")
        self.by_caller[caller] = usage
        return OpenRequest(self, caller, usage, scope)

    def max_bytes(self) -> int:
        """One caller's share. It shrinks while several callers use all of theirs, so that the sum stays bounded."""
        share = self.settings.max_bytes_in_flight
        return share if self.total.bytes <= 2 * share else share // 16

    def too_many_bytes(self) -> RateLimited:
        detail = (
            f"This user's open requests and unread replies would hold over {self.max_bytes():,} bytes "
            "(DEPUTIZE_MAX_BYTES_IN_FLIGHT). Send fewer at once."
        )
        return RateLimited("too_many_bytes_in_flight", detail, retry_after=_RETRY_SECONDS)


class OpenRequest:
    """One request's part of its caller's share, until it is closed."""

    __slots__ = ("_all", "_bytes", "_caller", "_sockets", "_state", "_streams", "_usage")

    def __init__(self, all: OpenRequests, caller: str, usage: _Usage, scope: Scope | None) -> None:
        self._all, self._caller, self._usage, self._sockets = all, caller, usage, int(scope is not None)
        self._bytes = self._streams = 0
        usage.open += 1
        usage.sockets += self._sockets
        all.total.sockets += self._sockets
        self._state = {} if scope is None else scope.setdefault("state", {})
        self._state[OPENED] = self
        if on_admitted := self._state.get(ON_ADMITTED):
            on_admitted()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        del self._state[OPENED]
        self._add_bytes(-self._bytes)
        self._all.total.sockets -= self._sockets
        self._usage.sockets -= self._sockets
        self._usage.streams -= self._streams
        self._usage.open -= 1
        if not self._usage.open:
            del self._all.by_caller[self._caller]

    @property
    def parsing(self) -> asyncio.Lock:
        self._usage.parsing = self._usage.parsing or asyncio.Lock()
        return self._usage.parsing

    def mark_as_stream(self) -> None:
        """Streams have limits of their own, so from now on this counts only as a socket, with its body's bytes."""
        self._usage.streams += 1 - self._streams
        self._streams = 1

    def hold(self, size: int) -> None:
        """Counts more bytes for the request's body, or refuses them. A negative size gives them back."""
        if size > 0:
            self._require_room(size)
        self._add_bytes(size)

    def require_room_for_reply(self, size: int) -> None:
        """Only for a request that changed nothing, since its client will repeat it."""
        if size > _SMALL_REPLY_BYTES:
            self._require_room(size)

    def sending(self, send: Send) -> Send:
        """Wraps `send`, so that a large reply of the gateway counts until the client has read it."""

        async def send_counted(message: Message) -> None:
            body = message.get("body", b"")
            if len(body) <= _SMALL_REPLY_BYTES or self._streams:
                await send(message)
                return
            self._add_bytes(len(body))
            try:
                # The server takes any one message at once, and waits for the client only before the next.
                last = len(body) - 1
                for start in range(0, last, _SLICE_BYTES):
                    await send({**message, "body": body[start : min(start + _SLICE_BYTES, last)], "more_body": True})
                await send({**message, "body": body[last:]})
            finally:
                self._add_bytes(-len(body))

        return send_counted

    def _require_room(self, size: int) -> None:
        # A request by itself always fits, since its size has limits of its own.
        if self._usage.bytes > self._bytes and self._usage.bytes + size > self._all.max_bytes():
            raise self._all.too_many_bytes()

    def _add_bytes(self, size: int) -> None:
        self._bytes += size
        self._usage.bytes += size
        self._all.total.bytes += size
