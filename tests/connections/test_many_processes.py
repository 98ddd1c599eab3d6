"""Real processes on one PostgreSQL, against oidc-provider, which revokes a grant when a spent token is replayed."""

import asyncio

from app.connections.models import Connection
from tests.connections.helpers import age_token, path, set_columns
from tests.interop.notes import protected_notes
from tests.support.databases import needs_postgres
from tests.vendor.oauth import connect_with_consent, reconnect

# Long enough that a loaded machine is not taken for a crash.
LEASE_SECONDS = 10


@needs_postgres
async def test_a_rotating_grant_survives_racing_processes_and_a_killed_refresher(deployment):
    """One test, since starting the processes costs far more than all the rest."""
    async with protected_notes(access_token_seconds=3600) as provider:
        here = await deployment.start(lease_seconds=LEASE_SECONDS)
        spawning = (deployment.spawn("serve", "--no-worker", lease_seconds=LEASE_SECONDS) for _ in range(3))
        processes, user = [here, *await asyncio.gather(*spawning)], here.admin.as_user()
        made = await connect_with_consent(user, provider)
        assert (await user.call("notes.read_note"))["status"] == "succeeded"

        async def call_on_an_expired_token(each):
            await age_token(here, made, 7200)
            users = [process.admin.as_user(user.name) for process in processes]
            return asyncio.gather(*(one.call("notes.read_note") for one in users for _ in range(each)))

        async def call_while_the_refresher_is_killed(*, after_rotation):
            doomed = processes.pop()
            async with provider.hold_refresh(after=after_rotation) as held:
                refreshing = asyncio.create_task(doomed.admin.post(path(made, "refresh")))
                await held.arrived()
                waiting = await call_on_an_expired_token(each=2)
                await doomed.kill()
                await asyncio.gather(refreshing, return_exceptions=True)
                return await waiting

        calls = await (await call_on_an_expired_token(each=25))
        assert [call["status"] for call in calls] == ["succeeded"] * 100
        assert await provider.refreshes() == ["ok"]

        calls = await call_while_the_refresher_is_killed(after_rotation=False)
        assert {call["status"] for call in calls} == {"succeeded"}
        assert await provider.refreshes() == ["ok", "ok"]

        # Only here is the rotated token really lost.
        calls = await call_while_the_refresher_is_killed(after_rotation=True)
        assert {call["status"] for call in calls} == {"awaiting_authorization"}
        assert await provider.refreshes() == ["ok", "ok", "ok", "invalid_grant"]
        await reconnect(user, provider, made)
        assert {(await user.settled(call))["status"] for call in calls} == {"succeeded"}


@needs_postgres
async def test_a_hundred_members_on_four_processes_make_one_refresh_and_all_resume(deployment):
    async with protected_notes(access_token_seconds=3600) as provider:
        here = await deployment.start(lease_seconds=LEASE_SECONDS)
        spawning = (deployment.spawn("serve", "--no-worker", lease_seconds=LEASE_SECONDS) for _ in range(3))
        processes, boss = [here, *await asyncio.gather(*spawning)], here.admin.as_user()
        await here.admin.post("/v1/users", {"user": boss.name, "team": "acme", "role": "team_admin"})
        made = await connect_with_consent(boss, provider, shared=True)
        await boss.get(path(made, "tools"))
        members = [process.admin.as_user(team="acme") for process in processes for _ in range(25)]

        async def call_as_everyone():
            return await asyncio.gather(*(member.call("team-notes.read_note") for member in members))

        await age_token(here, made, 7200)
        assert [call["status"] for call in await call_as_everyone()] == ["succeeded"] * 100
        assert await provider.refreshes() == ["ok"]

        # Calls park in other processes while the admin reconnects.
        await set_columns(here, Connection, Connection.id == made["id"], status="needs_authorization")
        calls, _ = await asyncio.gather(call_as_everyone(), reconnect(boss, provider, made))
        ended = await asyncio.gather(*(member.finished(call) for member, call in zip(members, calls, strict=True)))
        assert [call["status"] for call in ended] == ["succeeded"] * 100
