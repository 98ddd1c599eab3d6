"""A Redis of a test's own, to break."""

import asyncio
import signal
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
from redis.asyncio import Redis
from redis.exceptions import RedisError

from app.core.queue.redis import find_program
from tests.support.http import free_port
from tests.support.waiting import until

needs_redis = pytest.mark.skipif(not find_program(), reason="needs valkey-server or redis-server")


class RedisServer:
    """`config` is lines of redis.conf. With a `sentinel` line, the server is a sentinel."""

    def __init__(self, folder, *config):
        self.port, self.process = free_port(), None
        self.url = f"redis://127.0.0.1:{self.port}"
        self._file = Path(folder, "redis.conf")
        self._file.write_text("\n".join([f"port {self.port}", "bind 127.0.0.1", f"dir {folder}", 'save ""', *config]))
        self._mode = ["--sentinel"] if any(line.startswith("sentinel") for line in config) else []

    async def start(self):
        program = find_program()
        assert program, "redis-server is not installed. On Debian: apt-get install redis-server"
        self.process = await asyncio.create_subprocess_exec(
            program, self._file, *self._mode, stdout=asyncio.subprocess.DEVNULL
        )
        await until(self._is_listening)

    async def stop(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    async def tell(self, *command):
        """The reply, or None for any error."""
        async with Redis.from_url(self.url) as redis:
            with suppress(RedisError):
                return await redis.execute_command(*command)

    async def _is_listening(self):
        assert self.process.returncode is None, "Redis did not start."
        with suppress(OSError):
            _, writer = await asyncio.open_connection("127.0.0.1", self.port)
            writer.close()
            return True


@asynccontextmanager
async def redis_server(*config):
    with tempfile.TemporaryDirectory(prefix="deputize-redis-") as folder:
        server = RedisServer(folder, *config)
        try:
            await server.start()
            yield server
        finally:
            await server.stop()
