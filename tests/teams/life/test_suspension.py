import asyncio

from app.accounts import suspension
from app.auth import teams
from app.auth.principal import ALL_SCOPES, Principal
from tests.accounts.helpers import accept, new_email, sign_in
from tests.gateway.helpers import Mcp, OAuthClient
from tests.providers import Call, Say
from tests.runs.helpers import READ, WRITE
from tests.runs.schedules.test_schedules import tick
from tests.support.stalling import Stall
from tests.support.waiting import until

OPERATOR = Principal("key_operator", "service", "admin", None, ALL_SCOPES)


async def suspend(admin, team, disabled=True):
    assert (await admin.patch(f"/v1/teams/{team}", {"disabled": disabled}))["disabled"] is disabled


async def paused(admin, run):
    async def has_paused():
        found = await admin.get(f"/v1/runs/{run['id']}")
        assert found["finished_at"] is None, found
        return (found["delay"] or {}).get("code") == "team_disabled"

    await until(has_paused)


async def test_every_way_in_is_shut_and_opens_again(service, admin, team, member, stranger, join, new_browser):
    signed_in, later, invited = await join(team=team), await new_browser(), await new_browser()
    invitation = await admin.post("/v1/invitations", {"email": new_email(), "team": team})
    link, client = (await member.post("/v1/login-links", {}))["url"], OAuthClient(service)
    tokens = await client.sign_in(member)
    team_key = admin.with_key((await admin.post("/v1/keys", {"team": team}))["key"])
    callers = [
        member,
        admin.as_user(member.name),
        admin.as_user(team=team),
        member.with_key((await member.post("/v1/keys"))["key"]),
        member.with_key((await member.post("/v1/tokens"))["token"]),
        team_key,
        team_key.as_user(member.name),
        signed_in,
    ]
    gateway = Mcp(member.with_key(tokens["access_token"]))
    await gateway.tool_names()
    await stranger.get("/v1/me")

    await suspend(admin, team)

    assert {(await caller.get("/v1/me", expect=403))["code"] for caller in callers} == {"team_disabled"}
    assert (await gateway.post(gateway.message("tools/list"))).status_code == 403
    assert (await client.token("refresh_token", refresh_token=tokens["refresh_token"]))["error"] == "access_denied"
    assert (await later.send("GET", link)).status_code == 403
    assert (await sign_in(later, signed_in.name, expect=403))["code"] == "team_disabled"
    assert (await accept(invited, invitation, expect=403))["code"] == "team_disabled"
    await admin.post("/v1/users", {"user": f"new-{team}", "team": team}, expect=403)
    await admin.post("/v1/invitations", {"email": new_email(), "team": team}, expect=403)
    await admin.patch(f"/v1/users/{stranger.name}", {"team": team}, expect=403)
    await admin.as_user(stranger.name, team).get("/v1/me", expect=403)
    assert (await stranger.get("/v1/me"))["team"] is None
    assert (await admin.get(f"/v1/teams/{team}"))["members"] == 2

    await suspend(admin, team, False)

    assert {(await caller.get("/v1/me"))["team"] for caller in callers} == {team}
    assert "access_token" in await client.token("refresh_token", refresh_token=tokens["refresh_token"])
    await later.send("GET", link)
    assert (await later.get("/v1/me"))["user"] == member.name
    await accept(invited, invitation)
    kinds = [entry["kind"] for entry in await admin.list("/v1/ledger", team=team) if entry["kind"].startswith("team.")]
    assert kinds == ["team.resumed", "team.suspended", "team.created"]


async def test_undoing_it_leaves_a_disabled_user_disabled(admin, team, member):
    await member.get("/v1/me")
    await admin.patch(f"/v1/users/{member.name}", {"disabled": True})
    await suspend(admin, team)
    await suspend(admin, team, False)

    assert (await member.get("/v1/me", expect=403))["code"] == "user_disabled"


async def test_open_streams_end(admin, team, member):
    team_key = admin.with_key((await admin.post("/v1/keys", {"team": team}))["key"])
    async with member.stream("/v1/events") as events, team_key.stream("/v1/events") as of_team:
        await suspend(admin, team)
        assert [event async for event in events] == [event async for event in of_team] == []
    assert [(each["disabled"], each["team_disabled"]) for each in await admin.list("/v1/users", team=team)] == [
        (False, True)
    ]


async def test_a_run_stops_before_its_next_call_and_goes_on_afterwards(admin, team, member, vendor, model):
    await member.connect(vendor.url)
    await member.call("notes.read_note", {"key": "warm"})
    model.script(Call(READ.name, READ.arguments, hold=(hold := asyncio.Event())), Say("Done."))
    run = await member.start()
    await model.received(1)

    await suspend(admin, team)
    hold.set()
    await paused(admin, run)

    assert (len(vendor.calls), len(model.requests)) == (1, 1)
    await suspend(admin, team, False)
    assert (await member.finished(run))["output"] == "Done."
    assert (len(vendor.calls), len(model.requests)) == (2, 2)


async def test_a_write_that_was_sent_keeps_its_outcome(admin, team, member, vendor, model):
    vendor.add_tool("slow", stall := Stall())
    await member.connect(vendor.url)
    await member.allow("notes.*")
    model.script(Call("notes__slow"), Say("Done."))
    run = await member.start()
    await stall.arrived.wait()

    await suspend(admin, team)
    stall.release.set()
    await paused(admin, run)

    assert [call["status"] for call in await admin.list("/v1/calls", team=team)] == ["succeeded"]
    assert len(model.requests) == 1
    await suspend(admin, team, False)
    assert (await member.finished(run))["output"] == "Done."


async def test_a_program_goes_on_from_the_call_that_it_stopped_at(admin, team, member, vendor, model):
    vendor.add_tool("slow", stall := Stall())
    await member.connect(vendor.url)
    await member.allow("notes.*")
    code = "await notes__slow()\nawait notes__write_note(key='a', text='b')\n'both'"
    model.respond = lambda seen: Say(seen.tool_results[-1]) if seen.tool_results else Call("run_code", {"code": code})
    run = await member.start(code_mode=True)
    await stall.arrived.wait()

    await suspend(admin, team)
    stall.release.set()
    await paused(admin, run)

    assert [call.name for call in vendor.calls] == ["slow"]
    await suspend(admin, team, False)
    assert (await member.finished(run))["output"] == "both"
    assert [call.name for call in vendor.calls] == ["slow", "write_note"]


async def test_what_an_admin_approves_meanwhile_waits_for_the_team(service, admin, team, member, vendor, model):
    await member.connect(vendor.url)
    model.script(WRITE, Say("Done."))
    run, call = await member.run(), await member.call("notes.write_note", WRITE.arguments)
    await suspend(admin, team)

    for approval in await admin.list("/v1/approvals", team=team):
        await admin.approve(approval["id"])
    await paused(admin, run)

    async def is_parked():
        return (await service.services.db.get(suspension.Call, call["id"])).parked_on == "team_suspended"

    await until(is_parked)
    assert vendor.calls == []
    # As if the process died before it had queued the work, which the periodic job then finds.
    await teams.set_suspended(service.services.db, OPERATOR, team, is_suspended=False)
    await suspension.resume_work(service.services.db)
    assert [(await member.finished(each))["status"] for each in (run, call)] == ["completed", "succeeded"]
    assert len(vendor.calls) == 2


async def test_a_schedule_starts_no_run_until_afterwards(service, admin, team, member, model):
    await member.post("/v1/agents", {"name": "daily"})
    schedule = await member.post("/v1/schedules", {"agent": "daily", "input": "Go.", "cron": "0 0 1 1 *"})
    await suspend(admin, team)

    assert (await admin.post(f"/v1/schedules/{schedule['id']}/run", expect=403))["code"] == "team_disabled"
    schedule["path"] = f"/v1/schedules/{schedule['id']}"
    assert (await tick(service, admin, schedule))["last_tick"]["error"]["code"] == "team_disabled"
    assert await admin.list("/v1/runs", team=team) == []

    await suspend(admin, team, False)
    model.script(Say("Done."))
    assert (await tick(service, admin, schedule))["last_tick"]["outcome"] == "started"
    assert [(await member.finished(run))["output"] for run in await member.list("/v1/runs")] == ["Done."]


async def test_a_replica_that_was_not_told_sends_nothing(deployment, vendor, team, monkeypatch):
    here, there = [await deployment.start(worker=False, redis_url="") for _ in range(2)]
    member, outsider = there.admin.as_user(team=team), there.admin.as_user(team="other")
    for user in (member, outsider):
        await user.connect(vendor.url)
        await user.call("notes.read_note", {"key": "a"})
    outsider_id = (await outsider.get("/v1/me"))["id"]
    versions = (await there.services.access_cache.verified(outsider_id)).versions
    await member.get("/v1/me")

    with monkeypatch.context() as patch:
        patch.setattr("app.auth.principal.monotonic", lambda: 0)  # No cached principal expires.
        await teams.set_suspended(here.services.db, OPERATOR, team, is_suspended=True)
        call = await member.call("notes.read_note", {"key": "a"})

    assert (call["status"], call["error"]["code"], len(vendor.calls)) == ("denied", "team_disabled", 2)
    assert (await there.services.access_cache.verified(outsider_id)).versions == versions
    await suspend(here.admin, team)
    await member.get("/v1/me", expect=403)
