import signal

import pytest

from app.cli import local
from tests.support.waiting import until


async def test_commands_find_a_running_process_whichever_one_ends(deployment):
    if deployment.environ.get("DEPUTIZE_DATABASE_URL", "").startswith("postgres"):
        pytest.skip("Only a service on SQLite leaves its address.")
    folder = deployment.folder / "data"
    first, second, *others = [await deployment.spawn() for _ in range(4)]
    [found] = local.find(folder)
    assert found.url == first.url

    assert await second.kill(signal.SIGTERM) == 0
    assert local.find(folder) == [found]

    current = first
    for how in (signal.SIGKILL, signal.SIGTERM):
        await current.kill(how)
        [now] = await until(lambda: local.find(folder))
        [current] = [each for each in others if each.url == now.url]
        assert now.key == found.key
        await current.admin.with_key(now.key).get("/v1/me")
