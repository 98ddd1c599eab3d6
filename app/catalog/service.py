"""Each connection's tools."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from time import monotonic

from app.catalog.definitions import READING_METHODS, ToolInfo, is_name
from app.catalog.lister import Lister
from app.catalog.pins import accept, current
from app.catalog.snapshots import Snapshot, Snapshots
from app.catalog.watcher import Watcher
from app.connections.models import Connection
from app.core.errors import NotFound, Unavailable, UpstreamFailed
from app.core.ids import now
from app.core.runtime import Runtime

__all__ = ["READING_METHODS", "ToolInfo", "Watcher", "accept", "current", "find", "listing", "tools"]

_FRESH = timedelta(minutes=5)
_SECONDS_BETWEEN = {"stale": 30.0, "miss": 5.0}
_PATIENCE_ON_A_MISS = 10.0
_MOST_TURNS = 20_000


async def tools(
    rt: Runtime, connection: Connection, *, refresh: bool = False, patience: float | None = None
) -> Mapping[str, ToolInfo]:
    return (await listing(rt, connection, refresh=refresh, patience=patience)).tools


async def listing(
    rt: Runtime, connection: Connection, *, refresh: bool = False, patience: float | None = None
) -> Snapshot:
    """The stored listing, if there is one. After `patience` seconds this gives up, and the listing goes on."""
    stored = None if refresh else await rt.shared(Snapshots).read(connection.id)
    if stored is None:
        return await _list_now(rt, connection, anew=refresh, patience=patience)
    if now() - stored.listed_at > _FRESH and rt.shared(_Turns).take(connection, "stale"):
        rt.shared(Lister).start(connection, anew=False)
    return stored


async def find(rt: Runtime, connection: Connection, name: str) -> ToolInfo | None:
    recent = rt.shared(Snapshots).recent(connection.id)
    if recent and name in recent.tools and now() - recent.listed_at <= _FRESH:
        return recent.tools[name]
    asked_at = now()
    stored = await listing(rt, connection)
    if name in stored.tools or not is_name(name) or stored.listed_at >= asked_at:
        return stored.tools.get(name)
    # The server may have added it. Calls that miss together wait for the same listing.
    lister = rt.shared(Lister)
    flight = (
        lister.start(connection, anew=True) if rt.shared(_Turns).take(connection, "miss") else lister.last(connection)
    )
    if flight is not None:
        await asyncio.wait([flight], timeout=_PATIENCE_ON_A_MISS)
    return (await listing(rt, connection)).tools.get(name)


async def _list_now(rt: Runtime, connection: Connection, *, anew: bool, patience: float | None) -> Snapshot:
    flight = rt.shared(Lister).start(connection, anew=anew)
    await asyncio.wait([flight], timeout=patience)
    if not flight.done():
        raise UpstreamFailed(
            "timeout", f"`{connection.name}` did not list its tools within {patience:g} s. Try again shortly."
        )
    if flight.cancelled():
        raise Unavailable("shutting_down", "The service is stopping. Try again shortly.")
    if failure := flight.result():
        raise failure
    if (stored := await rt.shared(Snapshots).read(connection.id)) is None:
        raise NotFound.of("connection")
    return stored


class _Turns:
    """Bounds how often a server is listed without anyone having asked."""

    def __init__(self, _: Runtime) -> None:
        self._next: dict[tuple[str, str], float] = {}

    def take(self, connection: Connection, why: str) -> bool:
        if connection.status != "connected" or monotonic() < self._next.get((connection.id, why), 0):
            return False
        if len(self._next) >= _MOST_TURNS:
            self._next.clear()
        self._next[connection.id, why] = monotonic() + _SECONDS_BETWEEN[why]
        return True
