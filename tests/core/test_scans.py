"""Lists and reports share their connections fairly, and stop when nobody waits for them."""

import asyncio
import time

import pytest
from sqlalchemy import event, text
from sqlalchemy.engine import Engine

from app.core.db.scans import in_slices
from app.usage import reports
from app.work.maintenance import end_frozen_transactions
from tests.support.databases import POSTGRES_URL, needs_postgres
from tests.support.pgbouncer import pgbouncer
from tests.support.waiting import until

SLOW = (
    "SELECT pg_sleep(100)"
    if POSTGRES_URL
    else "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT 2000) SELECT count(sleep(0.05)) FROM s"
)


@pytest.fixture
def slow_reports():
    """Makes every usage report take 100 s. Holds a connection for each one that has begun."""
    begun = []

    def slow_down(connection, cursor, statement, parameters, context, executemany):
        if context.invoked_statement is not reports._FIRST_AND_LAST:
            return statement, parameters
        begun.append(connection)
        if not POSTGRES_URL:
            cursor.connection.create_function("sleep", 1, time.sleep)
        return SLOW, ()

    event.listen(Engine, "before_cursor_execute", slow_down, retval=True)
    yield begun
    event.remove(Engine, "before_cursor_execute", slow_down)


async def until_stopped(service, begun):
    await until(lambda: all(connection.closed for connection in begun))
    if POSTGRES_URL:
        sleeping = text(
            "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
        )
        await until(lambda: service.services.db.read(lambda session: session.scalar(sleeping)))


async def hang_up(requests):
    for request in requests:
        request.cancel()
    await asyncio.wait(requests)


async def test_slow_reports_leave_room_for_other_lists_and_for_calls(deployment, vendor, slow_reports):
    service = await deployment.start(worker=False)
    ada, bob, cyril, dora = (service.admin.as_user() for _ in range(4))
    asked = [asyncio.create_task(ada.get("/v1/usage")) for _ in range(10)]
    await until(lambda: len(slow_reports) == 2)
    assert await bob.list("/v1/calls") == []
    assert len(slow_reports) == 2

    asked += [asyncio.create_task(user.get("/v1/usage")) for user in (bob, cyril) for _ in range(2)]
    await until(lambda: len(slow_reports) == 5)
    await dora.connect(vendor.url)
    assert (await dora.call("notes.read_note", {"key": "k"}))["status"] == "succeeded"
    await asyncio.wait_for(end_frozen_transactions(service.services), 20)

    await hang_up(asked)
    await until_stopped(service, slow_reports)
    assert await ada.list("/v1/calls") == []


async def test_a_report_past_its_deadline_stops_and_names_the_setting(deployment, slow_reports):
    service = await deployment.start(worker=False, database_statement_seconds=1)
    refusal = await service.admin.get("/v1/usage", expect=503)
    assert (refusal["code"], "DEPUTIZE_DATABASE_STATEMENT_SECONDS" in refusal["detail"]) == ("query_timeout", True)
    await until_stopped(service, slow_reports)


@needs_postgres
async def test_a_report_is_stopped_through_a_pooler_too(deployment, slow_reports):
    async with (
        pgbouncer(deployment.environ["DEPUTIZE_DATABASE_URL"]) as url,
        deployment.running(worker=False, database_url=url, database_statement_seconds=1) as service,
    ):
        await service.admin.get("/v1/usage", expect=503)
        await until_stopped(service, slow_reports)


@needs_postgres
async def test_other_tasks_run_during_a_scans_long_loop(service):
    def rows_before_another_task_runs(session):
        ran = []
        asyncio.get_running_loop().call_soon(ran.append, True)
        return sum(not ran for _ in in_slices(range(100_000)))

    assert await service.services.db.scan(rows_before_another_task_runs) < 1000
