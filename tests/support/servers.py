"""A throwaway PostgreSQL and Redis on loopback.

`python -m tests.support.servers COMMAND...` runs a command with them named in TEST_POSTGRES_URL and TEST_REDIS_URL.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from redis.asyncio import Redis
from redis.exceptions import RedisError

from tests.support.http import free_port
from tests.support.waiting import until

# Debian keeps the server's programs off PATH.
_PATH = os.pathsep.join(
    [os.environ.get("PATH", ""), "/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin")))]
)
OWNER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL and PgBouncer refuse to run as root.


def find_program(*names):
    for name in names:
        if found := shutil.which(name, path=_PATH):
            return found
    raise SystemExit(f"{names[-1]} is not installed. On Debian: apt-get install postgresql pgbouncer redis-server")


class Servers:
    def __init__(self, folder):
        self._folder, self._redis = folder, None
        self._postgres_port, self._redis_port = free_port(), free_port()
        self.postgres_url = f"postgresql://postgres@127.0.0.1:{self._postgres_port}/postgres"
        self.redis_url = f"redis://127.0.0.1:{self._redis_port}"

    async def create_postgres(self):
        await self._as_owner("initdb", "--username=postgres", "--auth=trust", "--locale=C", "-EUTF8", "--no-sync")

    async def start_postgres(self):
        # Without fsync a commit still survives the server's death, though not the machine's.
        options = f"-p {self._postgres_port} -h 127.0.0.1 -k {self._folder} -c fsync=off -c max_connections=400"
        await self._as_owner("pg_ctl", "start", "--wait", "--log=postgres.log", f"--options={options}")

    async def stop_postgres(self):
        """As a crash would."""
        if (self._folder / "data/postmaster.pid").exists():
            await self._as_owner("pg_ctl", "stop", "--mode=immediate")

    async def start_redis(self):
        self._redis = await asyncio.create_subprocess_exec(
            find_program("valkey-server", "redis-server"),
            *("--bind", "127.0.0.1", "--port", str(self._redis_port), "--save", "", "--dir", self._folder),
            stdout=asyncio.subprocess.DEVNULL,
        )
        await until(lambda: self.tell_redis("PING"))

    async def stop_redis(self):
        if self._redis and self._redis.returncode is None:
            self._redis.kill()
            await self._redis.wait()

    async def tell_redis(self, command):
        async with Redis.from_url(self.redis_url) as redis:
            with suppress(RedisError):
                return await redis.execute_command(command)

    async def aclose(self):
        await self.stop_redis()
        await self.stop_postgres()

    async def _as_owner(self, program, *arguments):
        command = [
            *(["runuser", "-u", OWNER, "--"] if OWNER else []),
            find_program(program),
            "--pgdata=data",
            *arguments,
        ]
        process = await asyncio.create_subprocess_exec(*command, cwd=self._folder, stdout=asyncio.subprocess.DEVNULL)
        assert await process.wait() == 0, f"{program} failed."


@asynccontextmanager
async def own_servers(kind=Servers):
    with tempfile.TemporaryDirectory(prefix="deputize-servers-") as folder:
        if OWNER:
            shutil.chown(folder, OWNER)
        servers = kind(Path(folder))
        try:
            await servers.create_postgres()
            await servers.start_postgres()
            await servers.start_redis()
            yield servers
        finally:
            await servers.aclose()


async def _run(command):
    async with own_servers() as servers:
        named = {"TEST_POSTGRES_URL": servers.postgres_url, "TEST_REDIS_URL": servers.redis_url}
        return await (await asyncio.create_subprocess_exec(*command, env=os.environ | named)).wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(_run(sys.argv[1:])))
