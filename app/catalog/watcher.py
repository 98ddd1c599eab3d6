"""Lists a connection again when it is connected, and when its server says that its tools changed."""

import asyncio
from contextlib import AsyncExitStack

from app.catalog.lister import Lister
from app.catalog.snapshots import OUTDATED, Snapshots
from app.connections.models import Connection
from app.core.queue.bus import Message
from app.core.runtime import Runtime

_PAUSE_SECONDS = 1.0
"""Between two listings, however often a server announces a change."""


class Watcher:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._due: set[str] = set()
        self._following: set[str] = set()
        self._listening = AsyncExitStack()

    async def start(self) -> None:
        for topic, listener in (("connected", self._note), ("tools_changed", self._note), (OUTDATED, self._doubt)):
            await self._listening.enter_async_context(self._rt.bus.listening(topic, listener))

    async def aclose(self) -> None:
        await self._listening.aclose()

    def _doubt(self, message: Message) -> None:
        self._rt.shared(Snapshots).doubt(message["connection_id"])

    def _note(self, message: Message) -> None:
        id = message["connection_id"]
        self._due.add(id)
        if id not in self._following and not self._rt.stopping.is_set():
            self._following.add(id)
            self._rt.spawn(self._follow(id))

    async def _follow(self, id: str) -> None:
        try:
            while id in self._due:
                self._due.remove(id)
                connection = await self._rt.db.get(Connection, id)
                if connection is not None and connection.status == "connected":
                    await asyncio.wait([self._rt.shared(Lister).start(connection, anew=True)])
                    await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._following.remove(id)
