"""The faults. Each is injected while an upstream holds requests, so that it lands between a send and its outcome.

Each fails unless it sees that it has had its effect, and returns a line that says what it saw.
"""

import asyncio
import secrets
import signal
from time import monotonic

from tests.chaos.cluster import TIMEOUT
from tests.support.client import Client
from tests.support.waiting import until

HELD_FOR = {
    "kill_worker": "write",
    "kill_worker_in_a_turn": "turn",
    "stop_worker": "write",
    "freeze_worker": "write",
    "kill_api": "pin",
    "flush_redis": "write",
    "restart_redis": "write",
    "freeze_redis": "write",
    "restart_postgres": "write",
    "freeze_postgres": "write",
    "read_only_postgres": "write",
    "fill_disk": "write",
}
_NO_SPACE = "No space left on device"


class Faults:
    """The sets hold the keys of the requests that were in flight, by what became of their sender."""

    def __init__(self, cluster, servers, upstreams, host, *, outage_seconds):
        self._cluster, self._servers, self._upstreams, self._host = cluster, servers, upstreams, host
        self._outage_seconds = outage_seconds
        self.killed, self.killed_in_a_turn, self.frozen, self.spared = set(), set(), set(), set()
        self.pooled = set()
        """Those whose sender used PgBouncer."""
        self.deaths = []
        """For each time that a process was killed or frozen, how many token requests had come at its start and end."""

    async def inject(self, fault):
        for node in filter(self._cluster.uses_only_the_pooler, self._cluster.nodes):
            self.pooled |= self._held_keys(node)
        before = len(token_requests := self._upstreams.vendor.auth.token_requests)
        seen = await getattr(self, fault)()
        if fault.startswith(("kill", "freeze_worker")):
            self.deaths.append((before, len(token_requests)))
        return seen

    async def kill_worker(self):
        node, keys = await self._a_sender()
        others = {key for other in self._cluster.nodes if other is not node for key in self._held_keys(other)} - keys
        await self._kill(node)
        self.killed |= keys
        await asyncio.gather(self._release(succeeding=others), self._cluster.start(node))
        return f"{len(keys)} writes lost their sender"

    kill_api = kill_worker

    async def kill_worker_in_a_turn(self):
        node, keys = await self._a_sender()
        await self._kill(node)
        self.killed_in_a_turn |= keys
        self._upstreams.release()
        await self._cluster.start(node)
        return f"{len(keys)} model requests lost their sender"

    async def stop_worker(self):
        async def is_stopping():
            return await node.readiness() in ("stopping", None)

        node, keys = await self._a_sender()
        node.process.send_signal(signal.SIGTERM)
        await until(is_stopping, TIMEOUT)
        await self._release(succeeding=self._held_keys())
        assert await node.process.wait() == 0
        await self._cluster.start(node)
        return f"it finished {len(keys)} writes, and exited with 0"

    async def freeze_worker(self):
        """It wakes once its writes have been given up, and finds their replies."""
        node, keys = await self._a_sender()
        node.process.send_signal(signal.SIGSTOP)
        self._upstreams.release()
        await self._become("unknown", keys)
        node.process.send_signal(signal.SIGCONT)
        await self._become("succeeded", keys)
        self.frozen |= keys
        return f"{len(keys)} writes became unknown, and succeeded when it woke"

    async def flush_redis(self):
        assert await self._servers.tell_redis("FLUSHALL")
        return await self._release(succeeding=self._held_keys())

    async def restart_redis(self):
        await self._servers.stop_redis()
        seen = await self._work_without_redis()
        await self._servers.start_redis()
        await self._cluster.ready()
        return seen

    async def freeze_redis(self):
        with self._servers.redis_frozen():
            seen = await self._work_without_redis()
        await self._cluster.ready()
        return seen

    async def restart_postgres(self):
        await self._servers.stop_postgres()
        keys = await self._reply_during_outage("database_unavailable")
        await self._servers.start_postgres()
        return await self._recover(keys, "every process said database_unavailable")

    async def freeze_postgres(self):
        with self._servers.postgres_frozen():
            keys = await self._reply_during_outage("database_unavailable")
        return await self._recover(keys, "every process said database_unavailable")

    async def read_only_postgres(self):
        await self._servers.set_read_only("on")
        keys = await self._reply_during_outage("database_read_only")
        await self._servers.set_read_only("off")
        return await self._recover(keys, "every process said database_read_only")

    async def fill_disk(self):
        """Small writes may still fit in pages that exist, so some fail and others do not."""
        servers, keys = self._servers, self._held_keys()
        if not servers.has_own_disk:
            await self._release(succeeding=keys)
            return "SKIPPED: only root can mount a disk to fill"
        before = servers.times_logged(_NO_SPACE)

        async def refusal_of_a_large_write():
            body = {"name": f"large-{secrets.token_hex(4)}", "instructions": secrets.token_hex(50_000)}
            response = await Client.send(self._host.users[0], "POST", "/v1/agents", json=body)
            assert response.status_code in (201, 503), response.text
            return response.json().get("code")

        with servers.disk_full():
            code = await until(refusal_of_a_large_write, TIMEOUT)
            self._upstreams.release()
            await asyncio.sleep(max(self._outage_seconds, 1))
        has_exited = await servers.start_postgres_if_it_exited()
        count = servers.times_logged(_NO_SPACE) - before
        assert count
        assert code == "database_full" or servers.times_logged("PANIC")
        exited = " and exited" if has_exited else ""
        return await self._recover(keys, f"PostgreSQL ran out of space {count} times{exited}, a request got {code}")

    async def _work_without_redis(self):
        await self._all_say("queue_unavailable")
        seen = f"every process said queue_unavailable; meanwhile {await self._release(succeeding=self._held_keys())}"
        if not self._outage_seconds:
            return seen
        key, began = f"without-redis-{len(self._host.runs)}", monotonic()
        await asyncio.wait_for(self._host.run(self._host.users[0], key, approve=True, stream=True), TIMEOUT)
        return f"{seen}, and a new run took {monotonic() - began:.1f} s"

    async def _reply_during_outage(self, code):
        keys, began = self._held_keys(), monotonic()
        self._upstreams.release()
        await self._all_say(code)
        await asyncio.sleep(began + self._outage_seconds - monotonic())
        return keys

    async def _recover(self, keys, seen):
        await self._cluster.ready()
        return f"{seen}; then {await self._release(succeeding=keys)}"

    async def _a_sender(self):
        """The process that sent the last request to be held, with the keys of all that it is waiting for."""

        def find():
            for node in self._cluster.nodes:
                if self._upstreams.held[-1].key in (keys := self._held_keys(node)):
                    return node, keys
            return None

        return await until(find, TIMEOUT)

    async def _kill(self, node):
        node.process.send_signal(signal.SIGKILL)
        await node.process.wait()

    def _held_keys(self, sender=None):
        links = sender and sender.links()
        return {held.key for held in self._upstreams.held if sender is None or held.link in links}

    async def _all_say(self, code):
        async def says_it(node):
            give_up = monotonic() + TIMEOUT
            while (said := await node.readiness()) != code:
                assert monotonic() < give_up, f"{node.arguments} says {said}, and should say {code}."
                await asyncio.sleep(0.2)

        await asyncio.gather(*map(says_it, self._cluster.nodes))

    async def _release(self, *, succeeding):
        self._upstreams.release()
        await self._become("succeeded", succeeding)
        self.spared |= succeeding
        return f"{len(succeeding)} writes in flight succeeded"

    async def _become(self, status, keys):
        for key in keys:
            give_up = monotonic() + TIMEOUT
            while (now := await self._host.status_of_write(key)) != status:
                assert monotonic() < give_up, f"The write of {key} stays {now}, and should be {status}."
                await asyncio.sleep(0.2)
