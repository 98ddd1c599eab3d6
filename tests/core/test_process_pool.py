import asyncio
import os
import re
import signal
import sys
from contextlib import aclosing
from pathlib import Path

import pytest

from app.core.errors import Invalid, Unavailable
from app.core.process_pool import ProcessPool, TooComplex
from app.core.settings import MIB, Settings
from app.core.tasks import sliced

ENDLESS = (re.match, "(a|aa)+$", "a" * 99 + "!")


@pytest.fixture
async def pool():
    settings = Settings(compute_processes=2, compute_seconds=0.3, compute_memory_bytes=256 * MIB)
    async with aclosing(ProcessPool(settings)) as pool:
        yield pool


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


async def ended(pid):
    async with asyncio.timeout(30):
        while is_running(pid):  # noqa: ASYNC110 (it is not our child, so there is no event)
            await asyncio.sleep(0.01)


async def test_a_child_is_reused_and_has_none_of_our_environment(pool, monkeypatch):
    monkeypatch.setenv("DEPUTIZE_ADMIN_KEY", "secret")
    assert await pool.run("ann", os.getenv, "DEPUTIZE_ADMIN_KEY") is None
    assert await pool.run("ann", os.getpid) == await pool.run("bob", os.getpid) != os.getpid()


async def test_errors_and_large_values_cross_over(pool):
    assert await pool.run("ann", bytes.upper, b"a" * 3 * MIB) == b"A" * 3 * MIB
    with pytest.raises(ValueError, match="invalid literal"):
        await pool.run("ann", int, "x")
    error = await pool.run("ann", max, [Invalid("code", "Detail.", more=1)])
    assert (type(error), error.code, error.detail, error.extra) == (Invalid, "code", "Detail.", {"more": 1})


@pytest.mark.parametrize(
    ("work", "setting"), [(ENDLESS, "DEPUTIZE_COMPUTE_SECONDS"), ((bytearray, 300 * MIB), "COMPUTE_MEMORY_BYTES")]
)
async def test_work_past_a_limit_is_refused_and_the_pool_goes_on(pool, work, setting):
    with pytest.raises(TooComplex, match=setting):
        await pool.run("ann", *work)
    assert await pool.run("ann", abs, -1) == 1


async def test_one_user_cannot_occupy_every_child(pool):
    flood = [asyncio.create_task(pool.run("ann", signal.pause)) for _ in range(5)]
    await asyncio.sleep(0)
    assert await pool.run("bob", abs, -1) == 1
    for task in flood:
        task.cancel()
    await asyncio.wait(flood)


async def test_cancelling_kills_the_child(pool):
    pid = await pool.run("ann", os.getpid)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(pool.run("ann", signal.pause), 0.05)
    assert not is_running(pid)


async def test_a_child_that_was_killed_is_replaced(pool):
    os.kill(pid := await pool.run("ann", os.getpid), signal.SIGKILL)
    await ended(pid)
    assert await pool.run("ann", os.getpid) != pid
    with pytest.raises(Unavailable):
        await pool.run("ann", signal.raise_signal, signal.SIGKILL)


PARENT = """
import asyncio, os, signal, uvloop
from app.core.process_pool import ProcessPool
from app.core.settings import Settings

async def main():
    pool = ProcessPool(Settings())
    os.kill(await pool.run(None, os.getpid), signal.SIGKILL)
    await asyncio.sleep(0.05)
    print(await pool.run(None, os.getpid), flush=True)
    asyncio.get_running_loop().call_later(0.1, signal.raise_signal, signal.SIGKILL)
    await pool.run(None, signal.pause)

uvloop.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux signals a child when its parent dies")
async def test_a_busy_child_dies_with_its_parent():
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", PARENT, stdout=asyncio.subprocess.PIPE)
    printed, _ = await parent.communicate()
    assert parent.returncode == -signal.SIGKILL
    await ended(int(printed))


async def test_other_tasks_run_during_a_sliced_loop():
    other = asyncio.create_task(asyncio.sleep(0))
    assert any([other.done() async for _ in sliced(range(100_000))])
