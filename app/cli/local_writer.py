"""Keeps the file of `cli/local.py` naming a running process, however many serve one data folder."""

import asyncio
import fcntl
import os
import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from app.auth import credentials, keys
from app.auth.schemas import KeyCreate
from app.cli import local
from app.core.db.models import SYSTEM
from app.core.deps import CoreServices
from app.core.keyring import write_private


@asynccontextmanager
async def serving_local_commands(services: CoreServices, url: str) -> AsyncIterator[None]:
    """Local commands use the process that has the folder's lock. When it stops or is killed, the next takes over."""

    async def take_over() -> None:
        await lock.wait()
        await services.tasks.retry_until_stored(lambda: _write_local_file(services, url), what="the local key")

    with closing(_FolderLock(services.settings.data_dir)) as lock, ExitStack() as stack:
        if lock.acquire():
            await _write_local_file(services, url)
        else:
            stack.callback(services.tasks.spawn(take_over()).cancel)
        yield


async def _write_local_file(services: CoreServices, url: str) -> None:
    """Saves the address and a dedicated key for local commands. Like the encryption keys, only the owner reads it."""
    before = local.read(services.settings.data_dir)
    live = await services.db.read(lambda session: credentials.find_live(session, before.key)) if before else None
    if before and live:
        key = before.key
    else:
        key = (await keys.create_service_key(services.db, KeyCreate(name="this machine's terminal"), SYSTEM)).key
    write_private(
        services.settings.data_dir / local.FILE, local.LocalService(url, key, local.USER, os.getpid()).to_json()
    )


class _FolderLock:
    """The right to write the file, among the processes that serve one folder. It ends when its holder dies."""

    def __init__(self, folder: Path) -> None:
        self._file = os.fdopen(os.open(folder / "local.lock", os.O_WRONLY | os.O_CREAT, 0o600), "wb")

    def acquire(self) -> bool:
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        return True

    async def wait(self) -> None:
        """Returns with the lock. The thread is a daemon, since nothing can interrupt it when this process stops."""
        loop, acquired = asyncio.get_running_loop(), asyncio.Event()

        def block() -> None:
            with suppress(OSError, ValueError, RuntimeError):  # The file or the loop has been closed.
                fcntl.lockf(self._file, fcntl.LOCK_EX)
                loop.call_soon_threadsafe(acquired.set)

        threading.Thread(target=block, daemon=True).start()
        await acquired.wait()

    def close(self) -> None:
        self._file.close()
