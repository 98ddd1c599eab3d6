"""What one process holds for as long as it runs. Services take it as their first argument."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import asyncpg
import structlog
from sqlalchemy.exc import DBAPIError

from app.core.config.file import Config, load_config
from app.core.db.database import Database, open_backend
from app.core.db.migrations import upgrade
from app.core.db.models import Deployment
from app.core.db.transaction import Tx
from app.core.errors import SetupError, Unavailable
from app.core.ids import new_id
from app.core.keyring import load_sealer
from app.core.outbound import Outbound
from app.core.queue.bus import Bus
from app.core.queue.redis import Redis, open_redis
from app.core.sealing import Sealer
from app.core.settings import Settings

T = TypeVar("T")

log = structlog.get_logger()

_DEPLOYMENT = "deployment"


class Runtime:
    db: Database
    sealer: Sealer
    outbound: Outbound
    redis: Redis
    bus: Bus
    namespace: str

    def __init__(self, settings: Settings, config: Config) -> None:
        self.settings = settings
        self.config = config
        self.stopping = asyncio.Event()
        self._shared: dict[Callable[[Runtime], Any], Any] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._must_finish: set[asyncio.Task[Any]] = set()

    def shared(self, make: Callable[["Runtime"], T]) -> T:
        """This process's one `make(rt)`, such as a pool or a cache. Its `aclose`, if any, is awaited at the end."""
        if make not in self._shared:
            self._shared[make] = make(self)
        made: T = self._shared[make]
        return made

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs `work` in the background until it ends or the process stops."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def see_through(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs `work` in a task that shutdown waits for, so it must be bounded."""
        task = asyncio.create_task(work)
        self._must_finish.add(task)
        task.add_done_callback(self._must_finish.discard)
        task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())  # Its caller may have left.
        return task

    async def to_the_end(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits `work`, which goes on even if the caller is cancelled."""
        task = self.see_through(work)
        await asyncio.wait([task])
        return task.result()

    async def finish_work(self) -> None:
        while self._must_finish:
            await asyncio.wait(self._must_finish)

    def every(self, seconds: float, chore: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Repeats `chore`, whether or not it fails."""

        async def repeat() -> None:
            while True:
                try:
                    await chore()
                except Unavailable as error:
                    log.warning("chore put off", code=error.code)
                except Exception:
                    log.exception("chore failed")
                await asyncio.sleep(seconds)

        return self.spawn(repeat())

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Unavailable):
            log.warning("background task put off", code=error.code)
        elif error:
            log.error("background task failed", exc_info=error)

    def begin_stopping(self) -> None:
        """Ends streams and long polls, which would otherwise hold the server open."""
        self.stopping.set()
        self.bus.rouse()

    async def aclose(self) -> None:
        self.begin_stopping()
        await self.finish_work()
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=1)
        await self.finish_work()
        for made in reversed(list(self._shared.values())):
            if hasattr(made, "aclose"):
                await made.aclose()


@asynccontextmanager
async def open_storage(settings: Settings) -> AsyncIterator[Runtime]:
    """A runtime with a migrated database and its keys, but no queue and no network: enough for offline commands."""
    rt = Runtime(settings, load_config(settings.config, settings.environ))
    async with AsyncExitStack() as stack:
        try:
            if not settings.on_postgres:
                settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            rt.db = Database(open_backend(settings), rt)
            stack.push_async_callback(rt.db.aclose)
            await rt.db.backend.exclusively(upgrade)
        except (OSError, DBAPIError, sqlite3.Error, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            name = "DEPUTIZE_DATABASE_URL" if settings.database_url else "DEPUTIZE_DATA_DIR"
            raise SetupError(f"{name}: cannot open the database: {getattr(error, 'orig', error)}") from None
        rt.namespace = await rt.db.write(_unlock, lock=_DEPLOYMENT)
        yield rt


def _unlock(tx: Tx) -> str:
    deployment = tx.get(Deployment, _DEPLOYMENT)
    tx.rt.sealer = load_sealer(tx.rt.settings, deployment)
    if deployment is None:
        deployment = Deployment(id=_DEPLOYMENT, namespace=new_id("deputize"))
        tx.rt.sealer.put(deployment, "canary", _DEPLOYMENT)
        tx.add(deployment)
    return deployment.namespace


@asynccontextmanager
async def open_runtime(settings: Settings) -> AsyncIterator[Runtime]:
    try:
        outbound = Outbound(settings.allow_hosts, max_reply_bytes=settings.max_reply_bytes)
    except ValueError as error:
        raise SetupError(f"DEPUTIZE_ALLOW_HOSTS: {error}") from None
    async with AsyncExitStack() as stack:
        stack.push_async_callback(outbound.aclose)
        rt = await stack.enter_async_context(open_storage(settings))
        rt.outbound = outbound
        rt.redis = await stack.enter_async_context(open_redis(settings.redis_url))
        rt.bus = Bus(rt.redis, rt.namespace)
        stack.push_async_callback(rt.aclose)
        rt.spawn(rt.bus.run())
        yield rt
