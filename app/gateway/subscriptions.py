"""Notifies a listening client when its lists, or the resources that it watches, change."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Protocol

from mcp_types.jsonrpc import INVALID_REQUEST

from app.catalog.pins import OUTDATED
from app.connections.client import SERVER_NOTIFIED
from app.connections.models import Connection
from app.connections.states import ACCESS_CHANGED
from app.core.errors import DeputizeError
from app.core.jsontext import Json
from app.gateway import resources, rpc, visible_tools
from app.gateway.request import McpCaller, McpRequest
from app.upstream.messages import ServerInfo, notification, object_at

LIST_CHANGES = {kind: f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")}
UPDATED = "notifications/resources/updated"
MAX_WATCHED = 200
POLL_SECONDS = 30
"""Lists are compared this often, in case a bus message was lost."""
REAUTHENTICATE_SECONDS = 3.0

_MAX_PENDING = 1024
_START_SECONDS = 0.5
_SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"


class Subscriber(Protocol):
    async def notify(self, message: Json) -> None: ...

    async def watched(self) -> Collection[str]: ...

    async def swap_digest(self, name: str, digest: str) -> str | None:
        """Stores the digest of a list, and returns the previous one."""


@asynccontextmanager
async def watch_changes(caller: McpCaller, subscriber: Subscriber) -> AsyncIterator[None]:
    """Notifies the subscriber of every change that happens while this context is open."""
    services, watcher = caller.services, _ChangeWatcher(caller, subscriber)
    async with AsyncExitStack() as stack:
        for topic in (OUTDATED, SERVER_NOTIFIED, ACCESS_CHANGED):
            await stack.enter_async_context(services.bus.listening(topic, watcher.on_message))
        await watcher.compare_lists()
        for work in (watcher.forward_changes(), watcher.keep_sessions_open()):
            stack.callback(services.tasks.spawn(work).cancel)
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                await watcher.sessions_opened.wait()
        yield


class _ChangeWatcher:
    def __init__(self, caller: McpCaller, subscriber: Subscriber) -> None:
        self._caller, self._subscriber = caller, subscriber
        self._connections: dict[str, Connection] = {}
        self._sessions: dict[str, ServerInfo] = {}
        self._pending: dict[tuple[str, str, str | None], None] = {}
        self._needs_compare = False
        self._woken, self._lists_changed = asyncio.Event(), asyncio.Event()
        self.sessions_opened = asyncio.Event()

    def on_message(self, message: Json) -> None:
        if "connection_id" in message:
            if message["connection_id"] not in self._connections:
                return
        elif message.get("user_id") not in (None, self._caller.user_id):
            return
        if "method" not in message:
            self._needs_compare = True
        elif len(self._pending) < _MAX_PENDING:
            self._pending[message["connection_id"], message["method"], message["uri"]] = None
        self._woken.set()

    async def forward_changes(self) -> None:
        while True:
            was_woken = await _wait(self._woken, POLL_SECONDS)
            with suppress(DeputizeError):  # After an outage, the next poll catches up.
                if self._needs_compare or not was_woken:
                    self._needs_compare = False
                    await self.compare_lists()
                pending, self._pending = self._pending, {}
                for connection_id, method, uri in pending:
                    await self._relay(self._connections.get(connection_id), method, uri)

    async def compare_lists(self) -> None:
        caller, tools, servers = self._caller, hashlib.sha256(), hashlib.sha256()
        self._connections = {connection.id: connection for connection in await visible_tools.usable_connections(caller)}
        for connection in self._connections.values():
            servers.update(repr((connection.id, connection.name, connection.status)).encode())
            if stored := await caller.services.catalog.snapshots.read(connection.id):
                effects = await visible_tools.rule_effects(caller, connection, stored.tools)
                shown = [
                    (connection.name, tool.digest) for name, tool in stored.tools.items() if effects[name] != "deny"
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
            await _wait(self._lists_changed, min(self._caller.services.settings.idle_client_seconds / 2, POLL_SECONDS))

    async def _open_session(self, connection: Connection) -> None:
        before = self._sessions.get(connection.id)
        if before is not None and not _announces_changes(before):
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


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set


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

    async with watch_changes(request.caller, LocalSubscriber(send, uris)):
        notify(notification("notifications/subscriptions/acknowledged", {"notifications": honoured} | tag))
        held, early = early or [], None
        for message in held:
            send(message)
        await _until_it_ends(request)
    return tag


async def _until_it_ends(request: McpRequest) -> None:
    services = request.services
    async with services.bus.inbox("gateway_listeners") as inbox:  # Nothing is published. Shutdown wakes every inbox.
        request.on_abandoned.append(lambda: inbox.put({}))
        while (
            not (request.is_abandoned or services.tasks.stopping.is_set())
            and await request.caller.is_still_authenticated()
        ):
            await inbox.next(REAUTHENTICATE_SECONDS)
