"""The faults. Each is injected while an upstream holds requests, so that it lands between a send and its outcome."""

import asyncio
import signal
from time import monotonic

from tests.chaos.cluster import TIMEOUT
from tests.support.waiting import until

HELD_FOR = {
    "kill_worker": "write",
    "kill_worker_in_a_turn": "turn",
    "stop_worker": "write",
    "freeze_worker": "write",
    "kill_api": "pin",
    "flush_redis": "write",
    "restart_redis": "write",
    "restart_postgres": "write",
}
_OUTAGE_THAT_A_COMMIT_OUTLASTS = 15


class Faults:
    """The sets hold the keys of the requests that were in flight, by what became of their sender."""

    def __init__(self, cluster, servers, upstreams):
        self._cluster, self._servers, self._upstreams = cluster, servers, upstreams
        self.killed, self.killed_in_a_turn, self.frozen, self.spared = set(), set(), set(), set()

    async def kill_worker(self):
        node, keys = await self._a_sender()
        links = {link for other in self._cluster.nodes if other is not node for link in other.links()}
        others = {held.key for held in self._upstreams.held if held.link in links} - keys
        await self._kill(node)
        self.killed |= keys
        await asyncio.gather(self._release(succeeding=others), self._cluster.start(node))

    kill_api = kill_worker

    async def kill_worker_in_a_turn(self):
        node, keys = await self._a_sender()
        await self._kill(node)
        self.killed_in_a_turn |= keys
        self._upstreams.release()
        await self._cluster.start(node)

    async def stop_worker(self):
        async def is_stopping():
            return await node.readiness() != 200

        node, _ = await self._a_sender()
        node.process.send_signal(signal.SIGTERM)
        await until(is_stopping, TIMEOUT)
        await self._release(succeeding=self._held_keys())
        assert await node.process.wait() == 0
        await self._cluster.start(node)

    async def freeze_worker(self):
        """It wakes once its writes have been given up, and finds their replies."""
        node, keys = await self._a_sender()
        node.process.send_signal(signal.SIGSTOP)
        self._upstreams.release()
        await self._become("unknown", keys)
        node.process.send_signal(signal.SIGCONT)
        await self._become("succeeded", keys)
        self.frozen |= keys

    async def flush_redis(self):
        assert await self._servers.tell_redis("FLUSHALL")
        await self._release(succeeding=self._held_keys())

    async def restart_redis(self):
        """The writes end while it is away."""
        await self._servers.stop_redis()
        await self._none_is_ready()
        await self._release(succeeding=self._held_keys())
        await self._servers.start_redis()
        await self._cluster.ready()

    async def restart_postgres(self):
        """The replies come while it is away."""
        await self._servers.stop_postgres()
        keys, began = self._held_keys(), monotonic()
        self._upstreams.release()
        await self._none_is_ready()
        await self._servers.start_postgres()
        await self._cluster.ready()
        if monotonic() - began < _OUTAGE_THAT_A_COMMIT_OUTLASTS:
            await self._release(succeeding=keys)

    async def _a_sender(self):
        """The process that sent the last request to be held, with the keys of all that it is waiting for."""

        def find():
            for node in self._cluster.nodes:
                links = node.links()
                if self._upstreams.held[-1].link in links:
                    return node, {held.key for held in self._upstreams.held if held.link in links}
            return None

        return await until(find, TIMEOUT)

    async def _kill(self, node):
        node.process.send_signal(signal.SIGKILL)
        await node.process.wait()

    def _held_keys(self):
        return {held.key for held in self._upstreams.held}

    async def _none_is_ready(self):
        assert set(await asyncio.gather(*(node.readiness() for node in self._cluster.nodes))) == {503}

    async def _release(self, *, succeeding):
        self._upstreams.release()
        await self._become("succeeded", succeeding)
        self.spared |= succeeding

    async def _become(self, status, keys):
        for key in keys:
            give_up = monotonic() + TIMEOUT
            while (now := await self._status_of_write(key)) != status:
                assert monotonic() < give_up, f"The write of {key} stays {now}, and should be {status}."
                await asyncio.sleep(0.2)

    async def _status_of_write(self, key):
        calls = await self._cluster.admin.list("/v1/calls", **{"metadata[key]": key})
        [write] = [call for call in calls if call["tool"] != "notes.read_note"]
        return write["status"]
