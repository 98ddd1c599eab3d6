import os
import select
import signal
import sys
from pathlib import Path

import pytest

from app.cli import local
from tests.support.databases import needs_postgres
from tests.support.deployment import COMMAND
from tests.support.waiting import until

pytestmark = pytest.mark.empty_database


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


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


async def test_several_processes_are_refused_on_sqlite(deployment):
    log = deployment.folder / "refusal.log"
    process = await deployment.launch(COMMAND, "serve", "--port=0", "--processes=2", log=log, database_url="")

    assert await process.wait() == 2
    assert "--processes needs PostgreSQL" in log.read_text()


@needs_postgres
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_processes_share_a_port_and_metrics_are_replaced_and_end_with_their_supervisor(deployment, how):
    service = await deployment.spawn("serve", "--processes=2", command=COMMAND)
    supervisor, user = service.process.pid, service.admin.as_user()
    first, second = await until(lambda: len(found := children_of(supervisor)) == 2 and found)
    assert (await user.get("/v1/connections"))["data"] == []

    if how == signal.SIGTERM:
        os.kill(first, signal.SIGKILL)
        await until(lambda: len(found := children_of(supervisor)) == 2 and first not in found)
        await user.get("/v1/connections")
        metrics = (await service.admin.send("GET", "/metrics")).text
        assert 'deputize_request_seconds_count{route="/v1/connections",status="2xx"} 2.0' in metrics
        assert second in children_of(supervisor)
    remaining = [os.pidfd_open(child) for child in children_of(supervisor)]

    assert await service.kill(how) == (0 if how == signal.SIGTERM else -how)
    await until(lambda: select.select(remaining, [], [], 0)[0] == remaining, timeout=60)
    assert service.log.read_text().count("Deputize is running") == 1
    for file in remaining:
        os.close(file)
