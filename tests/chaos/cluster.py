"""Two API processes and three workers. One of the first and two of the second reach PostgreSQL through PgBouncer."""

import asyncio
import itertools
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from tests.support.client import ADMIN_KEY, Client, http_client
from tests.support.deployment import Deployment, clean_environ
from tests.support.forking import Process
from tests.support.http import free_port
from tests.support.waiting import until

LEASE_SECONDS = 6
TIMEOUT = 180
"""For any one wait. Only a failure takes this long."""


class Node:
    """A port, and the process that now serves it."""

    def __init__(self, *arguments, is_pooled):
        self.port, self.is_pooled = free_port(), is_pooled
        self.arguments = [*arguments, f"--port={self.port}"]
        self.http = self.new_client()
        self.process = None

    def new_client(self):
        return http_client(base_url=f"http://127.0.0.1:{self.port}", limits=httpx.Limits(keepalive_expiry=1))

    async def readiness(self):
        """`ready`, the code of the refusal, or None if there is no answer."""
        with suppress(httpx.TransportError):
            return (await self.http.get("/readyz")).json().get("code", "ready")

    async def is_ready(self):
        assert self.process.returncode is None, self.process.log.read_text()
        return await self.readiness() == "ready"

    def links(self):
        """The local and remote port of each of its sockets, by which a server can tell whose request it has."""
        sockets = set()
        for descriptor in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                sockets.add(descriptor.readlink().name)
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
        ours = [row for row in rows if f"socket:[{row[9]}]" in sockets]
        return {(int(row[1][-4:], 16), int(row[2][-4:], 16)) for row in ours}


class Cluster:
    def __init__(self, folder, environ, pooled_url, stack):
        self._folder, self._pooled_url, self._stack = folder, pooled_url, stack
        self.apis = [Node("serve", "--no-worker", is_pooled=is_pooled) for is_pooled in (True, False)]
        self.nodes = [*self.apis, *(Node("worker", is_pooled=is_pooled) for is_pooled in (True, True, False))]
        for node in self.nodes:
            stack.push_async_callback(node.http.aclose)
        self.admin = Balanced([api.http for api in self.apis], {"Authorization": f"Bearer {ADMIN_KEY}"})
        self._environ = clean_environ() | Deployment(folder, environ, stack).variables(
            lease_seconds=LEASE_SECONDS,
            call_timeout_seconds=TIMEOUT * 2,
            public_url=f"http://127.0.0.1:{self.apis[0].port}",
        )

    async def start(self, *nodes):
        """All at once."""
        for node in nodes:
            log = self._folder / f"{node.arguments[0]}-{node.port}.log"
            environ = self._environ | ({"DEPUTIZE_DATABASE_URL": self._pooled_url} if node.is_pooled else {})
            node.process = await asyncio.to_thread(Process, node.arguments, environ, log)
            self._stack.callback(node.process.close)
        await self.ready()

    async def ready(self):
        for node in self.nodes:
            await until(node.is_ready, TIMEOUT, every=0.1)

    def new_user(self, name):
        """With connections of its own, since httpx looks at every connection of a client for each request."""
        replicas = [api.new_client() for api in self.apis]
        for http in replicas:
            self._stack.push_async_callback(http.aclose)
        return Balanced(replicas, self.admin.headers | {"Deputize-User": name}, name)

    def uses_only_the_pooler(self, node):
        ports = {remote for _, remote in node.links()}
        direct, pooler = (urlsplit(url).port for url in (self._environ["DEPUTIZE_DATABASE_URL"], self._pooled_url))
        return pooler in ports and direct not in ports

    def log_lines(self):
        return [line for path in self._folder.glob("*.log") for line in path.read_text().splitlines()]


class Balanced(Client):
    """Alternates between the replicas, and repeats a request that met an outage, as a careful host would."""

    def __init__(self, replicas, headers, name=None):
        self._replicas, self._turns = replicas, itertools.cycle(replicas)
        self.headers, self.name = headers, name

    @property
    def http(self):
        return next(self._turns)

    async def send(self, *request, **options):
        async def attempt():
            try:
                response = await Client.send(self, *request, **options)
            except httpx.TransportError:
                return None
            return None if response.status_code == 503 else [response]

        return (await until(attempt, TIMEOUT, every=0.3))[0]

    async def everything(self, path):
        found, cursor = [], {}
        while (page := await self.get(path, limit=1000, **cursor))["next_cursor"]:
            found += page["data"]
            cursor = {"cursor": page["next_cursor"]}
        return found + page["data"]
