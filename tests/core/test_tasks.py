import asyncio

import pytest

from app.core.tasks import gather_or_cancel


async def test_after_one_of_several_fails_the_others_end_and_a_timeout_is_still_a_timeout():
    ended = []

    async def wait():
        try:
            await asyncio.Event().wait()
        finally:
            ended.append("wait")

    async def fail():
        raise LookupError

    async def go_on_after_the_failure():
        async with asyncio.timeout(None) as timeout:
            with pytest.raises(LookupError):
                await gather_or_cancel([wait(), fail()])
            assert ended == ["wait"]
            timeout.reschedule(0)
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        await asyncio.create_task(go_on_after_the_failure())
