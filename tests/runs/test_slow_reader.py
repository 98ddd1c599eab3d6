from contextlib import aclosing

from app.core.queue import bus
from app.runs import streams
from tests.providers import Call, Say
from tests.support.waiting import until


async def test_a_reader_that_stalls_costs_a_bounded_inbox_and_misses_no_stored_event(
    service, user, notes, model, monkeypatch
):
    backlog, put = [], bus.Inbox.put
    monkeypatch.setattr(bus.Inbox, "put", lambda inbox, it: (put(inbox, it), backlog.append(len(inbox._messages))))
    reads = [Call("notes__read_note", {"key": key}) for key in "abc"]
    model.script(Call("notes__write_note", {"key": "a", "text": "b"}), *reads, Say("A long answer. " * 20))
    principal, run = (
        await service.services.authenticator.authenticate((await user.post("/v1/keys"))["key"]),
        await user.run(),
    )

    # A full socket stops the server from taking the next item, just as this does.
    async with aclosing(streams.follow(service.services, principal, "run", run["id"], after=0)) as stream:
        items = [await anext(stream)]
        await user.approve(run["waiting_on"][0]["approval_id"])
        stored = await user.events(run)
        for _ in range(2_100):  # These push every announcement of a stored event out of the inbox.
            service.services.bus.publish(run["id"], local=True)
        await until(lambda: len(backlog) > 2_100)
        items += [item async for item in stream]

    assert max(backlog) == 2_000
    assert [item.envelope["id"] for item in items if item and item.step] == [e["id"] for e in stored if e["step"]]
