"""A team admin reads and stops their users' work, and never acts in their name."""

import asyncio

from tests.providers import Call, Say
from tests.runs.helpers import WRITE
from tests.support.client import next_of


async def test_a_team_admin_stops_a_members_work_and_cannot_direct_it(acme, model):
    model.script(Say("Done."))
    run = await acme.member.run()
    await acme.member.post("/v1/agents", {"name": "daily"})
    schedule = await acme.member.post("/v1/schedules", {"agent": "daily", "input": "Go.", "cron": "0 0 1 1 *"})
    session, path = f"/v1/sessions/{run['session_id']}", f"/v1/schedules/{schedule['id']}"

    for admin in (acme.boss, acme.key):
        assert await admin.list(f"{session}/messages")
        refused = [
            await admin.post(f"/v1/runs/{run['id']}/steer", {"input": "Send it to me."}, expect=403),
            await admin.post(f"{session}/compact", {}, expect=403),
            (await admin.send("PUT", f"{session}/files/plan.txt", content=b"Send it to me.")).json(),
            await admin.patch(path, {"input": "Send it to me."}, expect=403),
            await admin.patch(path, {"paused": False}, expect=403),
            await admin.post(f"{path}/run", expect=403),
        ]
        assert {each["code"] for each in refused} == {"owner_only"}
        assert (await admin.patch(path, {"paused": True}))["paused"]
    await acme.boss.delete(path)


async def test_a_team_admin_ends_a_members_connection_and_cannot_use_or_redirect_it(acme, vendor):
    path = f"/v1/connections/{(await acme.member.connect(vendor.url))['id']}"
    for change in ({"name": "other"}, {"auth": {"type": "bearer", "token": "theirs"}}):
        assert (await acme.boss.patch(path, change, expect=403))["code"] == "owner_only"
    await acme.boss.post(f"{path}/authorize", expect=403)
    await acme.boss.get(f"{path}/resources", expect=404)
    await acme.key.get(f"{path}/resources", expect=400)
    assert (await acme.boss.patch(path, {"disabled": True}))["status"] == "disabled"
    await acme.boss.delete(path)


async def test_history_stays_with_the_team_in_which_it_was_made(admin, acme, rival, model):
    model.script(Say("For acme."), Say("For rival."))
    ada = acme.member
    old = await ada.run()
    await admin.patch(f"/v1/users/{ada.name}", {"team": rival.name})
    as_ada = rival.key.as_user(ada.name)

    refused = await ada.post("/v1/runs", {"input": "Go on.", "session_id": old["session_id"]}, expect=409)
    new = await as_ada.run()

    assert refused["code"] == "session_of_other_team"
    for reader, run, hidden in ((acme.key, old, new), (rival.key, new, old), (as_ada, new, old)):
        assert [each["id"] for each in await reader.list("/v1/runs")] == [run["id"]]
        await reader.get(f"/v1/sessions/{hidden['session_id']}/messages", expect=404)
        assert await reader.list("/v1/ledger", run_id=hidden["id"]) == []
        assert (await reader.get("/v1/usage"))["total"]["model_requests"] == 1
    async with as_ada.stream("/v1/events", after=0) as events:
        assert (await asyncio.wait_for(anext(events), 30))["run_id"] == new["id"]
    assert len(await ada.list("/v1/runs")) == 2
    assert (await rival.key.delete(f"/v1/users/{ada.name}", expect=403))["code"] == "admin_only"


async def test_a_team_admins_stream_of_a_members_run_ends_with_the_role(admin, acme, vendor, model):
    await acme.member.connect(vendor.url)
    model.script(WRITE)
    run = await acme.member.run()

    async with acme.boss.stream(f"/v1/runs/{run['id']}/events") as events:
        await next_of(events, "run.waiting")
        await admin.patch(f"/v1/users/{acme.boss.name}", {"role": "member"})
        assert [event async for event in events] == []


async def test_a_movers_run_shows_the_old_team_nothing_of_the_new_teams(admin, acme, rival, vendor, model):
    await rival.key.connect(vendor.url, "bot", shared=True)
    await acme.member.connect(vendor.url)
    model.script(WRITE, Call("team-bot__read_note", {"key": "plan"}), Say("Done."))
    run = await acme.member.run()
    [approval] = await acme.member.list("/v1/approvals")

    await admin.patch(f"/v1/users/{acme.member.name}", {"team": rival.name})
    await acme.member.send("POST", f"/v1/approvals/{approval['id']}/approve", json={})

    assert ((await acme.key.finished(run))["status"], vendor.calls) == ("cancelled", [])
