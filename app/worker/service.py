import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from arq import cron, func
from arq.cron import CronJob

from app.accounts import chores
from app.auth import credentials, idempotency
from app.connections import care
from app.core.runtime import Runtime
from app.runs.schedules import ticker
from app.usage import feed
from app.webhooks import delivery
from app.work import jobs
from app.worker.consumer import Consumer
from app.worker.crew import Crew

_Chore = Callable[[Runtime], Awaitable[object]]

_EVERY_MINUTE: tuple[_Chore, ...] = (
    care.tend,
    chores.tend,
    delivery.clear_old,
    feed.catch_up,
    credentials.clear_expired,
    idempotency.clear_expired,
)


@asynccontextmanager
async def working(rt: Runtime) -> AsyncIterator[None]:
    """Takes work while the block is open, and hands back what is unfinished at its end."""
    crew = Crew(rt)

    async def start(ctx: dict[Any, Any], *job: str, **_: Any) -> None:
        crew.start(*job)

    cron_jobs = [_each_minute(rt, chore) for chore in _EVERY_MINUTE]
    consumer = Consumer(rt, [func(start, name=jobs.START, timeout=10)], cron_jobs)
    async with rt.bus.listening(jobs.WORKERS, crew.on_message):
        intake = [
            rt.spawn(consumer.main()),
            rt.every(min(1, rt.settings.lease_seconds / 4), crew.sweep),
            delivery.start(rt),
            ticker.start(rt),
        ]
        try:
            yield
        finally:
            rt.begin_stopping()
            for task in intake:
                task.cancel()
            await asyncio.wait(intake)
            await crew.hand_back()


def _each_minute(rt: Runtime, chore: _Chore) -> CronJob:
    async def run(ctx: dict[Any, Any], *_: Any, **__: Any) -> None:
        await chore(rt)

    # The name makes the job's id, by which arq gives each tick to one worker.
    return cron(run, name=f"{rt.namespace}:{chore.__module__}.{chore.__name__}", timeout=55)
