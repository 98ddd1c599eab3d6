"""Two API processes and three workers, and the ways to break them."""

import asyncio
import itertools
import signal

import httpx

from tests.support.client import Client
from tests.support.deployment import COMMAND
from tests.support.http import free_port
from tests.support.waiting import until

LEASE_SECONDS = 6


class Cluster:
    def __init__(self, deployment, servers, random):
        self._deployment, self._servers, self._random = deployment, servers, random
        self._ports = [free_port(), free_port()]
        self._numbers = itertools.count()
        deployment.environ |= {
            "DEPUTIZE_LEASE_SECONDS": str(LEASE_SECONDS),
            "DEPUTIZE_PUBLIC_URL": f"http://127.0.0.1:{self._ports[0]}",
        }

    async def start(self):
        """All at once, on an empty database."""
        *self.apis, self.workers = await asyncio.gather(
            *map(self._start_api, self._ports), asyncio.gather(*(self._start_worker() for _ in range(3)))
        )
        self.admin = Balanced([api.admin.http for api in self.apis], self.apis[0].admin.headers)

    def logs(self):
        return "".join(path.read_text() for path in self._deployment.folder.glob("*.log"))

    async def kill_worker(self):
        await self._replace_worker(signal.SIGKILL)

    async def stop_worker(self):
        assert await self._replace_worker(signal.SIGTERM) == 0

    async def kill_api(self):
        index = self._random.randrange(2)
        await self.apis[index].kill()
        self.apis[index] = await self._start_api(self._ports[index])

    async def freeze_worker(self):
        worker = self._random.choice(self.workers)
        worker.send_signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE_SECONDS * 1.5)
        worker.send_signal(signal.SIGCONT)

    async def flush_redis(self):
        assert await self._servers.tell_redis("FLUSHALL")

    async def restart_redis(self):
        await self._outage(self._servers.stop_redis, self._servers.start_redis)

    async def restart_postgres(self):
        await self._outage(self._servers.stop_postgres, self._servers.start_postgres)

    async def _outage(self, stop, start):
        async def readiness():
            return {(await api.admin.http.get("/readyz")).status_code for api in self.apis}

        async def is_ready():
            return await readiness() == {200}

        await stop()
        assert await readiness() == {503}
        await start()
        await until(is_ready)

    async def _replace_worker(self, how):
        worker = self.workers.pop(self._random.randrange(3))
        worker.send_signal(how)
        self.workers.append(await self._start_worker())
        return await worker.wait()

    async def _start_api(self, port):
        return await self._deployment.spawn("serve", "--no-worker", port=port)

    async def _start_worker(self):
        log = self._deployment.folder / f"worker-{next(self._numbers)}.log"
        worker = await self._deployment.launch(COMMAND, "worker", log=log)
        await until(lambda: "worker is running" in log.read_text(), timeout=90)
        return worker


class Balanced(Client):
    """Alternates between the replicas, and repeats a request that met an outage, as a careful host would."""

    def __init__(self, replicas, headers, name=None):
        self._replicas, self._turns = replicas, itertools.cycle(replicas)
        self.headers, self.name = headers, name

    @property
    def http(self):
        return next(self._turns)

    def as_user(self, name):
        return Balanced(self._replicas, self.headers | {"Deputize-User": name}, name)

    async def send(self, *request, **options):
        async def attempt():
            try:
                response = await Client.send(self, *request, **options)
            except httpx.TransportError:
                return None
            return None if response.status_code == 503 else [response]

        return (await until(attempt, timeout=120))[0]

    async def everything(self, path):
        found, cursor = [], {}
        while (page := await self.get(path, limit=1000, **cursor))["next_cursor"]:
            found, cursor = found + page["data"], {"cursor": page["next_cursor"]}
        return found + page["data"]
