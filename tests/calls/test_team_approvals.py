"""What an approver of a team is told, and who counts as a second person."""

import asyncio

import pytest

from app.core.db.database import Database
from tests.providers import Call, Say
from tests.runs.helpers import READ, WRITE
from tests.runs.test_idle_streams import run_checks
from tests.runs.test_team_agents import new_team
from tests.support.client import next_of

NOTE = {"key": "a", "text": "hello"}
SECOND_PERSON = {"level": "team", "server": "*", "tool": "write_note", "effect": "ask", "approver": "team"}


async def team_with_approver(admin, vendor, **rule):
    """Ada asks, and Bob is the approver."""
    team = await new_team(admin)
    await admin.patch(f"/v1/users/{team.bob.name}", {"role": "approver"})
    await admin.post("/v1/policies", SECOND_PERSON | {"team": team.name} | rule)
    await team.ada.connect(vendor.url)
    return team


@pytest.fixture
async def acme(admin, vendor):
    return await team_with_approver(admin, vendor)


async def ask(user):
    return (await user.call("notes.write_note", NOTE))["approval_id"]


async def take(events, count):
    async with asyncio.timeout(30):
        return [await anext(events) for _ in range(count)]


def summary(events):
    return [(event["type"], event["data"]["approval_id"]) for event in events]


async def test_those_who_decide_get_the_teams_requests_and_nothing_else(admin, acme, vendor, model):
    globex = await team_with_approver(admin, vendor)
    model.script([Say("A secret."), READ], WRITE, Say("Saved."))
    async with (
        acme.bob.stream("/v1/events") as approvers,
        acme.boss.stream("/v1/events") as admins,
        acme.key.stream("/v1/events") as keys,
        globex.bob.stream("/v1/events") as outsiders,
    ):
        run = await acme.ada.run()
        await acme.boss.approve(first := run["waiting_on"][0]["approval_id"])
        await acme.ada.finished(run)
        await acme.bob.post(f"/v1/approvals/{(second := await ask(acme.ada))}/deny")
        theirs = await ask(globex.ada)

        for events in (approvers, admins, keys):
            assert summary(seen := await take(events, 5)) == [
                *((f"approval.{kind}", first) for kind in ("requested", "decided", "finished")),
                *((f"approval.{kind}", second) for kind in ("requested", "decided")),
            ]
            assert (seen[2]["data"]["outcome"], "secret" in str(seen)) == ("succeeded", False)
        assert summary(await take(outsiders, 1)) == [("approval.requested", theirs)]


async def test_what_a_member_decides_alone_stays_theirs(admin, vendor):
    acme = await team_with_approver(admin, vendor, when={"properties": {"key": {"const": "a"}}})
    async with acme.boss.stream("/v1/events") as events:
        own = (await acme.ada.call("notes.write_note", NOTE | {"key": "b"}))["approval_id"]
        teams = await ask(acme.ada)

        assert summary(await take(events, 1)) == [("approval.requested", teams)]
    assert [each["id"] for each in await acme.boss.list("/v1/approvals")] == [teams]
    await acme.boss.post(f"/v1/approvals/{own}/approve", expect=404)


async def test_an_approver_resumes_both_logs_and_gets_their_own_request_once(acme, vendor):
    await acme.bob.connect(vendor.url)
    async with acme.bob.stream("/v1/events") as events:
        await ask(acme.ada)
        [last] = await take(events, 1)
    own, missed = await ask(acme.bob), await ask(acme.ada)

    async with acme.bob.stream("/v1/events", last["step"]) as events:
        replayed = await take(events, 2)
        live = await ask(acme.ada)
        assert [id for _, id in summary(replayed + await take(events, 1))] == [own, missed, live]
    async with acme.bob.stream("/v1/events", replayed[0]["step"]) as events:
        assert [id for _, id in summary(await take(events, 2))] == [missed, live]
    await acme.bob.get("/v1/events", after="1-x", expect=422)


async def test_a_reader_misses_nothing_when_members_ask_at_once_on_two_replicas(deployment, vendor):
    one, other = [await deployment.start(worker=False) for _ in range(2)]
    acme = await team_with_approver(one.admin, vendor)
    members = [service.admin.as_user(team=acme.name) for service in (one, other) * 3]
    for member in members:
        await member.connect(vendor.url)

    async with other.admin.as_user(acme.bob.name).stream("/v1/events") as events:
        asked = await asyncio.gather(*(ask(member) for member in members * 4))
        seen = await take(events, len(asked))

    assert sorted(id for _, id in summary(seen)) == sorted(asked)
    assert [event["step"] for event in seen] == sorted({event["step"] for event in seen})


async def test_an_idle_approver_makes_no_query_and_needs_no_bus(deployment, vendor, monkeypatch):
    one, other = [await deployment.start(worker=False, redis_url="") for _ in range(2)]
    acme = await team_with_approver(one.admin, vendor)
    readers, read = [], Database.read

    async def recording(db, query):
        readers.append(asyncio.current_task().get_coro().__qualname__)
        return await read(db, query)

    async with other.admin.as_user(acme.bob.name).stream("/v1/events") as events:
        id = await ask(acme.ada)
        await run_checks(other)
        assert summary(await take(events, 1)) == [("approval.requested", id)]
        monkeypatch.setattr(Database, "read", recording)
        await run_checks(other)
        monkeypatch.undo()

    assert set(readers) - {"Scheduler._repeat"} == {"Watcher._check"}


@pytest.mark.parametrize("change", [{"role": "member"}, {"team": None}])
async def test_the_stream_ends_with_the_role_or_the_team(admin, acme, vendor, change):
    bob = admin.as_user(acme.bob.name)
    await bob.connect(vendor.url)
    async with bob.stream("/v1/events") as events:
        await admin.patch(f"/v1/users/{bob.name}", change)
        await ask(acme.ada)
        assert [event async for event in events] == []

    async with bob.stream("/v1/events", "0-0") as events:
        own = await ask(bob)
        assert (await next_of(events, "approval.requested"))["data"]["id"] == own


async def test_the_teams_events_need_the_approvals_scope_and_no_other(acme, vendor):
    await acme.bob.connect(vendor.url)
    tokens = [await acme.bob.post("/v1/tokens", {"scopes": [scope]}) for scope in ("runs", "approvals")]
    without, only = (acme.bob.with_key(each["token"]) for each in tokens)
    async with without.stream("/v1/events") as own_events, only.stream("/v1/events") as team_events:
        asked = [await ask(user) for user in (acme.ada, acme.bob, acme.ada)]

        assert [id for _, id in summary(await take(own_events, 1))] == [asked[1]]
        assert [id for _, id in summary(await take(team_events, 2))] == [asked[0], asked[2]]


async def test_an_erased_member_leaves_nothing_in_the_teams_log_and_no_gap_after_it(admin, acme, vendor, model):
    await acme.boss.connect(vendor.url)
    model.script(WRITE)
    async with acme.bob.stream("/v1/events") as events:
        await acme.ada.run("My own words.")
        await admin.delete(f"/v1/users/{acme.ada.name}")
        later = await ask(acme.boss)
        assert summary(await take(events, 3))[-1] == ("approval.requested", later)

    async with acme.bob.stream("/v1/events", "0-0") as events:
        assert summary(await take(events, 1)) == [("approval.requested", later)]
    assert "My own words." not in str(await acme.bob.list("/v1/approvals"))


async def test_an_approval_has_its_runs_request_and_no_more_of_the_session(acme, model):
    model.script(Say("Noted."), WRITE, WRITE)
    earlier = await acme.ada.run("An earlier secret.")
    text = f"Save this: {'x' * 5000} Then stop."
    run = await acme.ada.run(text, session_id=earlier["session_id"], metadata={"schedule_id": "forged"})
    for number in range(4):
        await acme.ada.post(f"/v1/runs/{run['id']}/steer", {"input": f"Also {number}."})
    first = await acme.bob.approve(run["waiting_on"][0]["approval_id"])
    second = await acme.bob.get(f"/v1/approvals/{(await acme.ada.settled(run))['waiting_on'][0]['approval_id']}")

    assert first["request"]["text"] == f"{text[:1000]}\n[3,022 characters are left out.]\n{text[-1000:]}"
    assert (first["user"], first["request"]["schedule"], first["request"]["task"]) == (acme.ada.name, None, None)
    assert second["request"] == first["request"] | {"follow_ups": ["Also 1.", "Also 2.", "Also 3."]}
    assert "secret" not in str([first, second])
    await acme.bob.get(f"/v1/sessions/{run['session_id']}/messages", expect=404)
    assert (await acme.bob.get(f"/v1/approvals/{await ask(acme.ada)}"))["request"] is None


async def test_the_request_is_found_through_a_sub_agent_and_a_schedule(acme, model):
    await acme.ada.post("/v1/agents", {"name": "scribe"})
    await acme.ada.post("/v1/agents", {"name": "chief", "sub_agents": ["scribe"]})
    timing = {"name": "Nightly", "agent": "chief", "input": "Tidy the notes.", "cron": "@yearly", "on_wait": "wait"}
    schedule = await acme.ada.post("/v1/schedules", timing)
    model.script(Call("delegate", {"agent": "scribe", "task": "Write one."}), WRITE)

    async with acme.bob.stream("/v1/events") as events:
        await acme.ada.post(f"/v1/schedules/{schedule['id']}/run")
        [event] = await take(events, 1)

    assert event["data"]["request"] == {
        "text": "Tidy the notes.",
        "follow_ups": [],
        "agent": "chief",
        "schedule": {"id": schedule["id"], "name": "Nightly"},
        "sub_agent": "scribe",
        "task": "Write one.",
    }


async def key_made_by(client, **fields):
    return client.with_key((await client.post("/v1/keys", fields))["key"])


async def test_no_credential_that_a_team_admin_makes_is_their_second_person(admin, acme, vendor):
    await acme.boss.connect(vendor.url)
    key = await key_made_by(acme.boss, team=acme.name)
    as_bob = key.as_user(acme.bob.name)
    token = as_bob.with_key((await as_bob.post("/v1/tokens", {"scopes": ["approvals"]}))["token"])
    made = [key, as_bob, token, await key_made_by(key), await key_made_by(as_bob, scopes=["approvals"])]
    own = await ask(acme.boss)

    for client in (acme.boss, *made):
        assert (await client.post(f"/v1/approvals/{own}/approve", expect=403))["code"] == "approver_required"
        assert (await client.approve(await ask(acme.ada)))["status"] == "approved"
    assert (await acme.bob.approve(own))["decided_by"] == acme.bob.name


async def test_an_edit_through_their_own_key_still_needs_the_second_person(admin, vendor):
    acme = await team_with_approver(admin, vendor, when={"properties": {"key": {"const": "a"}}})
    await acme.boss.connect(vendor.url)
    key = await key_made_by(acme.boss, team=acme.name)
    call = await acme.boss.call("notes.write_note", NOTE | {"key": "b"})

    refused = await key.post(f"/v1/approvals/{call['approval_id']}/approve", {"arguments": NOTE}, expect=403)
    await key.as_user(acme.boss.name).approve(call["approval_id"], arguments=NOTE)

    [wait] = (await acme.boss.settled(call))["waiting_on"]
    assert (refused["code"], wait["approver"], vendor.calls) == ("owner_only", "team", [])


async def test_an_approver_gets_the_schema_of_a_pending_calls_tool(acme, stranger, vendor):
    id = await ask(acme.ada)
    path = f"/v1/approvals/{id}/schema"

    assert (await acme.bob.get(path))["input_schema"] == vendor.tools["write_note"]["inputSchema"]
    await stranger.get(path, expect=404)
    await acme.bob.approve(id)
    await acme.bob.get(path, expect=409)
