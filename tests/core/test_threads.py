import asyncio
import threading

from app.core.tasks import Tasks
from tests.support.waiting import until


async def test_one_caller_takes_one_thread_at_a_time_and_others_go_on():
    tasks, release, started = Tasks(stop_timeout=1), threading.Event(), []

    def work(number):
        started.append(number)
        release.wait()

    queued = [asyncio.create_task(tasks.in_thread("busy", work, number)) for number in range(50)]
    try:
        await until(lambda: started)
        assert await tasks.in_thread("other", lambda: list(started)) == [0]
    finally:
        release.set()
    await asyncio.gather(*queued)
    assert started == list(range(50))
