"""The PostgreSQL and Redis under the cluster, with ways to break them."""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import asyncpg

from tests.support.servers import OWNER, Servers

_DISK_SIZE = "size=90%"
"""Of the machine's memory, of which a tmpfs takes only what its files need."""
_MIB = 1024 * 1024


class BreakableServers(Servers):
    """PostgreSQL's files are on a disk of their own, if this account may mount one."""

    has_own_disk = False

    async def create_postgres(self):
        self._data = self._folder / "data"
        self._data.mkdir()
        self.has_own_disk = _succeeds("mount", "-t", "tmpfs", "-o", f"{_DISK_SIZE},mode=700", "tmpfs", self._data)
        if OWNER:
            shutil.chown(self._data, OWNER)
        await super().create_postgres()

    async def aclose(self):
        try:
            await super().aclose()
        finally:
            assert not self.has_own_disk or _succeeds("umount", "--lazy", self._data)

    async def query(self, statement):
        connection = await asyncpg.connect(self.postgres_url)
        try:
            return await connection.fetch(statement)
        finally:
            await connection.close()

    async def set_read_only(self, value):
        """For every session, old or new."""
        await self.query(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        await self.query("SELECT pg_reload_conf()")

    @contextmanager
    def postgres_frozen(self):
        parent = self._postmaster()
        os.kill(parent, signal.SIGSTOP)  # First, so that it starts no more children.
        frozen = [parent, *_children(parent)]
        try:
            _signal(frozen, signal.SIGSTOP)
            yield
        finally:
            _signal(frozen, signal.SIGCONT)

    @contextmanager
    def redis_frozen(self):
        self._redis.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._redis.send_signal(signal.SIGCONT)

    @contextmanager
    def disk_full(self):
        """Shrinks the disk, and writes a file until no byte is left."""
        filler = self._data / "filler"
        try:
            while not self._resize(f"size={shutil.disk_usage(self._data).used + _MIB}"):
                pass  # PostgreSQL has just taken more.
            with filler.open("wb", buffering=0) as file:
                try:
                    while True:
                        file.write(bytes(_MIB))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
            yield
        finally:
            filler.unlink(missing_ok=True)
            assert self._resize(_DISK_SIZE)

    async def start_postgres_if_it_exited(self):
        """It exits if its write-ahead log does not fit on the disk. Returns whether it had."""
        while self._is_postgres_running():
            with suppress(OSError, asyncpg.PostgresError):
                await self.query("SELECT")
                return False
            await asyncio.sleep(0.2)
        await self.start_postgres()
        return True

    def times_logged(self, text):
        return (self._folder / "postgres.log").read_text(errors="replace").count(text)

    def _is_postgres_running(self):
        with suppress(FileNotFoundError):
            return Path(f"/proc/{self._postmaster()}/cwd").exists()

    def _postmaster(self):
        return int((self._data / "postmaster.pid").read_text().split()[0])

    def _resize(self, size):
        return _succeeds("mount", "-o", f"remount,{size}", self._data)


def _succeeds(*command):
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


def _children(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text():
                yield int(status.parent.name)


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
