"""Stored listings, held in memory for as long as their versions in SQL stay the same."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from time import monotonic
from types import MappingProxyType

from sqlalchemy import Text, func, type_coerce
from sqlmodel import select

from app.catalog.definitions import ToolInfo
from app.catalog.models import Tool, ToolListing
from app.core.db.session import Session
from app.core.runtime import Runtime

OUTDATED = "catalog_outdated"

_TRUSTED_SECONDS = 1.0
"""The longest that a lost message hides another replica's change. The claim of a call reads SQL itself."""
_CAPACITY = 32 * 1024 * 1024
_OVERHEAD = 200


@dataclass(frozen=True)
class Snapshot:
    tools: Mapping[str, ToolInfo]
    """In the order of their names, so that a prompt made from them stays the same."""
    set_aside: list[dict[str, str]]
    listed_at: datetime
    version: int
    size: int
    checked_at: float = 0.0


class Snapshots:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._held: OrderedDict[str, Snapshot] = OrderedDict()
        self._size = 0
        self._doubts = 0

    def recent(self, connection_id: str) -> Snapshot | None:
        held = self._held.get(connection_id)
        return held if held and monotonic() - held.checked_at < _TRUSTED_SECONDS else None

    async def read(self, connection_id: str) -> Snapshot | None:
        """None if the connection was never listed."""
        began, doubts = monotonic(), self._doubts
        listing = await self._rt.db.get(ToolListing, connection_id)
        if listing is None or listing.listed_at is None:
            return None
        held = self._held.get(connection_id)
        if held is None or held.version != listing.version:
            tools, size = await self._rt.db.scan(partial(_load, connection_id))
            held = Snapshot(tools, listing.set_aside, listing.listed_at, listing.version, size)
        held = replace(held, listed_at=listing.listed_at, checked_at=began if doubts == self._doubts else 0.0)
        self._hold(connection_id, held)
        return held

    def outdate(self, connection_id: str) -> None:
        self.doubt(connection_id)
        self._rt.bus.publish(OUTDATED, {"connection_id": connection_id})

    def doubt(self, connection_id: str) -> None:
        self._doubts += 1
        if held := self._held.get(connection_id):
            self._held[connection_id] = replace(held, checked_at=0.0)

    def _hold(self, connection_id: str, snapshot: Snapshot) -> None:
        if replaced := self._held.pop(connection_id, None):
            self._size -= replaced.size
        self._held[connection_id] = snapshot
        self._size += snapshot.size
        while self._size > _CAPACITY and len(self._held) > 1:
            self._size -= self._held.popitem(last=False)[1].size


def _load(connection_id: str, session: Session) -> tuple[Mapping[str, ToolInfo], int]:
    offered = select(Tool, func.length(type_coerce(Tool.definition, Text)))
    rows = session.exec(offered.where(Tool.connection_id == connection_id, Tool.offered)).all()
    tools = {tool.name: ToolInfo.of(tool.name, tool.definition, tool.digest, tool.accepted_digest) for tool, _ in rows}
    return MappingProxyType(dict(sorted(tools.items()))), _OVERHEAD + sum(_OVERHEAD + size for _, size in rows)
