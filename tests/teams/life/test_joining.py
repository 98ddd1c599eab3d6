from tests.providers import Say
from tests.runs.helpers import WRITE
from tests.support.waiting import until

MANAGERS_ONLY = {"server": "*", "tool": "write_note", "effect": "ask", "approver": "team"}


async def test_a_user_joins_the_first_team_that_is_named_and_no_second(admin, user, notes, team):
    await admin.post("/v1/policies", {"team": team, "server": "*", "tool": "read_note", "effect": "deny"})
    key = user.with_key((await user.post("/v1/keys"))["key"])
    assert (await key.call("notes.read_note", {"key": "a"}))["status"] != "denied"

    assert (await admin.as_user(user.name, team).get("/v1/me"))["team"] == team

    assert (await key.call("notes.read_note", {"key": "a"}))["status"] == "denied"
    assert [each["team"] for each in await user.list("/v1/connections")] == [team]
    assert (await admin.as_user(user.name, f"other-{team}").get("/v1/me", expect=409))["code"] == "team_conflict"
    await admin.get(f"/v1/teams/other-{team}", expect=404)


async def test_approvals_that_wait_go_to_the_teams_approvers(admin, user, notes, team, model):
    await admin.post("/v1/policies", {"team": team, **MANAGERS_ONLY})
    await admin.post("/v1/users", {"user": f"boss-{team}", "team": team, "role": "approver"})
    boss = admin.as_user(f"boss-{team}")
    model.script(WRITE, Say("Done."))
    run, call = await user.run(), await user.call("notes.write_note", WRITE.arguments)

    await admin.as_user(user.name, team).get("/v1/me")

    async def both_asked():
        asked = await boss.list("/v1/approvals", status="pending")
        return len(asked) == 2 and asked

    asked = await until(both_asked)
    await user.post(f"/v1/approvals/{call['approval_id']}/approve", {}, expect=409)
    for approval in asked:
        await user.post(f"/v1/approvals/{approval['id']}/approve", {}, expect=403)
    assert notes.calls == []
    for approval in asked:
        await boss.approve(approval["id"])
    ended = [await user.finished(each) for each in (run, call)]
    assert [(each["status"], each["team"]) for each in ended] == [("completed", team), ("succeeded", team)]
    assert (await admin.get("/v1/usage", team=team))["total"]["tool_calls"] == 2


async def test_an_approval_that_the_teams_rules_do_not_change_stays_as_it_is(admin, user, notes, team):
    call = await user.call("notes.write_note", WRITE.arguments)

    await admin.as_user(user.name, team).get("/v1/me")

    assert (await user.settled(call))["approval_id"] == call["approval_id"]
    await user.approve(call["approval_id"])
    assert (await user.finished(call))["status"] == "succeeded"


async def test_joining_outdates_nobody_elses_cache(service, admin, user, stranger, notes, team):
    id = (await stranger.get("/v1/me"))["id"]
    before = await service.services.access_cache.verified(id)

    await admin.as_user(user.name, team).get("/v1/me")

    assert (await service.services.access_cache.verified(id)).versions == before.versions


async def test_with_require_team_a_user_who_has_none_is_refused(deployment, vendor, new_browser):
    async with deployment.running(worker=False) as before:
        old = before.admin.as_user("old")
        await old.connect(vendor.url)
        key, call = (await old.post("/v1/keys"))["key"], await old.call("notes.write_note", WRITE.arguments)
    admin = (await deployment.start(require_team=True)).admin

    for caller in (admin.as_user("new"), admin.as_user("old"), admin.with_key(key)):
        assert (await caller.get("/v1/me", expect=403))["code"] == "team_required"
    await admin.post("/v1/users", {"user": "new"}, expect=403)
    await admin.post("/v1/invitations", {"email": "new@example.com"}, expect=403)
    await admin.post("/v1/invitations", {"email": "operator@example.com", "role": "admin"})
    assert [user["user"] for user in await admin.list("/v1/users")] == ["old"]
    await admin.approve(call["approval_id"])
    assert (await admin.finished(call))["error"]["code"] == "team_required"
    assert vendor.calls == []

    await admin.as_user("old", "acme").get("/v1/me")
    assert (await admin.with_key(key).get("/v1/me"))["team"] == "acme"
