"""Older clients' HTTP sessions, and their resumable streams.

They are stored in Redis, so any replica can serve any request. Losing a session loses no work.
"""

import json
import re
import secrets
import time
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_REQUEST
from msgspec import structs

from app.core import jsontext
from app.core.errors import NotFound, Unavailable
from app.core.jsontext import Json
from app.core.queue.bus import RECONNECTED, Message
from app.core.queue.redis import REDIS_ERRORS
from app.core.streams import OpenStream
from app.gateway import deduplication, rpc, subscriptions
from app.gateway.request import ClientCapabilities, ClientChannel, McpCaller, McpRequest
from app.gateway.responses import Responder
from app.gateway.rpc import RpcError
from app.upstream.jsonrpc import notification

IDLE_SECONDS = 3600

_LOG_SECONDS = 300
_PAGE_EVENTS = 8
_RENEW_SECONDS = IDLE_SECONDS / 12
"""How often an idle GET stream renews its session."""
_MAIN_STREAM = "main"
"""The stream that a GET opens. Each streamed POST has one of its own."""
_ID = re.compile(r"[A-Za-z0-9_-]{43}")
_UNKNOWN = "The session is unknown or has ended. Send `initialize` again."
_UNAVAILABLE = "Redis, which holds sessions, is unavailable. Try again, or speak 2026-07-28, which needs no session."
_MAX_LOGGED_BYTES = 1024 * 1024
_TOO_LARGE = rpc.RpcError(INTERNAL_ERROR, "The request was carried out, but its reply is too large to send again.")
_EVENT_ID = re.compile(r"(\w{1,20}):([0-9]{1,15}-[0-9]{1,9})")
_START = "0-0"
_GONE = "That request has ended, and its reply is no longer kept. If it was a write, check before you repeat it."


@dataclass(frozen=True)
class _LoggedEvent:
    position: str
    stream: str
    data: bytes
    is_last: bool


class McpSession(ClientChannel):
    capabilities: ClientCapabilities

    def __init__(self, caller: McpCaller, id: str) -> None:
        self.id, self.services = id, caller.services
        self._key = f"{self.services.namespace}:mcp:{id}"
        self._log, self._uris = f"{self._key}:log", f"{self._key}:uris"
        endpoint = caller.endpoint
        self._owner = json.dumps(
            [caller.user_id, caller.grant and caller.grant.id, endpoint.connection, endpoint.search]
        )

    @classmethod
    async def begin(cls, caller: McpCaller, capabilities: ClientCapabilities) -> "McpSession":
        session = cls(caller, secrets.token_urlsafe(32))
        session.capabilities = capabilities
        await session.set_fields(owner=session._owner, terms=json.dumps(structs.astuple(capabilities)))
        return session

    @classmethod
    async def find(cls, caller: McpCaller, id: str) -> "McpSession":
        session = cls(caller, id)
        owner, stored = await session.get_fields("owner", "terms") if _ID.fullmatch(id) else (None, None)
        if owner != session._owner or stored is None:
            raise NotFound("unknown_session", _UNKNOWN)
        version, modes, *others = json.loads(stored)
        session.capabilities = ClientCapabilities(version, tuple(modes), *others)
        return session

    async def end(self) -> None:
        await self._execute(lambda redis: redis.delete(self._key, self._log, self._uris))
        self.services.bus.publish(self.id)

    async def set_fields(self, **fields: str) -> None:
        await self._execute(lambda redis: redis.hset(self._key, mapping=fields))

    async def delete_field(self, name: str) -> None:
        await self._execute(lambda redis: redis.hdel(self._key, name))

    async def get_fields(self, *names: str) -> list[str | None]:
        return [value and value.decode() for value in await self._execute(lambda redis: redis.hmget(self._key, names))]

    async def watch(self, uri: str, *, wanted: bool) -> None:
        if wanted and len(await self.watched()) >= subscriptions.MAX_WATCHED:
            raise rpc.bad_params(
                f"A session watches at most {subscriptions.MAX_WATCHED} resources. Unsubscribe from one."
            )
        await self._execute(lambda redis: redis.sadd(self._uris, uri) if wanted else redis.srem(self._uris, uri))

    async def watched(self) -> Collection[str]:
        return [uri.decode() for uri in await self._execute(lambda redis: redis.smembers(self._uris))]

    async def swap_digest(self, name: str, digest: str) -> str | None:
        before = await self._execute(lambda redis: redis.hget(self._key, name).hset(self._key, name, digest))
        return before.decode() if before else None

    async def notify(self, message: Json) -> None:
        await self.append(_MAIN_STREAM, jsontext.encode(message))

    async def append(self, stream: str, data: bytes, *, is_last: bool = False) -> str:
        """Returns the event's position."""
        fields = {"stream": stream, "data": data, "last": int(is_last)}
        position: bytes = await self._execute(
            lambda redis: (
                redis.xadd(self._log, fields, maxlen=self.services.settings.gateway_session_events, approximate=False)
                .xtrim(self._log, minid=_oldest_kept(), approximate=False)
                .expire(self._log, _LOG_SECONDS)
            )
        )
        self.services.bus.publish(self.id, {"stream": stream})
        return position.decode()

    async def after(self, position: str) -> list[_LoggedEvent]:
        """The next page of the log, whatever the stream."""
        entries = await self._execute(lambda redis: redis.xrange(self._log, f"({position}", count=_PAGE_EVENTS))
        return [_LoggedEvent(at.decode(), e[b"stream"].decode(), e[b"data"], e[b"last"] == b"1") for at, e in entries]

    async def at(self, position: str) -> _LoggedEvent | None:
        entries = await self._execute(lambda redis: redis.xrange(self._log, position, position))
        return next(
            (_LoggedEvent(position, e[b"stream"].decode(), e[b"data"], e[b"last"] == b"1") for _, e in entries), None
        )

    async def _execute(self, commands: Callable[[Any], object]) -> Any:
        """Runs a pipeline that also renews the session's expiry, and returns the first command's result."""
        try:
            async with self.services.redis.client.pipeline(transaction=False) as pipeline:
                commands(pipeline)
                pipeline.expire(self._key, IDLE_SECONDS)
                pipeline.expire(self._uris, IDLE_SECONDS)
                return (await pipeline.execute())[0]
        except REDIS_ERRORS:
            raise Unavailable("sessions_unavailable", _UNAVAILABLE, retry_after=2) from None


def _oldest_kept() -> str:
    return f"{round((time.time() - _LOG_SECONDS) * 1000)}-0"


class ReplyStream:
    """The event stream that answers a POST. In a session its events are logged, so that the client can resume it."""

    def __init__(self, request: McpRequest, out: Responder) -> None:
        self._request, self._out = request, out
        self._session = request.channel if isinstance(request.channel, McpSession) else None
        self._name = ""

    async def keep_alive(self) -> None:
        await self._begin()
        await self._out.keep_alive()

    async def send(self, data: bytes, *, is_last: bool = False) -> None:
        await self._begin()
        if is_last and self._session and self._request.uncollected:
            with suppress(Unavailable):
                await self._session.set_fields(**{f"owed:{self._name}": " ".join(self._request.uncollected)})
        id = None
        if self._session and self._may_log(len(data)):
            id = await self._log(data, is_last=is_last)
        elif is_last:
            id = await self._log(jsontext.encode(_TOO_LARGE.reply(self._request.id)), is_last=True)
        if is_last and self._session:
            with suppress(Unavailable):
                await self._session.delete_field(f"open:{self._name}")
        await self._out.event(data, id)

    def _may_log(self, size: int) -> bool:
        """Counts the bytes against the user's share of Redis."""
        services = self._request.services
        key = self._request.caller.user_id, int(monotonic() // _LOG_SECONDS)
        total = services.logged_bytes.get(key, 0) + size
        if has_room := size <= _MAX_LOGGED_BYTES and total <= services.settings.max_stream_bytes:
            services.logged_bytes[key] = total
        return has_room

    async def _begin(self) -> None:
        if not self._out.has_begun:
            await self._out.begin_stream()
            self._name = secrets.token_hex(6)
            if self._session:
                with suppress(Unavailable):
                    await self._session.set_fields(**{f"open:{self._name}": "1"})
            if self._session and _accepts_empty_events(self._session):
                await self._out.event(b"", await self._log(b""))

    async def _log(self, data: bytes, *, is_last: bool = False) -> str | None:
        if self._session:
            with suppress(Unavailable):  # The client that is still connected gets its reply all the same.
                return _event_id(self._name, await self._session.append(self._name, data, is_last=is_last))
        return None


def _event_id(stream: str, position: str) -> str:
    return f"{stream}:{position}"


def _accepts_empty_events(session: McpSession) -> bool:
    """An empty event gives the client an id to resume from. Clients of earlier revisions fail on it."""
    return session.capabilities.version >= "2025-11-25"


async def serve_get(caller: McpCaller, session: McpSession, out: Responder) -> None:
    """Sends the session's stream of changes, or with `Last-Event-ID` the rest of a stream that broke."""
    with caller.open_stream() as out.stream:
        await _serve_get(caller, session, out, out.stream)


async def _serve_get(caller: McpCaller, session: McpSession, out: Responder, opened: OpenStream) -> None:
    given = caller.headers.get("last-event-id")
    if given is None:
        [delivered] = await session.get_fields("delivered")
        given = delivered and _event_id(_MAIN_STREAM, delivered)
    stream, position = match.groups() if (match := _EVENT_ID.fullmatch(given or "")) else (_MAIN_STREAM, _START)
    reader, bus = _LogReader(caller, session, out, opened, stream, position), caller.services.bus
    async with (
        bus.listening(session.id, reader.on_message),
        bus.listening(RECONNECTED, lambda _: caller.services.streams.spread(reader.wake)),
        AsyncExitStack() as stack,
    ):
        seen = await session.at(position) if given else None
        if given and seen is None:
            for method in subscriptions.LIST_CHANGES.values():
                await session.notify(notification(method))
            if stream != _MAIN_STREAM and await _is_gone(session, stream):
                raise RpcError(INVALID_REQUEST, _GONE, status=410)
        if stream == _MAIN_STREAM:
            await stack.enter_async_context(subscriptions.watch_changes(caller, opened, session))
            await reader.take_over()
            if "last-event-id" not in caller.headers and _accepts_empty_events(session):
                await session.append(_MAIN_STREAM, b"")
        await out.begin_stream()
        await out.keep_alive()
        stack.callback(out.watch_for_disconnect(reader.wake).cancel)
        with suppress(Unavailable):
            if not (seen and seen.is_last):
                await reader.follow()
        await out.end_stream()


async def _is_gone(session: McpSession, stream: str) -> bool:
    """Whether the stream has ended and its reply was trimmed from the log."""
    [is_open], position = await session.get_fields(f"open:{stream}"), _START
    while not is_open and (events := await session.after(position)):
        if any(event.stream == stream for event in events):
            return False
        position = events[-1].position
    return not is_open


class _LogReader:
    def __init__(
        self, caller: McpCaller, session: McpSession, out: Responder, opened: OpenStream, stream: str, position: str
    ) -> None:
        self._caller, self._session, self._out, self._opened = caller, session, out, opened
        self._stream, self._position = stream, position
        self._id = secrets.token_hex(8)

    async def take_over(self) -> None:
        """A session has one main stream, so this ends the previous reader, on whichever replica it runs."""
        await self._session.set_fields(reader=self._id)
        self._caller.services.bus.publish(self._session.id)

    def wake(self) -> None:
        self._opened.inbox.put({})

    def on_message(self, message: Message) -> None:
        if message.get("stream", self._stream) == self._stream:
            self.wake()

    async def follow(self) -> None:
        with self._caller.services.streams.keeping_alive(self._opened.inbox.wake):
            while not self._out.is_disconnected and await self._is_wanted() and await self._catch_up():
                await self._wait()
        # Changes are logged for a while yet, so that a client which comes back has missed none.
        until = monotonic() + _LOG_SECONDS
        while (
            self._stream == _MAIN_STREAM
            and self._out.is_disconnected
            and monotonic() < until
            and await self._is_wanted()
        ):
            await self._opened.inbox.next(until - monotonic())

    async def _wait(self) -> None:
        """Sends keep-alives until the session may have changed."""
        # The main stream's events come from this process. Another process may log a reply and die before it says so.
        until = monotonic() + (_RENEW_SECONDS if self._stream == _MAIN_STREAM else 0)
        while await self._opened.inbox.next() is None:
            await self._out.keep_alive()
            if monotonic() >= until:
                return

    async def _is_wanted(self) -> bool:
        if self._opened.end_reason:
            return False
        owner, reader = await self._session.get_fields("owner", "reader")
        return owner is not None and (self._stream != _MAIN_STREAM or reader == self._id)

    async def _collect(self) -> None:
        """Marks the outcome as collected, since the client resumed. The same arguments then make a new call."""
        [uncollected] = await self._session.get_fields(f"owed:{self._stream}")
        if uncollected and not self._out.is_disconnected:
            await deduplication.mark_collected(self._caller.services.db, self._caller.user_id, *uncollected.split())

    async def _catch_up(self) -> bool:
        """False once the stream's last event is sent."""
        while not (self._opened.end_reason or self._out.is_disconnected):
            position = self._position
            async with self._opened.holding(_PAGE_EVENTS * _MAX_LOGGED_BYTES):
                if not await self._send_page():
                    return False
            if self._position == position:
                break
        return True

    async def _send_page(self) -> bool:
        events = await self._session.after(self._position)
        self._position = events[-1].position if events else self._position
        mine = [event for event in events if event.stream == self._stream]
        for event in mine:
            if event.is_last:
                await self._collect()
            await self._out.event(event.data, _event_id(self._stream, event.position))
            if event.is_last:
                return False
        if mine and self._stream == _MAIN_STREAM and not self._out.is_disconnected:
            await self._session.set_fields(delivered=mine[-1].position)
        return True
