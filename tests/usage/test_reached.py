"""Who has reached a quota, and the quotas that bind someone else."""

from tests.runs.test_team_agents import new_team
from tests.support.waiting import until
from tests.usage.helpers import set_quota


async def spend(user, tokens):
    await user.post("/v1/usage/records", {"model": "openai:gpt-5", "input_tokens": tokens, "output_tokens": 0})


async def reached(reader, **params):
    rows = await reader.list("/v1/quotas/reached", **params)
    return {(row["level"], row["used_by"] or row["team"], row["used"]) for row in rows}


async def test_each_reader_sees_who_in_their_reach_is_stopped(deployment):
    admin = (await deployment.start()).admin
    acme, globex = await new_team(admin), await new_team(admin)
    for user, tokens in ((acme.ada, 100), (acme.bob, 150), (acme.boss, 99), (globex.ada, 120)):
        await spend(user, tokens)
    default = await set_quota(admin, "tokens", 100, level="each_user")
    await set_quota(admin, "tokens", 1000, user=acme.bob.name)
    await set_quota(admin, "tokens", 300, level="each_team")
    await set_quota(admin, "cost_usd", "0.0001", team=globex.name)
    await set_quota(admin, "tool_calls", 1, level="deployment")

    in_acme = {("each_user", acme.ada.name, "100"), ("each_team", acme.name, "349")}
    in_globex = {("each_user", globex.ada.name, "120"), ("team", globex.name, "0.00015")}

    async def all_are_listed():
        return await reached(admin) == in_acme | in_globex

    await until(all_are_listed)
    assert (await reached(acme.boss), await reached(globex.key)) == (in_acme, in_globex)
    assert (await reached(acme.ada), await reached(acme.bob)) == (in_acme, {("each_team", acme.name, "349")})

    await admin.patch(f"/v1/quotas/{default['id']}", {"limit": 110})
    assert await reached(acme.boss) == {("each_team", acme.name, "349")}
    [entry] = await admin.list("/v1/ledger", kind="quota.changed")
    assert entry["payload"]["facts"]["previous"] == {"limit": "100"}

    for reader in (admin, acme.boss):
        binding = await reader.list("/v1/quotas", for_user=acme.ada.name)
        shared = "0" if reader is admin else None
        expected = [("deployment", shared), ("each_team", "349"), ("each_user", "100")]
        assert [(each["level"], each["used"]) for each in binding] == expected
    for reader in (globex.key, acme.bob):
        assert await reader.list("/v1/quotas", for_user=acme.ada.name) == []
    assert await globex.key.list("/v1/quotas", for_team=acme.name) == []
