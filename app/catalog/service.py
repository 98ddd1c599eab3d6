"""Lists each connection's tools, and caches the stored listings."""

import asyncio
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from time import monotonic
from types import MappingProxyType
from typing import Any
from weakref import WeakValueDictionary

import structlog
from cachetools import LRUCache
from mcp_types.jsonrpc import METHOD_NOT_FOUND
from sqlalchemy import Row, func
from sqlmodel import Session, col, select

from app.catalog import pins
from app.catalog.definitions import ListedTools, ToolInfo, is_name
from app.catalog.models import Tool, ToolListing
from app.connections.client import ClientOutcome, UpstreamClient, open_client
from app.connections.deps import ConnectionServices
from app.connections.models import Connection
from app.connections.reauthorization import NeedsAuthorization
from app.connections.states import require_enabled
from app.connections.teams import ASK_AN_ADMIN
from app.core import jsontext
from app.core.db.database import Database
from app.core.db.sizes import StoredBytes
from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, DeputizeError, Invalid, NotFound, Unavailable, UpstreamFailed
from app.core.ids import now
from app.core.lease import Lease
from app.core.queue.bus import Message
from app.upstream.messages import Lost, NotSent, Refused, Replied

log = structlog.get_logger()

_TRUSTED_SECONDS = 1.0
"""The longest that a lost message hides another replica's change. The claim of a call reads SQL itself."""
_CACHE_BYTES = 32 * 1024 * 1024
_OVERHEAD_BYTES = 200
_DEFINITION_BYTES = StoredBytes(*table_of(Tool).c["definition", "unpinned"])
_MAX_LISTING_SECONDS = 60
_POLL_SECONDS = 0.1

_ListingTask = asyncio.Task[DeputizeError | None]
_SECONDS_BETWEEN = {"stale": 30.0, "miss": 5.0}
_MISS_TIMEOUT_SECONDS = 10.0
_MAX_THROTTLED = 20_000
_PAUSE_SECONDS = 1.0
"""The pause between two listings, however often a server announces a change."""


@dataclass(frozen=True)
class Snapshot:
    tools: Mapping[str, ToolInfo]
    """In the order of their names, so that a prompt made from them stays the same."""
    set_aside: list[dict[str, str]]
    listed_at: datetime
    version: int
    size: int
    checked_at: float = 0.0


class SnapshotCache:
    """Caches stored listings for as long as their versions in SQL stay the same."""

    def __init__(self, db: Database) -> None:
        self._db = db
        # A listing that is larger than the whole cache is still kept, alone.
        self._cache: LRUCache[str, Snapshot] = LRUCache(_CACHE_BYTES, lambda snapshot: min(snapshot.size, _CACHE_BYTES))
        self._invalidations = 0
        self._shared: WeakValueDictionary[Hashable, ToolInfo] = WeakValueDictionary()

    def recent(self, connection_id: str) -> Snapshot | None:
        held = self._cache.get(connection_id)
        return held if held and monotonic() - held.checked_at < _TRUSTED_SECONDS else None

    def at_version(self, connection_id: str, version: int | None) -> Snapshot | None:
        held = self._cache.get(connection_id)
        return held if held and held.version == version else None

    async def read(self, connection_id: str) -> Snapshot | None:
        """None if the connection was never listed."""
        began, invalidations = monotonic(), self._invalidations
        listing = await self._db.get(ToolListing, connection_id)
        if listing is None or listing.listed_at is None:
            return None
        held = self._cache.get(connection_id)
        if held is None or held.version != listing.version:
            tools, size = await self._db.scan(partial(self._load_tools, connection_id), for_call_of=connection_id)
            held = Snapshot(tools, listing.set_aside, listing.listed_at, listing.version, size)
        held = replace(
            held, listed_at=listing.listed_at, checked_at=began if invalidations == self._invalidations else 0.0
        )
        self._cache[connection_id] = held
        return held

    def invalidate(self, connection_id: str) -> None:
        self._invalidations += 1
        if held := self._cache.get(connection_id):
            self._cache[connection_id] = replace(held, checked_at=0.0)

    def _load_tools(self, connection_id: str, session: Session) -> tuple[Mapping[str, ToolInfo], int]:
        """Connections that list the same tool share one copy, so a server's thousand tools are in memory once."""
        columns = table_of(Tool).c
        offered = table_of(Tool).select().where(columns.connection_id == connection_id, columns.offered)
        without_definitions = offered.with_only_columns(
            *columns["digest", "accepted_digest", "unpinned"], _DEFINITION_BYTES.label("size")
        )
        rows = session.execute(without_definitions).all()
        tools = list(filter(None, (self._shared.get(_sharing_key(row)) for row in rows)))
        if len(tools) < len(rows):
            rows = session.execute(without_definitions.add_columns(columns.name, columns.definition)).all()
            tools = [
                self._shared.setdefault(
                    _sharing_key(row),
                    ToolInfo.of(row.name, row.definition, row.digest, row.accepted_digest, row.unpinned),
                )
                for row in rows
            ]
        by_name = {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}
        return MappingProxyType(by_name), _OVERHEAD_BYTES + sum(_OVERHEAD_BYTES + row.size for row in rows)


def _sharing_key(row: Row[Any]) -> Hashable:
    """All that a `ToolInfo` is made from. The digest covers its name and definition."""
    return row.digest, row.digest == row.accepted_digest, row.unpinned and jsontext.encode(row.unpinned)


@dataclass
class _PendingListing:
    last: _ListingTask
    has_begun: bool = False
    is_fresh: bool = False


class _Lister:
    """Asks servers for their tools: one listing at a time for a connection, across all processes."""

    def __init__(self, services: ConnectionServices) -> None:
        self._services = services
        self._pending: dict[str, _PendingListing] = {}

    def start(self, connection: Connection, *, restart: bool, fresh: bool = False) -> _ListingTask:
        """Returns a task whose result is the failure, if any. With `restart`, a running listing is not reused.

        With `fresh`, neither is the document that a REST API's users share.
        """
        pending = self._pending.get(connection.id)
        if pending is None or (restart and pending.has_begun):
            task = self._services.tasks.spawn(self._run(connection, pending.last if pending else None, restart=restart))
            pending = self._pending[connection.id] = _PendingListing(task)
        pending.is_fresh |= fresh
        return pending.last

    def last(self, connection: Connection) -> _ListingTask | None:
        pending = self._pending.get(connection.id)
        return pending.last if pending else None

    async def _run(self, connection: Connection, before: _ListingTask | None, *, restart: bool) -> DeputizeError | None:
        pending = self._pending[connection.id]  # Nothing replaces it until it has begun.
        try:
            if before:
                await asyncio.wait([before])
            pending.has_begun = True
            await self._list(connection, restart=restart, fresh=pending.is_fresh)
        except DeputizeError as error:
            log.info("listing failed", connection_id=connection.id, code=error.code)
            return error
        finally:
            if self._pending.get(connection.id) is pending:
                del self._pending[connection.id]
        return None

    async def _list(self, connection: Connection, *, restart: bool, fresh: bool) -> None:
        lease, write = Lease(self._services.heartbeat), partial(self._services.db.write_for, connection.user_id)
        acquire = partial(_acquire, lease, connection.id)
        with lease.renewing():
            listing, current = await write(acquire)
            wanted = listing.begun + (1 if restart else 0)
            deadline = monotonic() + 2 * _MAX_LISTING_SECONDS
            while current is None:
                if listing.stored >= wanted:
                    return  # Another process has done it.
                await asyncio.sleep(_POLL_SECONDS)
                listing, current = await write(partial(acquire, wanted=wanted, force=monotonic() > deadline))
            listed = None
            try:
                listed = await self._ask(current, fresh=fresh)
            finally:
                refusal = await write(
                    partial(_store_and_release, self._services, lease, connection.id, listing.begun, listed)
                )
            if refusal:
                raise refusal

    async def _ask(self, connection: Connection, *, fresh: bool) -> ListedTools:
        settings = self._services.settings
        seconds = min(settings.call_timeout_seconds, _MAX_LISTING_SECONDS)
        client = await open_client(self._services, connection)
        if not isinstance(client, UpstreamClient):
            raise _listing_error(connection, client)
        if fresh:
            await client.refresh_document()
        outcome = await client.list_all("tools/list", timeout=seconds, max_items=settings.max_tools)
        if isinstance(outcome, Refused) and outcome.code == METHOD_NOT_FOUND:
            return ListedTools({}, {}, [])  # It serves only resources or prompts.
        if not isinstance(outcome, Replied):
            raise _listing_error(connection, outcome)
        return await ListedTools.read(outcome.result)


def _acquire(
    lease: Lease, connection_id: str, tx: UserTransaction, *, wanted: int | None = None, force: bool = False
) -> tuple[ToolListing, Connection | None]:
    """Returns the current connection row only if the lease was acquired."""
    connection = tx.get(Connection, connection_id)
    if connection is None:
        raise NotFound.of("connection")
    require_enabled(connection)
    listing = tx.get(ToolListing, connection_id) or ToolListing(connection_id=connection_id)
    if (wanted is not None and listing.stored >= wanted) or not lease.acquire(tx, listing, force=force):
        return listing, None
    listing.begun += 1
    tx.add(listing)
    return listing, connection


def _store_and_release(
    services: CoreServices,
    lease: Lease,
    connection_id: str,
    attempt: int,
    listed: ListedTools | None,
    tx: UserTransaction,
) -> Invalid | None:
    """Returns a refusal and does not raise it, so that the lease is released either way."""
    connection, listing = tx.get(Connection, connection_id), tx.get(ToolListing, connection_id)
    if connection is None or listing is None:
        return None
    lease.release(listing)
    # A process that froze and lost its lease must not replace a later listing.
    if listed is None or attempt <= listing.stored:
        return None
    if _grows_past(tx, connection, listed.size, limit := services.settings.max_tool_definition_bytes):
        whose = "team" if connection.shared else "user"
        detail = (
            f"With `{connection.name}`, the definitions of the {whose}'s tools would be over {limit:,} bytes "
            "(DEPUTIZE_MAX_TOOL_DEFINITION_BYTES). Delete a connection."
        )
        return Invalid("too_many_tools", detail)
    listing.stored, listing.listed_at = attempt, now()
    pins.store(services, tx, connection, listing, listed)
    return None


def _grows_past(session: Session, connection: Connection, size: int, limit: int) -> bool:
    """The limit is on all of a user's connections together, since a run or a gateway list loads them all."""
    theirs = col(Tool.connection_id).in_(select(Connection.id).where(Connection.user_id == connection.user_id))
    sums = select(Tool.connection_id, func.sum(_DEFINITION_BYTES)).where(theirs, Tool.offered)
    sizes = dict(session.exec(sums.group_by(Tool.connection_id)).all())
    return size > sizes.pop(connection.id, 0) and size + sum(sizes.values()) > limit


def _listing_error(connection: Connection, outcome: ClientOutcome) -> DeputizeError:
    cannot = f"The tools of `{connection.name}` cannot be listed."
    match outcome:
        case NeedsAuthorization():
            fix = f"It needs authorization: POST /v1/connections/{connection.id}/authorize gives a link."
            fix = ASK_AN_ADMIN if connection.shared else fix
            return Conflict("needs_authorization", f"{cannot} {fix}", connection_id=connection.id)
        case Lost(code="reply_too_large"):
            limits = "The limits are DEPUTIZE_MAX_TOOLS and DEPUTIZE_MAX_REPLY_BYTES."
            return Invalid("too_many_tools", f"{cannot} {outcome.reason} {limits}")
        case NotSent() | Lost():
            return UpstreamFailed(outcome.code, f"{cannot} {outcome.reason}")
        case Refused():
            return UpstreamFailed("listing_refused", f"{cannot} The server said: {outcome.message[:500]}")
    return UpstreamFailed("listing_refused", f"{cannot} The server answered with something other than a list.")


class Catalog:
    def __init__(self, services: ConnectionServices) -> None:
        self._services = services
        self._lister = _Lister(services)
        self._max_age = timedelta(seconds=services.settings.relist_seconds)
        self.snapshots = SnapshotCache(services.db)
        self._not_before: LRUCache[tuple[str, str], float] = LRUCache(_MAX_THROTTLED)
        self._changed: set[str] = set()
        self._relisting: set[str] = set()

    async def tools(
        self, connection: Connection, *, refresh: bool = False, timeout: float | None = None
    ) -> Mapping[str, ToolInfo]:
        return (await self.listing(connection, refresh=refresh, timeout=timeout)).tools

    async def listing(self, connection: Connection, *, refresh: bool = False, timeout: float | None = None) -> Snapshot:
        """The stored listing, or else a new one. After `timeout` seconds this fails, and the listing continues."""
        stored = None if refresh else await self.snapshots.read(connection.id)
        if stored is None:
            return await self._list_now(connection, restart=refresh, timeout=timeout)
        if now() - stored.listed_at > self._max_age and self._may_list(connection, "stale"):
            self._lister.start(connection, restart=False)
        return stored

    async def find(self, connection: Connection, name: str) -> ToolInfo | None:
        recent = self.snapshots.recent(connection.id)
        if recent and name in recent.tools and now() - recent.listed_at <= self._max_age:
            return recent.tools[name]
        asked_at = now()
        stored = await self.listing(connection)
        if name in stored.tools or not is_name(name) or stored.listed_at >= asked_at:
            return stored.tools.get(name)
        # The server may have added it. Calls that miss together wait for the same listing.
        task = (
            self._lister.start(connection, restart=True, fresh=True)
            if self._may_list(connection, "miss")
            else self._lister.last(connection)
        )
        if task is not None:
            await asyncio.wait([task], timeout=_MISS_TIMEOUT_SECONDS)
        return (await self.listing(connection)).tools.get(name)

    async def _list_now(self, connection: Connection, *, restart: bool, timeout: float | None) -> Snapshot:
        task = self._lister.start(connection, restart=restart, fresh=restart)
        await asyncio.wait([task], timeout=timeout)
        if not task.done():
            raise UpstreamFailed(
                "timeout", f"`{connection.name}` did not list its tools within {timeout:g} s. Try again shortly."
            )
        if task.cancelled():
            raise Unavailable("shutting_down", "The service is stopping. Try again shortly.")
        if failure := task.result():
            raise failure
        if (stored := await self.snapshots.read(connection.id)) is None:
            raise NotFound.of("connection")
        return stored

    def _may_list(self, connection: Connection, why: str) -> bool:
        """Bounds how often a server is listed without anyone having asked."""
        if connection.status != "connected" or monotonic() < self._not_before.get((connection.id, why), 0):
            return False
        self._not_before[connection.id, why] = monotonic() + min(_SECONDS_BETWEEN[why], self._max_age.total_seconds())
        return True

    def list_again(self, message: Message) -> None:
        """For a connection that was just connected, or whose server says that its tools changed."""
        id = message["connection_id"]
        self._changed.add(id)
        if id not in self._relisting and not self._services.tasks.stopping.is_set():
            self._relisting.add(id)
            self._services.tasks.spawn(self._list_while_changed(id))

    async def _list_while_changed(self, id: str) -> None:
        try:
            while id in self._changed:
                self._changed.remove(id)
                connection = await self._services.db.get(Connection, id)
                if connection is not None and connection.status == "connected":
                    await asyncio.wait([self._lister.start(connection, restart=True)])
                    await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._relisting.remove(id)
