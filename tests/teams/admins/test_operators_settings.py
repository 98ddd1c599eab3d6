"""A team's rules, quotas and webhooks work beside the operator's, and never in their place."""

import pytest

from tests.teams.admins.conftest import new_customer

READ, WRITE = {"key": "a"}, {"key": "a", "text": "b"}
CALLS = {"metric": "tool_calls", "period": "day"}


def rule(effect, tool="write_note", **fields):
    return {"level": "team", "server": "*", "tool": tool, "effect": effect, **fields}


async def explain(user, tool="notes.write_note"):
    return await user.post("/v1/policies/explain", {"tool": tool, "arguments": WRITE})


async def statuses(user, count):
    return [(await user.call("notes.read_note", READ))["status"] for _ in range(count)]


async def test_a_teams_rule_binds_its_members_alone(acme, rival, vendor):
    for each in (acme, rival):
        await each.member.connect(vendor.url)
    made = await acme.key.post("/v1/policies", rule("allow"))
    path = f"/v1/policies/{made['id']}"

    assert (made["team"], made["set_by"]) == (acme.name, "team")
    assert [(await explain(each.member))["effect"] for each in (acme, rival)] == ["allow", "ask"]
    await rival.key.get(path, expect=404)
    await rival.key.delete(path, expect=404)
    await acme.key.post("/v1/policies", rule("deny", team=rival.name), expect=403)
    await acme.key.post("/v1/policies", rule("deny", level="deployment"), expect=403)
    await acme.boss.delete(path)
    assert (await explain(acme.member))["effect"] == "ask"


@pytest.mark.parametrize("terms", [{"effect": "deny"}, {"effect": "ask"}, {"effect": "ask", "approver": "team"}])
async def test_a_more_specific_rule_of_the_team_does_not_outweigh_the_operators(admin, acme, vendor, terms):
    await acme.member.connect(vendor.url)
    operators = await admin.post("/v1/policies", rule(tool="write_*", team=acme.name, **terms))
    for looser in (rule("allow"), rule("ask"), rule("allow", "write_*", when={"required": ["key"]})):
        await acme.key.post("/v1/policies", looser)

    verdict = await explain(acme.member)

    assert (verdict["effect"], verdict["approver"]) == (terms["effect"], terms.get("approver", "user"))
    assert (await acme.key.get(f"/v1/policies/{operators['id']}"))["set_by"] == "operator"
    assert (await acme.key.delete(f"/v1/policies/{operators['id']}", expect=403))["code"] == "set_by_operator"


@pytest.mark.parametrize(("line", "effect"), [('default = "deny"', "deny"), ('distrust_read_only = ["*"]', "ask")])
async def test_a_teams_allow_does_not_lift_the_operators_file(deployment, vendor, line, effect):
    admin = (await deployment.start(config=f"[policy]\n{line}")).admin
    acme = await new_customer(admin)
    connection = await acme.member.connect(vendor.url)

    async def effects():
        listed = {each["name"]: each for each in await acme.member.list(f"/v1/connections/{connection['id']}/tools")}
        return {listed["read_note"]["effect"], (await explain(acme.member, "notes.read_note"))["effect"]}

    await acme.key.post("/v1/policies", rule("allow", "read_note"))
    assert await effects() == {effect}
    await admin.post("/v1/policies", rule("allow", "read_note", team=acme.name))
    assert await effects() == {"allow"}


async def test_a_team_sees_the_deployments_limits_but_nothing_of_other_customers(deployment, vendor):
    admin = (await deployment.start()).admin
    acme, rival = await new_customer(admin), await new_customer(admin)
    for each in (acme, rival):
        await each.member.connect(vendor.url)
    for server in ("*", vendor.url, "https://rival.example.com"):
        await admin.post("/v1/policies", rule("ask", level="deployment", server=server))
    for whose in ({"level": "deployment"}, {"level": "each_team"}, {"level": "each_user"}, {"team": rival.name}):
        await admin.post("/v1/quotas", CALLS | whose | {"limit": 9})
    for each in (acme, rival):
        await admin.post("/v1/quotas", CALLS | {"user": each.member.name, "limit": 8})
    await statuses(acme.member, 1)
    await statuses(rival.member, 2)

    rules = await acme.key.list("/v1/policies")
    assert len(rules) == 2
    assert "rival" not in str(rules)
    used = [(each["level"], each["used"]) for each in await acme.key.list("/v1/quotas")]
    assert sorted(used) == [("deployment", None), ("each_team", "1"), ("each_user", None), ("user", "1")]
    assert [each["used"] for each in await acme.member.list("/v1/quotas", level="deployment")] == [None]
    assert (await acme.key.get("/v1/usage"))["total"]["tool_calls"] == 1
    assert [each["user"] for each in await acme.key.list("/v1/usage/records")] == [acme.member.name]


async def test_a_teams_quota_stays_within_the_operators_and_replaces_none(admin, acme, rival, vendor):
    await acme.member.connect(vendor.url)
    operators = await admin.post("/v1/quotas", CALLS | {"team": acme.name, "level": "each_user", "limit": 5})
    path, own = f"/v1/quotas/{operators['id']}", CALLS | {"user": acme.member.name}
    assert (await acme.key.patch(path, {"limit": 9}, expect=403))["code"] == "set_by_operator"
    await acme.key.delete(path, expect=403)
    await rival.key.delete(path, expect=404)
    await acme.key.post("/v1/quotas", CALLS | {"level": "each_team", "limit": 1}, expect=403)
    assert (await acme.key.post("/v1/quotas", own | {"limit": 6}, expect=422))["code"] == "quota_too_high"
    made = await acme.key.post("/v1/quotas", own | {"limit": 5})
    await acme.key.patch(f"/v1/quotas/{made['id']}", {"limit": 6}, expect=422)

    await admin.patch(path, {"limit": 1})

    assert await statuses(acme.member, 2) == ["succeeded", "denied"]


async def test_a_teams_default_for_each_user_ends_when_the_user_leaves(admin, acme, rival, vendor):
    await acme.member.connect(vendor.url)
    await acme.key.post("/v1/quotas", CALLS | {"level": "each_user", "limit": 1})
    assert await statuses(acme.member, 2) == ["succeeded", "denied"]
    await acme.key.post("/v1/quotas", CALLS | {"user": acme.member.name, "limit": 2})
    assert await statuses(acme.member, 2) == ["succeeded", "denied"]

    await admin.patch(f"/v1/users/{acme.member.name}", {"team": rival.name})

    assert await statuses(acme.member, 1) == ["succeeded"]
    assert await rival.key.list("/v1/quotas") == []


async def test_a_teams_changes_hold_at_once_and_leave_other_teams_caches_valid(service, acme, rival, vendor):
    await acme.member.connect(vendor.url)
    ids = [(await each.member.get("/v1/me"))["id"] for each in (acme, rival)]

    async def versions():
        return [(await service.services.access_cache.verified(id)).versions for id in ids]

    before = await versions()
    quota = await acme.key.post("/v1/quotas", CALLS | {"level": "team", "limit": 1000})
    assert await statuses(acme.member, 1) == ["succeeded"]  # It leaves an allowance.
    await acme.key.patch(f"/v1/quotas/{quota['id']}", {"limit": 1})
    assert await statuses(acme.member, 1) == ["denied"]
    await acme.key.delete(f"/v1/quotas/{quota['id']}")
    made = await acme.key.post("/v1/policies", rule("deny", "read_note"))
    assert await statuses(acme.member, 1) == ["denied"]
    await acme.key.delete(f"/v1/policies/{made['id']}")
    assert await statuses(acme.member, 1) == ["succeeded"]
    assert (await versions())[1] == before[1]


async def test_a_teams_webhook_gets_its_own_events_and_no_other_admin_of_a_team_sees_it(
    admin, acme, rival, vendor, receiver, other_receiver
):
    made = await acme.boss.post("/v1/webhooks", {"url": receiver.url, "types": ["approval.requested"]})
    operators = await admin.post("/v1/webhooks", {"url": other_receiver.url, "team": acme.name})
    path = f"/v1/webhooks/{made['id']}"
    for team in (None, rival.name):
        await acme.key.patch(path, {"team": team}, expect=403)
        await admin.patch(path, {"team": team}, expect=403)
    await acme.key.post("/v1/webhooks", {"url": receiver.url, "team": rival.name}, expect=403)
    assert (await acme.key.patch(path, {"url": "ftp://127.0.0.1/"}, expect=422))["code"] == "address_not_allowed"
    for each in (rival, acme):
        await each.member.connect(vendor.url)
        await each.member.call("notes.write_note", WRITE)

    assert (await receiver.next()).event["team"] == acme.name
    [delivery] = await acme.key.list(f"{path}/deliveries")
    assert [(each["id"], each["set_by"]) for each in await acme.key.list("/v1/webhooks")] == [(made["id"], "team")]
    assert len(await acme.key.list("/v1/ledger", kind="webhook.created")) == 1
    await acme.key.delete(f"/v1/webhooks/{operators['id']}", expect=404)
    for end in ("", "/deliveries", f"/deliveries/{delivery['id']}"):
        await rival.key.get(path + end, expect=404)
    for end in ("/test", "/rotate-secret", f"/deliveries/{delivery['id']}/resend"):
        await rival.key.post(path + end, expect=404)
    for each in (made, operators):
        await admin.delete(f"/v1/webhooks/{each['id']}")
