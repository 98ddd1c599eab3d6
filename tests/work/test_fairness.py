import asyncio

import pytest

from tests.providers import Call, Say
from tests.support.stalling import Stall
from tests.support.waiting import until


async def test_one_users_backlog_holds_up_nobody_else_and_drains_in_order(deployment, model):
    admin = (await deployment.start(max_running_runs=1, max_queued_runs=8, worker_capacity=2)).admin
    busy, other, hold = admin.as_user(), admin.as_user(), asyncio.Event()
    model.respond = lambda request: Say("Done.", hold=None if request.messages[0].text == "other" else hold)
    backlog = [await busy.start("0")]
    await model.received(1)
    backlog += [await busy.start(str(number)) for number in range(1, 9)]

    refused = await busy.send("POST", "/v1/runs", json={"input": "One too many."})
    assert (refused.status_code, refused.json()["code"]) == (429, "queue_full")
    assert refused.headers["retry-after"]
    assert (await other.run("other"))["status"] == "completed"

    await busy.post(f"/v1/runs/{backlog.pop(3)['id']}/cancel")
    hold.set()
    assert {(await busy.settled(run))["status"] for run in backlog} == {"completed"}
    assert [request.messages[0].text for request in model.requests] == ["0", "other", *"1245678"]


async def test_a_run_that_waits_for_a_person_gives_up_its_place(deployment, vendor, model):
    user = (await deployment.start(max_running_runs=1)).admin.as_user()
    await user.connect(vendor.url)
    model.script(Call("notes__write_note", {"key": "a", "text": "b"}), Say("Next."))
    runs = [await user.start(), await user.start()]
    assert [(await user.settled(run))["status"] for run in runs] == ["awaiting_approval", "completed"]


async def approved_calls(user, vendor, count):
    await user.connect(vendor.url)
    calls = [await user.call("notes.hang") for _ in range(count)]
    await asyncio.gather(*(user.approve(call["approval_id"]) for call in calls))
    return calls


async def test_approved_calls_to_a_server_that_hangs_hold_up_nobody_else(deployment, vendor, model):
    vendor.add_tool("hang", stall := Stall())
    model.respond = lambda request: Say("Done.")
    admin = (await deployment.start(worker_capacity=10, max_running_calls=3)).admin
    calls = await approved_calls(busy := admin.as_user(), vendor, 12)
    await until(lambda: len(vendor.calls) >= 3)

    assert [(await user.run())["status"] for user in (admin.as_user(), busy)] == ["completed"] * 2
    assert len(vendor.calls) == 3

    stall.release.set()
    assert [(await busy.finished(call))["status"] for call in calls] == ["succeeded"] * 12
    assert len(vendor.calls) == 12


async def test_a_team_of_many_users_leaves_room_for_others(deployment, model):
    admin, hold = (await deployment.start(worker_capacity=6)).admin, asyncio.Event()
    model.respond = lambda request: Say("Done.", hold=None if request.messages[0].text == "other" else hold)
    members = [admin.as_user(team="acme") for _ in range(8)]
    runs = [await member.start() for member in members]
    await model.received(4)

    assert [(await admin.as_user(team=team).run("other"))["status"] for team in ("beta", None)] == ["completed"] * 2
    assert len(model.requests) == 6

    hold.set()
    assert {(await member.settled(run))["status"] for member, run in zip(members, runs, strict=True)} == {"completed"}


@pytest.mark.parametrize("team", [None, "acme"])
async def test_a_new_worker_finds_the_work_behind_a_backlog_whose_messages_were_lost(deployment, vendor, team):
    vendor.add_tool("hang", stall := Stall())
    api = await deployment.start(worker=False)
    await approved_calls(api.admin.as_user(team=team), vendor, 105)
    other = api.admin.as_user()
    await other.connect(vendor.url)
    call = await other.call("notes.write_note", {"key": "a", "text": "b"})
    await other.approve(call["approval_id"])
    await until(lambda: api.services.redis.client.delete(f"{api.services.namespace}:queue"))

    worker = await deployment.start(worker_capacity=3)

    assert (await other.finished(call))["status"] == "succeeded"
    worker.services.begin_stopping()
    stall.release.set()


async def test_direct_calls_count_against_their_user_even_after_the_client_has_gone(deployment, vendor):
    vendor.add_tool("hang", stall := Stall())
    admin = (await deployment.start(worker=False, max_running_calls=2)).admin
    busy, other = admin.as_user(), admin.as_user()
    for user in (busy, other):
        await user.connect(vendor.url)
    await busy.allow("notes.*")
    burst = await asyncio.gather(*(busy.call("notes.read_note", {"key": "a"}) for _ in range(3)))
    assert [call["attempts"] for call in burst] == [1] * 3
    clients = [asyncio.create_task(busy.call("notes.hang")) for _ in range(2)]
    await until(lambda: len(vendor.calls) == 5)
    for client in clients:
        client.cancel()

    refused = await busy.send("POST", "/v1/calls", json={"tool": "notes.hang"})

    assert (refused.status_code, refused.json()["code"], refused.headers["retry-after"]) == (429, "too_many_calls", "1")
    assert "DEPUTIZE_MAX_RUNNING_CALLS" in refused.json()["detail"]
    assert len(await busy.list("/v1/calls")) == 5
    assert (await other.call("notes.read_note", {"key": "a"}))["attempts"] == 1
    stall.release.set()
    assert (await busy.call("notes.hang"))["status"] == "succeeded"
