import asyncio

from tests.providers import Call, Say
from tests.support.stalling import Stall
from tests.support.waiting import until

WRITE = Call("notes__write_note", {"key": "a", "text": "hello"})


async def cancel(user, run):
    cancelled = await user.post(f"/v1/runs/{run['id']}/cancel")
    assert cancelled["status"] == "cancelled"
    return cancelled


async def continue_session(user, model, run):
    """The model server refuses a transcript whose calls and results do not pair."""
    model.script(Say("Going on."))
    assert (await user.run(session_id=run["session_id"]))["output"] == "Going on."
    return model.requests[-1].tool_results


async def test_another_process_cancels_a_streaming_run(deployment, model):
    user = (await deployment.start()).admin.as_user()
    elsewhere = (await deployment.start(worker=False)).admin.as_user(user.name)
    model.script(Say("A long answer.", hold=(hold := asyncio.Event())))
    run = await user.start()
    await model.received(1)

    cancelled = await cancel(elsewhere, run)

    hold.set()
    assert (cancelled["usage"]["model_requests"], cancelled["usage"]["estimated"]) == (1, True)
    assert (await user.events(run))[-1]["data"]["status"] == "cancelled"
    await continue_session(user, model, run)
    assert (await user.get(f"/v1/runs/{run['id']}")) == cancelled


async def test_cancelling_closes_approvals_and_answers_every_call(user, notes, model):
    model.script([WRITE, WRITE])
    run = await user.run()

    await cancel(user, run)

    assert [approval["status"] for approval in await user.list("/v1/approvals")] == ["cancelled"]
    await user.post(f"/v1/approvals/{run['waiting_on'][0]['approval_id']}/approve", expect=409)
    assert len(await continue_session(user, model, run)) == 2
    assert notes.calls == []


async def test_a_late_reply_replaces_unknown_on_the_call_but_not_in_the_transcript(user, vendor, model):
    vendor.add_tool("slow", stall := Stall())
    await user.connect(vendor.url)
    await user.allow("notes.*")
    model.script(Call("notes__slow"))
    run = await user.start()
    await stall.arrived.wait()

    await cancel(user, run)
    assert [call["status"] for call in await user.list("/v1/calls")] == ["unknown"]
    stall.release.set()

    await until(lambda: user.list("/v1/calls", status="succeeded"))
    assert "may have run" in (await continue_session(user, model, run))[0]
    assert len(vendor.calls) == 1


async def test_a_queued_run_that_is_cancelled_never_starts(deployment, model):
    user = (await deployment.start(worker=False)).admin.as_user()
    run = await user.start()

    await cancel(user, run)
    await deployment.start()

    await continue_session(user, model, run)
    assert len(model.requests) == 1


async def test_cancelling_an_ended_run_changes_nothing(user, model):
    model.script(Say("Done."))
    run = await user.run()
    assert await user.post(f"/v1/runs/{run['id']}/cancel") == run
