"""Shared quotas on tool calls stay exact, though most calls are admitted from an allowance."""

import asyncio

import pytest
from sqlmodel import select

from app.core.ids import new_id
from app.usage import quotas
from app.usage.models import QuotaAllowance
from app.work.events import Source
from tests.support.databases import needs_postgres
from tests.usage.helpers import owner_of, set_quota


@pytest.fixture
def team():
    return new_id("acme")


async def member(admin, team, vendor):
    user = admin.as_user(team=team)
    await user.connect(vendor.url)
    return user


async def succeeded(*users):
    """Makes one call for each user, all at once, and counts those that the quotas admit."""
    calls = await asyncio.gather(*(user.call("notes.read_note", {"key": "a"}) for user in users))
    refused = [call["error"]["code"] for call in calls if call["status"] != "succeeded"]
    assert set(refused) <= {"quota_exceeded"}
    return len(calls) - len(refused)


async def unspent(service, user):
    owner = await owner_of(service, user)
    return await service.services.db.first(select(QuotaAllowance.remaining).filter_by(user_id=owner.user_id))


async def test_calls_after_the_first_spend_an_allowance_and_take_no_shared_lock(service, admin, team, vendor):
    user = await member(admin, team, vendor)
    owner, quota = await owner_of(service, user), await set_quota(admin, "tool_calls", 5000, team=team)

    def admit(tx):
        return quotas.admit_from_allowance(tx, Source(owner), new_id("call")), set(tx.locks)

    assert [await succeeded(user) for _ in range(3)] == [1, 1, 1]
    assert await unspent(service, user) == 98
    assert await service.services.db.write_for(owner.user_id, admit) == (True, {owner.user_id})
    assert (await admin.get(f"/v1/quotas/{quota['id']}"))["used"] == "4"


async def test_an_allowance_gives_way_to_a_lowered_a_new_and_the_users_own_quota(service, admin, team, vendor):
    user = await member(admin, team, vendor)
    path = "/v1/quotas/" + (await set_quota(admin, "tool_calls", 5000, team=team))["id"]
    await succeeded(user)

    await admin.patch(path, {"limit": 2})
    assert await succeeded(user, user, user) == 1

    await admin.patch(path, {"limit": 5000})
    assert (await succeeded(user), await unspent(service, user)) == (1, 100)
    await set_quota(admin, "tool_calls", 5, user=user.name)
    assert await succeeded(user, user, user) == 2

    colleague = await member(admin, team, vendor)
    assert (await succeeded(colleague), await unspent(service, colleague)) == (1, 100)
    await set_quota(admin, "tool_calls", 7, team=team, period="day")
    assert await succeeded(colleague, colleague, colleague) == 1


async def test_an_allowance_from_one_team_is_not_spent_in_the_next(admin, team, vendor):
    user, next_team = await member(admin, team, vendor), new_id("acme")
    await set_quota(admin, "tool_calls", 5000, team=team)
    await set_quota(admin, "tool_calls", 0, team=next_team)
    assert await succeeded(user) == 1

    await admin.patch(f"/v1/users/{user.name}", {"team": next_team})

    assert await succeeded(admin.as_user(user.name)) == 0


@needs_postgres
@pytest.mark.parametrize("subject", [{"team": "acme"}, {"level": "deployment"}])
async def test_two_processes_use_exactly_the_limit_though_one_dies_with_an_allowance(deployment, vendor, subject):
    here = await deployment.start(worker=False)
    there = await deployment.spawn("serve", "--no-worker")
    idle = await member(there.admin, "acme", vendor)
    users = [await member(process.admin, "acme", vendor) for process in (here, there) * 2]
    path = "/v1/quotas/" + (await set_quota(here.admin, "tool_calls", 60, **subject))["id"]
    assert (await succeeded(idle), await unspent(here, idle)) == (1, 6)

    assert await succeeded(*users * 20) == 59

    await here.admin.patch(path, {"limit": 100})
    assert (await succeeded(idle), await unspent(here, idle)) == (1, 4)
    await there.kill()
    assert await succeeded(*users[::2] * 25) == 39
    assert len(vendor.calls) == 100
