"""A loopback proxy in front of PostgreSQL, which counts round trips, and can lose a reply or hold bytes back."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit


class PostgresProxy:
    def __init__(self, target):
        self._target = urlsplit(target)
        self._links = set()
        self.url = None
        self.round_trips = 0
        self.cut_at = None
        """The next request that holds these bytes loses its connection."""
        self.delivers_cut_request = True
        self.freeze_at = None
        """The next request that holds these bytes freezes the proxy."""
        self.hold_at = None
        """The next request that holds these bytes is held until `thaw`, while other connections go on."""
        self._is_frozen, self._thawed = False, asyncio.Event()

    def freeze(self):
        """Requests are held until `thaw`. They then reach the server, even if their client has gone."""
        self._is_frozen = True

    def thaw(self):
        self._thawed.set()
        self._is_frozen, self._thawed = False, asyncio.Event()

    async def relay(self, from_client, to_client):
        self._links.add(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection(self._target.hostname, self._target.port)
        is_waiting = is_cut = False

        async def requests():
            nonlocal is_waiting, is_cut
            while data := await from_client.read(1 << 20):
                if self.cut_at and self.cut_at in data:
                    self.cut_at, is_cut = None, True
                    if not self.delivers_cut_request:
                        return
                if self.freeze_at and self.freeze_at in data:
                    self.freeze_at, self._is_frozen = None, True
                if is_held := bool(self.hold_at and self.hold_at in data):
                    self.hold_at = None
                if is_held or self._is_frozen:
                    await self._thawed.wait()
                is_waiting = True
                to_server.write(data)

        async def replies():
            nonlocal is_waiting
            while (data := await from_server.read(1 << 20)) and not is_cut:
                self.round_trips += is_waiting
                is_waiting = False
                to_client.write(data)

        directions = [asyncio.create_task(requests()), asyncio.create_task(replies())]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        for direction in directions:
            direction.cancel()
        to_client.close()
        to_server.close()
        await asyncio.gather(*directions, return_exceptions=True)

    async def end_links(self):
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)


@asynccontextmanager
async def postgres_proxy(target):
    proxy = PostgresProxy(target)
    async with await asyncio.start_server(proxy.relay, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        proxy.url = target.replace(f":{urlsplit(target).port}/", f":{port}/")
        yield proxy
        await proxy.end_links()
