"""An older client's GET: its standing stream of changes, or the rest of a stream that broke."""

import re
import secrets
from contextlib import AsyncExitStack, suppress
from time import monotonic

from mcp_types.jsonrpc import INVALID_REQUEST

from app.core.errors import Unavailable
from app.core.queue.bus import Inbox
from app.gateway import changes, listening, sessions, uncollected
from app.gateway.callers import Caller
from app.gateway.responses import Responder
from app.gateway.rpc import RpcError
from app.gateway.sessions import MAIN, Session
from app.upstream.messages import notification

_EVENT_ID = re.compile(r"(\w{1,20}):([0-9]{1,15}-[0-9]{1,9})")
_START = "0-0"
_GONE = "That request has ended, and its reply is no longer kept. If it was a write, check before you repeat it."


def event_id(stream: str, position: str) -> str:
    return f"{stream}:{position}"


def takes_empty_events(session: Session) -> bool:
    """One gives the client a place to resume from. Clients of earlier revisions fail on it."""
    return session.terms.version >= "2025-11-25"


async def serve(caller: Caller, session: Session, out: Responder) -> None:
    given = caller.headers.get("last-event-id")
    if given is None:
        [delivered] = await session.recall("delivered")
        given = delivered and event_id(MAIN, delivered)
    stream, position = match.groups() if (match := _EVENT_ID.fullmatch(given or "")) else (MAIN, _START)
    reader = _Reader(caller, session, out, stream, position)
    async with caller.rt.bus.inbox(session.id) as inbox, AsyncExitStack() as stack:
        seen = await session.at(position) if given else None
        if given and seen is None:
            for method in changes.LIST_CHANGES.values():
                await session.tell(notification(method))
            if stream != MAIN and await _is_gone(session, stream):
                raise RpcError(INVALID_REQUEST, _GONE, status=410)
        if stream == MAIN:
            await stack.enter_async_context(changes.following(caller, session))
            await reader.take_over()
            if "last-event-id" not in caller.headers and takes_empty_events(session):
                await session.append(MAIN, b"")
        await out.begin_stream()
        await out.keep_alive(now=True)
        with out.noticing_hang_up(lambda: inbox.put({})), suppress(Unavailable):
            if not (seen and seen.is_last):
                await reader.follow(inbox)
        await out.end_stream()


async def _is_gone(session: Session, stream: str) -> bool:
    """Whether its reply was given and has left the log, so that waiting would bring nothing."""
    [is_open], position = await session.recall(f"open:{stream}"), _START
    while not is_open and (events := await session.after(position)):
        if any(event.stream == stream for event in events):
            return False
        position = events[-1].position
    return not is_open


class _Reader:
    def __init__(self, caller: Caller, session: Session, out: Responder, stream: str, position: str) -> None:
        self._caller, self._session, self._out = caller, session, out
        self._stream, self._position = stream, position
        self._id = secrets.token_hex(8)

    async def take_over(self) -> None:
        """A session has one standing stream. Whichever replica held the last one lets go."""
        await self._session.note(reader=self._id)
        self._caller.rt.bus.publish(self._session.id)

    async def follow(self, inbox: Inbox) -> None:
        while not self._out.has_hung_up and await self._is_wanted() and await self._catch_up():
            await self._out.keep_alive()
            await inbox.next(listening.CHECK_CALLER_SECONDS)
        # Changes are logged for a while yet, so that a client which comes back has missed none.
        until = monotonic() + sessions.LOG_SECONDS
        while self._stream == MAIN and self._out.has_hung_up and monotonic() < until and await self._is_wanted():
            await inbox.next(until - monotonic())

    async def _is_wanted(self) -> bool:
        if self._caller.rt.stopping.is_set():
            return False
        owner, reader = await self._session.recall("owner", "reader")
        is_current = owner is not None and (self._stream != MAIN or reader == self._id)
        return is_current and await self._caller.is_still_welcome()

    async def _collect(self) -> None:
        """The client is getting the outcome after all, so the same arguments are a new call from now on."""
        [owed] = await self._session.recall(f"owed:{self._stream}")
        if owed and not self._out.has_hung_up:
            await uncollected.collect(self._caller.rt, self._caller.user_id, *owed.split())

    async def _catch_up(self) -> bool:
        """False once the stream's last event is sent."""
        while events := await self._session.after(self._position):
            self._position = events[-1].position
            mine = [event for event in events if event.stream == self._stream]
            for event in mine:
                if event.is_last:
                    await self._collect()
                await self._out.event(event.data, event_id(self._stream, event.position))
                if event.is_last:
                    return False
            if mine and self._stream == MAIN and not self._out.has_hung_up:
                await self._session.note(delivered=mine[-1].position)
        return True
