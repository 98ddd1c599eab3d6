"""Open MCP sessions, one for each connection."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from app.core.outbound import Outbound
from app.upstream import listing
from app.upstream.exchange import Challenged, Json, NotSent, Outcome, Replied, Request, SendAgain, ServerInfo, Target
from app.upstream.handshake import Handshake
from app.upstream.messages import object_at
from app.upstream.redaction import redact, without_secrets
from app.upstream.session import Session, client_info

__all__ = ["Pool", "ServerInfo"]

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_CLOSED = NotSent("unreachable", "The connection was closed before the request was sent.")


@dataclass(eq=False)
class _Client:
    session: Session
    info: ServerInfo
    on_trial: bool
    """It replaces a session that the server forgot, and has yet to get a reply."""
    calls: int = 0


@dataclass(eq=False)
class _Slot:
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    client: _Client | None = None
    dialect: str | None = None
    forgotten: bool = False
    users: int = 0
    last_used: float = 0
    reaper: asyncio.TimerHandle | None = None


class Pool:
    """Nothing that a server does raises here: it comes back as an outcome."""

    def __init__(
        self,
        outbound: Outbound,
        *,
        client_name: str = "Deputize",
        idle_seconds: float = 300,
        max_reply_bytes: int | None = None,
        on_list_changed: Callable[[str], None] | None = None,
        on_news: Callable[[str, Json], None] | None = None,
    ) -> None:
        self._outbound = outbound
        self._client_info = client_info(client_name)
        self._idle_seconds = idle_seconds
        self._max_reply_bytes = max_reply_bytes or outbound.max_reply_bytes
        self._on_list_changed = on_list_changed
        self._on_news = on_news
        self._slots: dict[str, _Slot] = {}
        self._clients: set[_Client] = set()
        self._handshakes: dict[Handshake, _Slot] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False

    async def open(self, target: Target, *, timeout: float) -> ServerInfo | Challenged | NotSent:
        """Shakes hands unless a session is open already, in which case the credentials are not tried."""
        slot = self._enter(target.key)
        try:
            client = await self._client(slot, target, _now() + timeout)
            return client.info if isinstance(client, _Client) else client
        finally:
            self._leave(target.key, slot)

    async def send(self, target: Target, request: Request) -> Outcome:
        """Sends the request at most once. Cancelling this tells the server."""
        deadline = _now() + request.timeout
        slot = self._enter(target.key)
        try:
            client = await self._client(slot, target, deadline)
            if not isinstance(client, _Client):
                return client
            client.calls += 1
            try:
                outcome = await client.session.request(target, request, deadline - _now())
                return without_secrets(self._learn(slot, client, outcome), target)
            finally:
                client.calls -= 1
                if slot.client is not client:
                    self._close_if_unused(client)
        finally:
            self._leave(target.key, slot)

    async def list_all(self, target: Target, method: str, *, timeout: float, max_items: int) -> Outcome:
        """Every page as one result, such as `{"tools": [...]}`. Past `max_items` it is `reply_too_large`."""
        outcome = await listing.read_all(
            partial(self.send, target), method, timeout=timeout, max_items=max_items, max_bytes=self._max_reply_bytes
        )
        slot = self._slots.get(target.key)
        mirrors_headers = slot and slot.client and slot.client.session.mirrors_headers
        if method == "tools/list" and isinstance(outcome, Replied) and mirrors_headers:
            return Replied(listing.without_unusable_tools(outcome.result))
        return outcome

    async def drop(self, key: str) -> None:
        """Ends a connection's session. Calls in flight finish first, so that none is left unknown."""
        if closing := self._forget(key):
            await asyncio.shield(closing)

    async def aclose(self) -> None:
        self._closed = True
        for key in list(self._slots):
            self._forget(key)
        for client in self._clients:
            self._close(client.session)
        self._clients.clear()
        for handshake, slot in list(self._handshakes.items()):
            handshake.abandon()
            async with slot.opening:
                pass
        while self._closing:
            await asyncio.wait(self._closing)

    async def _client(self, slot: _Slot, target: Target, deadline: float) -> _Client | Challenged | NotSent:
        if not all(_HEADER_NAME.fullmatch(k) and _HEADER_VALUE.fullmatch(v) for k, v in target.headers.items()):
            return NotSent("blocked", "A header holds a line break or a character that HTTP forbids. Enter it again.")
        if client := self._usable(slot, target):
            return client
        try:
            async with asyncio.timeout_at(deadline):
                await slot.opening.acquire()
        except TimeoutError:
            return NotSent("unreachable", "The server did not answer in time. Try again later.")
        try:
            return self._usable(slot, target) or await self._shake_hands(slot, target, deadline)
        finally:
            slot.opening.release()

    def _usable(self, slot: _Slot, target: Target) -> _Client | None:
        if slot.client is not None and not slot.client.session.wire.adopt(target):
            self._retire(slot)
        return slot.client

    async def _shake_hands(self, slot: _Slot, target: Target, deadline: float) -> _Client | Challenged | NotSent:
        if self._slots.get(target.key) is not slot or self._closed:
            return _CLOSED
        handshake = Handshake(self._outbound, self._client_info, self._max_reply_bytes, target, deadline)
        self._handshakes[handshake] = slot
        try:
            info = await handshake.run(slot.dialect or target.dialect)
            if isinstance(info, NotSent):
                return NotSent(info.code, redact(info.reason, target))
            if isinstance(info, Challenged):
                return info
            assert handshake.session is not None
            await self._listen(handshake.session, target.key, info)
            if self._slots.get(target.key) is not slot:
                return _CLOSED
            client = slot.client = _Client(handshake.session, info, on_trial=slot.forgotten)
            slot.dialect, slot.forgotten, handshake.session = info.dialect, False, None
            self._clients.add(client)
            return client
        finally:
            del self._handshakes[handshake]
            if handshake.session is not None:
                self._close(handshake.session)

    async def _listen(self, session: Session, key: str, info: ServerInfo) -> None:
        lists = []
        if self._on_list_changed is not None:
            session.wire.inbox.on_tools_changed = partial(self._on_list_changed, key)
            lists += ["tools"]
        if self._on_news is not None:
            session.wire.inbox.on_news = partial(self._on_news, key)
            lists += ["prompts", "resources"]
        announced = [name for name in lists if object_at(info.capabilities, name).get("listChanged") is True]
        if session.modern_version is None:
            await session.wire.listen(for_changes=bool(announced))
        elif announced:
            session.subscribe({f"{name}ListChanged": True for name in announced})

    def _learn(self, slot: _Slot, client: _Client, outcome: Outcome) -> Outcome:
        if not isinstance(outcome, SendAgain):
            client.on_trial = False
            return outcome
        if slot.client is client:
            slot.forgotten = not client.on_trial
            self._retire(slot)
        if client.on_trial:
            reason = (
                "The server forgets each new session at once. If it has several replicas, they need sticky routing."
            )
            return NotSent("unreachable", reason)
        return outcome

    def _enter(self, key: str) -> _Slot:
        slot = self._slots.get(key) or self._slots.setdefault(key, _Slot())
        slot.users += 1
        return slot

    def _leave(self, key: str, slot: _Slot) -> None:
        slot.users -= 1
        slot.last_used = _now()
        if slot.reaper is None:
            self._reap(key, slot)

    def _reap(self, key: str, slot: _Slot) -> None:
        slot.reaper = None
        if self._slots.get(key) is not slot or slot.users:
            return
        if (due := slot.last_used + self._idle_seconds) > _now():
            slot.reaper = asyncio.get_running_loop().call_at(due, self._reap, key, slot)
        else:
            self._forget(key)

    def _forget(self, key: str) -> asyncio.Task[None] | None:
        if (slot := self._slots.pop(key, None)) is None:
            return None
        if slot.reaper is not None:
            slot.reaper.cancel()
        return self._retire(slot)

    def _retire(self, slot: _Slot) -> asyncio.Task[None] | None:
        client, slot.client = slot.client, None
        return self._close_if_unused(client) if client else None

    def _close_if_unused(self, client: _Client) -> asyncio.Task[None] | None:
        if client.calls or client not in self._clients:
            return None
        self._clients.remove(client)
        return self._close(client.session)

    def _close(self, session: Session) -> asyncio.Task[None]:
        task = asyncio.create_task(session.aclose())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task


def _now() -> float:
    return asyncio.get_running_loop().time()
