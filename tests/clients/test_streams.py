import asyncio

import pytest
from starlette.responses import HTMLResponse, Response

from deputize_client import AsyncDeputize, Deputize, UnknownEvent, errors
from tests.clients.proxy import Cut
from tests.providers import Call, Say
from tests.support.client import ADMIN_KEY

WRITE = {"key": "a", "text": "b"}


@pytest.fixture
async def run(user, notes, model):
    model.script(Call("notes__read_note", {"key": "a"}), Say("Zoë\u2028read it."))
    return await user.run()


@pytest.mark.parametrize("kind", ["async", "sync"])
async def test_a_stream_that_is_cut_gives_each_stored_event_once(proxy, user, run, kind):
    expected = [event["id"] for event in await user.events(run)]
    proxy.faults += [
        Cut(b"event: tool.started\ndata: ", further=20),
        HTMLResponse("Bad Gateway", 502),
        Cut(b"event: tool.result\n", cleanly=True),
        None,  # Whether the run has ended.
        Cut(b"event: run.finished\n", cleanly=True),
    ]

    def read():
        with Deputize(proxy.url, ADMIN_KEY, max_retries=0) as client:
            return list(client.user(user.name).runs.stream(run["id"]))

    async with AsyncDeputize(proxy.url, ADMIN_KEY, max_retries=0) as client:
        stream = client.user(user.name).runs.stream(run["id"])
        events = await asyncio.to_thread(read) if kind == "sync" else [event async for event in stream]
    assert [event.id for event in events] == expected
    assert (events[-1].data.output, list(proxy.faults)) == ("Zoë\u2028read it.", [])


async def test_a_stream_goes_on_from_a_kept_id_and_ends_if_nothing_is_left(ada, run):
    async with ada.runs.stream(run["id"]) as first:
        async for event in first:
            if event.type == "tool.started":
                await first.aclose()
    rest = ada.runs.stream(run["id"], after=first.last_event_id)
    assert [event.type async for event in rest] == ["tool.result", "message.completed", "run.finished"]
    assert [event async for event in ada.runs.stream(run["id"], after=rest.last_event_id)] == []


@pytest.mark.parametrize("role", ["member", "approver"])
async def test_a_users_stream_that_is_cut_before_its_first_event_loses_nothing(
    deputize, proxied, proxy, user, notes, team, role
):
    await deputize.users.update(user.name, team=team, role=role)
    await user.call("notes.write_note", WRITE)
    proxy.faults.append(Cut(b"\n\n"))
    async with asyncio.timeout(30), proxied.events.stream() as events:
        call = await user.call("notes.write_note", WRITE)
        async for event in events:
            assert (event.type, event.data.call_id) == ("approval.requested", call["id"])
            await events.aclose()
    assert ("-" in proxy.requests[1].headers["last-event-id"]) == (role == "approver")


async def test_an_event_of_a_newer_service_is_passed_on(proxied, proxy, run):
    frame = 'id: 0\nevent: run.mused\ndata: {"id": "evt_1", "type": "run.mused", "data": {"on": "life"}}\n\n'
    proxy.faults.append(Response(frame, media_type="text/event-stream"))
    first, *rest = [event async for event in proxied.runs.stream(run["id"])]
    assert (type(first), first.data, rest[-1].type) == (UnknownEvent, {"on": "life"}, "run.finished")


async def test_a_stream_gives_up_when_it_is_refused_or_the_service_stays_away(proxy, user, stranger, run):
    async with AsyncDeputize(proxy.url, ADMIN_KEY, max_retries=0, reconnect_seconds=0.1) as client:
        with pytest.raises(errors.NotFound):
            await anext(aiter(client.user(stranger.name).runs.stream(run["id"])))
        proxy.faults += [Cut(b"\n\n"), *[HTMLResponse("Bad Gateway", 502)] * 5]
        with pytest.raises(errors.UnexpectedResponse, match="may be down"):
            _ = [event async for event in client.user(user.name).runs.stream(run["id"])]
