import asyncio

import pytest

from app.core.settings import Settings
from app.core.shares import Shares, Tenant


def fill(shares, tenants):
    """Gives the tenants slots in turn until none has room, and returns how many they got."""
    taken = 0
    while got := sum(map(shares.try_acquire, tenants)):
        taken += got
    return taken


@pytest.mark.parametrize("team", ["acme", None])
def test_users_who_are_all_in_one_team_or_in_none_get_most_of_the_slots(team):
    shares = Shares(1000)
    assert 780 <= fill(shares, [Tenant(f"user{n}", team) for n in range(10)]) < 1000
    assert shares.has_room(Tenant("newcomer", team))


@pytest.mark.parametrize(("teams", "users"), [(1, 5000), (3, 400), (50, 10)])
def test_busy_teams_leave_room_for_another_however_many_users_they_have(teams, users):
    shares = Shares(1000)
    fill(shares, [Tenant(f"user{team}-{n}", f"team{team}") for team in range(teams) for n in range(users)])
    assert shares.has_room(Tenant("newcomer", "another"))
    assert shares.has_room(Tenant("newcomer", None))


def test_a_single_slot_can_be_used():
    assert fill(Shares(1), [Tenant("ada", "acme"), Tenant("bob", None)]) == 1


async def test_a_free_slot_goes_to_the_waiter_who_holds_least():
    shares, (ada, bob, cy) = Shares(3), (Tenant(name, None) for name in ("ada", "bob", "cy"))
    assert (fill(shares, [ada]), fill(shares, [bob])) == (2, 1)
    more_for_ada, first_for_cy = (asyncio.create_task(shares.acquire(each)) for each in (ada, cy))
    await asyncio.sleep(0)

    shares.release(ada)
    await first_for_cy
    assert shares.held_by("ada") == 1

    shares.release(bob)
    shares.release(cy)
    await more_for_ada


@pytest.mark.parametrize("is_granted", [False, True])
async def test_a_waiter_who_is_cancelled_keeps_no_slot(is_granted):
    shares, ada = Shares(1), Tenant("ada", "acme")
    await shares.acquire(ada)
    waiter = asyncio.create_task(shares.acquire(ada))
    await asyncio.sleep(0)

    waiter.cancel()
    if not is_granted:
        await asyncio.wait([waiter])
    shares.release(ada)
    await asyncio.wait([waiter])

    assert (shares.free, shares.held_by("ada")) == (1, 0)


def test_by_default_one_team_can_have_a_thousand_runs_at_once():
    settings = Settings.load({})
    shares = Shares(settings.worker_capacity)
    tenants = [Tenant(f"user-{number}", "acme") for number in range(10)] * settings.max_running_runs
    assert sum(map(shares.try_acquire, tenants)) == 1000
