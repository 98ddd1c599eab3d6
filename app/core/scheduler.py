"""Runs periodic jobs, each in its own task, so that a slow or failing one delays no other. It needs no Redis."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import structlog
from sqlmodel import col

from app.core.db.database import Database
from app.core.db.models import JobTick
from app.core.db.statements import upsert
from app.core.db.transaction import Transaction
from app.core.errors import Unavailable
from app.core.ids import now
from app.core.tasks import Tasks

log = structlog.get_logger()

RunsOn = Literal["every_process", "every_worker", "one_worker"]

_MAX_SHARE_OF_INTERVAL = 0.92


@dataclass(frozen=True)
class PeriodicJob:
    """A `one_worker` job runs at each multiple of `seconds` on the clock, and is cancelled shortly before the next.

    Any other runs at once, and again about `seconds` after it has ended.
    """

    name: str
    runs_on: RunsOn
    seconds: float
    run: Callable[[], Awaitable[object]]


class Scheduler:
    def __init__(self, db: Database, tasks: Tasks, jobs: Sequence[PeriodicJob]) -> None:
        self._db, self._tasks, self._jobs = db, tasks, jobs

    def start(self, *runs_on: RunsOn) -> list[asyncio.Task[None]]:
        return [self._tasks.spawn(self._repeat(job)) for job in self._jobs if job.runs_on in runs_on]

    async def _repeat(self, job: PeriodicJob) -> None:
        while True:
            try:
                await (self._run_at_next_tick(job) if job.runs_on == "one_worker" else job.run())
            except Unavailable as error:
                log.warning("periodic job put off", job=job.name, code=error.code)
            except Exception:
                log.exception("periodic job failed", job=job.name)
            if job.runs_on != "one_worker":
                await asyncio.sleep(pause_for(job.seconds))

    async def _run_at_next_tick(self, job: PeriodicJob) -> None:
        tick = int(time.time() // job.seconds) + 1
        await asyncio.sleep(tick * job.seconds - time.time())
        async with asyncio.timeout(job.seconds * _MAX_SHARE_OF_INTERVAL):
            if await self._db.write(partial(_claim_tick, job.name, tick), lock="job_ticks"):
                await job.run()


def pause_for(seconds: float) -> float:
    """About that long. Whole seconds end on a second of the clock, so that jobs wake together and share one query."""
    if seconds % 1:
        return seconds
    started = time.monotonic()
    return round(started + seconds) - started


async def is_any_due(db: Database, *times: Any) -> bool:
    """Whether a row's time in those indexed columns has come. A job that polls asks this before it builds its query."""
    return any(first is not None and first <= now() for first in await db.polls.lowest(*times))


def _claim_tick(name: str, tick: int, tx: Transaction) -> bool:
    """A later tick is replaced too, or one worker whose clock was far ahead would stop the job for all."""
    insert = upsert(tx, JobTick).values(job=name, tick=tick)
    claim = insert.on_conflict_do_update(index_elements=["job"], set_={"tick": tick}, where=col(JobTick.tick) != tick)
    return bool(tx.exec(claim).rowcount)
