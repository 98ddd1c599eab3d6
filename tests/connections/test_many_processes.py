"""Real processes on one PostgreSQL, against oidc-provider, which revokes a grant when a spent token is replayed."""

import asyncio

import pytest

from app.connections.models import Connection
from tests.connections.aids import age_token, path
from tests.interop.notes import protected_notes
from tests.support.databases import needs_postgres
from tests.support.deployment import new_deployment
from tests.vendor.oauth import connect_with_consent, reconnect

pytestmark = needs_postgres

LEASE_SECONDS = 4


@pytest.fixture(scope="module")
async def provider():
    async with protected_notes(access_token_seconds=3600) as provider:
        yield provider


@pytest.fixture(scope="module")
async def cluster(tmp_path_factory):
    async with new_deployment(tmp_path_factory.mktemp("cluster")) as deployment:
        yield deployment


@pytest.fixture(scope="module")
async def here(cluster):
    return await cluster.start(lease_seconds=60)


@pytest.fixture(scope="module")
async def others(cluster, here):
    """Three more processes. Their leases are long, so that a loaded machine is not taken for a crash."""
    return await asyncio.gather(*(cluster.spawn("serve", "--no-worker", lease_seconds=60) for _ in range(3)))


@pytest.fixture
async def expired(here, provider):
    user = here.admin.as_user()
    made = await connect_with_consent(user, provider)
    assert (await user.call("notes.read_note"))["status"] == "succeeded"
    await age_token(here, made, 7200)
    return made


def callers(processes, connection, each):
    users = [process.admin.as_user(connection["user"]) for process in processes]
    return asyncio.gather(*(user.call("notes.read_note") for user in users for _ in range(each)))


async def test_four_processes_of_25_callers_refresh_once_and_keep_the_grant(here, others, provider, expired):
    before = len(await provider.refreshes())
    calls = await callers([here, *others], expired, each=25)
    assert [call["status"] for call in calls] == ["succeeded"] * 100
    assert (await provider.refreshes())[before:] == ["ok"]
    assert (await here.admin.post(path(expired, "refresh")))["status"] == "connected"


@pytest.mark.parametrize("rotated", [False, True], ids=["before the provider saw it", "after the token rotated"])
async def test_when_the_refresher_is_killed_the_others_go_on(cluster, here, others, provider, expired, rotated):
    doomed = await cluster.spawn("serve", "--no-worker", lease_seconds=LEASE_SECONDS)
    before = len(await provider.refreshes())
    async with provider.hold_refresh(after=rotated) as held:
        refreshing = asyncio.create_task(doomed.admin.post(path(expired, "refresh")))
        await held.arrived()
        assert (await here.rt.db.get(Connection, expired["id"])).refresh_holder is not None
        waiting = callers([here, *others], expired, each=2)
        await doomed.kill()
        await asyncio.gather(refreshing, return_exceptions=True)
        calls = await waiting
    assert {call["status"] for call in calls} == {"awaiting_authorization" if rotated else "succeeded"}
    assert sorted((await provider.refreshes())[before:]) == (["invalid_grant", "ok"] if rotated else ["ok"])
    if rotated:
        user = here.admin.as_user(expired["user"])
        await reconnect(user, provider, expired)
        assert {(await user.settled(call))["status"] for call in calls} == {"succeeded"}
