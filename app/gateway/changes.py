"""Tells a listening client when its lists, or the resources that it watches, change."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Protocol

from app.catalog.snapshots import OUTDATED, Snapshots
from app.connections.models import Connection
from app.core.errors import DeputizeError
from app.gateway import offer, reading
from app.gateway.callers import Caller
from app.upstream.exchange import Json, ServerInfo
from app.upstream.messages import notification, object_at

LIST_CHANGES = {kind: f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")}
UPDATED = "notifications/resources/updated"
MOST_WATCHED = 200

_LOOK_AGAIN_SECONDS = 30
"""How long a lost message can hide a change."""
_MOST_NEWS = 1024
_START_SECONDS = 0.5


class Audience(Protocol):
    async def tell(self, message: Json) -> None: ...

    async def watched(self) -> Collection[str]: ...

    async def swap_mark(self, name: str, mark: str) -> str | None:
        """Remembers how a list stands, and returns how it stood."""


@asynccontextmanager
async def following(caller: Caller, audience: Audience) -> AsyncIterator[None]:
    """Whatever changes once this is entered is told."""
    rt, follower = caller.rt, _Follower(caller, audience)
    async with AsyncExitStack() as stack:
        for topic in (OUTDATED, "server_news", "access_changed"):
            await stack.enter_async_context(rt.bus.listening(topic, follower.hear))
        await follower.compare()
        for work in (follower.pass_on(), follower.stay_in_touch()):
            stack.callback(rt.spawn(work).cancel)
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                await follower.in_touch.wait()
        yield


class _Follower:
    def __init__(self, caller: Caller, audience: Audience) -> None:
        self._caller, self._audience = caller, audience
        self._connections: dict[str, Connection] = {}
        self._sessions: dict[str, ServerInfo] = {}
        self._news: dict[tuple[str, str, str | None], None] = {}
        self._is_in_doubt = False
        self._roused, self._rewired = asyncio.Event(), asyncio.Event()
        self.in_touch = asyncio.Event()

    def hear(self, message: Json) -> None:
        if "connection_id" in message:
            if message["connection_id"] not in self._connections:
                return
        elif message.get("user_id") not in (None, self._caller.user_id):
            return
        if "method" not in message:
            self._is_in_doubt = True
        elif len(self._news) < _MOST_NEWS:
            self._news[message["connection_id"], message["method"], message["uri"]] = None
        self._roused.set()

    async def pass_on(self) -> None:
        while True:
            was_roused = await _wait(self._roused, _LOOK_AGAIN_SECONDS)
            with suppress(DeputizeError):  # The next look makes up for an outage.
                if self._is_in_doubt or not was_roused:
                    self._is_in_doubt = False
                    await self.compare()
                news, self._news = self._news, {}
                for connection_id, method, uri in news:
                    await self._relay(self._connections.get(connection_id), method, uri)

    async def compare(self) -> None:
        caller, tools, servers = self._caller, hashlib.sha256(), hashlib.sha256()
        self._connections = {connection.id: connection for connection in await offer.usable(caller)}
        for connection in self._connections.values():
            servers.update(repr((connection.id, connection.name, connection.status)).encode())
            if stored := await caller.rt.shared(Snapshots).read(connection.id):
                effects = await offer.standing(caller, connection, stored.tools)
                shown = [
                    (connection.name, tool.digest) for name, tool in stored.tools.items() if effects[name] != "deny"
                ]
                tools.update(repr(shown).encode())
        for kind, digest in (("tools", tools), ("prompts", servers), ("resources", servers)):
            if await self._audience.swap_mark(kind, digest.hexdigest()) not in (None, digest.hexdigest()):
                await self._audience.tell(notification(LIST_CHANGES[kind]))
                self._rewired.set()

    async def stay_in_touch(self) -> None:
        """A server can announce a change only while a session with it is open, and an idle one is closed."""
        while True:
            with suppress(DeputizeError):
                await asyncio.gather(*map(self._touch, self._connections.values()))
            self.in_touch.set()
            await _wait(self._rewired, min(self._caller.rt.settings.idle_client_seconds / 2, _LOOK_AGAIN_SECONDS))

    async def _touch(self, connection: Connection) -> None:
        before = self._sessions.get(connection.id)
        if before is not None and not _announces(before):
            return
        if (info := await offer.server_info(self._caller, connection)) is None or info is before:
            return
        self._sessions[connection.id] = info
        for uri in await self._audience.watched():  # A new session knows of no subscription.
            if self._caller.endpoint.split_uri(uri)[0] in (None, connection.name):
                await reading.watch_upstream(self._caller, uri)

    async def _relay(self, connection: Connection | None, method: str, own_uri: str | None) -> None:
        if connection is not None and method != UPDATED:
            await self._audience.tell(notification(method))
        elif connection is not None:
            named = {self._caller.endpoint.uri(connection.name, own_uri or "")}
            named |= {own_uri or ""} if len(self._connections) == 1 else set()
            for uri in named.intersection(await self._audience.watched()):
                await self._audience.tell(notification(method, {"uri": uri}))


def _announces(info: ServerInfo) -> bool:
    offers = [object_at(info.capabilities, kind) for kind in LIST_CHANGES]
    return any(each.get("listChanged") or each.get("subscribe") for each in offers)


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set
