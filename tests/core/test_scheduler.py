import asyncio
from collections import Counter
from contextlib import AsyncExitStack, aclosing

import pytest

from app.core.db.models import JobTick
from app.core.scheduler import PeriodicJob, Scheduler
from app.core.settings import Settings
from app.main import open_storage
from app.periodic_jobs import list_jobs
from app.worker.pool import TaskPool
from tests.support.waiting import until


@pytest.fixture
async def start(deployment):
    """Starts jobs as one more process of the deployment would, with no Redis."""
    async with AsyncExitStack() as stack:

        async def start(*jobs):
            core = await stack.enter_async_context(open_storage(Settings.load(deployment.variables())))
            await stack.enter_async_context(aclosing(core.tasks))
            Scheduler(core.db, core.tasks, jobs).start("every_worker", "one_worker")
            return core

        yield start


async def test_each_tick_of_a_one_worker_job_goes_to_one_worker(start):
    runs, workers = Counter(), []

    async def count():
        if len(workers) == 3:
            runs[(await workers[0].db.get(JobTick, "count")).tick] += 1

    for _ in range(3):
        workers.append(await start(PeriodicJob("count", "one_worker", 1, count)))
    await until(lambda: len(runs) > 3)

    assert set(runs.values()) == {1}


@pytest.mark.parametrize("runs_on", ["every_worker", "one_worker"])
async def test_a_failing_job_is_repeated_and_a_hanging_one_delays_no_other(start, runs_on):
    failures = []

    async def fail():
        failures.append(None)
        raise RuntimeError

    await start(PeriodicJob("hang", runs_on, 0.2, asyncio.Event().wait), PeriodicJob("fail", runs_on, 0.2, fail))

    await until(lambda: len(failures) > 2)


async def test_a_hanging_one_worker_job_is_cancelled_and_started_again(start):
    running = []

    async def hang():
        running.append(asyncio.get_running_loop().create_future())
        await running[-1]

    await start(PeriodicJob("hang", "one_worker", 0.2, hang))
    await until(lambda: len(running) > 1)

    assert running[0].cancelled()


async def test_a_tick_from_a_clock_that_was_far_ahead_does_not_stop_the_job(start):
    core, has_run = await start(), asyncio.Event()
    await core.db.write(lambda tx: tx.add(JobTick(job="run", tick=2**60)), lock=())

    async def run():
        has_run.set()

    await start(PeriodicJob("run", "one_worker", 0.2, run))

    await until(has_run.is_set)


async def test_each_job_has_its_own_name(service):
    names = [job.name for job in list_jobs(service.services, TaskPool(service.services), worker=True)]

    assert len(names) == len(set(names))
