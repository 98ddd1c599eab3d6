import asyncio

from tests.providers import Call, Say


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
