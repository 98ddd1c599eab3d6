import json

import pytest
from sqlmodel import select

from app.connections.models import Connection
from app.runs import lifecycle
from app.runs.models import Run
from tests.support.waiting import until
from tests.upgrade.editing import execute

pytestmark = pytest.mark.empty_database


async def leave_needing_authorization(deployment, code, detail):
    """Changes each connection as version 1 did."""
    error = json.dumps({"code": code, "detail": detail, "at": "2026-12-01T00:00:00+00:00"})
    update = f"UPDATE connections SET status = 'needs_authorization', last_error = '{error}' WHERE status = 'connected'"
    await execute(deployment, update)


@pytest.mark.parametrize("code", ["token_rejected", "access_denied"])
async def test_connections_that_a_server_rejected_recover(v1, deployment, code):
    await leave_needing_authorization(deployment, code, "Reconnect.")
    database = (await v1.start()).services.db

    async def have_recovered():
        return not await database.all(select(Connection).where(Connection.status == "needs_authorization"))

    await until(have_recovered)
    assert {"oauth", "none"} <= {row.auth_type for row in await database.all(select(Connection)) if row.recovered_at}


async def test_a_grant_that_the_provider_refused_is_left_alone(v1, deployment):
    await leave_needing_authorization(deployment, "grant_refused", "It refused to issue a token (invalid_grant).")
    rows = await (await v1.start(worker=False)).services.db.all(select(Connection))
    assert {row.recheck_at for row in rows if row.status == "needs_authorization"} == {None}


async def test_a_run_that_waited_for_a_connection_keeps_its_wait(v1, deployment):
    await execute(
        deployment,
        "UPDATE runs SET status = 'awaiting_authorization', parked_until = '2099-01-01 00:00:00.000000', parked_on = "
        "(SELECT min(id) FROM connections WHERE user_id = runs.user_id) WHERE status = 'awaiting_approval'",
    )
    database = (await v1.start(worker=False)).services.db
    run = await database.first(select(Run).where(Run.status == "awaiting_authorization"))
    wait = (await database.read(lambda session: lifecycle.waits(session, run, "")))[0]
    assert (await database.get(Connection, wait.connection_id)).user_id == run.user_id
    assert (wait.expires_at, wait.needs_team_admin) == (run.parked_until, False)
