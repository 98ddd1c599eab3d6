"""What users and operators see while Redis has a fault."""

import asyncio
import json
import signal
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from app.accounts import erasure
from app.auth.models import User
from app.connections.models import Connection
from app.core.db.models import SYSTEM
from app.core.scheduler import Scheduler
from app.periodic_jobs import list_jobs
from app.worker.pool import TaskPool
from tests.connections.helpers import set_columns
from tests.gateway.helpers import OLDER, Mcp
from tests.providers import Call, Say
from tests.support.redis_server import needs_redis, redis_server
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth, connect_with_consent

pytestmark = needs_redis


@pytest.fixture
async def redis():
    async with redis_server() as server:
        yield server


async def set_fault(redis, fault, *, on):
    match fault:
        case "frozen":
            redis.freeze() if on else redis.thaw()
        case "down":
            await (redis.stop() if on else redis.start())
        case "full":
            assert await redis.tell("CONFIG", "SET", "maxmemory", int(on))
        case "read-only":
            assert await redis.tell("REPLICAOF", *(("127.0.0.1", redis.port) if on else ("NO", "ONE")))


async def readiness(service, status):
    async def reply():
        response = await service.admin.send("GET", "/readyz")
        return response.status_code == status and response.json()

    return await until(reply)


async def metrics(service):
    return (await service.admin.send("GET", "/metrics")).text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("frozen", "does not answer"), ("down", "cannot be reached"), ("full", "maxmemory"), ("read-only", "replica")],
)
async def test_work_goes_on_the_probes_tell_the_cause_and_the_service_recovers(
    redis, deployment, vendor, model, monkeypatch, fault, cause
):
    # No command ends by its own timeout, and no run starts by the sweeper, which leaves it for a second.
    monkeypatch.setattr(TaskPool, "sweep", lambda self: asyncio.sleep(0))
    settings = {"redis_url": f"{redis.url}?socket_timeout=3600", "rate_limit": 100}
    api = await deployment.start(worker=False, **settings)
    await deployment.start(**settings)
    user = api.admin.as_user()
    await user.connect(vendor.url)
    older = await Mcp(user, OLDER).begin()
    model.respond = lambda request: Say("Done.") if request.tool_results else Call("notes__read_note", {"key": "a"})

    await set_fault(redis, fault, on=True)

    assert (await user.run())["output"] == "Done."
    assert not (await Mcp(user).call("notes__read_note", {"key": "a"})).get("isError")
    problem = await readiness(api, 503)
    assert (problem["code"], cause in problem["detail"]) == ("queue_unavailable", True)
    assert (await api.admin.get("/readyz", exclude="queue"))["status"] == "degraded"
    assert "\ndeputize_redis_up 0.0\n" in await metrics(api)
    refused = await older.post(older.message("initialize", {"protocolVersion": OLDER, "capabilities": {}}))
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    assert refused.json()["error"]["data"]["code"] == "sessions_unavailable"

    await set_fault(redis, fault, on=False)

    assert (await readiness(api, 200))["status"] == "ok"
    assert "\ndeputize_redis_up 1.0\n" in await metrics(api)
    assert (await older.post(older.message("ping"))).status_code == (404 if fault == "down" else 200)
    assert (await user.run())["output"] == "Done."


async def test_requests_do_not_wait_for_a_freeze_to_be_noticed_and_are_counted_afterwards(redis, deployment):
    settings = {"worker": False, "redis_url": redis.url, "redis_timeout_seconds": 3600, "rate_limit": 20}
    here, there = [(await deployment.start(**settings)).admin for _ in range(2)]

    async def is_limited_by_both():
        """It may not be, if the minute ends meanwhile."""
        user = here.as_user()
        redis.freeze()
        for _ in range(15):
            await user.get("/v1/me")
        redis.thaw()
        await until(lambda: redis.tell("PING"))
        await user.get("/v1/me")
        await user.get("/v1/me")
        statuses = [(await there.as_user(user.name).send("GET", "/v1/me")).status_code for _ in range(4)]
        return statuses == [200, 200, 200, 429]

    await until(is_limited_by_both)


async def test_a_freeze_is_logged_once_and_does_not_hold_up_a_stop(redis, deployment, model):
    service = await deployment.spawn(redis_url=f"{redis.url}?socket_timeout=3600&socket_connect_timeout=3600")
    user = service.admin.as_user()
    model.respond = lambda request: Say("Done.")
    redis.freeze()

    runs = await asyncio.gather(*(user.run() for _ in range(10)))
    await readiness(service, 503)

    assert {run["output"] for run in runs} == {"Done."}
    assert await service.kill(signal.SIGTERM) == 0
    lines = [json.loads(line) for line in service.log.read_text().splitlines() if line.startswith("{")]
    assert [line["event"] for line in lines if line["level"] != "info"] == [
        "Redis unavailable; workers find work in SQL"
    ]
    assert "Traceback" not in service.log.read_text()


async def test_idle_refresh_retention_and_erasure_go_on_without_redis(redis, deployment, model):
    service = await deployment.start(redis_url=redis.url, event_retention_days=1e-9)
    services, long_ago = service.services, datetime(2020, 1, 1, tzinfo=UTC)
    user, leaver = service.admin.as_user(), service.admin.as_user()
    async with Vendor(auth=OAuth()) as vendor:
        await connect_with_consent(user, vendor)
        model.script(Say("Done."))
        run, leaver_id = await user.run(), (await leaver.get("/v1/me"))["id"]
        await redis.stop()
        await readiness(service, 503)
        await set_columns(service, Connection, care_at=long_ago)
        await erasure.begin(services.db, leaver_id, SYSTEM)

        # The service's own jobs, without the wait for the next minute.
        seconds = {"connections": 2, "retention": 2, "erasures": 5}
        jobs = [job for job in list_jobs(services, TaskPool(services), worker=True) if job.name in seconds]
        Scheduler(services.db, services.tasks, [replace(job, seconds=seconds[job.name]) for job in jobs]).start(
            "one_worker"
        )

        async def all_is_done():
            is_erased = await services.db.get(User, leaver_id) is None
            return is_erased and vendor.auth.refreshes and len(await user.events(run)) == 1

        await until(all_is_done, 60)
