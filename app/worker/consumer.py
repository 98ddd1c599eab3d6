"""arq, woken by a message in place of its half-second poll, and restarted whenever Redis is."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress

import structlog
from arq.cron import CronJob
from arq.worker import Function, Worker

from app.core.queue.redis import REDIS_FAULTS, encode_job
from app.core.runtime import Runtime
from app.work import jobs

log = structlog.get_logger()

_IDLE_SECONDS = 1


class Consumer(Worker):
    def __init__(self, rt: Runtime, functions: Sequence[Function], cron_jobs: Sequence[CronJob]) -> None:
        super().__init__(
            functions,
            cron_jobs=cron_jobs,
            queue_name=jobs.queue_name(rt),
            redis_pool=rt.redis.client,
            handle_signals=False,
            max_jobs=200,
            keep_result=0,
            max_tries=1,
            retry_jobs=False,
            job_serializer=encode_job,
            job_deserializer=json.loads,
        )
        self._rt = rt

    async def main(self) -> None:
        woken = asyncio.Event()
        async with self._rt.bus.listening(jobs.WAKE_UP, lambda _: woken.set()):
            try:
                while not self._rt.stopping.is_set():
                    woken.clear()
                    await self._take_jobs()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_IDLE_SECONDS):
                            await woken.wait()
            finally:
                for task in self.tasks.values():
                    task.cancel()
                await asyncio.gather(*self.tasks.values(), return_exceptions=True)

    async def _take_jobs(self) -> None:
        try:
            await self._poll_iteration()
        except REDIS_FAULTS as error:
            log.warning("queue unreachable; the sweeper is starting work", error=str(error))
            # arq counts a job before it asks Redis for it, and a fault in between loses the place for good.
            self.job_counter = sum(not task.done() for task in self.tasks.values())
            self.sem = asyncio.Semaphore(self.max_jobs + 1 - self.job_counter)  # type: ignore[assignment]
            await asyncio.sleep(_IDLE_SECONDS)

    async def start_jobs(self, job_ids: list[bytes]) -> None:
        await super().start_jobs([id for id in job_ids if id.decode() not in self.tasks])
