"""Notifies a listening client when its lists, or the resources that it watches, change."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Protocol

from mcp_types.jsonrpc import INVALID_REQUEST
from sqlmodel import select

from app.auth.models import Team, User
from app.calls.access import Versions
from app.catalog.pins import OUTDATED
from app.connections.client import if_ready
from app.connections.models import Connection
from app.connections.pool import SERVER_NOTIFIED
from app.connections.states import ACCESS_CHANGED
from app.core.db.models import DEPLOYMENT_ROW, Deployment
from app.core.errors import DeputizeError, RateLimited
from app.core.jsontext import Json
from app.core.streams import OpenStream
from app.core.watcher import STREAM_ROUNDS, WatchedValue
from app.gateway import resources, rpc, visible_tools
from app.gateway.request import McpCaller, McpRequest
from app.upstream.jsonrpc import notification
from app.upstream.messages import ServerInfo, object_at

LIST_CHANGES = {kind: f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")}
UPDATED = "notifications/resources/updated"
MAX_WATCHED = 200

_REOPEN_SECONDS = 30
_RETRY_SECONDS = 5
_USER_VERSION = WatchedValue(lambda id: select(User.access_version).where(User.id == id), STREAM_ROUNDS)
_TEAM_VERSION = WatchedValue(lambda id: select(Team.access_version).where(Team.id == id), STREAM_ROUNDS)
_DEPLOYMENT_VERSION = WatchedValue(lambda id: select(Deployment.access_version).where(Deployment.id == id), rounds=30)
"""Checked seldom, since each change of it makes every listener compare its lists."""
_MAX_PENDING = 1024
_START_SECONDS = 0.5
_SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"


class Subscriber(Protocol):
    async def notify(self, message: Json) -> None: ...

    async def watched(self) -> Collection[str]: ...

    async def swap_digest(self, name: str, digest: str) -> str | None:
        """Stores the digest of a list, and returns the previous one."""


@asynccontextmanager
async def watch_changes(caller: McpCaller, stream: OpenStream, subscriber: Subscriber) -> AsyncIterator[None]:
    """Notifies the subscriber of every change that happens while this context is open."""
    services, watcher = caller.services, _ChangeWatcher(caller, stream, subscriber)
    async with AsyncExitStack() as stack:
        for topic in (OUTDATED, SERVER_NOTIFIED, ACCESS_CHANGED):
            await stack.enter_async_context(services.bus.listening(topic, watcher.on_message))
        await watcher.compare_lists()
        stack.enter_context(services.watcher.watching(_USER_VERSION, caller.user_id, watcher.on_user_version))
        if team := caller.principal.team:
            stack.enter_context(services.watcher.watching(_TEAM_VERSION, team.id, watcher.on_team_version))
        stack.enter_context(
            services.watcher.watching(_DEPLOYMENT_VERSION, DEPLOYMENT_ROW, watcher.on_deployment_version)
        )
        for work in (watcher.forward_changes(), watcher.keep_sessions_open()):
            stack.callback(services.tasks.spawn(work).cancel)
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                await watcher.sessions_opened.wait()
        yield


class _ChangeWatcher:
    def __init__(self, caller: McpCaller, stream: OpenStream, subscriber: Subscriber) -> None:
        self._caller, self._stream, self._subscriber = caller, stream, subscriber
        self._versions = Versions("", None, None)
        """Those of the user's `Access` when the lists were last compared."""
        self._connections: dict[str, Connection] = {}
        self._sessions: dict[str, ServerInfo] = {}
        self._pending: dict[tuple[str, str, str | None], None] = {}
        self._needs_compare = False
        self._woken, self._lists_changed = asyncio.Event(), asyncio.Event()
        self.sessions_opened = asyncio.Event()

    def on_message(self, message: Json) -> None:
        if "connection_id" in message:
            is_another_members = message.get("member_id") not in (None, self._caller.user_id)
            if message["connection_id"] not in self._connections or is_another_members:
                return
        elif message.get("user_id") != self._caller.user_id:
            team_id = message.get("user_id") or message.get("team_id")
            if team_id in (None, self._caller.principal.acting().team_id):
                self._caller.services.streams.spread(self._compare_soon)
            return
        if "method" not in message:
            self._needs_compare = True
        elif len(self._pending) < _MAX_PENDING:
            self._pending[message["connection_id"], message["method"], message["uri"]] = None
        self._woken.set()

    def on_user_version(self, version: str | None) -> None:
        if version not in (None, self._versions.user):
            self._compare_soon()

    def on_team_version(self, version: str | None) -> None:
        if version not in (None, self._versions.team):
            self._caller.services.streams.spread(self._compare_soon)

    def on_deployment_version(self, version: str | None) -> None:
        if version not in (None, self._versions.deployment):
            self._caller.services.streams.spread(self._compare_soon)

    def _compare_soon(self) -> None:
        self._needs_compare = True
        self._woken.set()

    async def forward_changes(self) -> None:
        while True:
            await _wait(self._woken, _RETRY_SECONDS if self._needs_compare else None)
            try:
                if self._needs_compare:
                    self._needs_compare = False
                    async with self._stream.reading():
                        await self.compare_lists()
                pending, self._pending = self._pending, {}
                for connection_id, method, uri in pending:
                    await self._relay(self._connections.get(connection_id), method, uri)
            except DeputizeError:  # An outage.
                self._needs_compare = True

    async def compare_lists(self) -> None:
        caller, tools, servers = self._caller, hashlib.sha256(), hashlib.sha256()
        self._versions = (await caller.services.access_cache.verified(caller.user_id)).versions
        self._connections = {connection.id: connection for connection in await visible_tools.usable_connections(caller)}
        for connection in self._connections.values():
            servers.update(repr((connection.id, connection.name, connection.status)).encode())
            if stored := await caller.services.catalog.snapshots.read(connection.id):
                effects = await visible_tools.rule_effects(caller, connection, stored.tools)
                shown = [
                    (connection.name, tool.digest, tool.meta)
                    for name, tool in stored.tools.items()
                    if effects[name] != "deny"
                ]
                tools.update(repr(shown).encode())
        for kind, digest in (("tools", tools), ("prompts", servers), ("resources", servers)):
            if await self._subscriber.swap_digest(kind, digest.hexdigest()) not in (None, digest.hexdigest()):
                await self._subscriber.notify(notification(LIST_CHANGES[kind]))
                self._lists_changed.set()

    async def keep_sessions_open(self) -> None:
        """Keeps upstream sessions open, since a server can announce a change only on an open one."""
        while True:
            with suppress(DeputizeError):
                await asyncio.gather(*map(self._open_session, self._connections.values()))
            self.sessions_opened.set()
            seconds = min(self._caller.services.settings.idle_client_seconds / 2, _REOPEN_SECONDS)
            await _wait(self._lists_changed, seconds if any(map(self._may_announce, self._connections)) else None)

    def _may_announce(self, connection_id: str) -> bool:
        return connection_id not in self._sessions or _announces_changes(self._sessions[connection_id])

    async def _open_session(self, connection: Connection) -> None:
        before = self._sessions.get(connection.id)
        if not self._may_announce(connection.id):
            return
        services, user_id = self._caller.services, self._caller.user_id
        servers = (await services.access_cache.recent(user_id)).rules.servers
        if before and (client := if_ready(services, connection, user_id, servers, {})) and client.info is before:
            return
        if (info := await visible_tools.server_info(self._caller, connection)) is None or info is before:
            return
        self._sessions[connection.id] = info
        for uri in await self._subscriber.watched():  # A new session knows of no subscription.
            if self._caller.endpoint.split_uri(uri)[0] in (None, connection.name):
                await resources.subscribe_upstream(self._caller, uri)

    async def _relay(self, connection: Connection | None, method: str, own_uri: str | None) -> None:
        if connection is not None and method != UPDATED:
            await self._subscriber.notify(notification(method))
        elif connection is not None:
            named = {self._caller.endpoint.uri(connection.name, own_uri or "")}
            named |= {own_uri or ""} if len(self._connections) == 1 else set()
            for uri in named.intersection(await self._subscriber.watched()):
                await self._subscriber.notify(notification(method, {"uri": uri}))


def _announces_changes(info: ServerInfo) -> bool:
    offers = [object_at(info.capabilities, kind) for kind in LIST_CHANGES]
    return any(each.get("listChanged") or each.get("subscribe") for each in offers)


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


class LocalSubscriber:
    """A subscriber whose state is in this process: a `subscriptions/listen` request, or an older client's socket."""

    def __init__(self, send: Callable[[Json], None], uris: Collection[str] = ()) -> None:
        self._send = send
        self._digests: dict[str, str] = {}
        self.uris = set(uris)

    async def notify(self, message: Json) -> None:
        self._send(message)

    async def watched(self) -> Collection[str]:
        return list(self.uris)

    async def swap_digest(self, name: str, digest: str) -> str | None:
        before, self._digests[name] = self._digests.get(name), digest
        return before


async def listen(request: McpRequest) -> Json:
    try:
        with request.caller.open_stream() as stream:
            return await _listen(request, stream)
    except RateLimited as error:
        raise rpc.RpcError(INVALID_REQUEST, error.detail, {"code": error.code}, status=error.status) from None


async def _listen(request: McpRequest, stream: OpenStream) -> Json:
    if (notify := request.notify) is None:
        raise rpc.RpcError(INVALID_REQUEST, "This needs `Accept: text/event-stream`.", status=406)
    asked, tag = rpc.optional_object(request.params, "notifications"), {"_meta": {_SUBSCRIPTION_ID: request.id}}
    uris = asked.get("resourceSubscriptions") or []
    if not isinstance(uris, list) or len(uris) > MAX_WATCHED or not all(isinstance(u, str) for u in uris):
        raise rpc.bad_params(f"`resourceSubscriptions` must list at most {MAX_WATCHED} URIs.")
    kinds = [kind for kind in LIST_CHANGES if asked.get(f"{kind}ListChanged") is True]
    methods = {UPDATED, *(LIST_CHANGES[kind] for kind in kinds)}
    honoured = {f"{kind}ListChanged": True for kind in kinds} | ({"resourceSubscriptions": uris} if uris else {})
    early: list[Json] | None = []

    def send(message: Json) -> None:
        if early is not None:
            early.append(message)
        elif message["method"] in methods:
            notify(notification(message["method"], object_at(message, "params") | tag))

    async with watch_changes(request.caller, stream, LocalSubscriber(send, uris)):
        notify(notification("notifications/subscriptions/acknowledged", {"notifications": honoured} | tag))
        held, early = early or [], None
        for message in held:
            send(message)
        request.on_abandoned.append(lambda _: stream.end("done"))
        if not request.is_abandoned:
            await stream.inbox.next()  # Only the stream's end is put there.
    return tag
