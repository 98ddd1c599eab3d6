from datetime import timedelta

from app.accounts import retention
from app.accounts.retention import Retention
from tests.accounts.helpers import tables_holding
from tests.providers import Call, Say
from tests.support.client import next_of

READ, WRITE = Call("notes__read_note", {"key": "a"}), Call("notes__write_note", {"key": "b", "text": "hello"})


async def run_retention_after(services, monkeypatch, days):
    later = retention.now() + timedelta(days=days)
    with monkeypatch.context() as patch:
        patch.setattr(retention, "now", lambda: later)
        await Retention(services, page_size=3).run_once()


async def test_old_events_go_but_no_step_repeats_and_no_unfinished_stream_is_cut(
    deployment, vendor, model, monkeypatch
):
    service = await deployment.start(event_retention_days=30)
    user = service.admin.as_user()
    await user.connect(vendor.url)
    model.script(WRITE, READ, Say("Read."), Say("Written."))
    waiting, ended = await user.run(), await user.run()
    whole = await user.events(ended)
    await user.call("notes.write_note", {"key": "c", "text": "in no run"})
    async with user.stream("/v1/events", after=0) as events:
        await next_of(events, "run.finished")
        last_step = (await next_of(events, "approval.requested"))["step"]

    await run_retention_after(service.services, monkeypatch, 29)
    assert await user.events(ended) == whole
    await run_retention_after(service.services, monkeypatch, 31)
    assert await user.events(ended) == whole[-1:]

    await user.approve(waiting["waiting_on"][0]["approval_id"])
    steps = [event["step"] for event in await user.events(waiting) if event["step"]]
    assert steps == list(range(1, len(steps) + 1))
    async with user.stream("/v1/events", after=last_step) as events:
        first = await anext(events)
    assert (first["type"], first["step"]) == ("approval.decided", last_step + 1)


async def test_old_results_go_unless_an_unfinished_run_may_read_them(deployment, vendor, model, monkeypatch):
    service = await deployment.start(result_retention_days=7)
    user = service.admin.as_user()
    vendor.notes |= {"a": "for the run", "direct": "for nobody"}
    await user.connect(vendor.url)
    direct = await user.call("notes.read_note", {"key": "direct"})
    model.script(READ, Say("Read."), [READ, WRITE], Say("Written."))
    waiting = await user.run(session_id=(await user.run())["session_id"])

    await run_retention_after(service.services, monkeypatch, 6)
    assert await tables_holding(service.services, "for nobody") == {"calls"}
    await run_retention_after(service.services, monkeypatch, 8)

    assert await tables_holding(service.services, "for nobody") == set()
    assert await user.get(f"/v1/calls/{direct['id']}") == direct | {"result": None}
    kept = await user.list("/v1/calls", session_id=waiting["session_id"], status="succeeded")
    assert ["for the run" in str(call["result"]) for call in kept] == [True, True]
    await user.approve(waiting["waiting_on"][0]["approval_id"])
    assert (await user.events(waiting))[-1]["data"]["output"] == "Written."
    assert await tables_holding(service.services, "for the run") == {"calls", "events", "messages"}
    await run_retention_after(service.services, monkeypatch, 8)
    assert await tables_holding(service.services, "for the run") == {"messages"}
    assert (await service.admin.post("/v1/ledger/verify"))["intact"]
