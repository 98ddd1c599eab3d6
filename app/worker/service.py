"""Takes jobs from arq and hands them to the task pool."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from arq import func
from arq.worker import Function, Worker

from app.core.errors import Unavailable
from app.core.queue.redis import REDIS_ERRORS, encode_job
from app.core.scheduler import Scheduler, pause_for
from app.runs.deps import RunServices
from app.work import jobs
from app.worker.pool import TaskPool

_IDLE_SECONDS = 1
_IDLE_SECONDS_WITHOUT_REDIS = 0.25


@asynccontextmanager
async def open_worker(services: RunServices, pool: TaskPool, scheduler: Scheduler) -> AsyncIterator[None]:
    """Takes work while the block is open, and queues what is unfinished at its end for another worker."""

    async def start(ctx: dict[Any, Any], *job: str, **_: Any) -> None:
        pool.start(*job)

    consumer = _ArqWorker(services, pool, [func(start, name=jobs.START, timeout=10)])
    async with services.bus.listening(jobs.WORKERS, pool.on_message):
        tasks = [services.tasks.spawn(consumer.main()), *scheduler.start("every_worker", "one_worker")]
        services.local_worker.pool = pool
        try:
            yield
        finally:
            services.begin_stopping()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await pool.drain()


class _ArqWorker(Worker):
    """arq's worker, woken by a bus message in place of its half-second poll. Without Redis, it polls SQL."""

    def __init__(self, services: RunServices, task_pool: TaskPool, functions: Sequence[Function]) -> None:
        super().__init__(
            functions,
            queue_name=jobs.queue_name(services),
            redis_pool=services.redis.client,
            handle_signals=False,
            max_jobs=200,
            keep_result=0,
            max_tries=1,
            retry_jobs=False,
            job_serializer=encode_job,
            job_deserializer=json.loads,
        )
        self._services, self._task_pool = services, task_pool

    async def main(self) -> None:
        woken = asyncio.Event()
        async with self._services.bus.listening(jobs.ENQUEUED, lambda _: woken.set()):
            try:
                while not self._services.tasks.stopping.is_set():
                    woken.clear()
                    has_redis = not self._services.redis.fault and await self._take_jobs()
                    if not has_redis:
                        with suppress(Unavailable):
                            await self._task_pool.start_all_queued()
                    seconds = _IDLE_SECONDS if has_redis else _IDLE_SECONDS_WITHOUT_REDIS
                    with suppress(TimeoutError):
                        async with asyncio.timeout(pause_for(seconds)):
                            await woken.wait()
            finally:
                for task in self.tasks.values():
                    task.cancel()
                await asyncio.gather(*self.tasks.values(), return_exceptions=True)

    async def _take_jobs(self) -> bool:
        try:
            await self._poll_iteration()
        except REDIS_ERRORS:
            # arq counts a job before it asks Redis for it, and a fault in between loses that slot for good.
            self.job_counter = sum(not task.done() for task in self.tasks.values())
            self.sem = asyncio.Semaphore(self.max_jobs + 1 - self.job_counter)  # type: ignore[assignment]
            return False
        return True

    async def run_job(self, job_id: str, score: int) -> None:
        with suppress(*REDIS_ERRORS):  # Or arq raises these one at a time, at later polls.
            await super().run_job(job_id, score)

    async def start_jobs(self, job_ids: list[bytes]) -> None:
        await super().start_jobs([id for id in job_ids if id.decode() not in self.tasks])
